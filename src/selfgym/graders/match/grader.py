"""Grading by comparing the parsed answer with the reference."""

import re

from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.graders.base import Expected, Grader, right_or_wrong
from selfgym.graders.match.lists import named_letters, same_list
from selfgym.graders.match.matching import matches, matches_choice
from selfgym.graders.match.options import inline_choices
from selfgym.graders.match.remarks import without_counted_noun, without_reason, without_remark

_STRIPPED_MARKUP = "*_|"  # The reply's parser takes these characters off the ends of an answer.
_LONGEST_ANSWER = 20_000  # A reference is much shorter, so nothing longer can match.


class MatchGrader(Grader):
    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        return right_or_wrong(is_match(transcript, expected))


def is_match(transcript: Transcript, expected: Expected) -> bool:
    answer = transcript.answer
    if answer is None or len(answer) > _LONGEST_ANSWER:
        return False
    # A model may copy the brackets of `Answer: <ANSWER>` from its instructions.
    if "<" not in expected.reference + "".join(expected.choices) and answer.endswith(">"):
        answer = re.sub(r"^<([^<>]*)>$", r"\1", answer)
    if _has_several_right_options(transcript.task, expected):
        return named_letters(without_reason(answer)) == set(expected.reference)
    if expected.choices:
        return any(
            matches_choice(each, expected.reference, expected.choices, transcript.task)
            for each in (answer, without_reason(answer))
        )
    references = filter(None, [expected.reference, expected.unrounded, *expected.alternatives])
    return any(_matches_text(answer, reference, transcript, expected) for reference in references)


def _has_several_right_options(question: str, expected: Expected) -> bool:
    """Where only the question's own text lists options, "AC" names two of them, but "CAB" may be an order."""
    letters = expected.reference
    if len(letters) < 2 or expected.choices:
        return len(letters) > 1
    if not re.fullmatch("[A-Z]+", letters) or list(letters) != sorted(set(letters)):
        return False
    options = inline_choices(question) or inline_choices(question, anywhere=True)
    is_about_order = re.search(r"(?i)\b(?:order|sequence|arrange|rank|sort)", question)
    return ord(letters[-1]) - ord("A") < len(options) and not is_about_order


def _matches_text(answer: str, reference: str, transcript: Transcript, expected: Expected) -> bool:
    answer = restore_markup(answer, reference, transcript.reply)
    if matches(answer, reference, expected.decimal_comma, transcript.task) or same_list(
        answer, reference, transcript.task
    ):
        return True
    # A reference with brackets of its own, such as "Mercury (planet)", needs them in the answer too.
    bare_reference = without_counted_noun(reference)
    bare_answer = without_reason(answer) if "(" in bare_reference else without_remark(answer)
    is_new = (bare_answer, bare_reference) != (answer, reference)
    return is_new and matches(bare_answer, bare_reference, expected.decimal_comma, transcript.task)


def restore_markup(answer: str, reference: str, reply: str) -> str:
    """Put back what the parser took for markup in an answer such as A*, |x| or __init__.

    The reference shows which characters belong there, and the reply must really have had them.
    """
    prefix = reference.removesuffix(reference.lstrip("*_"))
    suffix = reference.removeprefix(reference.rstrip(_STRIPPED_MARKUP))
    restored = prefix + answer + suffix
    return restored if restored in reply else answer
