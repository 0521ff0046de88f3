"""Plants vs. Zombies, scored by the turns survived."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf, Pattern
from selfgym.games import boards
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import tokens
from selfgym.games.pvz.lawn import PLANTS, TURN_SUN, WAVE_EVERY, ZOMBIES, Lawn, Unit
from selfgym.games.pvz.player import choose

_NOTHING = "none"
_MOST_NOTES = 5
_COIN = 25  # Every cost is a multiple of this.
_HEADER = re.compile(r"Sun: (\d+)\. Lawn: (\d+) rows, (\d+) columns\.")
_UNIT = re.compile(r"([A-Z]) (\d+) (\d+) \((\d+)\)")


class PvZ(Game):
    def __init__(
        self,
        seed: int,
        mode: Mode,
        rows: Annotated[int, Field(ge=1, le=10)] | None = None,
        columns: Annotated[int, Field(ge=2, le=12)] | None = None,
        sun: Annotated[int, Field(ge=0, le=5000)] = 50,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 64,
    ) -> None:
        super().__init__(seed, mode)
        preset = (5, 6) if mode == "strict" else (3, 7)
        self.sun, self.max_steps = sun, max_steps
        self._lawn = Lawn(rows or preset[0], columns or preset[1], sun)
        self._rng = Rng(seed, "pvz")

    def rules(self) -> str:
        plants = "\n".join(
            f"{letter} {name}: costs {cost}, {f'health {health}, ' if health else ''}{effect}."
            for letter, (name, cost, health, effect) in PLANTS.items()
        )
        zombies = "\n".join(
            f"{letter}: health {health}, bite {bite}, from turn {turn}."
            for letter, (health, bite, turn) in ZOMBIES.items()
        )
        return (
            f"You defend a lawn of {self._lawn.rows} rows and {self._lawn.columns} columns, both counted "
            f"from 0. Zombies enter in column {self._lawn.columns - 1} and walk left. The episode ends when "
            "one walks off column 0. That turn earns 0, and every other turn earns 1. You start with "
            f"{self.sun} sun.\nPlants:\n{plants}\nZombies:\n{zombies}\n"
            "An action is any number of placements, each a plant's letter, a row and a column, such as "
            f"X 0 0; W 0 1. The action {_NOTHING} places nothing. A placement that you cannot afford, that "
            "is off the lawn or whose cell has a plant is skipped, and the others stand. Zombies may share a "
            "cell with each other and with a plant, also one that you place now.\n"
            "Turn t, counted from 0, goes in this order, whatever you answer: your placements; chilis; "
            "sunflowers; shooters, row by row from the left; each zombie, oldest first, bites the plant in "
            f"its cell or else moves one cell left; if t is a multiple of {WAVE_EVERY}, 1 + floor(t/10) "
            "zombies of the kinds allowed by then enter random rows, with 4 * floor(t/10) extra health; you "
            f"get {TURN_SUN} sun. A unit with no health left is gone at once. Of zombies in one cell, the "
            "oldest is shot first.\nYou see each unit as its letter, row, column and (health), zombies "
            "oldest first."
        )

    def observe(self) -> str:
        lawn = self._lawn
        return (
            f"Turn {self.steps}. Sun: {lawn.sun}. Lawn: {lawn.rows} rows, {lawn.columns} columns.\n"
            f"Plants: {_list(lawn.plants[cell] for cell in sorted(lawn.plants))}\n"
            f"Zombies: {_list(lawn.zombies)}"
        )

    def actions(self) -> Actions:
        free, sun = self._lawn.free_cells(), self._lawn.sun
        letters = "".join(letter for letter, plant in PLANTS.items() if plant.cost <= sun)
        if not (free and letters):
            return Actions(OneOf((_NOTHING,)))
        rows = dict.fromkeys(row for row, _ in free)
        cells = "|".join(f"{row} {boards.either(c for r, c in free if r == row)}" for row in rows)
        one = f"[{letters}] (?:{cells})"
        most = min(len(free), sun // min(plant.cost for plant in PLANTS.values()))
        return Actions(Pattern(f"{_NOTHING}|{one}" + (f"(?:; {one}){{0,{most - 1}}}" if most > 1 else "")))

    def random_action(self, rng: Rng) -> str:
        """Any affordable set of placements, each as likely as the others."""
        free, coins, placements = self._lawn.free_cells(), self._lawn.sun // _COIN, []
        for index, cell in enumerate(free):
            later = len(free) - index - 1
            draw = rng.random() * _plantings(later + 1, coins)
            for letter, plant in PLANTS.items():
                if (draw := draw - _plantings(later, coins - plant.cost // _COIN)) < 0:
                    placements.append((letter, *cell))
                    coins -= plant.cost // _COIN
                    break
        return _write(placements)

    def play(self, action: str) -> Outcome:
        notes = [note for part in re.split(r"[;；\n]", action) for note in self._place(part)]
        feedback = " ".join(notes[:_MOST_NOTES] + ["More was skipped."] * (len(notes) > _MOST_NOTES))
        if not self._lawn.advance():
            return Outcome(0, f"{feedback} A zombie walked off the lawn.".strip(), not notes, terminated=True)
        if self.steps % WAVE_EVERY == 0:
            self._add_wave()
        return Outcome(1, feedback, not notes)

    def forfeit(self) -> Outcome:
        outcome = self.play(_NOTHING)
        return Outcome(outcome.reward, outcome.feedback, False, outcome.terminated)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Grows sunflowers, holds zombies with wall-nuts, and burns a row once it is crowded."""
        sun, rows, columns = map(int, _HEADER.findall(seen[-1])[0])
        units = [Unit(kind, *map(int, numbers)) for kind, *numbers in _UNIT.findall(seen[-1])]
        plants = {(unit.row, unit.column): unit for unit in units if unit.kind in PLANTS}
        lawn = Lawn(rows, columns, sun, plants, [unit for unit in units if unit.kind in ZOMBIES])
        return _write(choose(lawn))

    def _place(self, text: str) -> list[str]:
        found, notes = tokens(text), []
        for start in range(0, len(found), 3):
            match found[start : start + 3]:
                case [str(letter), int(row), int(column)] if letter.upper() in PLANTS:
                    if problem := self._lawn.place(letter.upper(), row, column):
                        notes.append(f"Skipped {letter.upper()} {row} {column}: {problem}.")
                case ["none" | "pass"]:
                    pass
                case _:
                    return [*notes, "Skipped text that is not a placement."]
        return notes

    def _add_wave(self) -> None:
        level = self.steps // 10
        kinds = [kind for kind, zombie in ZOMBIES.items() if zombie.from_turn <= self.steps]
        for _ in range(1 + level):
            row, kind = self._rng.below(self._lawn.rows), self._rng.choice(kinds)
            self._lawn.zombies.append(
                Unit(kind, row, self._lawn.columns - 1, ZOMBIES[kind].health + 4 * level)
            )


def _list(units: Iterable[Unit]) -> str:
    return ", ".join(f"{unit.kind} {unit.row} {unit.column} ({unit.health})" for unit in units) or _NOTHING


def _write(placements: Iterable[tuple[str, int, int]]) -> str:
    return "; ".join(f"{letter} {row} {column}" for letter, row, column in placements) or _NOTHING


@lru_cache(maxsize=100_000)
def _plantings(cells: int, coins: int) -> int:
    """The ways to plant some of the cells without spending more than the coins."""
    if coins < 0 or not cells:
        return int(coins >= 0)
    costs = [0, *(plant.cost // _COIN for plant in PLANTS.values())]
    return sum(_plantings(cells - 1, coins - cost) for cost in costs)
