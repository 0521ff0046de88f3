"""One generator of reasoning-gym, and the grader of its tasks."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from selfgym.core.environment import Briefing
from selfgym.core.errors import Fault, InputError, missing_extra, suggestion
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.plugins import is_installed
from selfgym.core.seeds import derive_seed
from selfgym.graders.base import Expected, Grader, right_or_wrong, too_slow
from selfgym.graders.match.grader import restore_markup
from selfgym.machines.workers import Ended, ForkingWorker, TooSlow
from selfgym.machines.workers.sandboxed import own_python
from selfgym.tasks.config import GENERATED, Source
from selfgym.tasks.questions.question import Question

BLOCK = 20  # Tasks are made this many at a time, each block from a seed of its own.
_MAKING_SECONDS = 300
_FULL_SCORE = 1 - 1e-9
_BRIEFING = Briefing(
    "You get one puzzle, and one attempt at it. Give the answer in exactly the form that the puzzle "
    "asks for. An answer of several lines goes in a fenced block, on the line after `Answer:`.",
    "answer",
    "generated-v1",
)
_MAKER = ForkingWorker(f"{__package__}.script")
_SCORER = ForkingWorker(f"{__package__}.script", own_python)


@cache
def known_generators() -> Mapping[str, list[str]]:
    """The settings of each generator, by its name."""
    found: dict[str, list[str]] = _MAKER.ask_now({"verb": "list"}, _MAKING_SECONDS)
    return found


class GeneratedTask(Question, frozen=True):
    @property
    def briefing(self) -> Briefing:
        return _BRIEFING

    def digest(self) -> str:
        """The row is a pickle, whose bytes may differ where its content does not."""
        return Question.digest(replace(self, row=None))


class GeneratorGrader(Grader):
    needs_sandbox = True

    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        """Only the scorer's full score counts, since most give something for a wrong answer too."""
        if not transcript.answer:
            return right_or_wrong(False)
        # The reply's parser takes markup and a full stop off an answer, which here may belong to it.
        answers = [transcript.answer, restore_markup(transcript.answer, expected.reference, transcript.reply)]
        answers += [text for text in (f"{transcript.answer}.",) if text in transcript.reply]
        request = {**(expected.row or {}), "verb": "score", "answers": list(dict.fromkeys(answers))}
        scorer = [request["name"], request["options"]]
        try:
            score = await _SCORER.ask(request, self.seconds, {repr(scorer): scorer})
        except Ended:  # A scorer has run the answer.
            return right_or_wrong(False)
        except TooSlow:
            return too_slow("Its scorer", self.seconds)
        return right_or_wrong(isinstance(score, float) and score >= _FULL_SCORE)


class Generator:
    def __init__(self, source: Source, seed: int, seconds: float | None, place: str) -> None:
        if not is_installed("reasoning_gym"):
            raise missing_extra("reasoning-gym", f'"{source.path}"')
        kind, known = source.path.removeprefix(GENERATED), known_generators()
        self._place = f'{place}: "{source.path}"'
        if kind not in known:
            raise InputError(f"{self._place}: there is no such generator. {suggestion(kind, known)}")
        settings = set(known[kind]) - {"seed", "size"}
        for key in source.options.keys() - settings:
            raise InputError(f'{self._place}: it has no option "{key}". {suggestion(key, settings)}')
        self.name = source.name or kind
        self._request = {"name": kind, "options": source.options}
        self._seed = seed
        self._grader = GeneratorGrader(source.path, seconds)
        self._attributes = {"source": (self.name,)}
        self._blocks: dict[tuple[str, int], list[Any]] = {}

    def task(self, stream: str, number: int) -> Question:
        """Each stream has tasks of its own. Their ids are NAME-STREAM-NUMBER."""
        block, index = divmod(number, BLOCK)
        if (stream, block) not in self._blocks:
            self._blocks[stream, block] = self._make(
                derive_seed(self._seed, self.name, stream, block) % 2**31
            )
        text, answer, entry = self._blocks[stream, block][index]
        return GeneratedTask(
            f"{self.name}-{stream}-{number}",
            text.strip(),
            "" if answer is None else str(answer),
            self._attributes,
            grader=self._grader,
            row={**self._request, "entry": entry},
        )

    def _make(self, seed: int) -> list[Any]:
        request = {**self._request, "verb": "make", "seed": seed, "size": BLOCK}
        try:
            made: list[Any] = _MAKER.ask_now(request, _MAKING_SECONDS)
        except Fault as fault:
            raise InputError(
                f"{self._place}: it cannot make tasks. {fault.message} Check its options."
            ) from None
        except (TooSlow, Ended):
            raise InputError(
                f"{self._place}: it takes too long to make tasks. Give it easier options."
            ) from None
        return made
