"""What the built-in worlds have in common: sizes, names, and how a hidden rule is drawn and changed."""

import re
from collections.abc import Sequence
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from selfgym.core.actions import Outcome
from selfgym.core.rng import Rng
from selfgym.games.base import Game, Mode
from selfgym.games.parsing import tokens

Size = Literal["tiny", "normal", "hard"]
Chances = NDArray[np.float64]
T = TypeVar("T")

# At a change, each part of the rule has this chance of getting another value.
CHANGE_CHANCE = 0.5
# These names suggest no rank, quality or trade.
_NAMES = "Alder Aspen Birch Brook Cedar Clover Fern Hazel Heron Holly Lark Maple Moss Reed Robin Willow Wren"
_SYLLABLES = [consonant + vowel for consonant in "bdfklmnrstvz" for vowel in "aeiou"]
_TIE = 1e-9


class World(Game):
    """`world` is the seed of the hidden rule. With `changed`, part of that rule has been redrawn."""

    max_steps = 8

    credits_each_step = True

    def __init__(
        self, seed: int, mode: Mode, world: int = 0, size: Size = "normal", changed: bool = False
    ) -> None:
        super().__init__(seed, mode)
        self.world = world
        self.size = size
        self.changed = changed

    @property
    def position(self) -> int:
        """The index of the step that is being played. Once the episode is over, it is the last one's."""
        return min(self.steps, self.max_steps - 1)

    def outcome(self, reward: float, shown: str) -> Outcome:
        """The result of a legal action. Strict mode shows nothing of it."""
        return Outcome(reward, shown if self.mode == "explore" else "", terminated=self._is_last_step)

    def illegal(self, feedback: str) -> Outcome:
        return Outcome(0, feedback, legal=False, terminated=self._is_last_step)

    def closing_rules(self, shown: str) -> str:
        """The end of the rules text. `shown` is what explore mode tells, such as "whether it arrived"."""
        if self.mode == "explore":
            return f"This is a practice episode: after each action you are told {shown}."
        return f"This is a test episode: you are not told {shown}."

    @property
    def _is_last_step(self) -> bool:
        return self.steps + 1 == self.max_steps


def hidden_choice(count: int, world: int, changed: bool, *part: object) -> int:
    """One part of the hidden rule, as a number below `count`. Each part is drawn independently."""
    rng = Rng(world, "rule", *part)
    choice = rng.below(count)
    if changed and rng.random() < CHANGE_CHANCE:
        return (choice + rng.between(1, count - 1)) % count
    return choice


def after_change(chances: Chances) -> Chances:
    """What a belief about one `hidden_choice` becomes at a change. Its values lie along the last axis."""
    others = chances.sum(axis=-1, keepdims=True) - chances
    moved: Chances = (1 - CHANGE_CHANCE) * chances + CHANGE_CHANCE * others / (chances.shape[-1] - 1)
    return moved


def most_likely(items: Sequence[T], chances: Chances) -> list[T]:
    """The items that share the highest chance."""
    highest = chances.max()
    return [item for item, chance in zip(items, chances, strict=True) if chance >= highest - _TIE]


# Names have random streams of their own, so they say nothing about the rule.


def plain_names(count: int, world: int) -> list[str]:
    return sorted(Rng(world, "names").sample(_NAMES.split(), count))


def invented_words(count: int, world: int) -> list[str]:
    rng = Rng(world, "words")
    words: dict[str, None] = {}
    while len(words) < count:
        words.setdefault("".join(rng.choice(_SYLLABLES) for _ in range(3)))
    return list(words)


def named_in(action: str, names: Sequence[str]) -> str | None:
    """The one name that the action holds, so that "the desk Fern" will do for "Fern"."""
    words = tokens(action)
    found = [name for name in names if name.lower() in words]
    return found[0] if len(found) == 1 else None


def listed_after(opening: str, text: str) -> list[str]:
    """The items of the list that follows `opening` in the text, as in "Desks: Alder, Fern."."""
    found = re.search(rf"{re.escape(opening)} ([^.\n]*)", text)
    return found[1].split(", ") if found else []
