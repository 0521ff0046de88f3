"""A user's game as an environment. It has a thread of its own, so that a slow one holds up no other."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from selfgym.core.actions import Actions, Outcome
from selfgym.core.environment import Briefing
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.core.threads import OwnThread
from selfgym.games.base import Game
from selfgym.games.environment import GameEnvironment, as_fault


class PluggedGameEnvironment(GameEnvironment):
    """The game is built only once the episode starts. Until then, the briefing is that of another episode."""

    def __init__(
        self, kind: type[Game], build: Callable[[], Game], options: Mapping[str, Any], usual: Briefing
    ) -> None:
        self._build = partial(_built, kind, build)
        self._options = dict(options)
        self.briefing = usual
        self._thread: OwnThread | None = None
        self._last = ""

    def first_observation(self) -> str:
        return ""

    async def start(self, snapshot: Snapshot) -> None:
        def begin() -> None:
            GameEnvironment.__init__(self, self._build(), self._options)
            self.observe()

        self._thread = OwnThread()
        await self._thread.run(begin)

    async def act(self, action: str | None) -> Outcome:
        def step() -> Outcome:
            outcome = self.step_game(action)
            if outcome.terminated or outcome.truncated:
                self._last = GameEnvironment.last_observation(self)
            else:
                self.observe()  # It is kept, so that the event loop need not ask the game.
            return outcome

        return await self._own_thread.run(step)

    def last_observation(self) -> str:
        return self._last

    def actions(self) -> Actions:
        return self._own_thread.wait_for(super().actions)

    def scripted(self, player: str, rng: Rng) -> str:
        return self._own_thread.wait_for(partial(super().scripted, player, rng))

    async def play_through(self, player: str | None, rng: Rng) -> None:
        def play() -> None:  # Going to the thread for each step would cost more than most steps do.
            while True:
                outcome = self.step_game(self.scripted(player, rng) if player else None)
                if outcome.terminated or outcome.truncated:
                    return

        await self._own_thread.run(play)

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        return Grade(await self._own_thread.run(lambda: self.game.score))

    async def close(self) -> None:
        if self._thread:
            self._thread.close()

    @property
    def _own_thread(self) -> OwnThread:
        assert self._thread is not None
        return self._thread


def _built(kind: type[Game], build: Callable[[], Game]) -> Game:
    with as_fault(kind):
        return build()
