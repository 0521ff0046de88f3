"""What a grader is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple, Protocol

from selfgym.core.environment import Briefing, Grade
from selfgym.core.model import Ask

QUESTION_BRIEFING = Briefing(
    "You get one question, and one attempt at it. Give the answer in its shortest exact form: a number, an "
    "expression or a few words. If the question lists lettered options, give the letter of the right one.",
    "answer",
    "questions-v1",  # It is part of each task's hash. A change to the grading raises GRADING_VERSION instead.
)
OPEN_BRIEFING = Briefing(
    "You get one task, and one attempt at it. Your whole reply is graded, so give just what the task asks "
    "for.",
    "whole",
    "open-tasks-v1",
)
# Raise this with any change to how replies are read or matched.
# A resumed run then grades its stored replies again.
GRADING_VERSION = 3


class GradedTask(Protocol):
    """The parts of a `Question` that graders read. That class explains each one."""

    @property
    def text(self) -> str: ...

    @property
    def reference(self) -> str: ...

    @property
    def choices(self) -> tuple[str, ...]: ...

    @property
    def decimal_comma(self) -> bool: ...

    @property
    def unrounded(self) -> str: ...

    @property
    def alternatives(self) -> tuple[str, ...]: ...

    @property
    def row(self) -> Mapping[str, Any] | None: ...


class Answered(NamedTuple):
    reply: str  # This is the agent's whole reply, without its thinking.
    answer: str | None  # This was parsed from the reply. It is None if the reply had no answer.


class Grader(ABC):
    """It must be picklable, so that another machine can grade."""

    briefing = QUESTION_BRIEFING  # What the agent is told about such tasks.
    needs_judge = False
    needs_sandbox = False
    default_seconds = 10.0

    def __init__(self, name: str, seconds: float | None = None) -> None:
        self.name = name
        self.seconds = seconds or self.default_seconds  # The time for grading one reply.

    def require_working(self) -> None:
        """Raises InputError if this machine lacks something that the grader needs."""

    @abstractmethod
    async def grade(self, task: GradedTask, attempt: Answered, judge: Ask | None) -> Grade:
        """Score the attempt. `judge` makes a stored and costed call, if the experiment has a judge model.

        Return `Grade(None)` with a note if the attempt can never be graded. Raise Fault if a later run
        should try again. Learners may read the grade's `output`, so it must not reveal the reference.
        """


def right_or_wrong(is_right: bool) -> Grade:
    return Grade(float(is_right), "The answer is correct." if is_right else "The answer is not correct.")


def too_slow(check: str, seconds: float) -> Grade:
    return Grade(None, note=f"{check} did not end within {seconds:g} s. Raise tasks.grader_timeout.")


def full_reference(task: GradedTask) -> str:
    """The reference as a reader needs it: for multiple choice, the letter and then the option's text."""
    if not task.choices:
        return " OR ".join([task.reference, *task.alternatives])
    return " AND ".join(
        f"{letter}. {task.choices[LETTERS.index(letter)]}".strip() for letter in task.reference
    )
