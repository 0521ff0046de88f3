"""What a grader is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from string import ascii_uppercase as LETTERS
from typing import Any, Literal, NamedTuple

from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole

# Raise this with any change to how replies are read or matched.
# A resumed run then grades its stored replies again.
GRADING_VERSION = 3
# A judge is asked about an answer, about a reply's expectations, or about a case's checks.
JudgeForm = Literal["answer", "rubric", "case"]


class Expected(NamedTuple):
    """A grader's settings for one task."""

    reference: str = ""  # The right answer. If there are choices, it is one letter or several.
    choices: tuple[str, ...] = ()
    alternatives: tuple[str, ...] = ()  # These answers are right too.
    decimal_comma: bool = False  # Whether the reference has a decimal comma, or points between thousands.
    unrounded: str = ""  # The exact value, if the reference is a rounded one. Either is right.
    row: Mapping[str, Any] | None = None  # Tests, checks, or whatever else only one grader reads.


class Grader(ABC):
    """It must be picklable, so that another machine can grade."""

    reads: Literal["answer", "reply", "code"] = "answer"  # The part of the last reply that it grades.
    needs_judge = False
    needs_sandbox = False
    default_seconds = 10.0

    def __init__(self, name: str, seconds: float | None = None) -> None:
        self.name = name
        self.seconds = seconds or self.default_seconds  # The time for grading one reply.

    def judge_form(self, expected: Expected) -> JudgeForm | None:
        """How it asks the judge about this task, if it does."""
        return None

    def require_working(self) -> None:
        """Raises InputError if this machine lacks something that the grader needs."""

    @abstractmethod
    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        """Only a grader that `needs_judge` may ask the role "judge".

        Return `Grade(None)` with a note if the transcript can never be graded. Raise Fault if a later run
        should try again. Learners may read the grade's `output`, so it must not reveal the reference.
        """


def right_or_wrong(is_right: bool) -> Grade:
    return Grade(float(is_right), "The answer is correct." if is_right else "The answer is not correct.")


def too_slow(check: str, seconds: float) -> Grade:
    return Grade(None, note=f"{check} did not end within {seconds:g} s. Raise tasks.grader_timeout.")


def full_reference(expected: Expected) -> str:
    """The reference as a reader needs it: for multiple choice, the letter and then the option's text."""
    if not expected.choices:
        return " OR ".join([expected.reference, *expected.alternatives])
    return " AND ".join(
        f"{letter}. {expected.choices[LETTERS.index(letter)]}".strip() for letter in expected.reference
    )
