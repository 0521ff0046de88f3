"""What a learner is given. No type here has a field for a hidden reward or a held-out episode."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from selfgym.core.environment import Briefing
from selfgym.core.messages import Message
from selfgym.core.rng import Rng
from selfgym.core.shapes import ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.training import Example, Recipe

Feedback = Literal["self", "verifier", "none", "shuffled", "reward", "reference"]
# These give the true scores: alone, with the verifier's text, and also with a question's reference answer.
TRUE_SCORES = ("reward", "verifier", "reference")
# A suite and one of its tasks. In a game, the task None stands for a new train episode.
TaskName = tuple[str, str | None]


class Turn(Struct, frozen=True):
    """One step of a trajectory."""

    observation: str
    action: str | None  # It is None if the reply had no answer.
    feedback: str
    score: float | None  # The learner's `feedback` setting decides which score this is.
    reasoning: str = ""  # It is given only on tasks, and not if `feedback` is "none" or "shuffled".
    reply: str = ""  # The whole reply, with its thinking. Only a learner that trains weights is given it.
    # The same learners get this where the agent calls tools: the prompt as it was sent, and the reply.
    example: Example | None = None


class Trajectory(Struct, frozen=True):
    """One train episode, as the `feedback` setting lets a learner see it."""

    episode: str
    suite: str
    task: str
    briefing: Briefing
    turns: tuple[Turn, ...]
    # This is the true score if `feedback` gives that. Otherwise it comes from the turns' scores.
    score: float | None
    success: bool | None = None  # It is given with the true score, if the task has a threshold.
    verifier_output: str = ""  # It is given if `feedback` is "verifier" or "reference".
    crash: str = ""  # What went wrong in the snapshot's own tools or middleware, if anything did.
    reference: str = ""  # A question's right answer, if `feedback` is "reference".
    last_observation: str = ""  # What a game showed after the last action.
    credits_each_step: bool = False  # Whether each step of this game can be judged by its own reward alone.


class Experience(Struct, frozen=True):
    """The batch of train episodes that was just played with the snapshot."""

    trajectories: tuple[Trajectory, ...]
    feedback: Feedback
    update: int  # How many updates came before this one.


class Lab(Protocol):
    """What a learner may do during one update.

    Its calls and rollouts are stored and counted in the costs, and a resumed run does not pay for them again.
    If the learner's `update` is not async, `ask` and `rollout` are ordinary blocking methods.
    """

    @property
    def rng(self) -> Rng: ...

    @property
    def room(self) -> int:
        """How many tokens the snapshot's text may have, so that the agent's prompts still fit."""

    @property
    def prompt_room(self) -> int:
        """How many tokens a prompt for `ask` may have."""

    async def ask(self, prompt: str | Sequence[Message], *, shape: ReplyShape = (), purpose: str = "") -> str:
        """Asks the learner's model, and returns its reply without any thinking.

        Raises UnusableReply if the model refused or was cut off.
        """

    def is_train_task(self, name: TaskName) -> bool:
        """Whether `rollout` would play this task. It never plays a held-out one."""

    async def rollout(self, like: Trajectory | TaskName, snapshot: Snapshot) -> Trajectory | None:
        """Plays a train task again, with any snapshot. Returns None if the episode could not be graded."""

    def note(self, text: str) -> None:
        """Adds a line to this update's record."""


class TrainingLab(Lab, Protocol):
    """What learners that train weights need besides. It is not part of the public interface."""

    @property
    def past_turns(self) -> bool:
        """Whether the agent's prompts hold the episode's earlier turns."""

    async def train(
        self, snapshot: Snapshot, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes]:
        """Trains an adapter, starting from the snapshot's if it has one. Returns a peft folder's files."""


class Learner(Protocol):
    """Turns experience into a new snapshot.

    The keyword arguments of its constructor are its options. It must keep all its state in the snapshot,
    since a resumed run builds a new learner. It may have traits, which core/traits.py lists, and a method
    `estimate`, which core/update_cost.py describes.
    """

    def update(
        self, snapshot: Snapshot, experience: Experience, lab: Lab
    ) -> Snapshot | Awaitable[Snapshot]: ...
