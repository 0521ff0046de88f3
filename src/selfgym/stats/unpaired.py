"""Differences between two sides that have no tasks in common."""

import math
from dataclasses import replace

import numpy as np
import scipy

from selfgym.stats.exact import Floats, fisher_test, share_gap_interval
from selfgym.stats.intervals import (
    ALPHA,
    Cells,
    Estimate,
    Variances,
    half_width,
    score_band,
    t_interval,
    variance_choices,
    variance_of_mean,
)


def estimate_unpaired(first: Floats, second: Floats) -> Estimate:
    """Estimates the second mean minus the first, from two samples of scores within one run."""
    mean = float(second.mean() - first.mean())
    tasks = min(first.size, second.size)
    if tasks < 2:
        estimate = Estimate(mean)
    elif np.unique(np.concatenate([first, second])).size <= 2:
        estimate = _between_pass_rates(mean, first, second)
    else:
        # A side whose scores happen to be all alike borrows the other side's variance.
        larger_variance = max(float(first.var(ddof=1)), float(second.var(ddof=1)))
        variances: Variances = ()
        for side in (first, second):
            variances += variance_of_mean(side) or ((larger_variance / side.size, side.size - 1),)
        estimate = t_interval(mean, "unpaired", variances)
    return replace(estimate, runs=1, tasks=tasks)


def _between_pass_rates(mean: float, first: Floats, second: Floats) -> Estimate:
    """For scores that take only two values, of which the higher counts as a pass."""
    both = np.concatenate([first, second])
    pass_score = both.max()
    step = float(np.ptp(both))
    counts = (int((first == pass_score).sum()), first.size, int((second == pass_score).sum()), second.size)
    p = fisher_test(*counts)
    low, high = share_gap_interval(*counts, ALPHA)
    excludes_zero = low > 0 or high < 0
    if step == 0 or excludes_zero != (p <= ALPHA):
        # An interval that contradicts the exact test would mislead, so none is given.
        return Estimate(mean, p=p, method="unpaired")
    return Estimate(mean, low * step, high * step, p, "unpaired")


def estimate_level(cells: Cells) -> Estimate:
    """Estimates a mean score, in the form that `estimate_between` takes."""
    if not cells.value.size:
        return Estimate()
    runs = cells.run_means.size
    if runs > 1:
        variances = max(variance_choices(cells), key=lambda choice: half_width(choice, ALPHA))
    else:
        variances = variance_of_mean(cells.value)
    low, high = score_band(cells)
    tasks = int(np.bincount(cells.run).max())
    return Estimate(cells.mean, low, high, runs=runs, tasks=tasks, variances=variances)


def estimate_between(first: Estimate, second: Estimate) -> Estimate:
    """The second of two independent estimates minus the first."""
    if first.mean is None or second.mean is None:
        return Estimate()
    mean = second.mean - first.mean
    if half_width(first.variances, ALPHA) and half_width(second.variances, ALPHA):
        estimate = t_interval(mean, "unpaired", first.variances + second.variances)
    elif first.low is None or first.high is None or second.low is None or second.high is None:
        estimate = Estimate(mean)
    else:
        # One side has an exact interval but no variance, so the two intervals are combined instead.
        below = math.hypot(second.mean - second.low, first.high - first.mean)
        above = math.hypot(second.high - second.mean, first.mean - first.low)
        width_towards_zero = below if mean > 0 else above
        z = scipy.special.ndtri(ALPHA / 2) * abs(mean) / (width_towards_zero or math.inf)
        estimate = Estimate(mean, mean - below, mean + above, 2 * float(scipy.special.ndtr(z)), "unpaired")
    return replace(estimate, runs=min(first.runs, second.runs), tasks=min(first.tasks, second.tasks))
