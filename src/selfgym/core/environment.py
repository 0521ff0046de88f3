"""The interface through which an agent plays. Games, questions and terminal tasks all implement it."""

import asyncio
from abc import ABC, abstractmethod
from typing import Literal

from msgspec import Struct

from selfgym.core.actions import END, Actions, Observation, Outcome
from selfgym.core.errors import Fault
from selfgym.core.model import Ask
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot

# The largest magnitude of a reward or a score. Statistics square and sum them, which must not overflow.
MAX_REWARD = 1e100
# These name the reply formats of games, questions, tasks whose whole reply is graded, and terminal tasks.
Form = Literal["action", "answer", "whole", "command", "conversation"]


def is_usable_reward(value: float) -> bool:
    """Whether a reward or a score is within MAX_REWARD of zero. NaN and the infinities are not."""
    return abs(value) <= MAX_REWARD


def require_usable_reward(value: float | None, what: str) -> None:
    """Leave the episode missing if a number would break the statistics. A resumed run tries it again."""
    if value is not None and not is_usable_reward(value):
        raise Fault(
            "environment",
            f"{what} is {value:g}, but it must be a number from {-MAX_REWARD:g} to {MAX_REWARD:g}. "
            "Scale the rewards down, then resume the run.",
        )


class Briefing(Struct, frozen=True):
    """The rules that all tasks of one kind share. The agent adds instructions for the reply format `form`."""

    rules: str
    form: Form
    # An example is "snake-v1". Raise it when the rules, their wording or the way tasks are made changes.
    version: str


class Grade(Struct, frozen=True):
    score: float | None  # It is None if the episode cannot be graded. Such an episode is not played again.
    output: str = ""  # The end of the verifier's output. A learner sees it if its feedback is "verifier".
    note: str = ""  # This tells people why there is no score, or what was substituted. No model sees it.
    timed_out: bool = False  # The agent ran out of time.
    checks_passed: float | None = None  # The share of its checks that passed, if the verifier says so.


class Environment(ABC):
    """One episode of one task. The engine starts, grades and closes it, and an agent plays in between.

    Until it is started, it can be pickled and holds all that it needs, so another machine can play it.
    Any method may raise Fault. The episode is then missing, and is later replayed from its stored replies.
    """

    briefing: Briefing

    async def start(self, snapshot: Snapshot) -> None:
        """Prepares the episode. It gets the snapshot so that it can install the snapshot's tools."""

    @abstractmethod
    def first_observation(self) -> str:
        """What the agent sees first. It can be asked before the episode starts, and only then."""

    def last_observation(self) -> str:
        """What follows the last action, if the steps do not hold that already."""
        return ""

    @abstractmethod
    async def grade(self, judge: Ask | None) -> Grade:
        """Scores the finished episode, with the judge model if the experiment has one."""

    async def close(self) -> None:
        """Frees what the episode holds. It is always called, even after a failure or a cancellation."""


class StepEnvironment(Environment):
    """An environment that is played one action at a time, as games, questions and shells are."""

    @abstractmethod
    def observe(self) -> Observation: ...

    def first_observation(self) -> str:
        return self.observe().text

    @abstractmethod
    def actions(self) -> Actions: ...

    @abstractmethod
    def scripted(self, player: str, rng: Rng) -> str:
        """The next action of a scripted player, which is "random" or "reference"."""

    def follow_notes(self, notes: str, rng: Rng) -> str:
        """The next action of the scripted player "reader", which goes by this text alone. Worlds have one."""
        raise NotImplementedError("only a world with an ideal learner has a reader")

    def receive_reply(self, reply: str) -> None:
        """Is given each whole reply, without the model's thinking, before the action in it is played."""

    @abstractmethod
    async def step(self, action: str | None) -> Outcome:
        """Plays an action, or None for a reply that had none. It must end the episode at its step limit."""


async def play_scripted(environment: Environment, player: str | None, rng: Rng) -> Grade:
    """Lets a scripted player play the episode, or with None ends it at once, and grades that."""
    assert isinstance(environment, StepEnvironment)
    try:
        await environment.start(Snapshot())
        while True:
            outcome = await environment.step(environment.scripted(player, rng) if player else END)
            if outcome.terminated or outcome.truncated:
                return await environment.grade(None)
            await asyncio.sleep(0)  # Let the replies of a real model be handled meanwhile.
    finally:
        await environment.close()
