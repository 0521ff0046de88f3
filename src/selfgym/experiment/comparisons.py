"""The comparisons of a plan, and how far `[decide]` lets each go."""

import copy
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from selfgym.core.comparison import FIRST_TASKS, Comparison, ComparisonKey, Rule, Side
from selfgym.core.errors import InputError
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.settings import Decide
from selfgym.experiment.suites import Suite

_MOST_EARLY = 0.1  # The share of a run's episodes that may be played only to give its curves a first point.


def gain_comparisons(one_run: Mapping[Any, int]) -> dict[ComparisonKey, Comparison]:
    """Each learner's last snapshot against its first, on each view that both play.

    `one_run` is the plan's number of episodes for each suite, learner, view and checkpoint.
    """
    found = {}
    for (suite, learner, view, checkpoint), count in one_run.items():
        if checkpoint and view != "train" and (suite, learner, view, 0) in one_run:
            key = ComparisonKey(suite, learner, view)
            found[key] = Comparison(
                key, Side("checkpoint 0", 0), Side(f"checkpoint {checkpoint}", checkpoint), count
            )
    return found


def early_episodes(one_run: Mapping[Any, int]) -> dict[tuple[str, str, str], int]:
    """For each suite, learner and view that has a curve, the episodes of its points between the ends."""
    ends = gain_comparisons(one_run)
    counts = {
        (suite, learner, view): count
        for (suite, learner, view, checkpoint), count in one_run.items()
        if (key := ComparisonKey(suite, learner, view)) in ends and 0 < checkpoint < ends[key].b.checkpoint
    }
    return counts if sum(counts.values()) <= _MOST_EARLY * sum(one_run.values()) else {}


def held_out_in_turn(suites: Sequence[Suite], run: int, view: str, count: int) -> list[tuple[Suite, str]]:
    """The first tasks in their planned order. Several games take turns."""
    share = math.ceil(count / len(suites))
    by_suite = [[(suite, task) for task in suite.supply.held_out_tasks(run, view, share)] for suite in suites]
    return [entry for turn in zip_longest(*by_suite) for entry in turn if entry][:count]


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
        self.worth = settings.worth
        self.adds_runs = loaded.experiment.runs > 1
        # The most runs, or episodes of each snapshot, that the user allows.
        self.allowed = settings.max_runs if self.adds_runs else settings.max_episodes
        self._first_runs = loaded.experiment.runs
        self._fail_rate = settings.fail_rate
        self._suites = suites
        # A control is not expected to gain, so nothing is spent on settling whether it has.
        tested = [learner.label for learner in learners if not learner.traits.control]
        self._first_sizes = {
            key: comparison.tasks or 0
            for key, comparison in gain_comparisons(one_run).items()
            if key.learner in tested and key.view in ("test", "ood")
        }

        require_attainable(settings.worth, suites.values(), f"{loaded.place}: decide.worth")
        if not tested:
            raise InputError(
                f"{loaded.place}: [decide] has nothing to decide, since every learner is a control. "
                'Add a learner such as "history", or remove [decide].'
            )
        if not self.comparisons:
            raise InputError(
                f"{loaded.place}: [decide] compares the last snapshot with the first on test or ood, so the "
                "experiment needs both training and held-out tasks. To compare two prompts, use `selfgym ab`."
            )
        if self.adds_runs and settings.max_runs < loaded.experiment.runs:
            raise InputError(
                f"{loaded.place}: decide.max_runs is {settings.max_runs}, which is less than runs. Raise it."
            )
        if settings.fail_rate:
            self._allow_runs_for(settings.fail_rate, "max_runs" in settings.model_fields_set, loaded.place)
        if not self.adds_runs and settings.max_episodes < max(self._first_sizes.values()):
            raise InputError(
                f"{loaded.place}: decide.max_episodes is {settings.max_episodes}, which is less than the "
                f"{max(self._first_sizes.values())} episodes that are played to begin with. Raise it."
            )

    @property
    def comparisons(self) -> list[ComparisonKey]:
        return list(self._first_sizes)

    def without(self, learners: Container[str]) -> "Deciding | None":
        """It is None if only controls are left."""
        rest = copy.copy(self)
        rest._first_sizes = {key: n for key, n in self._first_sizes.items() if key.learner not in learners}
        return rest if rest.comparisons else None

    def _allow_runs_for(self, fail_rate: float, has_own_cap: bool, place: str) -> None:
        from selfgym.stats.failing_runs import fewest_runs

        if not self.adds_runs:
            raise InputError(f"{place}: decide.fail_rate is a share of runs. Set runs to 2 or more.")
        needed = fewest_runs(fail_rate)
        if not has_own_cap:
            self.allowed = max(self.allowed, 2 * needed)  # That leaves room for a few runs that fail.
        elif self.allowed < needed:
            raise InputError(
                f"{place}: ruling out a decide.fail_rate of {fail_rate:g} takes at least {needed} runs. "
                "Raise it, or decide.max_runs."
            )

    def tasks_a_run(self, key: ComparisonKey) -> int:
        """The held-out tasks that the schedule itself plays at the first and the last checkpoint."""
        return self._first_sizes[key]

    def _supply(self, key: ComparisonKey) -> int | None:
        return None if self.adds_runs else self._suites[key.suite].supply.held_out_count(key.view)

    def cap(self, key: ComparisonKey) -> int:
        """The most runs, or the most episodes of each snapshot."""
        return min(self.allowed, self._supply(key) or self.allowed)

    def with_rule(self, comparison: Comparison, family: int) -> Comparison:
        """`family` is the number of sequential tests in the whole folder."""
        key = comparison.key
        if key not in self._first_sizes:
            return comparison
        if self.adds_runs:
            rule = Rule(
                "worth",
                self.worth,
                "runs",
                self._first_runs,
                self.allowed,
                None,
                family,
                False,
                self._fail_rate,
            )
            return replace(comparison, rule=rule)
        first_units, supply = max(FIRST_TASKS, self.tasks_a_run(key)), self._supply(key)
        rule = Rule("worth", self.worth, "episodes", first_units, self.allowed, supply, family)
        return replace(comparison, tasks=supply, rule=rule)
