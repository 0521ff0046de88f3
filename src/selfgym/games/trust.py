"""Trust: a repeated prisoner's dilemma against one hidden strategy."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import word

Opponent = Literal["friend", "cheater", "copycat", "grudger", "copykitten", "detective", "simpleton", "coin"]
Weights = Mapping[Opponent, Annotated[float, Field(ge=0, le=1e6)]]
# It has each opponent's weight, times the chance of the moves seen so far.
_Belief = tuple[tuple[Opponent, float], ...]

_MOVES = ("collaborate", "cheat")  # The index is whether the move cheats.
_PAYOFF = ((2, -1), (3, 0))  # The indices are whether the player cheats, and whether the opponent does.
_FORFEIT = "-"
_PROBES = 4  # The detective's opening has this many rounds.
_SHOWN = re.compile(r"Round (\d+) of (\d+)\.\nYou: (.*)\nOpponent: (.*)")


class _Memory(NamedTuple):
    """All that any opponent remembers of the player's moves."""

    rounds: int = 0
    last: bool = False
    last_two: bool = False
    ever: bool = False
    early: bool = False
    odd: bool = False

    def after(self, cheat: bool) -> "_Memory":
        early = self.early or (cheat and self.rounds < _PROBES)
        return _Memory(
            self.rounds + 1, cheat, cheat and self.last, self.ever or cheat, early, self.odd ^ cheat
        )


_CHEAT_CHANCE: dict[Opponent, Callable[[_Memory], float]] = {
    "friend": lambda _: 0,
    "cheater": lambda _: 1,
    "copycat": lambda past: past.last,
    "grudger": lambda past: past.ever,
    "copykitten": lambda past: past.last_two,
    "detective": lambda past: past.rounds == 1 if past.rounds < _PROBES else past.last or not past.early,
    "simpleton": lambda past: past.odd,
    "coin": lambda _: 0.5,
}
_EASIER: Weights = {"friend": 4, "copykitten": 3, "copycat": 2, "simpleton": 2}


class Trust(Game):
    def __init__(
        self,
        seed: int,
        mode: Mode,
        weights: Weights | None = None,
        rounds: Annotated[int, Field(ge=1, le=50)] = 10,
    ) -> None:
        super().__init__(seed, mode)
        self.max_steps = rounds
        prior = _prior(mode, weights)
        if not prior:
            raise InputError("weights leaves no opponent. Give at least one a weight above 0.")
        bounds = list(accumulate(weight for _, weight in prior))
        draw = Rng(seed, "trust", "opponent").random() * bounds[-1]
        self._opponent = prior[sum(draw >= bound for bound in bounds[:-1])][0]
        self._coin = Rng(seed, "trust", "coin")
        self._memory = _Memory()
        self._yours: list[str] = []
        self._theirs: list[str] = []

    def rules(self) -> str:
        return (
            f"You play {self.max_steps} rounds against one opponent, who follows a hidden strategy. "
            "In each round both sides choose at the same time. The actions are collaborate and cheat.\n"
            "A round earns you 2 if both collaborate, 3 if only you cheat, -1 if only the opponent cheats "
            "and 0 if both cheat. Any other action forfeits the round: it earns 0, the opponent ignores it, "
            f"and it is shown as {_FORFEIT}.\nYou see both sides' past actions, oldest first."
        )

    def observe(self) -> str:
        yours, theirs = (", ".join(moves) or "nothing yet" for moves in (self._yours, self._theirs))
        now = min(self.steps + 1, self.max_steps)
        return f"Round {now} of {self.max_steps}.\nYou: {yours}\nOpponent: {theirs}"

    def actions(self) -> Actions:
        return Actions(OneOf(_MOVES), ("-1", "0", "2", "3"))

    def play(self, action: str) -> Outcome:
        flip = self._coin.random()  # It is drawn in a forfeited round too, so that later flips do not shift.
        last = self.steps + 1 == self.max_steps
        if (move := word(action)) not in _MOVES:
            self._yours.append(_FORFEIT)
            self._theirs.append(_FORFEIT)
            return Outcome(0, "That is not an action, so the round is forfeited.", False, last)
        cheat, cheated = move == "cheat", flip < _CHEAT_CHANCE[self._opponent](self._memory)
        self._memory = self._memory.after(cheat)
        self._yours.append(move)
        self._theirs.append(_MOVES[cheated])
        return Outcome(_PAYOFF[cheat][cheated], f"The opponent chose to {_MOVES[cheated]}.", terminated=last)

    def forfeit(self) -> Outcome:
        return self.play("")

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """The exact Bayesian best response to the mode's mix of opponents."""
        now, rounds, yours, theirs = _SHOWN.findall(seen[-1])[-1]
        belief, memory = _prior(mode, options.get("weights")), _Memory()
        for own, other in zip(yours.split(", "), theirs.split(", "), strict=True):
            if own in _MOVES:
                belief, memory = _update(belief, memory, other == "cheat"), memory.after(own == "cheat")
        left = int(rounds) - int(now) + 1
        return _MOVES[_value(belief, memory, left, True) > _value(belief, memory, left, False)]


def _prior(mode: Mode, weights: Weights | None) -> _Belief:
    if weights is None:
        weights = {name: _EASIER.get(name, 1) if mode == "explore" else 1 for name in _CHEAT_CHANCE}
    return tuple((name, weights[name]) for name in _CHEAT_CHANCE if weights.get(name, 0) > 0)


def _update(belief: _Belief, memory: _Memory, cheated: bool) -> _Belief:
    chances = ((name, weight, _CHEAT_CHANCE[name](memory)) for name, weight in belief)
    weighed = ((name, weight * (chance if cheated else 1 - chance)) for name, weight, chance in chances)
    return tuple(item for item in weighed if item[1] > 0)


@lru_cache(maxsize=50_000)
def _value(belief: _Belief, memory: _Memory, left: int, cheat: bool) -> float:
    """The expected payoff of this move and best play after it, times the belief's total weight."""
    total = 0.0
    for cheated in (False, True):
        if after := _update(belief, memory, cheated):
            for _, weight in after:
                total += _PAYOFF[cheat][cheated] * weight
            if left > 1:
                total += max(_value(after, memory.after(cheat), left - 1, move) for move in (False, True))
    return total
