"""What a look knows: the mean gain so far, and how far the true gain may lie from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from selfgym.core.comparison import TaskCheck
from selfgym.stats.exact import Floats
from selfgym.stats.intervals import ALPHA, Cells, Ints, Variances, half_width, numbered, variance_choices


@dataclass(frozen=True)
class Checks:
    """The results from 0 to 1, with a row for each check of each task. NaN stands for none."""

    names: list[TaskCheck]
    task: Ints  # The task's row in the pairs.
    before: Floats
    after: Floats


@dataclass(frozen=True)
class Pairs:
    """The scores before and after. Each has a row for each run and task, and a column for each repeat."""

    run: Ints
    cluster: Ints  # Tasks with the same number count as one piece of evidence.
    # NaN stands for an episode that has no grade.
    before: Floats
    after: Floats
    # Two scores could differ by at least this much, even if those seen so far do not.
    least_span: float = 1.0
    plays: Ints | None = None  # If tasks were played unequally often, the columns that each fills.
    checks: Checks | None = None

    @cached_property
    def is_graded(self) -> NDArray[np.bool_]:
        """A task that neither side has a score for says nothing about their difference."""
        return np.asarray(~(np.isnan(self.before) & np.isnan(self.after)).all(axis=1))

    @property
    def lacking(self) -> int:
        return int(np.isnan(self.before).sum() + np.isnan(self.after).sum())

    @cached_property
    def _range(self) -> tuple[float, float]:
        scores = np.concatenate([self.before, self.after])
        scores = scores[~np.isnan(scores)]
        return (float(scores.min()), float(scores.max())) if scores.size else (0.0, 0.0)

    @property
    def are_all_zero(self) -> bool:
        return self._range == (0, 0)

    @property
    def span(self) -> float:
        lowest, highest = self._range
        return max(highest - lowest, self.least_span)

    def filled(self, least_favourable_to: int) -> tuple[Floats, Floats]:
        """Both sides' scores, with each lacking one at its worst for a gain (1) or for a loss (-1)."""
        # It may be just the failures that have no grade, so a lacking score can be worse than any seen.
        lowest, highest = self._range
        worst, best = (highest - self.span, lowest + self.span)[::least_favourable_to]
        return np.where(np.isnan(self.before), best, self.before), np.where(
            np.isnan(self.after), worst, self.after
        )

    def gains(self, least_favourable_to: int) -> Floats:
        """The graded tasks' gains as shares of the span, with a row for each pass."""
        before, after = self.filled(least_favourable_to)
        return np.asarray((after - before)[self.is_graded].T / self.span, dtype=np.float64).clip(-1, 1)

    def means(self) -> tuple[float | None, float | None]:
        """Each side's mean over the tasks that have a score on both."""
        first, last = _row_means(self.before), _row_means(self.after)
        has_both = ~np.isnan(last - first)
        return (
            (float(first[has_both].mean()), float(last[has_both].mean())) if has_both.any() else (None, None)
        )

    def run_gains(self) -> Floats:
        gains = _row_means(self.after) - _row_means(self.before)
        return _cells_of(self, ~np.isnan(gains), gains).run_means

    def whole_passes(self) -> "Pairs":
        """Without the repeats that only some of the graded tasks have had."""
        if self.plays is None or not self.is_graded.any():
            return self
        passes = int(self.plays[self.is_graded].min())
        return Pairs(self.run, self.cluster, self.before[:, :passes], self.after[:, :passes], self.least_span)


@dataclass(frozen=True)
class Sample:
    """A mean gain, with all that its interval is made from."""

    mean: float
    choices: tuple[Variances, ...]  # The interval is the widest that any of these gives.
    third_moment: float  # The third central moment of the mean.
    draws: int  # The number of independent tasks.
    span: float  # The most by which two scores can differ.
    # If playing more would only repeat the same tasks, these split the variance into the part that would
    # remain and the part that would vanish.
    lasting: Variances | None = None
    passing: Variances = ()

    @property
    def variance(self) -> float:
        return max(sum(variance for variance, _ in choice) for choice in self.choices)

    @property
    def degrees_of_freedom(self) -> int:
        return min(df for choice in self.choices for _, df in choice)

    def enlarged(self, factor: float) -> "Sample":
        """A sample with the same mean and spread, and this many times the data."""
        choices = tuple(
            tuple((variance / factor, round(df * factor)) for variance, df in choice)
            for choice in self.choices
        )
        third_moment = self.third_moment / factor**2
        return replace(self, choices=choices, third_moment=third_moment, draws=round(self.draws * factor))

    def at_best(self, side: int) -> "Sample":
        """What endless repeats of the same tasks could give, if the mean moved far to this side."""
        [(lasting, df)] = self.lasting or ((0.0, 1),)
        # A few runs may agree by chance, so the movement is also judged by the noise within them.
        movement = max(half_width(self.passing, ALPHA), 2 * math.sqrt(max(0.0, self.variance - lasting)))
        # The lasting variance is itself an estimate, so it is taken two standard errors lower.
        least = max(0.0, lasting - 2 * self.variance * math.sqrt(2 / df))
        mean = max(-self.span, min(self.span, self.mean + side * movement))
        return replace(self, mean=mean, choices=(((least, df),),), third_moment=0.0)

    def limit(self, rate: float, side: int) -> float:
        """The upper limit of the true gain if `side` is 1, or the lower if -1, with this error rate."""
        z = float(scipy.special.ndtri(rate))
        room = self.span - side * self.mean
        width = max(half_width(choice, 2 * rate) for choice in self.choices)
        # Where few tasks change, a sample with fewer changes than usual also seems less noisy. So the spread
        # is that of a sample with one more task, which changed as far as it can toward this side.
        one_more = room / self.draws
        width = math.hypot(width, z * one_more)
        if one_more:
            # In a skewed sample, a true mean that lies toward the long tail would come with more variance.
            # This allows for that as Wilson's interval does for a share, but only ever widens.
            skew = (side * self.third_moment + one_more**3) / (self.variance + one_more**2)
            width += max(0.0, skew) * z**2 / 2
        # This share of the tasks could change by the whole span without one of them having been drawn yet.
        # So a sample of ties does not prove that there is no gain.
        unseen_share = -math.expm1(math.log(rate) / self.draws)
        return self.mean + side * min(room, max(width, unseen_share * room))


@dataclass(frozen=True)
class LookEvidence:
    """The gain on the tasks that have both scores, and the samples that its two limits come from.

    Where an episode has no grade, each limit assumes the score that is least in its favour. A task
    that neither side has a score for says nothing about their difference, and is left out.
    """

    first: float
    last: float
    pessimistic: Sample
    optimistic: Sample
    lacking: int

    @property
    def gain(self) -> float:
        return self.last - self.first


def weigh_pairs(pairs: Pairs, *, fixed_tasks: bool = False) -> LookEvidence | None:
    """Returns None if fewer than two tasks have a score on both sides.

    With `fixed_tasks` the question is the gain on these very tasks, so only the repeats' noise counts.
    """
    first_scores, last_scores = _row_means(pairs.before), _row_means(pairs.after)
    complete = ~np.isnan(last_scores - first_scores)
    if complete.sum() < 2:
        return None

    def sample_against(side: int) -> Sample:
        return _sample_of(pairs, pairs.is_graded, *pairs.filled(side), pairs.span, fixed_tasks)

    lacking = pairs.lacking
    pessimistic = sample_against(1)
    optimistic = sample_against(-1) if lacking else pessimistic
    first, last = (_cells_of(pairs, complete, scores).mean for scores in (first_scores, last_scores))
    return LookEvidence(first, last, pessimistic, optimistic, lacking)


def _row_means(scores: Floats) -> Floats:
    """The mean of each row's numbers. It is NaN for a row that has none."""
    if scores.shape[1] == 1:
        return scores[:, 0]
    counts = (~np.isnan(scores)).sum(axis=1)
    return np.asarray(np.nansum(scores, axis=1) / np.where(counts > 0, counts, np.nan), dtype=np.float64)


def _noise_of_means(scores: Floats) -> Floats:
    """The variance that chance adds to each row's mean. Every row has at least two numbers."""
    counts = (~np.isnan(scores)).sum(axis=1)
    return np.asarray(np.nanvar(scores, axis=1, ddof=1) / counts, dtype=np.float64)


def _cells_of(pairs: Pairs, chosen: NDArray[np.bool_], values: Floats) -> Cells:
    """Averages the chosen values within each run and cluster."""
    run, cluster = pairs.run[chosen], pairs.cluster[chosen]
    if (np.diff(cluster) > 0).all() and not np.ptp(run):  # In this common case there is nothing to average.
        return Cells(np.zeros_like(run), np.arange(run.size), values[chosen])
    _, firsts, cell = np.unique(run * (cluster.max() + 1) + cluster, return_index=True, return_inverse=True)
    means = np.bincount(cell, values[chosen]) / np.bincount(cell)
    return Cells.of(run[firsts], cluster[firsts], np.asarray(means, dtype=np.float64))


def _sample_of(
    pairs: Pairs, kept: NDArray[np.bool_], before: Floats, after: Floats, span: float, fixed_tasks: bool
) -> Sample:
    cells = _cells_of(pairs, kept, _row_means(after) - _row_means(before))
    count, tasks = cells.value.size, int(cells.task.max()) + 1
    third_moment = float(((cells.value - cells.mean) ** 3).sum()) / count**3
    if cells.run.max() > 0:
        choices = tuple(variance_choices(cells))
        if len(choices) == 1:
            return Sample(cells.mean, choices, third_moment, tasks, span)
        over_runs, added_by_tasks = choices[0]
        return Sample(cells.mean, choices, third_moment, tasks, span, (added_by_tasks,), (over_runs,))

    over_tasks = float(cells.value.var(ddof=1)) / count if count > 1 else 0.0
    choices = (((over_tasks, max(1, count - 1)),),)
    repeats = after.shape[1]
    if repeats == 1:
        return Sample(cells.mean, choices, third_moment, tasks, span)
    cluster = numbered(pairs.cluster[kept])
    weights = 1 / (count * np.bincount(cluster)[cluster])
    noise = float(weights**2 @ (_noise_of_means(before[kept]) + _noise_of_means(after[kept])))
    passing = ((noise, weights.size * (repeats - 1)),)
    if fixed_tasks:
        return Sample(cells.mean, (passing,), 0.0, weights.size * repeats, span)
    lasting = ((max(0.0, over_tasks - noise), max(1, count - 1)),)
    return Sample(cells.mean, choices, third_moment, tasks, span, lasting, passing)
