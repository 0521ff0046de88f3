"""Normalising the text of an answer or a reference, so that formatting does not decide a match."""

import re
import unicodedata

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n")
_ASCII_SIGNS = str.maketrans(
    dict(zip("−–—‐‑⁄“”‘’×·⋅。", "-----/\"\"''***.", strict=True))
    | {"π": " pi ", "√": " sqrt ", "∞": " infty ", "≤": "<=", "≥": ">=", "\u200b": ""}
)
_LATEX_SYMBOLS = {
    "times": "*",
    "cdot": "*",
    "le": "<=",
    "leq": "<=",
    "ge": ">=",
    "geq": ">=",
    "approx": "≈",
    "left": "",
    "right": "",
    "displaystyle": "",
    "quad": " ",
    "qquad": " ",
    "degree": "°",
    "pm": "±",
}
# A wrapper is a LaTeX command that changes only how its argument looks.
_WRAPPER = re.compile(r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|tt)?|math(?:rm|bf|it)|operatorname) ?\{")
_BRACE = re.compile(rf"{_WRAPPER.pattern}|\\.|[{{}}]")
_FRACTION = re.compile(r"\\[dt]?frac ?(?:\{([^{}]*+)\}|(\d)) ?(?:\{([^{}]*+)\}|(\d))")
_ARGUMENT = re.compile(r"(\^|_|\\sqrt) ?\{([^{}]*+)\}")
# An atom is a term that needs no brackets.
_ATOM = re.compile(r"-?(?:[\d.]+|[A-Za-z]|\\[a-z]+|\\sqrt \d+ )")
# This matches a numerator whose brackets change nothing, as in (2pi)/3.
_BRACKETED_NUMERATOR = re.compile(r"(?<![\w^/)])\((-?(?:[^()+\-±,<>=]|\([^()]*+\))++)\)(?=/)")
_ENCLOSING_PAIRS = (("**", "**"), ("`", "`"), ('"', '"'), ("'", "'"), ("$", "$"), ("<answer>", "</answer>"))
_MAX_NESTING = 6
_YES_OR_NO = {"true": "yes", "false": "no"}


def plain(text: str) -> str:
    """The text as one line without Markdown, LaTeX, quotes or a final full stop. Letter case is kept."""
    if not text.isascii():
        # Superscripts and fractions come first, since NFKC would turn 10² into 102, and 1½ into 11/2.
        text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda run: f"^{{{run[0].translate(_SUPERSCRIPTS)}}}", text)
        text = unicodedata.normalize("NFKC", re.sub("[¼-¾⅐-⅞]", r" \g<0>", text)).translate(_ASCII_SIGNS)
    if "\\" in text or "{" in text:
        text = _without_latex(text)
    text = " ".join(text.split())
    for _ in range(_MAX_NESTING):
        before = text
        text = text.rstrip(" .,;") or text
        for left, right in _ENCLOSING_PAIRS:
            if len(text) > len(left + right) and text.startswith(left) and text.endswith(right):
                text = text[len(left) : -len(right)].strip()
        if text == before:
            break
    return text


def text_key(text: str) -> str:
    """A key that is equal for plain texts that differ only in case, an article, spacing or notation."""
    text = re.sub(r"^the (?=\w)|^an? (?=(?:[a-z]{4,}+ ?)++$)", "", text.casefold())
    if text.count("$") > 1:
        text = text.replace("$", "").strip()
    # A hyphen between words is a space. Between short names it may be a minus.
    text = re.sub(r"(?<=[a-z]{3})-(?=[a-z]{3})", " ", text)
    text = re.sub(r"(?<!\w) | (?!\w)|(?<=\d) (?=[a-z])|(?<=sqrt) ", "", text)
    # Write sqrt(2) as sqrt2, and 2*x as 2x.
    text = re.sub(r"(?<=sqrt)\((\d+|[a-z])\)|(?<=\d)\*(?=[a-z(])", lambda found: found[1] or "", text)
    text = _BRACKETED_NUMERATOR.sub(r"\1", text)
    return _YES_OR_NO.get(text, text)


def last_boxed(text: str) -> str | None:
    """What the last \\boxed{…} holds."""
    start = text.rfind("\\boxed{")
    if start < 0:
        return None
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += _depth_change(brace[0])
        if depth == 0:
            return text[start + len("\\boxed{") : brace.start()]
    return None


def _depth_change(token: str) -> int:
    if token == "}":
        return -1
    return 1 if token.endswith("{") and token != "\\{" else 0


def _without_wrappers(text: str) -> str:
    """Replace each wrapper and its closing brace with spaces, and keep all other braces."""
    opened_by_wrapper: list[bool] = []  # It has one entry for each brace that is open.

    def replacement(brace: re.Match[str]) -> str:
        change = _depth_change(brace[0])
        is_wrapper = False
        if change > 0:
            is_wrapper = brace[0] != "{"
            opened_by_wrapper.append(is_wrapper)
        elif change < 0 and opened_by_wrapper:
            is_wrapper = opened_by_wrapper.pop()
        return " " if is_wrapper else brace[0]

    return _BRACE.sub(replacement, text)


def _without_latex(text: str) -> str:
    text = _without_wrappers(text.replace("{,}", ","))
    text = re.sub(r"\^\{?\\circ\}?", "°", text)
    text = re.sub(r"\\[ ,;:]|(?<=[\s\d}])~(?=[\sA-Za-z\\])", " ", text)
    # Unescape signs such as \%, and drop delimiters such as \(.
    text = re.sub(r"\\([%$&#_{}])|\\[()\[\]!]", lambda found: found[1] or "", text)
    for _ in range(_MAX_NESTING):
        before = text
        text = _FRACTION.sub(_plain_fraction, _ARGUMENT.sub(_plain_argument, text))
        if text == before:
            break
    return re.sub(r"\\([A-Za-z]+)", lambda name: _LATEX_SYMBOLS.get(name[1], f" {name[1]} "), text)


def _bracketed(text: str) -> str:
    return text if _ATOM.fullmatch(text) else f"({text})"


def _plain_argument(found: re.Match[str]) -> str:
    return f"{found[1]} {_bracketed(found[2])} " if found[1] == "\\sqrt" else found[1] + _bracketed(found[2])


def _plain_fraction(found: re.Match[str]) -> str:
    quotient = f" {_bracketed(found[1] or found[2] or '')}/{_bracketed(found[3] or found[4] or '')}"
    # Without brackets, \frac{1}{2}x would become 1/2x, which reads as one over 2x.
    return f"({quotient})" if found.string[found.end() : found.end() + 1].isalnum() else quotient
