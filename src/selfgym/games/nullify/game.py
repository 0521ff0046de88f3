"""Nullify: combining numbers and operators until nothing is left."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import END, Actions, Outcome
from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Game, Mode
from selfgym.games.nullify.chains import FUNCTIONS, ONE, Link, build, solve
from selfgym.games.parsing import tokens

_Unit = tuple[str, float]  # A unit is "+" with a number, or an operator with its operand.
_Length = Annotated[int, Field(ge=1, le=12)]
_APPLY: dict[str, Callable[[float, float], float]] = {
    "+": lambda number, other: 0.0 if _close(number, -other) else number + other,
    "*": lambda number, operand: number * operand,
    "/": lambda number, operand: number / operand,
    "sqrt": lambda number, _: math.sqrt(number),
    "square": lambda number, _: number * number,
    "reciprocal": lambda number, _: 1 / number,
    "floor": lambda number, _: float(math.floor(number)),
    "ceil": lambda number, _: float(math.ceil(number)),
}


class Nullify(Game):
    def __init__(
        self,
        seed: int,
        mode: Mode,
        min_operations: _Length | None = None,
        max_operations: _Length | None = None,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 50,
    ) -> None:
        super().__init__(seed, mode)
        fewest, most = (5, 10) if mode == "strict" else (3, 7)
        fewest, most = min_operations or fewest, max_operations or most
        if not fewest <= most <= max_steps:
            raise InputError(
                f"min_operations = {fewest}, max_operations = {most} and max_steps = {max_steps} do not fit. "
                "Each must be at least the one before."
            )
        self.max_steps = max_steps
        rng = Rng(seed, "nullify")
        links = rng.shuffled(build(rng.between(fewest, most), rng))
        self._units: list[_Unit] = [(name, value / ONE if name == "+" else value) for name, value in links]

    def rules(self) -> str:
        return (
            "You see a list of units, each after its index. A unit is a signed number or an operator: *n "
            "multiplies by n, /n divides by n, and the others are sqrt, square, reciprocal, floor and ceil.\n"
            "An action is two different indices, such as 2 4, in either order. Two numbers give their sum. "
            "A number and an operator give the operator's result on that number. Both units leave the list, "
            "the result joins its end, and the indices close up, from 0. Two numbers that sum to zero leave "
            "nothing.\n"
            "Two operators, a bad index, the sqrt of a negative number or the reciprocal of zero only use up "
            "the step.\n"
            "The action that leaves nothing, or a single zero, solves the puzzle and earns 1. Anything else "
            "earns 0. The episode is lost as soon as no legal pair is left. Every puzzle can be solved.\n"
            "Numbers are exactly as shown, except that a result followed by ... is shown rounded."
        )

    def observe(self) -> str:
        return "\n".join(f"{index}: {_show(unit)}" for index, unit in enumerate(self._units)) or "No units."

    def actions(self) -> Actions:
        pairs = combinations(range(len(self._units)), 2)
        return Actions(
            OneOf(tuple(f"{one} {other}" for one, other in pairs if not self._problem(one, other)))
        )

    def play(self, action: str) -> Outcome:
        match tokens(action):
            case [int(one), int(other)]:
                if problem := self._problem(one, other):
                    return Outcome(feedback=problem, legal=False)
            case _:
                return Outcome(feedback="That is not two indices.", legal=False)
        (_, number), (name, operand) = self._pair(one, other)
        result = _APPLY[name](number, operand)
        # Undo rounding errors, so that the floor of a third of three is 1.
        result = round(result, 4) if _close(result, round(result, 4)) else result
        self._units = [unit for index, unit in enumerate(self._units) if index not in (one, other)]
        if result or name != "+":
            self._units.append(("+", result))
        if self._units in ([], [("+", 0)]):
            return Outcome(1, "The puzzle is solved.", terminated=True)
        stuck = all(self._problem(*pair) for pair in combinations(range(len(self._units)), 2))
        return Outcome(0, "No legal pair is left." if stuck else "", terminated=stuck)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """Searches for an order in which one number takes in all the other units."""
        shown = [line.partition(": ")[2] for line in seen[-1].split("\n")]
        pair = None if "..." in seen[-1] else solve(tuple(map(_read, shown)))
        return f"{min(pair)} {max(pair)}" if pair else END

    def _pair(self, one: int, other: int) -> tuple[_Unit, _Unit]:
        """The two units, with a number first if there is one."""
        first, second = self._units[one], self._units[other]
        return (first, second) if first[0] == "+" else (second, first)

    def _problem(self, one: int, other: int) -> str:
        if one == other or min(one, other) < 0 or max(one, other) >= len(self._units):
            return "Those are not two different indices of the list."
        (kind, number), (name, _) = self._pair(one, other)
        if kind != "+":
            return "Two operators do not combine."
        if name == "sqrt" and number < 0:
            return "A negative number has no square root."
        if name == "reciprocal" and not number:
            return "Zero has no reciprocal."
        return "That number is too extreme to square." if name == "square" and _extreme(number) else ""


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-11)


def _extreme(number: float) -> bool:
    return bool(number) and not 1e-140 < abs(number) < 1e140


def _show(unit: _Unit) -> str:
    name, value = unit
    if name != "+":
        return name if name in FUNCTIONS else f"{name}{value:.0f}"
    text = f"{value:+.12g}" if value else "0"
    if float(text) == value:
        return text
    digits, marker, exponent = f"{value:+.8g}".partition("e")
    return f"{digits}...{marker}{exponent}"


def _read(text: str) -> Link:
    if text in FUNCTIONS:
        return text, 0
    return (text[0], int(text[1:])) if text[0] in "*/" else ("+", round(float(text) * ONE))
