"""Snake, on a small board with obstacles."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import word
from selfgym.games.snake.player import choose

_WAYS = ("UP", "DOWN", "LEFT", "RIGHT")


class Snake(Game):
    """A cell is one number: its row times the size, plus its column."""

    def __init__(
        self,
        seed: int,
        mode: Mode,
        size: Annotated[int, Field(ge=5, le=20)] = 8,
        apples: Annotated[int, Field(ge=1, le=5)] = 3,
        obstacles: Annotated[int, Field(ge=0)] = 3,
        fatal_mistakes: bool | None = None,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 64,
    ) -> None:
        super().__init__(seed, mode)
        if obstacles > (most := (size - 2) ** 2 // 3):
            raise InputError(f"obstacles = {obstacles} is too many. A board of size {size} takes {most}.")
        self.size, self.apples, self.obstacles, self.max_steps = size, apples, obstacles, max_steps
        self.fatal_mistakes = mode == "strict" if fatal_mistakes is None else fatal_mistakes
        self._moves = _moves(size)
        self._heading = "UP"
        self._body = [size // 2 * size + (size - 1) // 2]  # The head comes first.
        inside = range(1, size - 1)
        self._inside = [row * size + column for row in inside for column in inside]
        self._floor = self._without_obstacles(Rng(seed, "snake", "obstacles"))
        self._apples: list[int] = []
        for number in range(apples):
            self._add_apple(number)

    def rules(self) -> str:
        mistake = "ends the episode" if self.fatal_mistakes else "only uses up the step: nothing moves"
        return (
            f"You steer a snake on a {self.size} x {self.size} board. # is the wall, X one of "
            f"{self.obstacles} obstacles, A one of {self.apples} apples, H the snake's head, S its body and "
            ". an empty cell.\n"
            "The actions are UP, DOWN, LEFT and RIGHT. Each moves the head one cell that way on the board as "
            "drawn, and the body follows. The opposite of the heading is an invalid action, as is other "
            "text.\n"
            "Moving onto an apple earns 1, makes the snake one cell longer, and puts a new apple on an empty "
            "cell. Anything else earns 0.\n"
            "Moving onto the wall, an obstacle or any body cell, the tail too, is a collision. "
            f"A collision or an invalid action {mistake}."
        )

    def observe(self) -> str:
        cells = ["#"] * self.size**2
        for places, mark in ((self._inside, "X"), (self._floor, "."), (self._apples, "A"), (self._body, "S")):
            for place in places:
                cells[place] = mark
        cells[self._body[0]] = "H"
        rows = (" ".join(cells[start : start + self.size]) for start in range(0, len(cells), self.size))
        return "\n".join([*rows, f"Heading: {self._heading}"])

    def actions(self) -> Actions:
        return Actions(OneOf(self._allowed()))

    def play(self, action: str) -> Outcome:
        if (way := word(action).upper()) not in self._allowed():
            problem = "The snake cannot reverse." if way in _WAYS else "That is not a move."
            return Outcome(0, problem, False, self.fatal_mistakes)
        head = self._body[0] + self._moves[way]
        if head not in self._floor or head in self._body:
            thing = "itself" if head in self._body else "an obstacle" if head in self._inside else "the wall"
            return Outcome(0, f"The snake hit {thing}.", terminated=self.fatal_mistakes)
        self._heading = way
        self._body.insert(0, head)
        if head not in self._apples:
            self._body.pop()
            return Outcome()
        self._apples.remove(head)
        self._add_apple(self.apples + len(self._body) - 2)
        return Outcome(1)

    def forfeit(self) -> Outcome:
        return self.play("")

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Takes the path that eats soonest among those that the snake survives."""
        board, _, heading = seen[-1].rpartition("\nHeading: ")
        cells, moves = board.split(), _moves(board.count("\n") + 1)
        # The board does not show the body's order, but it lies where the head has been.
        heads = [head for head, _ in groupby(text.index("H") // 2 for text in reversed(seen))]
        move = choose(
            body=tuple(heads[: cells.count("S") + 1]),
            heading=moves[heading],
            moves=tuple(moves.values()),
            floor={place for place, mark in enumerate(cells) if mark not in "#X"},
            apples=frozenset(place for place, mark in enumerate(cells) if mark == "A"),
            steps_left=options.get("max_steps", Snake.max_steps) - len(seen) + 1,
        )
        return next(way for way in _WAYS if moves[way] == move)

    def _allowed(self) -> tuple[str, ...]:
        return tuple(way for way in _WAYS if self._moves[way] != -self._moves[self._heading])

    def _without_obstacles(self, rng: Rng) -> set[int]:
        floor, start = set(self._inside), self._body[0]
        candidates = [cell for cell in self._inside if cell not in (start, start - self.size)]
        while len(floor) > len(self._inside) - self.obstacles:
            if self._connected(smaller := floor - {rng.choice(candidates)}):
                floor = smaller
        return floor

    def _connected(self, floor: set[int]) -> bool:
        unreached, waiting = set(floor), [self._body[0]]
        while waiting:
            if (cell := waiting.pop()) in unreached:
                unreached.remove(cell)
                waiting += [cell + move for move in self._moves.values()]
        return not unreached

    def _add_apple(self, number: int) -> None:
        # Each apple has its own stream, so two players get the same one unless its cell is taken.
        if empty := self._floor.difference(self._body, self._apples):
            rng = Rng(self.seed, "snake", "apple", number)
            while (cell := rng.choice(self._inside)) not in empty:
                pass
            self._apples.append(cell)


def _moves(size: int) -> dict[str, int]:
    return dict(zip(_WAYS, (-size, size, -1, 1), strict=True))
