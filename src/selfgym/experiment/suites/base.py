"""What the engine and the estimator may ask of a suite."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from selfgym.core.environment import Briefing, Environment
from selfgym.core.text import count_tokens
from selfgym.experiment.suites.ideal_player import IdealPlayer
from selfgym.experiment.suites.moment import Moment
from selfgym.experiment.suites.supply import Supply
from selfgym.machines.resources import Resources
from selfgym.models.config import ModelConfig
from selfgym.replies import format_of

if TYPE_CHECKING:
    from selfgym.graders import Grader
    from selfgym.graders.base import JudgeForm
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


class TaskFacts(NamedTuple):
    version: str  # A short text that changes whenever the task's content does.
    threshold: float | None = None  # The score from which the task counts as solved.
    reference: str = ""  # The right answer, if the task has one.
    domain: str = ""
    has_machine: bool = False  # Whether an episode holds a sandbox or a container while it plays.
    can_regrade: bool = False  # Whether the grade rests on one stored reply alone.
    resources: Resources | None = None  # What its containers ask for, if it has any.
    has_tools: bool = False  # Whether its replies are plain messages and tool calls, in no form of ours.
    judge_form: "JudgeForm | None" = None


@dataclass(frozen=True)
class Traits:
    """What holds for a whole suite."""

    game: str | None = None  # The name by which a game was loaded.
    code: Sequence[str] = ()  # The names of the code that it runs, so that changes can be noticed.
    notes: Sequence[str] = ()  # What the user should know about how the tasks were read.
    overview: str = ""  # A sentence on the suite's size, for `selfgym plan`.
    players: Collection[str] = ()  # The scripted players that can play it.
    # Whether scores are put on a scale from the random to the reference player. If not, they are 0 to 1.
    is_scaled: bool = False
    credits_each_step: bool = False  # Whether a step can be judged by its own reward.
    has_short_answers: bool = True  # Whether two replies can be seen to agree.
    has_hidden_rule: bool = False  # Whether a task depends on the moment at which it is played.
    checks_loading: bool = False  # Whether a task checks which skills the agent loads.
    is_benchmark: bool = False  # Whether a plan should assume episodes as long as published ones.
    record_folders: Sequence[Path] = ()  # Where its episodes leave records, apart from the run folder.


class Needs:
    """What a suite's episodes need beyond the agent. Each check raises InputError before any call."""

    # The roles that its environments ask, such as "judge", each with its usual calls in an episode.
    roles: Mapping[str, float] = {}
    graders: Collection["Grader"] = ()
    sandbox = False
    machines = False  # Whether some episodes hold a machine of their own.

    def require_playable(self, model: ModelConfig) -> None:
        """Checks that this machine has all that the tasks need."""

    def images(self, with_spare: bool) -> Sequence["NeededImage"]:
        """The images that its containers need. Only a gate plays the spare tasks."""
        return ()

    async def require_working_tests(self) -> None:
        """Checks that the tasks can be graded here, which may take a while."""


class Suite(ABC):
    name: str  # Results are stored and shown under this name.
    supply: Supply
    traits: Traits
    needs = Needs()
    ideal: IdealPlayer | None = None  # A world may have one.
    # If set, every episode is played as at this moment, so that both sides of `selfgym ab` meet one rule.
    pinned: Moment | None = None

    @abstractmethod
    def environment(self, task: str, view: str, moment: Moment) -> Environment:
        """A new environment for one attempt at the task."""

    @abstractmethod
    def describe(self, task: str) -> TaskFacts:
        """Raises KeyError if the suite has no such task."""

    @property
    @abstractmethod
    def prompt_size(self) -> PromptSize: ...

    @abstractmethod
    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        """The lengths of some episodes, for an estimate. Each that can have several steps has `steps`."""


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
