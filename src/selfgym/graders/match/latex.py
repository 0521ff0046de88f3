"""Rewriting mathematics as people type it into the LaTeX that math-verify reads."""

import re
import unicodedata

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n")
_SIGNS = {
    "+/-": r"\pm",
    "+-": r"\pm",
    "±": r"\pm",
    "∓": r"\mp",
    "∞": r"\infty",
    "∪": r"\cup",
    "∩": r"\cap",
    "<=": r"\le",
    ">=": r"\ge",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "∈": r"\in",
    "∅": r"\emptyset",
    "×": r"\times",
    "·": r"\cdot",
    "⋅": r"\cdot",
    "÷": r"\div",
    "−": "-",
    "–": "-",
    "°": r"^\circ",
    "**": "^",
    "√": " sqrt",
    "⟨": "(",
    "⟩": ")",
}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_FUNCTIONS = "arcsin arccos arctan sinh cosh tanh sin cos tan cot sec csc log ln exp sqrt"
_LETTERS = "alpha beta gamma delta epsilon theta lambda mu sigma tau phi omega pi"
_NAME = re.compile(
    rf"(?<![\\A-Za-z])({f'{_FUNCTIONS} {_LETTERS}'.replace(' ', '|')}|infinity|inf)(?![A-Za-z])"
)
_IN_BRACKETS = r"\(((?:[^()]|\([^()]*+\))*+)\)"
_DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]|`")
# Letters that are no LaTeX command. Up to three of them in a row may be a product, such as xyz.
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,}")
_SHORT_WORDS = {"no", "not", "if", "but", "to", "is", "the", "may", "am", "pm"}
_COLUMN_VECTOR = re.compile(r"\\begin\{[pb]matrix\}([^&]{1,1000}?)\\end\{[pb]matrix\}")
_STRUCTURE = re.compile(r"\\(?:begin|end)\{\w+\}")


def as_latex(text: str) -> str:
    text = _DELIMITERS.sub("", text).strip().removesuffix(".")
    text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda run: f"^{{{run[0].translate(_SUPERSCRIPTS)}}}", text)
    text = _SIGN.sub(lambda sign: _spaced(_SIGNS[sign[0]]), text)
    text = re.sub("[α-ω]", lambda letter: f"\\{_greek_name(letter[0])} ", text)
    text = _NAME.sub(lambda name: r"\infty " if name[1].startswith("inf") else f"\\{name[1]} ", text)
    text = re.sub(r"(?<=[)\]]) ?U ?(?=[(\[])", r" \\cup ", text)
    for _ in range(2):  # One may stand within another.
        text = re.sub(rf"(\\sqrt|\^) *{_IN_BRACKETS}", r"\1{\2}", text)
    text = re.sub(r"(\\sqrt) +(\d+|[a-z])", r"\1{\2}", text)
    text = re.sub(r"\^(-\d+|\d{2,})", r"^{\1}", text)
    text = re.sub(r"\\boxed\{", "{", text)
    text = _COLUMN_VECTOR.sub(
        lambda found: "(" + ", ".join(filter(str.strip, found[1].split("\\\\"))) + ")", text
    )
    return " ".join(text.split())


def _spaced(latex: str) -> str:
    return f"{latex} " if latex[-1].isalpha() else latex


def _greek_name(letter: str) -> str:
    return unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")


def has_only_mathematics(answer: str, reference: str) -> bool:
    """False if either is words, or if the answer has words that the reference lacks, such as "not"."""
    given, right = _words(answer), _words(reference)
    is_text = not re.search(r"[\d\\+\-*/^=(]", re.sub(r"\\text\w*", "", as_latex(reference)))
    return not is_text and given <= right | {"and", "or"}


def _words(text: str) -> set[str]:
    words = _WORD.findall(_STRUCTURE.sub("", as_latex(text)))
    return {word.lower() for word in words if len(word) > 3 or word.lower() in _SHORT_WORDS}
