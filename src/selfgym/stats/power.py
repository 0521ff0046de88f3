"""The gain that a design can detect, and the runs that a given gain needs."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy

from selfgym.stats.exact import bisect, midpoints, sign_test_power
from selfgym.stats.intervals import Cells
from selfgym.stats.verdicts import look_alpha

POWER = 0.8
MOST_RUNS = 1000
_MOST_TASKS = 100_000
_MOST_EXACT_TASKS = 2000  # With more tasks, computing the sign test's exact power is slow.


@dataclass(frozen=True)
class Spread:
    """The standard deviations of the gain on one task in one run, by their cause."""

    noise: float  # This part is new in every episode.
    run: float = 0.0  # This part is common to all tasks of a run.
    task: float = 0.0  # This part is common to all runs that meet a task.
    step: float = 0.0  # If scores are pass or fail, this is the size of every change. Otherwise it is 0.

    @classmethod
    def of_scores(cls, deviation: float, pass_fail: bool = False) -> "Spread":
        """For when only the deviation of single scores is known. For pass/fail tasks it is at most 0.5."""
        return cls(noise=deviation * math.sqrt(2), step=1.0 if pass_fail else 0.0)


@dataclass(frozen=True)
class Design:
    runs: int
    tasks: int  # Each run plays this many at the first and at the last checkpoint.
    shared: bool = False  # Whether all runs meet the same tasks.
    family: int = 1  # The number of verdicts that are corrected together.
    looks: int = 1


def detectable_gain(design: Design, spread: Spread) -> float | None:
    """The smallest true gain that gets a verdict four times in five, or None if no gain would."""
    runs, tasks = design.runs, design.tasks
    if min(runs, tasks) < 1 or runs * tasks < 2:
        return None
    alpha = look_alpha(design.looks) / max(1, design.family)
    noise_variance = spread.noise**2
    run_variance = spread.run**2
    task_variance = spread.task**2
    within_run = noise_variance + task_variance

    if spread.step and noise_variance + run_variance == 0:
        # Runs that all gain the same are tested exactly over their tasks, as if they were one run.
        if not design.shared:
            tasks *= runs
        runs = 1
    if runs == 1 and spread.step and (tasks <= _MOST_EXACT_TASKS or within_run == 0):
        return _detectable_by_sign_test(tasks, within_run / spread.step**2, alpha, spread.step)
    if within_run + run_variance == 0:
        return None
    if runs == 1:
        return _standard_errors_needed(tasks - 1, alpha) * math.sqrt(within_run / tasks) or None
    if not design.shared or tasks == 1:
        standard_error = math.sqrt((run_variance + within_run / tasks) / runs)
        return _standard_errors_needed(runs - 1, alpha) * standard_error
    # With shared tasks, the verdict uses the wider of two intervals. See `variance_choices`.
    run_factor = _standard_errors_needed(runs - 1, alpha) ** 2 / runs
    task_factor = _standard_errors_needed(tasks - 1, alpha) ** 2 / tasks
    over_runs = run_factor * (run_variance + noise_variance / tasks)
    over_tasks = task_factor * noise_variance / runs
    return math.sqrt(task_factor * task_variance + max(over_runs, over_tasks))


def runs_needed(gain: float, design: Design, spread: Spread) -> int | None:
    """The fewest runs that would detect this gain.

    Returns None if MOST_RUNS would not be enough, which happens when the runs share too few tasks.
    """
    return _fewest(MOST_RUNS, gain, lambda runs: detectable_gain(replace(design, runs=runs), spread))


def tasks_needed(gain: float, design: Design, spread: Spread) -> int | None:
    """The fewest tasks a run that would detect this gain, or None if the runs differ too much for any to."""
    smooth = replace(spread, step=0.0)  # With many tasks, the exact test is as good as the t test.
    return _fewest(_MOST_TASKS, gain, lambda tasks: detectable_gain(replace(design, tasks=tasks), smooth))


def _fewest(most: int, gain: float, detectable_with: Callable[[int], float | None]) -> int | None:
    def is_enough(count: int) -> bool:
        smallest = detectable_with(count)
        return smallest is not None and smallest <= abs(gain)

    counts = range(2, most + 1)
    return counts[bisect_left(counts, True, key=is_enough)] if is_enough(most) else None


def spread_of(cells: Cells) -> Spread | None:
    """Measures the spread of paired gains, or returns None if they show none.

    One run cannot show how runs differ, so its `run` is 0.
    """
    if cells.value.size < 2:
        return None
    means = cells.run_means
    residuals = cells.value - means[cells.run]
    within_run = float(residuals @ residuals) / max(1, cells.value.size - means.size)
    task_variance = 0.0
    if cells.runs_share_tasks:
        added_by_tasks, _ = cells.task_variances()
        task_variance = min(within_run, added_by_tasks * (int(cells.task.max()) + 1))
    noise_variance = within_run - task_variance
    # Run means would differ through noise alone, so that share is taken out.
    between_runs = float(means.var(ddof=1)) if means.size > 1 else 0.0
    run_variance = max(0.0, between_runs - noise_variance * float((1 / np.bincount(cells.run)).mean()))
    if within_run + run_variance <= 1e-18 * float(np.abs(cells.value).max()) ** 2:
        return None
    changes = np.abs(cells.value[cells.value != 0])
    step = float(changes.max()) if np.ptp(changes) <= 1e-9 * changes.max() else 0.0
    return Spread(math.sqrt(noise_variance), math.sqrt(run_variance), math.sqrt(task_variance), step)


@lru_cache(maxsize=4096)
def _standard_errors_needed(df: int, alpha: float) -> float:
    """The gain, in standard errors, at which a t test has the wanted power."""
    # The test's threshold depends on the sample's variance, so the power is averaged over its quantiles.
    thresholds = -scipy.special.stdtrit(df, alpha / 2) * np.sqrt(
        scipy.special.chdtri(df, midpoints(200)) / df
    )

    def is_enough(gain: float) -> bool:
        return bool(scipy.special.ndtr(gain - thresholds).mean() >= POWER)

    return bisect(is_enough, 0, float(thresholds.max()) + 2)


def _detectable_by_sign_test(tasks: int, flipped_by_noise: float, alpha: float, step: float) -> float | None:
    """The gain at which the sign test has the wanted power, if noise alone flips this share of the tasks."""
    if tasks > _MOST_EXACT_TASKS:
        # This is reached only without noise, where the number of wins decides and not their share.
        gain = _detectable_by_sign_test(_MOST_EXACT_TASKS, flipped_by_noise, alpha, step)
        return None if gain is None else gain * _MOST_EXACT_TASKS / tasks

    def is_enough(net_share: float) -> bool:
        loss_chance = min(flipped_by_noise, 1 - net_share) / 2
        return sign_test_power(tasks, loss_chance + net_share, loss_chance, alpha) >= POWER

    return step * bisect(is_enough, 0, 1) if is_enough(1) else None
