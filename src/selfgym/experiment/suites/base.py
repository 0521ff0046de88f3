"""What the engine and the estimator may ask of a suite."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from selfgym.core.environment import Briefing, Environment
from selfgym.core.errors import InputError
from selfgym.core.text import count_tokens
from selfgym.experiment.suites.ideal_player import IdealPlayer
from selfgym.experiment.suites.moment import Moment
from selfgym.models.config import ModelConfig
from selfgym.replies import format_of

if TYPE_CHECKING:
    from selfgym.tasks.terminal.images import NeededImage

# A game plays these views in its forgiving mode, and all others in its strict mode.
EXPLORE_VIEWS = ("train", "rollout", "lenient")


class PromptSize(NamedTuple):
    """The tokens of a suite's longest first prompt, before anything has been learned."""

    rules: int
    observation: int


class StepTokens(NamedTuple):
    """The length of one step of an episode."""

    observation: float  # This includes the feedback on the step before.
    action: float  # This is the action as later prompts repeat it.


class ListedTask(NamedTuple):
    """What a run folder keeps about a task."""

    id: str
    domain: str
    threshold: float


class Suite(ABC):
    name: str  # Results are stored and shown under this name.
    plugin: str | None = None  # The name by which its code was loaded, so that changes can be noticed.
    notes: Sequence[str] = ()  # What the user should know about how the tasks were read.
    needs_sandbox = False
    grades_in_sandbox = False
    credits_each_step = False  # Whether a step can be judged by its own reward.
    runs_share_tasks = False  # If not, each run draws tasks of its own.
    has_short_answers = True  # Whether two replies can be seen to agree.
    is_benchmark = False  # Whether a plan should assume terminal tasks as long as published ones.
    is_pass_fail = False  # Whether a plan should assume that scores are 0 or 1.
    has_scripted_players = False
    has_common_scale = True  # Whether its scores lie between 0 and 1, or can be scaled to.
    clusters: Mapping[str, str] = {}  # For tasks that are related, a name that they have in common.
    graders: Mapping[str, str] = {}  # The grader of each source that does not have the default one.
    has_hidden_rule = False  # Whether a task depends on the moment at which it is played.
    ideal: IdealPlayer | None = None  # A world may have one.
    # If set, every episode is played as at this moment, so that both sides of `selfgym ab` meet one rule.
    pinned: Moment | None = None

    # Playing a task.

    @abstractmethod
    def environment(self, task: str, view: str, moment: Moment) -> Environment:
        """A new environment for one attempt at the task."""

    @abstractmethod
    def version(self, task: str) -> str:
        """A short text that changes whenever the task's content does."""

    def threshold(self, task: str) -> float | None:
        """The score from which the task counts as solved, if there is one."""
        return None

    def reference(self, task: str) -> str:
        """The right answer, if the task has one."""
        return ""

    def is_terminal(self, task: str) -> bool:
        return False

    # Choosing tasks beyond those of the schedule.

    @abstractmethod
    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        """Tasks that are in no other view, on which a gate compares an update with its parent."""

    @abstractmethod
    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        """The views on which a stored snapshot can be evaluated, each with at most `count` tasks.

        With `fresh`, a suite that can draw new tasks avoids those that the schedule plays.
        """

    @abstractmethod
    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        """The first tasks of `test` or `ood` in their planned order. Any first part is a fair sample."""

    def held_out_count(self, view: str) -> int | None:
        """How many tasks the view has, or None if there is no end to them."""
        return None

    @abstractmethod
    def is_train_task(self, task: str | None, allowed: Container[str]) -> bool:
        """Whether a learner may play the task. None stands for a new one, drawn by `new_train_task`.

        A suite that lists its tasks permits only the `allowed` ones, which are the learner's own.
        """

    def new_train_task(self, run: int, update: int, number: int) -> str:
        raise NotImplementedError(f"{self.name} cannot draw new tasks")

    # Checks before anything is paid for. Each raises InputError.

    def require_player(self, model: ModelConfig, place: str) -> None:
        """Checks that the model can play this suite. It is quick, and reaches nothing."""
        if model.name == "scripted/reader" and self.ideal is None:
            raise InputError(
                f"{place}: scripted/reader plays only worlds that have an ideal learner, and {self.name} is "
                "not one. Use scripted/random."
            )

    def require_playable(self, model: ModelConfig) -> None:
        """Checks that this machine has all that the tasks need."""

    def require_graders(self) -> None:
        """Checks that this machine has the libraries that grading needs."""

    def images(self, with_spare: bool) -> Sequence["NeededImage"]:
        """The images that its containers need. Only a gate plays the spare tasks."""
        return ()

    async def require_working_tests(self) -> None:
        """Checks that the tasks can be graded here, which may take a while."""

    # Describing the suite.

    @property
    @abstractmethod
    def prompt_size(self) -> PromptSize: ...

    @abstractmethod
    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        """The lengths of some episodes, for an estimate. Each that can have several steps has `steps`."""

    @property
    def judged_share(self) -> float:
        """The share of the tasks that a judge grades, if the experiment has one."""
        return 0.0

    def listed_tasks(self) -> Sequence[ListedTask]:
        """A suite that draws its tasks from seeds lists none."""
        return ()

    def overview(self) -> str | None:
        """A sentence on the suite's size, for `selfgym plan`."""
        return None

    async def scripted_score(self, player: str, view: str, tasks: Sequence[tuple[int, str]]) -> float | None:
        """The mean score of the player "random" or "reference" on these runs' tasks, if there is one."""
        return None


def opening_tokens(briefing: Briefing) -> int:
    """The tokens of the rules, and of the instructions on how to reply."""
    return count_tokens(briefing.rules) + count_tokens(format_of(briefing).instructions)


def stretch(episodes: Sequence[Sequence[StepTokens]], steps: int) -> list[StepTokens]:
    """Makes up one episode of the given length, whose steps are the average of those of `episodes`."""
    all_steps = [step for episode in episodes for step in episode]
    later_steps = [step for episode in episodes for step in episode[1:]] or all_steps
    action = fmean(step.action for step in all_steps)
    first = StepTokens(fmean(episode[0].observation for episode in episodes), action)
    later = StepTokens(fmean(step.observation for step in later_steps), action)
    return [first] + [later] * (steps - 1)
