"""Exact tests and intervals, for differences that are too coarse or too alike for a t interval."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The sign-flip test tries every combination of signs for up to this many differences.
_MOST_ENUMERATED = 14
# With more, it draws this many combinations at random.
_DRAWS = 19_999
# If the differences have more distinct sizes than this, it uses the normal approximation instead.
_MOST_SIZES = 200


def bisect(is_past: Callable[[float], bool], low: float, high: float, steps: int = 32) -> float:
    """Finds the point between low and high at which `is_past` turns true."""
    for _ in range(steps):
        middle = (low + high) / 2
        if is_past(middle):
            high = middle
        else:
            low = middle
    return (low + high) / 2


def midpoints(count: int) -> Floats:
    """The middles of `count` equal parts of 0 to 1, for averaging over a distribution's quantiles."""
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value of the sign test. On pass/fail tasks this is McNemar's exact test."""
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(scipy.special.betainc(max(wins, losses), min(wins, losses) + 1, 0.5)))


def sign_flip_test(differences: Floats) -> float:
    """The chance that the sum would be at least as far from zero if each difference had a random sign."""
    changed = differences[differences != 0]
    if not changed.size:
        return 1.0
    changed = changed / np.abs(changed).max()
    sizes, counts = np.unique(np.abs(changed).round(12), return_counts=True)
    if sizes.size == 1:
        return sign_test(int((changed > 0).sum()), int((changed < 0).sum()))
    observed = abs(changed.sum()) - 1e-9
    if changed.size <= _MOST_ENUMERATED:
        # The bits of each number below 2ⁿ give one combination of n signs.
        bits = (np.arange(2**changed.size)[:, None] >> np.arange(changed.size)) & 1
        signs = bits * 2 - 1
        return float((np.abs(signs @ changed) >= observed).mean())
    if sizes.size > _MOST_SIZES:
        return min(1.0, 2 * float(scipy.special.ndtr(-observed / np.sqrt(changed @ changed))))
    generator = np.random.default_rng(0)  # The seed is fixed so that the same data give the same p-value.
    sums = np.zeros(_DRAWS)
    for size, count in zip(sizes, counts, strict=True):
        sums += size * (2 * generator.binomial(count, 0.5, _DRAWS) - count)
    return (1 + int((np.abs(sums) >= observed).sum())) / (1 + _DRAWS)


def net_share_interval(wins: int, losses: int, tasks: int, alpha: float) -> tuple[float, float]:
    """An interval for (wins - losses) / tasks that excludes zero exactly when the sign test rejects."""
    return _lower_limit(wins, losses, tasks, alpha), -_lower_limit(losses, wins, tasks, alpha)


@lru_cache(maxsize=4096)
def _lower_limit(wins: int, losses: int, tasks: int, alpha: float) -> float:
    # The net share is (share of tasks that changed) × (2 × share of those that were won - 1). This is the
    # melded interval of the two factors' Clopper-Pearson limits. For the first factor it takes whichever
    # limit makes the product lower.
    changed = wins + losses
    if not wins:
        return -share_interval(changed, tasks, alpha)[1]
    is_positive = wins > losses and sign_test(wins, losses) <= alpha
    if is_positive:
        changed_shares = scipy.special.betaincinv(changed, tasks - changed + 1, midpoints(100))
    elif changed < tasks:
        changed_shares = scipy.special.betaincinv(changed + 1, tasks - changed, midpoints(100))
    else:
        changed_shares = np.ones(1)

    def is_past(net_share: float) -> bool:
        won_shares = np.clip((1 + net_share / changed_shares) / 2, 0, 1)
        return bool(scipy.special.betainc(wins, losses + 1, won_shares).mean() > alpha / 2)

    return bisect(is_past, 0, 1) if is_positive else bisect(is_past, -1, 0)


def share_interval(count: int, total: int, alpha: float) -> tuple[float, float]:
    """Clopper and Pearson's interval for count / total."""
    low = scipy.special.betaincinv(count, total - count + 1, alpha / 2) if count else 0.0
    high = scipy.special.betaincinv(count + 1, total - count, 1 - alpha / 2) if count < total else 1.0
    return float(low), float(high)


def fisher_test(first: int, first_total: int, second: int, second_total: int) -> float:
    """Fisher's exact test of two unpaired shares of passes. The p-value is twice the smaller tail."""
    passes = first + second
    # Each possible number of passes on the second side fixes all four cells of the 2 × 2 table.
    possible = np.arange(max(0, passes - first_total), min(passes, second_total) + 1)
    cells = (possible, second_total - possible, passes - possible, first_total - passes + possible)
    chances = scipy.special.softmax(-np.sum([scipy.special.gammaln(cell + 1) for cell in cells], axis=0))
    smaller_tail = min(chances[possible <= second].sum(), chances[possible >= second].sum())
    return min(1.0, 2 * float(smaller_tail))


def share_gap_interval(
    first: int, first_total: int, second: int, second_total: int, alpha: float
) -> tuple[float, float]:
    """An interval for the second share minus the first, combined from each share's own interval."""
    before, after = first / first_total, second / second_total
    before_low, before_high = share_interval(first, first_total, alpha)
    after_low, after_high = share_interval(second, second_total, alpha)
    below = float(np.hypot(after - after_low, before_high - before))
    above = float(np.hypot(after_high - after, before - before_low))
    return after - before - below, after - before + above


def sign_test_power(tasks: int, win_chance: float, loss_chance: float, alpha: float) -> float:
    """The chance that the sign test finds a gain, when each task is won or lost with these chances."""
    changed = np.arange(1, tasks + 1)
    chance_of_changed = np.diff(
        scipy.special.bdtr(np.arange(tasks + 1), tasks, min(1.0, win_chance + loss_chance))
    )
    most_losses = _most_losses(tasks, alpha)
    chance_of_finding = scipy.special.bdtr(
        most_losses.clip(0), changed, loss_chance / (win_chance + loss_chance)
    )
    return float(chance_of_changed @ np.where(most_losses >= 0, chance_of_finding, 0))


@lru_cache(maxsize=64)
def _most_losses(tasks: int, alpha: float) -> NDArray[np.int64]:
    """For 1, 2, … changed tasks, the most losses with which the sign test still rejects, or -1 if none."""
    limits = []
    losses = -1
    for changed in range(1, tasks + 1):
        if sign_test(changed - losses - 1, losses + 1) <= alpha:
            losses += 1
        limits.append(losses)
    return np.array(limits)
