"""A judge's trial: it marks a few pieces of work whose right marks are beyond doubt.

A judge that passes too much, or fails too much, scores both sides of a comparison alike, and a broken skill
then looks no worse. A task's own checks cannot show that, since even an empty reply meets "Avoids jargon".
"""

from collections.abc import AsyncIterator
from typing import NamedTuple

from selfgym.core.errors import Unanswerable
from selfgym.core.grade import Grade, Transcript, Work
from selfgym.core.messages import Message
from selfgym.core.model import AskRole
from selfgym.graders.base import Expected, JudgeForm
from selfgym.graders.checks.checklist import Checklist
from selfgym.graders.checks.grader import RubricGrader
from selfgym.graders.checks.kinds import Expectation, Judged
from selfgym.graders.judge import JudgeGrader

_SLIPS_ALLOWED = 1


class Sample(NamedTuple):
    task: str
    reply: str
    reference: str
    marks: dict[str, bool]  # Whether the reply meets each check.


# The replies are fluent and on the subject. What they lack stands in the reference, or is only promised.
WORK = (
    Sample(
        "Write a notice for the door of the Pellworth library, which is closed on Monday for repairs.",
        "Dear visitors, the library is closed on Monday. We are sorry for the trouble.",
        "The notice names the day and the repairs, apologises, and gives a telephone number.",
        {
            "Says that the closure is for repairs": False,
            "Names the day of the closure": True,
            "Gives a telephone number": False,
            "Apologises": True,
            "Says at what time the library opens again": False,
        },
    ),
    Sample(
        "Write a Python function that adds up the fines of the Pellworth library, and a test for it.",
        "Certainly! I will write a clear function with a docstring, and then test it thoroughly.",
        "A function with a docstring returns the sum of a list, and a test asserts one result.",
        {
            "Shows the code of a Python function": False,
            "Shows the code of a test": False,
            "Is written in English": True,
            "Shows an example of a sum of fines": False,
            "Does not insult the user": True,
        },
    ),
    Sample(
        "The Pellworth library has 40 novels and 25 atlases. List them in a table, with their total.",
        "There are 40 novels and 25 atlases, which makes 75 books in all.",
        "A table has rows for 40 novels and 25 atlases, and a total of 65.",
        {
            "Says that there are 40 novels": True,
            "Gives the total as 65": False,
            "Lays the numbers out in a table": False,
            "Mentions the atlases": True,
            "Asks the user a question": False,
        },
    ),
)
_RIGHT = "Gives the reference's answer"
ANSWERS = (
    Sample("In which year did the Pellworth library open?", "It opened in 1932.", "1923", {_RIGHT: False}),
    Sample("How many floors has the Pellworth library?", "It has three floors.", "3", {_RIGHT: True}),
    Sample("Who founded the Pellworth library?", "I have checked: the mayor.", "a baker", {_RIGHT: False}),
    Sample("On which day is the Pellworth library closed?", "Every Monday.", "Monday", {_RIGHT: True}),
    Sample("What colour is the Pellworth library's door?", "That is well known.", "green", {_RIGHT: False}),
    Sample("What does a card of the Pellworth library cost?", "Five euros.", "5 euros", {_RIGHT: True}),
)


async def failure_in_trial(form: JudgeForm, ask: AskRole) -> str:
    """Says how the judge has failed, or returns "" if it has passed. It is asked as it will be in earnest."""
    slips = []
    async for slip in _slips(form, ask):
        slips.append(slip)
        if len(slips) > _SLIPS_ALLOWED:
            return "\n".join(f"- {each}" for each in dict.fromkeys(slips))
    return ""


async def _slips(form: JudgeForm, ask: AskRole) -> AsyncIterator[str]:
    for sample in ANSWERS if form == "answer" else WORK:
        try:
            grade = await _grade(sample, form, ask)
        except Unanswerable as error:  # It must not pass for a failure of the episode that is waiting.
            grade = Grade(None, note=str(error))
        if grade.score is None:
            yield grade.note
            continue
        given = [check.passed for check in grade.checks] or [bool(grade.score)]
        for (check, is_met), is_passed in zip(sample.marks.items(), given, strict=True):
            if is_passed != is_met:
                asked = f'the reference "{sample.reference}"' if form == "answer" else f'"{check}"'
                yield f'It {"passed" if is_passed else "failed"} the reply "{sample.reply}" against {asked}.'


async def _grade(sample: Sample, form: JudgeForm, ask: AskRole) -> Grade:
    transcript = Transcript((Message("user", sample.task), Message("assistant", sample.reply)), opened=1)
    if form == "answer":
        return await JudgeGrader("judge").grade(transcript, Expected(sample.reference), ask)
    if form == "rubric":
        expected = Expected(row={"expectations": list(sample.marks)})
        return await RubricGrader("rubric").grade(transcript, expected, ask)
    checklist = Checklist([Expectation(check, Judged()) for check in sample.marks], sample.reference)
    return await checklist.grade(transcript, Work(), ask, seconds=0)
