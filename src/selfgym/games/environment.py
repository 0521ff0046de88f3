"""A game as an environment."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from selfgym.core.actions import Actions, Observation, Outcome
from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.rng import Rng
from selfgym.core.text import clip
from selfgym.games.base import Game, actions_of, briefing_of
from selfgym.games.ideal import action_of
from selfgym.games.world_options import new_ideal_learner
from selfgym.replies.environment import TextEnvironment

_LONGEST_ERROR = 500


@contextmanager
def as_fault(kind: type[Game]) -> Iterator[None]:
    """Blames an exception on the game, so that the episode is missing and not scored."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        message = f"{kind.__name__} failed with {type(error).__name__}: {clip(str(error), _LONGEST_ERROR)}"
        raise Fault("environment", message) from error


class GameEnvironment(TextEnvironment):
    """The options are those that the game was built with, which its reference player may know."""

    def __init__(self, game: Game, options: Mapping[str, Any] | None = None) -> None:
        self.game = game
        self._options = dict(options or {})
        self._seen: list[str] = []
        with as_fault(type(game)):
            self.briefing = briefing_of(game)

    def observe(self) -> Observation:
        if len(self._seen) <= self.game.steps:
            with as_fault(type(self.game)):
                text = self.game.observe()
                if not isinstance(text, str):
                    raise TypeError(f"observe() must return text, not {text!r:.80}")
            self._seen.append(text)
        return Observation(self._seen[-1])

    def last_observation(self) -> str:
        before = self._seen[-1:]
        with suppress(Fault):  # A game need not be able to show itself once it is over.
            text = self.observe().text
            return "" if [text] == before else text
        return ""

    def actions(self) -> Actions:
        with as_fault(type(self.game)):
            return actions_of(self.game)

    def scripted(self, player: str, rng: Rng) -> str:
        self.observe()
        with as_fault(type(self.game)):
            if player == "random":
                return self.game.random_action(rng)
            return type(self.game).reference(tuple(self._seen), self.game.mode, **self._options)

    def follow_notes(self, notes: str, rng: Rng) -> str:
        with as_fault(type(self.game)):
            reader = new_ideal_learner(self.game, self._options)
            reader.read(notes)
            return action_of(reader, self.observe().text, self.game.mode, rng)

    async def act(self, action: str | None) -> Outcome:
        return self.step_game(action)

    def step_game(self, action: str | None) -> Outcome:
        self.observe()
        with as_fault(type(self.game)):
            return self.game.step(action)

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        return Grade(self.game.score)
