"""A question, and the one-step episode in which it is asked."""

import json
import re
import unicodedata
from collections.abc import Mapping
from string import ascii_uppercase as LETTERS
from typing import Any

import msgspec
from msgspec.structs import replace

from selfgym.core.actions import Actions, Observation, Outcome
from selfgym.core.environment import Briefing
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.rng import Rng
from selfgym.core.seeds import digest
from selfgym.core.shapes import OneOf, Pattern
from selfgym.core.text import column_key, count_tokens
from selfgym.graders import default_grader
from selfgym.graders.base import Expected, Grader, JudgeForm, full_reference
from selfgym.replies.environment import TextEnvironment
from selfgym.tasks.questions.briefings import BRIEFINGS
from selfgym.tasks.task import Attributes, Task

IMAGE_TOKENS = 1_000  # Providers charge about this many tokens for an image.
# A local model is restricted to one of these answers. A line must not run on into `, Score`.
_NUMBER = Pattern(r"-?[0-9]{1,12}(?:\.[0-9]{1,6})?")
_LINE = Pattern(r"[^\s,](?:[^\n,]|,[^\n ]|, [^\nS]){0,60}")
_SEVERAL_HINT = "One option or several may be right. Give the letters of all that are."
_ID_KEYS = ("id", "taskid", "questionid")
_CONFIDENCES = ("0.0", "0.25", "0.5", "0.75", "1.0")


class Question(msgspec.Struct, Task, frozen=True, gc=False):
    is_one_reply = True

    id: str
    stem: str  # This is the question as its file gives it.
    reference: str  # This is the right answer. If there are choices, it is one letter or several.
    attributes: Attributes
    choices: tuple[str, ...] = ()
    inline: bool = False  # Whether the stem already lists the choices.
    image: str = ""  # It is a data URI.
    # Whether the file wrote the reference with a decimal comma, or with points between thousands.
    decimal_comma: bool = False
    # A workbook cell's exact value, if the cell shows a rounded one as the reference. Either is right.
    unrounded: str = ""
    # Whether every answer in the file is a number. It is set per file, so it gives no single answer away.
    numeric: bool = False
    # Whether some question of the file has several right options. It is set per file for the same reason.
    may_have_several: bool = False
    alternatives: tuple[str, ...] = ()  # These answers are right too.
    grader: Grader | None = None  # For None, the suite puts in the judge if there is one, and else matching.
    row: Mapping[str, Any] | None = None  # A grader of whole replies reads this in place of the reference.
    passage: str = ""  # A hash of the passage in the stem, if the file has a column for that.

    @property
    def briefing(self) -> Briefing:
        return BRIEFINGS[self.grader.reads if self.grader else "answer"]

    @property
    def roles(self) -> Mapping[str, float]:
        return {"judge": 1} if self.grader and self.grader.needs_judge else {}

    @property
    def judge_form(self) -> JudgeForm | None:
        return self.grader.judge_form(self.expected) if self.grader else None

    @property
    def names_checks(self) -> bool:
        return self.grader is not None and self.grader.name == "rubric"

    @property
    def shown_reference(self) -> str:
        return full_reference(self.expected)

    @property
    def expected(self) -> Expected:
        return Expected(
            self.reference, self.choices, self.alternatives, self.decimal_comma, self.unrounded, self.row
        )

    @property
    def text(self) -> str:
        """What the agent is shown: the stem, and the choices with their letters."""
        hint = ["", _SEVERAL_HINT] if self.may_have_several and self.choices else []
        if self.inline or not self.choices:
            return "\n".join([self.stem, *hint])
        options = (f"{letter}. {choice}" for letter, choice in zip(LETTERS, self.choices, strict=False))
        return "\n".join([self.stem, "", *options, *hint])

    def digest(self) -> str:
        # JSON and CSV spell values such as 0.50 and TRUE differently, and the hash must not depend on that.
        reference = self.reference
        if re.fullmatch(r"-?\d+\.\d+", reference):
            reference = reference.rstrip("0").rstrip(".")
        elif reference.lower() in ("true", "false"):
            reference = reference.lower()
        parts = (
            self.briefing.version,
            self.text,
            reference,
            len(self.choices),
            self.image,
            self.numeric,
            self.decimal_comma,
            self.unrounded,
        )
        more = [self.alternatives, self.row] if self.alternatives or self.row else None
        return digest(msgspec.json.encode(parts) + (json.dumps(more, default=str).encode() if more else b""))

    def right_answer(self) -> object:
        """This is equal for two copies of a question that agree, in whatever order they list its options."""
        if self.row is not None and not self.reference:
            return {key: value for key, value in self.row.items() if column_key(key) not in _ID_KEYS}
        if self.choices and all(self.choices):
            return sorted(self.choices[LETTERS.index(letter)] for letter in self.reference)
        return self.reference

    def fingerprint(self) -> str:
        texts = [self.stem, *sorted(self.choices)]
        normalized = [" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts]
        return digest(msgspec.json.encode((normalized, self.image)))

    def tokens(self) -> int:
        return count_tokens(self.text) + (IMAGE_TOKENS if self.image else 0)

    def environment(self) -> TextEnvironment:
        return QuestionEnvironment(self)


class QuestionEnvironment(TextEnvironment):
    def __init__(self, question: Question) -> None:
        self.briefing = question.briefing
        self._question = question

    def observe(self) -> Observation:
        return Observation(self._question.text, (self._question.image,) if self._question.image else ())

    def actions(self) -> Actions:
        if self._question.choices and self._question.may_have_several:
            return Actions(Pattern(f"[A-{LETTERS[len(self._question.choices) - 1]}]{{1,8}}"), _CONFIDENCES)
        if self._question.choices:
            return Actions(OneOf(tuple(LETTERS[: len(self._question.choices)])), _CONFIDENCES)
        return Actions(_NUMBER if self._question.numeric else _LINE, _CONFIDENCES)

    def scripted(self, player: str, rng: Rng) -> str:
        if player == "reference":
            reference = self._question.reference
            return reference if self._question.row else " ".join(reference.split())
        choices = self._question.choices
        return LETTERS[rng.below(len(choices))] if choices else str(rng.below(100))

    async def act(self, action: str | None) -> Outcome:
        return Outcome(reward=None, legal=action is not None, terminated=True)

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        grader = self._question.grader or default_grader(has_judge=False)
        grade = await grader.grade(transcript, self._question.expected, ask)
        if grade.score == 0 and not grade.note and self._question.reference:
            # The note lets people check the grading. Learners never see notes.
            return replace(grade, note=f"The reference is: {self._question.shown_reference:.200}")
        return grade
