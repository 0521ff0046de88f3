"""The interval and p-value of a mean over runs and tasks.

This uses arrays rather than data frames, so that thousands of experiments can be simulated quickly.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from selfgym.stats.exact import (
    Floats,
    bisect,
    net_share_interval,
    share_interval,
    sign_flip_test,
    sign_test,
)

Ints = NDArray[np.int64]
Method = Literal[
    "runs", "runs and tasks", "tasks", "exact", "identical runs", "unpaired", "sequential", "none"
]
# The independent components of a mean's variance, each with its degrees of freedom.
Variances = tuple[tuple[float, int], ...]

ALPHA = 0.05
_ROUNDING = 1e-9  # Values that differ by less than this share of their size count as equal.


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval and its p-value against zero. What the data cannot give is None."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    method: Method = "none"
    runs: int = 0
    tasks: int = 0  # The most that any one run has.
    variances: Variances = ()


@dataclass(frozen=True)
class Cells:
    """One value for each run and task. Runs and tasks are numbered from 0, without gaps."""

    run: Ints
    task: Ints
    value: Floats

    @classmethod
    def of(cls, run: Ints, task: Ints, value: Floats) -> "Cells":
        """Takes runs and tasks with any numbers, and renumbers them."""
        return cls(numbered(run), numbered(task), value)

    @property
    def run_means(self) -> Floats:
        return np.asarray(np.bincount(self.run, self.value) / np.bincount(self.run), dtype=np.float64)

    @property
    def mean(self) -> float:
        """The mean in which every run has the same weight."""
        return float(self.run_means.mean())

    @property
    def task_means(self) -> Floats:
        return np.asarray(np.bincount(self.task, self.value) / np.bincount(self.task), dtype=np.float64)

    @property
    def runs_share_tasks(self) -> bool:
        """Whether the runs met the same tasks. A few seeds that repeat by chance do not count."""
        return bool(self.task.max() + 1 <= 0.9 * self.task.size)

    def task_variances(self) -> tuple[float, float]:
        """Two variances of the mean: what shared tasks add to that over runs, and that over tasks alone."""
        run_sizes = np.bincount(self.run)
        runs = run_sizes.size
        tasks = int(self.task.max()) + 1
        if runs < 2 or tasks < 2:
            return 0.0, 0.0
        # Each residual is weighted as its cell is in the mean.
        residuals = (self.value - self.run_means[self.run]) / (runs * run_sizes[self.run])
        by_task = np.bincount(self.task, residuals)
        over_tasks = float(by_task @ by_task)
        common_to_runs = (over_tasks - float(residuals @ residuals)) * runs / (runs - 1)
        return max(0.0, common_to_runs) * tasks / (tasks - 1), over_tasks * tasks / (tasks - 1)


def numbered(labels: Ints) -> Ints:
    """Replaces each label by its rank among the distinct labels, from 0."""
    return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)


def estimate_gain(cells: Cells) -> Estimate:
    """Estimates the mean of paired differences, with every run weighted alike."""
    if not cells.value.size:
        return Estimate()
    means = cells.run_means
    if means.size == 1:
        estimate = _over_tasks(cells.value)
    elif np.ptp(means) <= _ROUNDING * float(np.abs(cells.value).max()):
        estimate = _over_identical_runs(cells.task_means)
    else:
        estimate = _over_runs(cells)
    tasks = int(np.bincount(cells.run).max())
    return replace(estimate, mean=float(means.mean()), runs=means.size, tasks=tasks)


def widened_to_t_interval(estimate: Estimate) -> Estimate:
    """Widens an exact interval so that it covers the t interval too.

    An exact interval assumes that no change can be larger than those seen, which is false for most games. If
    it excludes zero, the end that faces zero stays where it is, so that it still agrees with the exact test.
    """
    mean, low, high = estimate.mean, estimate.low, estimate.high
    if estimate.method not in ("exact", "identical runs") or mean is None or low is None or high is None:
        return estimate
    width = half_width(estimate.variances, ALPHA)
    return replace(
        estimate,
        low=low if low > 0 else min(low, mean - width),
        high=high if high < 0 else max(high, mean + width),
    )


def score_band(cells: Cells, game: bool = False) -> tuple[float | None, float | None]:
    """The interval of a mean score, as opposed to that of a difference.

    Scores that are all 0 or 1 are treated as pass or fail, except in a game, which could give any score.
    """
    means = cells.run_means
    if means.size > 1 and np.ptp(means) > _ROUNDING * np.abs(cells.value).max():
        width = max(half_width(variances, ALPHA) for variances in variance_choices(cells))
    else:
        task_means = cells.task_means
        if not game and task_means.size > 1 and _all_zero_or_one(task_means):
            return share_interval(int(task_means.sum()), task_means.size, ALPHA)
        width = half_width(variance_of_mean(task_means), ALPHA)
    if not width:
        return None, None
    low, high = cells.mean - width, cells.mean + width
    if not game and _all_zero_or_one(cells.value):
        return max(0.0, low), min(1.0, high)
    return low, high


def _all_zero_or_one(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def estimate_mean(values: Floats) -> Estimate:
    """The plain t interval of independent values."""
    if not values.size:
        return Estimate()
    mean = float(values.mean())
    variances = variance_of_mean(values)
    estimate = t_interval(mean, "tasks", variances) if variances else Estimate(mean)
    return replace(estimate, runs=1, tasks=values.size)


def half_width(variances: Variances, alpha: float) -> float:
    # Each component keeps its own t quantile. With three runs, pooling the degrees of freedom would give
    # too narrow an interval.
    return math.sqrt(
        sum(variance * float(scipy.special.stdtrit(df, alpha / 2)) ** 2 for variance, df in variances)
    )


def variance_of_mean(values: Floats) -> Variances:
    """Empty if there are too few values to tell, or if they are all equal."""
    if values.size < 2 or np.ptp(values) <= _ROUNDING * np.abs(values).max():
        return ()
    return ((float(values.var(ddof=1)) / values.size, values.size - 1),)


def variance_choices(cells: Cells) -> list[Variances]:
    """The ways to estimate the variance of a mean over several runs. Callers use the widest interval."""
    means = cells.run_means
    over_runs = (float(means.var(ddof=1)) / means.size, means.size - 1)
    task_df = int(cells.task.max())
    if not cells.runs_share_tasks or not task_df:
        return [(over_runs,)]
    added_by_tasks, over_tasks = cells.task_variances()
    return [(over_runs, (added_by_tasks, task_df)), ((over_tasks, task_df),)]


def _over_runs(cells: Cells) -> Estimate:
    choices = variance_choices(cells)
    return t_interval(cells.mean, "runs and tasks" if len(choices) > 1 else "runs", *choices)


def _over_tasks(differences: Floats) -> Estimate:
    if differences.size < 2:
        return Estimate()
    largest = float(np.abs(differences).max())
    wins = int((differences > _ROUNDING * largest).sum())
    losses = int((differences < -_ROUNDING * largest).sum())
    variances = variance_of_mean(differences)
    if not variances and largest != 1:
        # All tasks moved by the same amount. Unless that was from fail to pass, nothing bounds an interval.
        return Estimate(p=sign_test(wins, losses), method="exact")
    changes_have_one_size = np.abs(differences).sum() >= (wins + losses) * largest * (1 - _ROUNDING)
    if changes_have_one_size:
        low, high = net_share_interval(wins, losses, differences.size, ALPHA)
        p = sign_test(wins, losses)
        return Estimate(low=low * largest, high=high * largest, p=p, method="exact", variances=variances)
    return t_interval(float(differences.mean()), "tasks", variances)


def _over_identical_runs(task_means: Floats) -> Estimate:
    """Runs that all gained the same show no variance, so the test is an exact one over tasks."""
    over_tasks = _over_tasks(task_means)
    if over_tasks.p is None:
        return over_tasks
    p = sign_flip_test(task_means)
    if (over_tasks.p <= ALPHA) != (p <= ALPHA):
        # An interval that contradicts the exact test would mislead, so none is given.
        return Estimate(p=p, method="identical runs", variances=over_tasks.variances)
    return replace(over_tasks, p=p, method="identical runs")


def t_interval(mean: float, method: Method, *choices: Variances) -> Estimate:
    """The widest interval, and the largest p-value, that any of the choices of variance gives."""
    widest = max(choices, key=lambda variances: half_width(variances, ALPHA))
    width = half_width(widest, ALPHA)
    p = max(_p_value(abs(mean), variances) for variances in choices)
    return Estimate(mean, mean - width, mean + width, p, method, variances=widest)


def _p_value(distance: float, variances: Variances) -> float:
    """The error rate at which the interval just reaches zero, from a mean at this distance."""
    variances = tuple((variance, df) for variance, df in variances if variance > 0)
    if not variances:
        return 0.0
    # The answer lies between the p-values that each component's degrees of freedom would give alone.
    t = distance / math.sqrt(sum(variance for variance, _ in variances))
    log_bounds = [math.log(max(1e-100, 2 * float(scipy.special.stdtr(df, -t)))) for _, df in variances]
    if min(log_bounds) == max(log_bounds):
        return math.exp(log_bounds[0])

    def excludes_zero(log_alpha: float) -> bool:
        return half_width(variances, math.exp(log_alpha)) <= distance

    return math.exp(bisect(excludes_zero, min(log_bounds), max(log_bounds)))
