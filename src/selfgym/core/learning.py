"""What a learner is given. No type here has a field for a hidden reward or a held-out episode."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from selfgym.core.environment import Briefing
from selfgym.core.model import Message, ReplyShape
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.core.training import Example, Recipe

Feedback = Literal["self", "verifier", "none", "shuffled"]
TaskName = tuple[str, str | None]  # a suite and a task; None stands for a new train episode of a game


class Turn(Struct, frozen=True):
    observation: str
    action: str | None  # None when the reply had no answer
    feedback: str
    score: float | None  # the only score that the `feedback` setting allows
    reasoning: str = ""  # on tasks only, and only under `self` and `verifier`


class Trajectory(Struct, frozen=True):
    """One train episode, as the `feedback` setting lets a learner see it."""

    episode: str
    suite: str
    task: str
    briefing: Briefing
    turns: tuple[Turn, ...]
    score: float | None  # the verifier's under `verifier`, else from the turns' scores
    success: bool | None = None  # under `verifier`, where the task has a threshold
    verifier_output: str = ""  # under `verifier`
    crash: str = ""  # what went wrong in the snapshot's own tools or middleware


class Experience(Struct, frozen=True):
    """The batch that the snapshot has just played."""

    trajectories: tuple[Trajectory, ...]
    feedback: Feedback
    update: int  # how many updates came before this one


class Lab(Protocol):
    """What a learner may do during one update. All of it is stored, costed and resumed.

    For an `update` that is not async, `ask` and `rollout` are plain blocking methods.
    """

    @property
    def rng(self) -> Rng: ...

    @property
    def room(self) -> int:
        """The most tokens of snapshot text that leave the agent room to play."""

    @property
    def prompt_room(self) -> int:
        """The most tokens that `ask` can take."""

    async def ask(self, prompt: str | Sequence[Message], *, shape: ReplyShape = (), purpose: str = "") -> str:
        """The learner's model's reply without its thinking. Raises UnusableReply if refused or cut off."""

    def is_train_task(self, name: TaskName) -> bool:
        """Whether `rollout` would play it. Nothing that is held out ever is."""

    async def rollout(self, like: Trajectory | TaskName, snapshot: Snapshot) -> Trajectory | None:
        """Plays a train task again, with any snapshot. None if it has no grade."""

    def note(self, text: str) -> None:
        """Adds a line to this update's record."""


class TrainingLab(Lab, Protocol):
    """What `sft` needs besides. It is not part of the public interface."""

    @property
    def past_turns(self) -> bool:
        """Whether the agent's prompts hold the episode's earlier turns."""

    async def train(
        self, snapshot: Snapshot, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes]:
        """Trains on from the snapshot's adapter, if it has one. Returns the files of a peft folder."""


class Learner(Protocol):
    """Its constructor's keyword arguments are its options. All that it keeps goes in the snapshot."""

    def update(
        self, snapshot: Snapshot, experience: Experience, lab: Lab
    ) -> Snapshot | Awaitable[Snapshot]: ...
