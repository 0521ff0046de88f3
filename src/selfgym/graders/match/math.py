"""Grading by mathematical equivalence, through the library math-verify."""

import re

from selfgym.core.errors import missing_extra
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.plugins import is_installed
from selfgym.graders.base import Expected, Grader, right_or_wrong, too_slow
from selfgym.graders.match.grader import is_match
from selfgym.graders.match.latex import as_latex, has_only_mathematics
from selfgym.graders.match.matching import matches
from selfgym.graders.match.normal import plain
from selfgym.graders.match.numbers import read_quantity
from selfgym.graders.match.remarks import without_counted_noun, without_remark
from selfgym.graders.match.units import asks_for, units_after_numbers
from selfgym.machines.workers import Ended, LastingWorker, TooSlow

_WORKER = LastingWorker.on_host(f"{__package__}.math_script")
_LONGEST_ANSWER = 1_000
_UNIT = re.compile(
    r"(?<=[\d})]) ?(?:\\[,; ])?(?:\\(?:text|mathrm|mbox)\{[ ~]*+([a-z][a-z /]*+)\}(?:\^\{?\d\}?)?"
    r"| ((?:square |cubic )?units?))$"
)
_BASE = re.compile(r"(?<=[\dA-F])_\{?(\d+)")


class MathGrader(Grader):
    def require_working(self) -> None:
        if not is_installed("math_verify"):
            raise missing_extra("math", 'grader = "math"')

    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        """What `match` accepts is right here too. The library decides only what that cannot."""
        if is_match(transcript, expected):
            return right_or_wrong(True)
        if transcript.answer is None or expected.choices or len(transcript.answer) > _LONGEST_ANSWER:
            return right_or_wrong(False)
        answer = without_remark(transcript.answer)
        references = [without_counted_noun(each) for each in (expected.reference, *expected.alternatives)]
        answer, unit = _split_unit(answer)
        references = [
            value
            for value, own_unit in map(_split_unit, references)
            if matches(f"1 {unit}", f"1 {own_unit}", question=transcript.task)
            and _is_for_library(answer, value, transcript.task)
        ]
        if not references:
            return right_or_wrong(False)
        request = {"answer": as_latex(answer), "references": list(map(as_latex, references))}
        try:
            return right_or_wrong(await _WORKER.ask(request, self.seconds))
        except (TooSlow, Ended):  # The limit on processor time ends the process.
            return too_slow("The comparison with the reference", self.seconds)


def _split_unit(text: str) -> tuple[str, str]:
    found = _UNIT.search(text)
    unit = (found[1] or found[2]).strip() if found else ""
    if found is None or re.search(r"illion|thousand|hundred|dozen|percent|squared|cubed", unit):
        return text, ""
    return text[: found.start()], unit


def _is_for_library(answer: str, reference: str, question: str) -> bool:
    """It drops bases, signs and letter case, rounds, and reads a word as a product, so "on" equals "no"."""
    if _BASE.findall(answer) != _BASE.findall(reference) or ("%" in answer and "%" not in reference):
        return False
    units = [units_after_numbers(text) for text in (answer, reference)]
    if all(units) and units[0] != units[1]:
        return False
    for sign in "%°":
        if (sign in plain(answer)) != (sign in plain(reference)) and not asks_for(question, sign):
            return False
    if re.search(r"\}\s*\\boxed", answer):
        return False
    if read_quantity(plain(answer)) and read_quantity(plain(reference)):
        return False
    offers_several = re.search(r"\bor\b", answer) and not re.search(r"\bor\b|\\cup|\\pm|,|\band\b", reference)
    return has_only_mathematics(answer, reference) and not offers_several
