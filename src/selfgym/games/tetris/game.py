"""Tetris, one whole drop a step."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games import boards
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import tokens
from selfgym.games.tetris.board import Rows, drop, to_rows, width_of
from selfgym.games.tetris.player import choose

_PIECES = ("####", "##\n##", "###\n.#.", ".##\n##.", "##.\n.##", "#..\n###", "..#\n###")
_ANGLES = (0, 90, 180, 270)
_TURN = re.compile(r"Angle (\d+):((?:\n[#. ]+)+)")


class Tetris(Game):
    def __init__(
        self,
        seed: int,
        mode: Mode,
        width: Annotated[int, Field(ge=4, le=20)] | None = None,
        height: Annotated[int, Field(ge=4, le=30)] | None = None,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 64,
    ) -> None:
        super().__init__(seed, mode)
        size = 8 if mode == "strict" else 10
        self.width, self.height, self.max_steps = width or size, height or size, max_steps
        self._board: Rows = ()
        self._rng = Rng(seed, "tetris")
        self._piece = self._rng.choice(_PIECES)

    def rules(self) -> str:
        return (
            f"You drop pieces into a board {self.width} columns wide and {self.height} rows high, where * is "
            "a fixed cell and . an empty one. The piece to place is drawn with #, at each of its four "
            "angles. Each new piece is any of the seven tetrominoes, with equal chance.\n"
            "An action is a column and an angle, such as 3 90. The column, counted from 1 at the left, is "
            "that of the turned piece's leftmost cell. The angle is 0, 90, 180 or 270, clockwise. A piece "
            "that would stick out sideways is pushed back in. Any other action uses up the step and keeps "
            "the piece.\n"
            "The piece drops straight down until it rests. If part of it is then above the board, the "
            "episode ends and no row clears. Otherwise each full row clears and earns 1, and the rows above "
            "it move down. Anything else earns 0."
        )

    def observe(self) -> str:
        rows = [*self._board, *[0] * (self.height - len(self._board))]
        drawn = [f"{row:0{self.width}b}"[::-1].replace("0", ".").replace("1", "*") for row in reversed(rows)]
        return f"{boards.draw(drawn, first=1)}\n\nThe piece to place:\n{_draw_turns(self._piece)}"

    def actions(self) -> Actions:
        return _actions(self.width)

    def play(self, action: str) -> Outcome:
        match tokens(action):
            case [int(column), int(angle)] if angle in _ANGLES:
                piece = to_rows(_turned(self._piece, angle))
            case _:
                return Outcome(feedback="That is not a column and an angle.", legal=False)
        rows, _ = drop(self._board, piece, min(max(column - 1, 0), self.width - width_of(piece)))
        if len(rows) > self.height:
            return Outcome(0, "The piece came to rest above the board.", terminated=True)
        self._board = tuple(row for row in rows if row.bit_count() < self.width)
        self._piece = self._rng.choice(_PIECES)
        return Outcome(len(rows) - len(self._board))

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Tries every drop, and takes the one that leaves the best board."""
        rows = boards.read(seen[-1])
        turns = {
            int(angle): to_rows(text.replace(" ", "").split()) for angle, text in _TURN.findall(seen[-1])
        }
        column, angle = choose(to_rows(rows), turns, len(rows[0]), len(rows))
        return f"{column + 1} {angle}"


@cache
def _turned(piece: str, angle: int) -> tuple[str, ...]:
    if not angle:
        return tuple(piece.split())
    return tuple(map("".join, zip(*reversed(_turned(piece, angle - 90)), strict=True)))


@cache
def _draw_turns(piece: str) -> str:
    return "\n".join(
        "\n".join([f"Angle {angle}:", *map(" ".join, _turned(piece, angle))]) for angle in _ANGLES
    )


@cache
def _actions(width: int) -> Actions:
    drops = tuple(f"{column} {angle}" for column in range(1, width + 1) for angle in _ANGLES)
    return Actions(OneOf(drops), ("0", "1", "2", "3", "4"))
