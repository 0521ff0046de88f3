"""The class that every game extends."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache
from numbers import Real
from typing import Any, Literal

from msgspec.structs import replace

from selfgym.core.actions import END, Actions, Outcome
from selfgym.core.environment import Briefing, Form
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.ideal import IdealLearner

Mode = Literal["explore", "strict"]
MODES: tuple[Mode, ...] = ("explore", "strict")


class Game(ABC):
    """One episode of a text game: a pure function of its options, its seed and the actions played.

    Write `rules`, `observe`, `actions` and `play`, and draw all luck from `Rng(seed, "some name")`.
    Typed keyword parameters of the constructor become options of the experiment file. A parameter `world`
    makes the game a world: it is given a seed for a hidden rule, which is the same throughout a run.
    """

    version: int = 1  # Raise it with any change to the rules, their text or the way episodes are made.
    max_steps: int = 64
    # Set it if a step can be judged by its own reward, and not by what follows.
    credits_each_step: bool = False
    ideal_learner: type[IdealLearner] | None = None  # Only a world can have one.

    steps: int = 0  # This counts the steps before the one that is being played.
    done: bool = False
    _rewards: tuple[float, ...] = ()

    def __init__(self, seed: int, mode: Mode) -> None:
        self.seed = seed
        self.mode = mode

    @abstractmethod
    def rules(self) -> str:
        """How to play, how to write an action and what it earns. The same for every seed."""

    @abstractmethod
    def observe(self) -> str:
        """What the player sees now. It shows no reward or score."""

    @abstractmethod
    def actions(self) -> Actions | Sequence[str]:
        """The legal actions, without END."""

    @abstractmethod
    def play(self, action: str) -> Outcome:
        """Plays any text. One that is no legal action gives `Outcome(legal=False)`, never an exception."""

    def forfeit(self) -> Outcome:
        """Plays a step for which the player gave no action."""
        return Outcome(feedback="No action was given.", legal=False)

    def random_action(self, rng: Rng) -> str:
        """The random player. A game whose actions are a Pattern has to write its own."""
        legal = actions_of(self).legal
        if not isinstance(legal, OneOf):
            raise NotImplementedError("write random_action(rng), since the actions are not a list")
        return rng.choice(legal.texts)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """The reference player, which is optional. It gets the observations so far, never the game."""
        raise NotImplementedError("write reference(seen, mode, **options) to give it a reference player")

    @property
    def score(self) -> float:
        """The sum of the rewards, rounded so that eleven elevenths are exactly 1."""
        return round(math.fsum(self._rewards), 12)

    def step(self, action: str | None) -> Outcome:
        """Plays an action, or None for no answer, and keeps the score and the step cap."""
        if self.done:
            return Outcome(feedback="The episode is over.", legal=False, terminated=True)
        if action is None:
            outcome = self.forfeit()
        elif action.strip().upper() == END:
            outcome = self._resign()
        else:
            outcome = self.play(action.strip())
        reward = _reward_of(outcome)
        self.steps += 1
        self._rewards += (reward,)
        truncated = outcome.truncated or (self.steps >= self.max_steps and not outcome.terminated)
        outcome = replace(
            outcome,
            reward=reward,
            legal=bool(outcome.legal),
            terminated=bool(outcome.terminated),
            truncated=bool(truncated),
        )
        self.done = outcome.terminated or outcome.truncated
        return outcome

    def _versioned_id(self) -> str:
        return f"{type(self).__name__.lower()}-v{self.version}"

    def _resign(self) -> Outcome:
        return Outcome(terminated=True)


def new_game(game_class: type[Game], seed: int, mode: Mode, options: Mapping[str, Any]) -> Game:
    # Each episode gets its own copy of the options, so that it cannot change those of the next one.
    game = game_class(seed, mode, **deepcopy(options))
    # A plug-in's constructor may not have called Game's.
    game.seed = seed
    game.mode = mode
    return game


@cache
def is_world(kind: type[Game]) -> bool:
    """A parameter `world` with a default such as 1 or "forest" is an ordinary option, and no seed."""
    parameter = inspect.signature(kind).parameters.get("world")
    if parameter is None:
        return False
    if parameter.default is None:
        return "int" in str(parameter.annotation)
    return parameter.default is parameter.empty or (type(parameter.default) is int and parameter.default == 0)


def briefing_of(game: Game) -> Briefing:
    """The game's rules, followed by those that all games share."""
    shared = f"An episode has at most {game.max_steps} steps. The action {END} ends it at once"
    form: Form = "world" if is_world(type(game)) else "action"
    ending = ", with the score so far." if form == "world" else "."
    return Briefing(f"{game.rules().strip()}\n{shared}{ending}", form, game._versioned_id())


def actions_of(game: Game) -> Actions:
    actions = game.actions()
    return actions if isinstance(actions, Actions) else Actions(OneOf(tuple(actions)))


def has_reference(kind: type[Game]) -> bool:
    return kind.reference is not Game.reference


def _reward_of(outcome: object) -> float:
    if not isinstance(outcome, Outcome):
        raise TypeError(f"play() must return an Outcome, not {outcome!r:.80}")
    reward: object = outcome.reward
    if not isinstance(reward, Real) or not math.isfinite(reward):
        raise ValueError(f"a reward must be a finite number, not {reward!r:.80}")
    return float(reward)
