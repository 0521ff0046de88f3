"""The parsing that the formats share: finding `Answer:` and `Score:`, however a model decorated them.

Every pattern bounds its repeats, or is given a bounded piece of text, so parsing takes linear time.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from selfgym.core.environment import is_usable_reward
from selfgym.replies.fences import FENCE

MAX_ANSWER_CHARACTERS = 8_000
_MAX_ANSWER_LABELS = 40  # Only the last labels are tried, since each one needs a search of the text after it.

# Full-width and typographic characters map to ASCII one for one, so positions in the text stay the same.
_ASCII_LOOKALIKES = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–—‐‑【】。、\u3000\xa0\u202f\u2009“”‘’〈〉⟨⟩", "-----[].,    \"\"''<><>"
)
# This is the markup that may stand between a label and its colon, as in `**Answer**:`.
_CLOSING_MARKUP = r"""(?:[ \t*_`"'>}\]$\\]|</\w{1,8}>){0,12}"""
# The group `heading` matches if the label ends its line with no colon, as in `## Answer`.
ANSWER_LABEL = re.compile(
    rf"(?<![a-z])(?<!</)(?:final[ _]answer[ ]is\b:?"
    rf"|(?:final[ _]?)?answer{_CLOSING_MARKUP}(?::|(?P<heading>$)))",
    re.I | re.M,
)
_SCORE_LABEL = re.compile(
    rf"(?<![a-z])(?:(?:self|predicted|expected|confidence)[- ])?(?:score|confidence){_CLOSING_MARKUP}[:=]",
    re.I,
)
_CLOSING_BRACE = re.compile(r"\s{0,20}\} {0,20}+(?=[^\s,])")
_SCORE_TO_END_OF_LINE = re.compile(r"(?:score|confidence)[\W_]{0,12}?[:=：][^\n]*", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")
_WORDS_BEFORE_LABEL = {"my", "the"}  # A label after only these words still counts as the start of its line.
_WORDS_OF_REVISION = {"revised", "corrected", "updated", "amended"}  # So does one after these.
_PLACEHOLDERS = ("ACTION", "<ANSWER>")  # These are what is parsed from a quote of the instructions.
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,20})\}\{([^{}]{1,20})\}")
_LATEX_SPACE = re.compile(r"\\[ ,;:!\\]|\\q?quad\b")
_DECORATION = re.compile(
    r"\\(?:boxed|fbox|text[a-z]{0,4}|math[a-z]{2,4}|left|right)\b|\^\{?\\circ|\\[()\[\]]"  # LaTeX
    r"|</?(?:b|i|u|em|strong|code|br|answer)>"  # HTML
    r"""|[`"${}°]|\*\*+|__+|(?<![^\W_])[*_'](?!\s)|(?<!\s)[*_'](?![^\W_])"""  # Markdown and quotes
)
_IN_ANGLE_BRACKETS = re.compile(r"<([^<>]{0,4000})>")
_NUMBER = r"(?:\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e[+-]?\d{1,3})?"
# The group `unclear` matches if the number is only the start of a calculation, a range or a choice.
_SCORE_VALUE = re.compile(
    rf"[\s<(\[~≈]*(?P<sign>[+-]?) ?(?P<numerator>{_NUMBER})(?: ?/ ?(?P<denominator>{_NUMBER}))?"
    r"(?P<percent> ?\\?%)?(?P<unclear>\d|\.\d| ?[/*×] ?[\d(]| ?/ ?[a-z]|-\d| (?:or|to) -?\d)?",
    re.I,
)
_SCORE_ALONE = re.compile(r"[\s\d.,%]++(?:\([^()]*+\)\.?)?")  # It may have a remark in brackets.
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d*,\d{3}")  # 1,000 may be one or a thousand.


class ParsedReply(NamedTuple):
    action: str | None = None
    score: float | None = None  # This is the self-score.
    reasoning: str = ""  # This is the text before the action.
    is_inferred: bool = False  # Whether the answer was read from a reply with no `Answer:` line.
    ignored: str = ""  # This tells the agent about a part of its reply that had no effect.


def find_answer(text: str, clean: Callable[[str], str], cut_off: bool) -> ParsedReply:
    """Parse the last answer that has a score or starts a line, or else the last one within a sentence.

    `clean` turns the text between the answer's label and the score's label into the action.
    """
    searched = ascii_lookalikes(text)
    labels = [
        label for label in ANSWER_LABEL.finditer(searched) if label["heading"] is None or _starts_line(label)
    ]
    within_sentence = ParsedReply()
    next_label_start = len(text)
    for label in reversed(labels[-_MAX_ANSWER_LABELS:]):
        end = min(next_label_start, label.end() + MAX_ANSWER_CHARACTERS)
        next_label_start = label.start()
        score_label = _SCORE_LABEL.search(searched, label.end(), end)
        if score_label is None and _is_incomplete(searched[label.end() : end], end == len(text), cut_off):
            continue
        action = clean(text[_answer_start(label) : score_label.start() if score_label else end])
        if action in _PLACEHOLDERS or not (action or score_label):
            continue
        score = parse_score(searched[score_label.end() : end]) if score_label else None
        parsed = ParsedReply(action, score, text[: label.start()].strip())
        if score_label or (label["heading"] is None and _starts_line(label)):
            return parsed
        if within_sentence.action is None:
            within_sentence = parsed
    return within_sentence


def split_final_score(text: str) -> tuple[str, float | None]:
    """Takes off a last line that holds only the self-score."""
    before, _, last_line = text.rstrip().rpartition("\n")
    line = without_decoration(ascii_lookalikes(last_line[:200])).strip("*_ ")
    label = _SCORE_LABEL.match(line)
    if before.strip() and label and _SCORE_ALONE.fullmatch(line[label.end() :]):
        return before.rstrip(), parse_score(line[label.end() :])
    return text, None


def without_scores(reasoning: str) -> str:
    return _SCORE_TO_END_OF_LINE.sub("", reasoning).strip()


def find_score(text: str) -> float | None:
    """The number after the first `Score:` in the text."""
    label = _SCORE_LABEL.search(text)
    return parse_score(text[label.end() :]) if label else None


def ascii_lookalikes(text: str) -> str:
    """Replace full-width and typographic characters with the ASCII ones that they resemble."""
    return text if text.isascii() else text.translate(_ASCII_LOOKALIKES)


def without_decoration(text: str) -> str:
    """Remove Markdown, LaTeX, HTML, quotes and angle brackets, and keep what they enclose."""
    text = _LATEX_SPACE.sub(" ", _LATEX_FRACTION.sub(r"\1/\2", text))
    return _IN_ANGLE_BRACKETS.sub(r"\1", _DECORATION.sub("", text))


def content_lines(text: str) -> list[str]:
    """The text's lines, stripped, without code fences."""
    return [line for line in map(str.strip, text.split("\n")) if not FENCE.fullmatch(line)]


def _is_incomplete(answer: str, ends_reply: bool, cut_off: bool) -> bool:
    """Whether an answer with no score is only a fragment."""
    if ends_reply:
        return cut_off and "\n" not in answer.lstrip()
    # In "Final Answer: The final answer is 42", the first label is followed only by "The".
    return answer.strip("*_ ").lower() in _WORDS_BEFORE_LABEL


def _answer_start(label: re.Match[str]) -> int:
    """The brace that closes `\\text{Answer: }` is not part of the answer. Any other leading brace is."""
    line = label.string[max(0, label.start() - 40) : label.end()].rpartition("\n")[2]
    brace = _CLOSING_BRACE.match(label.string, label.end())
    return brace.end() if brace and line.count("{") > line.count("}") else label.end()


def _starts_line(label: re.Match[str]) -> bool:
    before = label.string[max(0, label.start() - 40) : label.start()].rpartition("\n")[2]
    return set(_WORD.findall(_DECORATION.sub("", before).lower())) <= _WORDS_BEFORE_LABEL | _WORDS_OF_REVISION


def parse_score(text: str) -> float | None:
    """The number, fraction or percentage that the text starts with. None if it is unclear or too large."""
    lines = (without_decoration(line).strip("*_ ") for line in content_lines(text[:200]))
    line = next(filter(None, lines), "")
    found = _SCORE_VALUE.match(line)
    if found and found["unclear"] and "=" in line:  # Take the result of a calculation such as 3/(4*5) = 0.15.
        found = _SCORE_VALUE.match(line.rpartition("=")[2])
    if not found or found["unclear"] or _AMBIGUOUS_COMMA.fullmatch(found["numerator"]):
        return None
    denominator = float((found["denominator"] or "1").replace(",", "."))
    if denominator == 0:
        return None
    value = float(found["numerator"].replace(",", ".")) / denominator
    if found["percent"]:
        value /= 100
    if found["sign"] == "-" and value != 0:
        value = -value
    return value if is_usable_reward(value) else None
