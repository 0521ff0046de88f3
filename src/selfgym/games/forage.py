"""Forage: a warm-up that a very small model can learn."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import word

_MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_FOOD = "The food is "


class Forage(Game):
    credits_each_step = True

    def __init__(
        self,
        seed: int,
        mode: Mode,
        size: Annotated[int, Field(ge=2, le=50)] = 4,
        fatal_walls: bool | None = None,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 12,
    ) -> None:
        super().__init__(seed, mode)
        self.size = size
        self.fatal_walls = mode == "strict" if fatal_walls is None else fatal_walls
        self.max_steps = max_steps
        self._rng = Rng(seed, "forage")
        self._place = (self._rng.below(size), self._rng.below(size))
        self._food = self._new_food()

    def rules(self) -> str:
        ending = " and ends the episode" if self.fatal_walls else ""
        return (
            f"You walk on a {self.size} x {self.size} field to collect food. "
            "The actions are up, down, left and right. "
            f"Stepping onto the food earns 1. A blocked move earns -1{ending}. Anything else earns 0."
        )

    def observe(self) -> str:
        rows, columns = self._food[0] - self._place[0], self._food[1] - self._place[1]
        ways = [name for name, (down, right) in _MOVES.items() if down * rows + right * columns > 0]
        blocked = [name for name in _MOVES if self._next(name) is None]
        return f"{_FOOD}{' and '.join(ways)}; blocked: {' and '.join(blocked) or 'nothing'}."

    def actions(self) -> Actions:
        return Actions(OneOf(tuple(_MOVES)), ("-1", "0", "1"))

    def play(self, action: str) -> Outcome:
        if (move := word(action)) not in _MOVES:
            return Outcome(feedback="That is not a move.", legal=False)
        if (place := self._next(move)) is None:
            return Outcome(-1, "You hit the wall.", terminated=self.fatal_walls)
        self._place = place
        if place != self._food:
            return Outcome()
        self._food = self._new_food()
        return Outcome(1)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        return word(seen[-1].rpartition(_FOOD)[2].split()[0])

    def _next(self, move: str) -> tuple[int, int] | None:
        row, column = self._place[0] + _MOVES[move][0], self._place[1] + _MOVES[move][1]
        return (row, column) if 0 <= row < self.size and 0 <= column < self.size else None

    def _new_food(self) -> tuple[int, int]:
        # The player stands on the last food, so the sequence of places does not depend on play.
        cells = [(row, column) for row in range(self.size) for column in range(self.size)]
        return self._rng.choice([cell for cell in cells if cell != self._place])
