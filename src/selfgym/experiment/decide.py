"""What `[decide]` means for a plan: which comparisons are tested, and how far each may go."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from selfgym.core.errors import InputError
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.settings import Decide
from selfgym.experiment.suites import Suite
from selfgym.store.looks import ComparisonKey

FIRST_TASKS = 20  # With one run, the first look has this many episodes of each snapshot.


def require_attainable(size: float, suites: Iterable[Suite], name: str) -> None:
    """Catches points that were meant as percentages. With a margin of 5, anything would pass."""
    if size >= 1 and any(
        not suite.traits.is_scaled or "reference" in suite.traits.players for suite in suites
    ):
        raise InputError(
            f"{name} is {size:g}, but scores are on a scale from 0 to 1. For five points, write 0.05."
        )


class Deciding:
    def __init__(
        self,
        settings: Decide,
        loaded: LoadedExperiment,
        learners: Sequence[PlannedLearner],
        suites: Mapping[str, Suite],
        one_run: Mapping[Any, int],
    ) -> None:
        """`one_run` is the plan's number of episodes for each suite, learner, view and checkpoint."""
        self.worth = settings.worth
        self.adds_runs = loaded.experiment.runs > 1
        self._settings = settings
        self._suites = suites
        self._first_sizes: dict[ComparisonKey, int] = {}
        self._last_checkpoints: dict[ComparisonKey, int] = {}
        # A control is not expected to gain, so nothing is spent on settling whether it has.
        tested = [learner.label for learner in learners if not learner.traits.control]
        for (suite, learner, view, checkpoint), count in one_run.items():
            if learner in tested and view in ("test", "ood"):
                key = ComparisonKey(suite, learner, view)
                self._first_sizes.setdefault(key, count)
                self._last_checkpoints[key] = checkpoint
        self.comparisons = list(self._first_sizes)

        require_attainable(settings.worth, suites.values(), f"{loaded.place}: decide.worth")
        if not tested:
            raise InputError(
                f"{loaded.place}: [decide] has nothing to decide, since every learner is a control. "
                'Add a learner such as "history", or remove [decide].'
            )
        if not any(self._last_checkpoints.values()):
            raise InputError(
                f"{loaded.place}: [decide] compares the last snapshot with the first on test or ood, so the "
                "experiment needs both training and held-out tasks. To compare two prompts, use `selfgym ab`."
            )
        if self.adds_runs and settings.max_runs < loaded.experiment.runs:
            raise InputError(
                f"{loaded.place}: decide.max_runs is {settings.max_runs}, which is less than runs. Raise it."
            )
        if not self.adds_runs and settings.max_episodes < max(self._first_sizes.values()):
            raise InputError(
                f"{loaded.place}: decide.max_episodes is {settings.max_episodes}, which is less than the "
                f"{max(self._first_sizes.values())} episodes that are played to begin with. Raise it."
            )

    def tasks_a_run(self, key: ComparisonKey) -> int:
        """The held-out tasks that the schedule itself plays at the first and the last checkpoint."""
        return self._first_sizes[key]

    def last_checkpoint(self, key: ComparisonKey) -> int:
        return self._last_checkpoints[key]

    def cap(self, key: ComparisonKey) -> int:
        """The most runs, or the most episodes of each snapshot."""
        if self.adds_runs:
            return self._settings.max_runs
        all_tasks = self._suites[key.suite].supply.held_out_count(key.view)
        return min(self._settings.max_episodes, all_tasks or self._settings.max_episodes)

    def described(self, family: int) -> dict[str, Any]:
        """What a run folder keeps in its meta entry `decide`."""
        return {
            "unit": "runs" if self.adds_runs else "episodes",
            "cap": self._settings.max_runs if self.adds_runs else self._settings.max_episodes,
            "supplies": [
                None if self.adds_runs else self._suites[key.suite].supply.held_out_count(key.view)
                for key in self.comparisons
            ],
            "family": family,
            "comparisons": [list(key) for key in self.comparisons],
        }
