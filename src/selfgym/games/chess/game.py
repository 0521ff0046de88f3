"""Chess: predicting pieces that move by hidden rules."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import Pattern
from selfgym.games import boards
from selfgym.games.base import Game, Mode
from selfgym.games.boards import Cell
from selfgym.games.chess.moves import FAMILIES, Path, continuations, random_path
from selfgym.games.parsing import tokens

_SHOWN = 7  # This many frames are shown before the first prediction.


class Chess(Game):
    credits_each_step = True

    def __init__(
        self,
        seed: int,
        mode: Mode,
        pieces: Annotated[int, Field(ge=1, le=26)] | None = None,
        size: Annotated[int, Field(ge=10, le=30)] = 15,
        max_steps: Annotated[int, Field(ge=1, le=10)] = 5,
    ) -> None:
        super().__init__(seed, mode)
        self.size, self.max_steps = size, max_steps
        self.pieces = ascii_uppercase[: pieces or (22 if mode == "strict" else 12)]
        self._paths: dict[str, Path] = {}
        rng = Rng(seed, "chess")
        taken: set[tuple[int, Cell]] = set()
        for piece in self.pieces:
            family = rng.choice(FAMILIES)  # It is drawn only once, so that retries favour no family.
            while piece not in self._paths:
                path = random_path(family, size, _SHOWN + max_steps, rng)
                if (
                    taken.isdisjoint(enumerate(path))
                    and len(continuations(path[:_SHOWN], size, len(path))) == 1
                ):
                    self._paths[piece] = path
                    taken.update(enumerate(path))

    def rules(self) -> str:
        count = len(self.pieces)
        return (
            f"This is not ordinary chess. {count} pieces, the letters A to {self.pieces[-1]}, stand on a "
            f"{self.size} x {self.size} board, where . is an empty cell. From one frame to the next, every "
            "piece moves by a hidden rule of its own. No two pieces ever share a cell. "
            "A cell is (row,column), counted from 0 at the top left.\n"
            f"You first see {_SHOWN} consecutive frames. In each of {self.max_steps} steps you predict the "
            "next frame, and then you see it.\n"
            "An action gives the next cell of any number of pieces, such as A:(3,4), B:(0,9). "
            "If a piece is named twice, the first counts.\n"
            f"Each piece that you place correctly earns 1/{count * self.max_steps}. A wrong or missing piece "
            "earns 0, and the frame advances whatever you answer."
        )

    def observe(self) -> str:
        latest = min(_SHOWN - 1 + self.steps, len(self._paths["A"]) - 1)
        frames = [self._frame(number) for number in range(latest if self.steps else 0, latest + 1)]
        return "\n\n".join(frames if self.done else [*frames, f"Predict frame {latest + 2}."])

    def actions(self) -> Actions:
        count, number = len(self.pieces), boards.either(range(self.size))
        one = rf"[A-{self.pieces[-1]}]:\({number},{number}\)"
        scores = tuple(f"{right / (count * self.max_steps):.3g}" for right in range(count + 1))
        return Actions(Pattern(f"{one}(?:, {one}){{0,{count - 1}}}"), scores)

    def play(self, action: str) -> Outcome:
        guesses: dict[str, Cell] = {}
        found = tokens(action)
        for name, row, column in zip(found, found[1:], found[2:], strict=False):
            if isinstance(name, str) and isinstance(row, int) and isinstance(column, int):
                guesses.setdefault(name.upper(), (row, column))
        right = sum(guesses.get(piece) == path[_SHOWN + self.steps] for piece, path in self._paths.items())
        legal = any(piece in guesses for piece in self.pieces)
        return Outcome(
            right / (len(self.pieces) * self.max_steps),
            "" if legal else "That gives no piece's cell.",
            legal,
            terminated=self.steps + 1 == self.max_steps,
        )

    def forfeit(self) -> Outcome:
        return self.play("")

    def random_action(self, rng: Rng) -> str:
        cells = self.size * self.size
        while True:  # Each piece gets a cell or is left out. If all are left out, they are drawn again.
            drawn = {piece: rng.below(cells + 1) for piece in self.pieces}
            if action := _write({piece: divmod(at, self.size) for piece, at in drawn.items() if at < cells}):
                return action

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Follows, for each piece, a rule that fits all its frames."""
        rows = [row for text in seen for row in boards.read(text)]
        size = len(rows[0])
        pasts: dict[str, Path] = {}
        for row, column in boards.find(rows, ascii_uppercase):
            piece = rows[row][column]
            pasts[piece] = (*pasts.get(piece, ()), (row % size, column))
        return _write(
            {piece: min(continuations(past, size, len(past) + 1))[-1] for piece, past in pasts.items()}
        )

    def _frame(self, number: int) -> str:
        rows = [["."] * self.size for _ in range(self.size)]
        for piece, path in self._paths.items():
            row, column = path[number]
            rows[row][column] = piece
        return f"Frame {number + 1}:\n{boards.draw(rows)}"


def _write(cells: dict[str, Cell]) -> str:
    return ", ".join(f"{piece}:({row},{column})" for piece, (row, column) in sorted(cells.items()))
