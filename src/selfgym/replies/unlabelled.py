"""Finding the answer to a question in a reply that has no `Answer:` line."""

import re
from typing import NamedTuple

_SEARCHED_CHARACTERS = 8_000  # An answer stands near the end of a reply.
_MOST_BARE_CHARACTERS = 80
_MOST_BARE_WORDS = 5
_BOX = re.compile(r"\\boxed\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;*]|\\[()\[\] ,;]|\\quad|\\text\{|\}|\b(?:and|or|maybe|perhaps)\b)*+")
_STATEMENT = re.compile(
    r"\b(?:the|my) (?:(?:correct|right|best|final) )?(?:answer|option|choice) is\b[*_]{0,2}:?[*_]{0,2}\s*+",
    re.I,
)
_SENTENCE_END = re.compile(r"(?<=[.!])\s+(?=[A-Z][a-z])|\n")
# With such a word in its sentence, or in what follows, the reply has not committed to an answer.
_DOUBT = re.compile(
    r"\?|\b(?:if|whether|unless|suppose|assuming|not sure|doubt|maybe|perhaps|possibly|either|alternatively|"
    r"wrong|mistake|incorrect|wait|(?:might|could|may) (?:also )?be)\b",
    re.I,
)
_DENIAL = re.compile(
    r"\b(?:not|never|neither)\b|n['’]t\b|\b(?:or|nor)(?: the answer is)?(?:[\s$*]|\\[(\[])*+$", re.I
)
# A condition that is given before "then" is part of the working.
_GIVEN = re.compile(r"^\W*if\b[^?]*?, (?:then|so)\b", re.I)
_COURTESY = re.compile(r"\b(?:let me know|feel free|hope th(?:is|at) helps|would you like)\b[^\n\d]*+$", re.I)
_ALTERNATIVE = re.compile(r"(?:[\s$,.(*]|\\[)\]])*+(?:or\b|and [\d$\\-])", re.I)
_RETRACTION = re.compile(r"\b(?:actually|no,|I mean|correction|rather|instead|sorry)", re.I)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_NO_ANSWER = re.compile(
    r"\b(?:I|sorry|no idea|not sure|unknown to me|let me|let's|hmm+)\b|^Tool:|[?:]$", re.I
)


class Unlabelled(NamedTuple):
    text: str
    start: int  # Where its line starts in the reply.


def unlabelled_answer(reply: str) -> Unlabelled | None:
    """The last box or what follows the last "the answer is", or else the whole of a short reply."""
    offset = max(0, len(reply) - _SEARCHED_CHARACTERS)
    tail = reply[offset:]
    span = _last_answer(tail)
    if span is None:
        return Unlabelled(reply.strip(), 0) if _is_bare(reply.strip()) else None
    start, end = span
    sentence = _SENTENCE_END.split(tail[:start])[-1]
    before, after = _GIVEN.sub("", sentence), _COURTESY.sub("", tail[end:])
    if _DOUBT.search(before) or _DENIAL.search(before.rpartition(", so ")[2]):
        return None
    if _DOUBT.search(after) or _RETRACTION.search(after) or _ALTERNATIVE.match(after):
        return None
    return Unlabelled(" ".join(tail[start:end].split()), offset + start - len(sentence))


def _last_answer(text: str) -> tuple[int, int] | None:
    """A statement after the last box overrules it only by giving other numbers."""
    boxes, statement = _last_boxes(text), _last_statement(text)
    if boxes is None or statement is None or statement[0] < boxes[1]:
        return boxes or statement
    boxed, stated = (set(_NUMBER.findall(text[start:end])) for start, end in (boxes, statement))
    return statement if stated - boxed else boxes


def _last_boxes(text: str) -> tuple[int, int] | None:
    """Boxes that stand together are one answer, so that giving two candidates does not pass for one."""
    boxes = list(_BOX.finditer(text))
    if not boxes:
        return None
    start, end = boxes.pop().span()
    while boxes and _BETWEEN_BOXES.fullmatch(text, boxes[-1].end(), start):
        start = boxes.pop().start()
    return start, end


def _last_statement(text: str) -> tuple[int, int] | None:
    statements = list(_STATEMENT.finditer(text))
    if not statements:
        return None
    start = statements[-1].end()
    end = _SENTENCE_END.search(text, start)
    return start, end.start() if end else len(text)


def _is_bare(reply: str) -> bool:
    if not 0 < len(reply) <= _MOST_BARE_CHARACTERS or "\n" in reply:
        return False
    is_refusal = reply != "I" and _NO_ANSWER.search(reply)  # A lone "I" may be the ninth option.
    return not is_refusal and len(re.findall(r"[^\W\d_]{2,}", reply)) <= _MOST_BARE_WORDS
