"""Taking the decoration off an answer, and leaving its meaning."""

import re
import unicodedata

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n")
_SIGNS = str.maketrans(
    dict(zip("−–—‐‑⁄“”‘’×·⋅。", "-----/\"\"''***.", strict=True))
    | {"π": " pi ", "√": " sqrt ", "∞": " infty ", "≤": "<=", "≥": ">=", "\u200b": ""}
)
_SYMBOLS = {"times": "*", "cdot": "*", "le": "<=", "leq": "<=", "ge": ">=", "geq": ">=", "approx": "≈"}
_SYMBOLS |= {"left": "", "right": "", "displaystyle": "", "quad": " ", "qquad": " ", "degree": "°", "pm": "±"}
_WRAPPER = re.compile(r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|tt)?|math(?:rm|bf|it)|operatorname) ?\{")
_BRACE = re.compile(rf"{_WRAPPER.pattern}|\\.|[{{}}]")
_FRACTION = re.compile(r"\\[dt]?frac ?(?:\{([^{}]*+)\}|(\d)) ?(?:\{([^{}]*+)\}|(\d))")
_ARGUMENT = re.compile(r"(\^|_|\\sqrt) ?\{([^{}]*+)\}")
_ATOM = re.compile(r"-?(?:[\d.]+|[A-Za-z]|\\[a-z]+|\\sqrt \d+ )")
# A numerator that needs no brackets, as in (2pi)/3.
_PRODUCT_OVER = re.compile(r"(?<![\w^/)])\((-?(?:[^()+\-±,<>=]|\([^()]*+\))++)\)(?=/)")
_PAIRS = (("**", "**"), ("`", "`"), ('"', '"'), ("'", "'"), ("$", "$"), ("<answer>", "</answer>"))
_DEEPEST = 6
_YES_OR_NO = {"true": "yes", "false": "no"}


def plain(text: str) -> str:
    """One line without Markdown, LaTeX wrappers, quotes or a full stop. Letter case is kept."""
    if not text.isascii():
        # Compatibility forms alone would turn 10² into 102, and 1½ into 11/2.
        text = re.sub("[⁰¹²³⁴-⁹⁺⁻ⁿ]+", lambda run: f"^{{{run[0].translate(_RAISED)}}}", text)
        text = unicodedata.normalize("NFKC", re.sub("[¼-¾⅐-⅞]", r" \g<0>", text)).translate(_SIGNS)
    if "\\" in text or "{" in text:
        text = _without_latex(text)
    text = " ".join(text.split())
    for _ in range(_DEEPEST):
        before, text = text, text.rstrip(" .,;") or text
        for left, right in _PAIRS:
            if len(text) > len(left + right) and text.startswith(left) and text.endswith(right):
                text = text[len(left) : -len(right)].strip()
        if text == before:
            break
    return text


def text_key(text: str) -> str:
    """What two plain texts share if they say the same: no case, article or idle spaces."""
    text = re.sub(r"^the (?=\w)|^an? (?=(?:[a-z]{4,}+ ?)++$)", "", text.casefold())
    if text.count("$") > 1:
        text = text.replace("$", "").strip()
    text = re.sub(r"(?<=[a-z]{3})-(?=[a-z]{3})", " ", text)
    text = re.sub(r"(?<!\w) | (?!\w)|(?<=\d) (?=[a-z])|(?<=sqrt) ", "", text)
    text = re.sub(r"(?<=sqrt)\((\d+|[a-z])\)|(?<=\d)\*(?=[a-z(])", lambda found: found[1] or "", text)
    text = _PRODUCT_OVER.sub(r"\1", text)
    return _YES_OR_NO.get(text, text)


def last_boxed(text: str) -> str | None:
    """What the last \\boxed{…} holds."""
    start, depth = text.rfind("\\boxed{"), 0
    for brace in _BRACE.finditer(text, start) if start >= 0 else ():
        depth += _step(brace[0])
        if not depth:
            return text[start + len("\\boxed{") : brace.start()]
    return None


def _step(token: str) -> int:
    return -1 if token == "}" else int(token.endswith("{") and token != "\\{")


def _without_latex(text: str) -> str:
    wrappers: list[bool] = []

    def unwrap(brace: re.Match[str]) -> str:
        step = _step(brace[0])
        if step > 0:
            wrappers.append(brace[0] != "{")
            return " " if wrappers[-1] else "{"
        return " " if step < 0 and wrappers and wrappers.pop() else brace[0]

    text = _BRACE.sub(unwrap, text.replace("{,}", ","))
    text = re.sub(r"\^\{?\\circ\}?", "°", text)
    text = re.sub(r"\\([%$&#_{}])|\\[()\[\]!]", lambda found: found[1] or "", re.sub(r"\\[ ,;:]", " ", text))
    for _ in range(_DEEPEST):
        before, text = text, _FRACTION.sub(_fraction, _ARGUMENT.sub(_argument, text))
        if text == before:
            break
    return re.sub(r"\\([A-Za-z]+)", lambda name: _SYMBOLS.get(name[1], f" {name[1]} "), text)


def _grouped(text: str) -> str:
    return text if _ATOM.fullmatch(text) else f"({text})"


def _argument(found: re.Match[str]) -> str:
    return f"{found[1]} {_grouped(found[2])} " if found[1] == "\\sqrt" else found[1] + _grouped(found[2])


def _fraction(found: re.Match[str]) -> str:
    quotient = f" {_grouped(found[1] or found[2] or '')}/{_grouped(found[3] or found[4] or '')}"
    # Without brackets, a half of x would read as one over 2x.
    return f"({quotient})" if found.string[found.end() : found.end() + 1].isalnum() else quotient
