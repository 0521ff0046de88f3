"""Grading by comparing the parsed answer with the reference."""

import re

from selfgym.core.environment import Grade
from selfgym.core.model import Ask
from selfgym.graders.base import Answered, GradedTask, Grader, right_or_wrong
from selfgym.graders.match.lists import named_letters, same_list
from selfgym.graders.match.matching import matches, matches_choice
from selfgym.graders.match.options import inline_choices
from selfgym.graders.match.remarks import without_counted_noun, without_reason, without_remark

_STRIPPED_MARKUP = "*_|"  # The reply's parser takes these characters off the ends of an answer.
_LONGEST_ANSWER = 20_000  # A reference is much shorter, so nothing longer can match.


class MatchGrader(Grader):
    async def grade(self, task: GradedTask, attempt: Answered, judge: Ask | None) -> Grade:
        return right_or_wrong(is_match(task, attempt))


def is_match(task: GradedTask, attempt: Answered) -> bool:
    answer = attempt.answer
    if answer is None or len(answer) > _LONGEST_ANSWER:
        return False
    # A model may copy the brackets of `Answer: <ANSWER>` from its instructions.
    if "<" not in task.reference + "".join(task.choices) and answer.endswith(">"):
        answer = re.sub(r"^<([^<>]*)>$", r"\1", answer)
    if _has_several_right_options(task):
        return named_letters(without_reason(answer)) == set(task.reference)
    if task.choices:
        return any(
            matches_choice(each, task.reference, task.choices, task.text)
            for each in (answer, without_reason(answer))
        )
    references = filter(None, [task.reference, task.unrounded, *task.alternatives])
    return any(_matches_text(answer, reference, attempt.reply, task) for reference in references)


def _has_several_right_options(task: GradedTask) -> bool:
    """Where only the question's own text lists options, "AC" names two of them, but "CAB" may be an order."""
    letters = task.reference
    if len(letters) < 2 or task.choices:
        return len(letters) > 1
    if not re.fullmatch("[A-Z]+", letters) or list(letters) != sorted(set(letters)):
        return False
    options = inline_choices(task.text) or inline_choices(task.text, anywhere=True)
    is_about_order = re.search(r"(?i)\b(?:order|sequence|arrange|rank|sort)", task.text)
    return ord(letters[-1]) - ord("A") < len(options) and not is_about_order


def _matches_text(answer: str, reference: str, reply: str, task: GradedTask) -> bool:
    answer = restore_markup(answer, reference, reply)
    if matches(answer, reference, task.decimal_comma, task.text) or same_list(answer, reference, task.text):
        return True
    # A reference with brackets of its own, such as "Mercury (planet)", needs them in the answer too.
    bare_reference = without_counted_noun(reference)
    bare_answer = without_reason(answer) if "(" in bare_reference else without_remark(answer)
    is_new = (bare_answer, bare_reference) != (answer, reference)
    return is_new and matches(bare_answer, bare_reference, task.decimal_comma, task.text)


def restore_markup(answer: str, reference: str, reply: str) -> str:
    """Put back what the parser took for markup in an answer such as A*, |x| or __init__.

    The reference shows which characters belong there, and the reply must really have had them.
    """
    prefix = reference.removesuffix(reference.lstrip("*_"))
    suffix = reference.removeprefix(reference.rstrip(_STRIPPED_MARKUP))
    restored = prefix + answer + suffix
    return restored if restored in reply else answer
