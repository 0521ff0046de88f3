"""Telling an answer from a remark that follows it. What could be a second guess is never taken off."""

import re

from selfgym.graders.match.normal import plain
from selfgym.graders.match.numbers import is_counted_noun, read_quantity
from selfgym.graders.match.units import known_unit

_REASON = re.compile(r"(?:,? \(?(?:since|because)|[,;] (?:as|given that|which)) ", re.I)
_FURTHER_SENTENCE = re.compile(r"\*{0,2}\. (?=(?:That|This|It|The|I|We|There) [a-z])")
_IN_BRACKETS = re.compile(r"(?P<answer>.*\S) \((?P<remark>[^()]*+)\)\.?", re.S)
_HEDGE = re.compile(
    r"[?/]|\b(?:or|nor|maybe|perhaps|possibly|probably|either|alternatively|otherwise|instead|rather|actually|"
    r"wait|but|also|if|unless|could|might|may|answer|correction|at least|at most|or so|sorry|"
    r"guess|I mean|I meant|wrong|incorrect|equally|as well|too|second choice)\b",
    re.I,
)
# In brackets, these words change the answer or add to it.
_CHANGES_ANSWER = re.compile(r"^(?:and|not|no|plus|minus|times|over|mod|negative|squared|cubed)\b", re.I)
_SCALE = re.compile(r"\b(?:hundred|thousand|million|billion|trillion|dozen|percent)s?\b|10 ?\^|%", re.I)
_LIST_OF_NAMES = re.compile(r"[A-Z][\w ]*+(?:, [A-Z][\w ]*+){2,}")
# An answer that ends like this is not finished, so the brackets after it are part of it.
_UNFINISHED = re.compile(r"(?:[-+*/^=,∪∩×·]|\\[a-z]+|\b(?:U|or|and))$")
_MATHEMATICAL = re.compile(r"inf|infty|infinity|sqrt|sin|cos|tan|log|exp|mod|alpha|beta|gamma|theta|lambda")
_CALCULATION = re.compile(r"\d ?[-+*×÷=] ?\(?\d")


def without_reason(answer: str) -> str:
    """Of "B, since it rusts first", only "B"."""
    found = _REASON.search(answer)
    return answer[: found.start()] if found and not _HEDGE.search(answer, found.end()) else answer


def without_remark(answer: str) -> str:
    """Takes off a reason, a further sentence, or words in brackets as in "12 (one shelf is empty)"."""
    answer = without_reason(answer)
    sentence = _FURTHER_SENTENCE.search(answer)
    if (
        sentence
        and not _HEDGE.search(answer, sentence.end())
        and not re.search(r"\d", answer[sentence.end() :])
    ):
        answer = answer[: sentence.start()]
    found = _IN_BRACKETS.fullmatch(answer)
    if found is None:
        return answer
    bare, remark = found["answer"], plain(found["remark"])
    if _UNFINISHED.search(bare[-20:]) or _HEDGE.search(remark) or _CHANGES_ANSWER.match(remark):
        return answer
    if (_SCALE.search(remark) and " " in remark) or _LIST_OF_NAMES.fullmatch(found["remark"]):
        return answer
    words = [word for word in re.findall(r"[^\W\d_]{3,}", remark) if not _MATHEMATICAL.fullmatch(word)]
    if read_quantity(plain(bare)) and len(remark.split()) < 3 and not re.search(r"\d", remark):
        return f"{bare} {remark}"  # This may be its unit or its scale, as in "12 (thousand)".
    unit = known_unit(remark.rpartition(" in ")[2])
    if unit and read_quantity(plain(bare)) and read_quantity(f"{plain(bare)} {unit}"):
        return f"{bare} {unit}"  # This is its unit too, as in "12 (all measured in cents)".
    is_second_number = read_quantity(remark) is not None and len(words) < 3
    is_remark = bool(words) or _CALCULATION.search(remark)
    return bare if is_remark and not is_second_number else answer


def without_counted_noun(reference: str) -> str:
    """A reference such as "7 (plums)" names what was counted, which an answer may leave out."""
    found = _IN_BRACKETS.fullmatch(reference)
    if found is None or not read_quantity(plain(found["answer"])):
        return reference
    if is_counted_noun(found["remark"]):
        return found["answer"]
    joined = f"{found['answer']} {found['remark']}"
    return joined if read_quantity(plain(joined)) else reference
