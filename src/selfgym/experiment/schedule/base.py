"""The parts of a schedule, and what a plan may ask of whatever lays one out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from selfgym.core.snapshot import Snapshot
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.suites import Suite
from selfgym.store.records import ChainKey


class PlannedRound(NamedTuple):
    suite: Suite
    view: str
    tasks: tuple[str, ...]


class Stage(NamedTuple):
    """One snapshot's work: it is evaluated, and plays a batch to learn from. The last stage has no batch."""

    checkpoint: int
    updates: int
    evaluations: tuple[PlannedRound, ...]
    batch: tuple[PlannedRound, ...]

    @property
    def batch_size(self) -> int:
        return sum(len(planned.tasks) for planned in self.batch)


@dataclass(frozen=True)
class Chain:
    """One learner in one run: the snapshots that follow from each other."""

    key: ChainKey
    learner: PlannedLearner
    learns_on: Sequence[Suite]
    plays: Sequence[Suite]
    stages: Callable[[], Iterator[Stage]]
    train_tasks: frozenset[str] = frozenset()  # This is empty if the suites draw their tasks from seeds.


class Curriculum(ABC):
    """An experiment's suites, and the stages in which its learners go through them."""

    suites: Sequence[Suite]

    @abstractmethod
    def forms(self, games: Collection[str]) -> Collection[str]:
        """The forms of reply that its tasks ask for, or those of its games that have these names."""

    @abstractmethod
    def check(self, learners: Sequence[PlannedLearner], start: Snapshot) -> None:
        """Raises InputError if the schedule, the learners or the first snapshot do not fit the suites."""

    @abstractmethod
    def fewest_episodes(self, learner: PlannedLearner) -> int:
        """A lower bound on a learner's episodes in one run, found without going through its stages."""

    @abstractmethod
    def chains(self, run: int, learner: PlannedLearner) -> Iterator[Chain]: ...

    @abstractmethod
    def fingerprint(self) -> Mapping[str, Any]:
        """The entries `schedule`, `games` and `tasks` of the experiment's fingerprint, without secrets."""
