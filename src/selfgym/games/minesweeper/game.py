"""Minesweeper, scored by the share of mines flagged."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.core.shapes import Pattern
from selfgym.games import boards
from selfgym.games.base import Game, Mode
from selfgym.games.boards import Cell
from selfgym.games.minesweeper.player import choose
from selfgym.games.parsing import tokens

_SHOWN = re.compile(r"Steps left: (\d+)\. Mines: (\d+)\. Flags left: \d+\. Extra lives: (\d+)\.")


class Minesweeper(Game):
    def __init__(
        self,
        seed: int,
        mode: Mode,
        size: Annotated[int, Field(ge=3, le=16)] = 9,
        min_mines: Annotated[int, Field(ge=1)] = 10,
        max_mines: Annotated[int, Field(ge=1)] = 20,
        extra_lives: Annotated[int, Field(ge=0, le=100)] | None = None,
        safe_start: bool = False,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 64,
    ) -> None:
        super().__init__(seed, mode)
        if not min_mines <= max_mines < size * size / 2:
            raise InputError(
                f"min_mines = {min_mines} and max_mines = {max_mines} do not fit. Keep them in that order, "
                f"and at most {(size * size - 1) // 2} on a board of size {size}."
            )
        self.size, self.min_mines, self.max_mines = size, min_mines, max_mines
        self.extra_lives = (0 if mode == "strict" else 2) if extra_lives is None else extra_lives
        self.safe_start, self.max_steps = safe_start, max_steps
        rng = Rng(seed, "minesweeper")
        self._count = rng.between(min_mines, max_mines)
        self._order = rng.shuffled(boards.neighbours(size, size))
        self._mines = set(self._order[: self._count])
        self._board = [["?"] * size for _ in range(size)]
        self._flags: set[Cell] = set()
        self._opened = self._exploded = 0

    def rules(self) -> str:
        lives = f"You have {self.extra_lives} extra lives: each mine that you uncover costs one, and a mine "
        ending = f"{lives}with none left" if self.extra_lives else "Uncovering a mine"
        start = "is never a mine" if self.safe_start else "can be a mine"
        return (
            f"A {self.size} x {self.size} board hides M mines, where M is shown and lies between "
            f"{self.min_mines} and {self.max_mines}. ? is a covered cell, F a flag, X an exploded mine, and "
            "a digit the number of mines in the eight cells around it. "
            "A cell is (row,column), counted from 0 at the top left.\n"
            "The actions are uncover (r,c) and flag (r,c) for a ? cell, and unflag (r,c) for a flag. "
            "Uncovering a 0 also uncovers the ? cells around it, and so on. At most M flags can stand at "
            "once. Any other action only uses up the step.\n"
            "Flagging a mine earns 1/M and unflagging a mine earns -1/M. You are not told whether a flag is "
            "right. Anything else earns 0, unless it wins.\n"
            "You win when all safe cells are uncovered, or when the flags are exactly the unexploded mines. "
            "The winning action also earns 1/M for each unexploded mine that has no flag.\n"
            f"{ending} ends the episode, and you keep what you have earned. "
            f"The first cell that you uncover {start}."
        )

    def observe(self) -> str:
        return (
            f"Steps left: {self.max_steps - self.steps}. Mines: {self._count}. "
            f"Flags left: {self._count - len(self._flags)}. "
            f"Extra lives: {max(self.extra_lives - self._exploded, 0)}.\n{boards.draw(self._board)}"
        )

    def actions(self) -> Actions:
        choices = []
        for verb, mark in self._verbs():
            rows = (
                f"{number},{boards.either(column for column, cell in enumerate(row) if cell == mark)}"
                for number, row in enumerate(self._board)
                if mark in row
            )
            choices.append(rf"{verb} \((?:{'|'.join(rows)})\)")
        share = f"{1 / self._count:.3g}"
        return Actions(Pattern("|".join(choices)), (f"-{share}", "0", share))

    def random_action(self, rng: Rng) -> str:
        rows = ["".join(row) for row in self._board]
        legal = [(verb, cell) for verb, mark in self._verbs() for cell in boards.find(rows, mark)]
        return _write(*rng.choice(legal))

    def play(self, action: str) -> Outcome:
        match tokens(action):
            case ["uncover" | "flag" | "unflag" as verb, int(row), int(column)]:
                cell = (row, column)
            case _:
                return Outcome(feedback="That is not an action.", legal=False)
        if problem := self._problem(verb, cell):
            return Outcome(feedback=problem, legal=False)
        earned, feedback = 0, ""
        if verb == "uncover":
            feedback = self._uncover(cell)
        else:
            self._flags ^= {cell}
            self._board[row][column] = "F" if verb == "flag" else "?"
            if cell in self._mines:
                earned = 1 if verb == "flag" else -1
        if self._exploded > self.extra_lives:
            return Outcome(0, feedback, terminated=True)
        hidden = {(r, c) for r, c in self._mines if self._board[r][c] != "X"}
        if won := self._flags == hidden or self._opened + self._count == self.size * self.size:
            earned, feedback = earned + len(hidden - self._flags), f"{feedback} The board is cleared.".strip()
        return Outcome(earned / self._count, feedback, terminated=won)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Plays by the exact chance that each cell is a mine."""
        steps_left, mines, lives = map(int, _SHOWN.findall(seen[-1])[0])
        return _write(*choose(boards.read(seen[-1]), mines, lives, steps_left))

    def _verbs(self) -> list[tuple[str, str]]:
        """What can be done now, each with the mark of the cells that it takes."""
        covered = any("?" in row for row in self._board)
        possible = (covered, covered and len(self._flags) < self._count, bool(self._flags))
        verbs = (("uncover", "?"), ("flag", "?"), ("unflag", "F"))
        return [verb for verb, can in zip(verbs, possible, strict=True) if can]

    def _problem(self, verb: str, cell: Cell) -> str:
        if not all(0 <= index < self.size for index in cell):
            return "That cell is off the board."
        mark = self._board[cell[0]][cell[1]]
        if verb == "unflag":
            return "" if mark == "F" else "That cell has no flag."
        if mark != "?":
            return "That cell has a flag." if mark == "F" else "That cell is already open."
        return "No flags are left." if verb == "flag" and len(self._flags) == self._count else ""

    def _uncover(self, cell: Cell) -> str:
        if self.safe_start and not self._opened and cell in self._mines:
            # Never under a flag, which has already been paid as wrong.
            spare = next(other for other in self._order[self._count :] if other not in self._flags)
            self._mines ^= {cell, spare}
        if cell in self._mines:
            self._board[cell[0]][cell[1]] = "X"
            self._exploded += 1
            return "A mine exploded."
        around, waiting = boards.neighbours(self.size, self.size), [cell]
        while waiting:
            row, column = waiting.pop()
            if self._board[row][column] == "?":
                count = len(self._mines.intersection(around[row, column]))
                self._board[row][column] = str(count)
                self._opened += 1
                if not count:
                    waiting += around[row, column]
        return ""


def _write(verb: str, cell: Cell) -> str:
    return f"{verb} ({cell[0]},{cell[1]})"
