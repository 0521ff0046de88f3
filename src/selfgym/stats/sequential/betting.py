"""Tests and intervals for a bounded mean that hold at any stopping time.

This is Waudby-Smith and Ramdas's betting. Against "the mean is at most m", a gambler stakes a fixed share of
their wealth on each value being above m. If that is true, the chance that the wealth ever grows k-fold is at
most 1/k. Several gamblers with different stakes share one purse, so no stake has to be guessed.

Values lie between -1 and 1, and come in rows. The wealth is read only after whole rows. So the values of a
row may have different means, as the tasks of one pass do, and the claim is then about their average.
"""

import math

import numpy as np

from selfgym.stats.exact import Floats, bisect

_GAMBLERS = 8
_LARGEST_STAKE = 0.95


class Betting:
    def __init__(self, smallest_gain: float) -> None:
        """The most careful stake suits the smallest gain that matters, among the noisiest of scores."""
        least = min(0.3, 2 * smallest_gain)
        self._stakes = np.linspace(math.sqrt(least), math.sqrt(_LARGEST_STAKE), _GAMBLERS) ** 2

    def _log_wealth(self, rows: Floats, mean: float) -> Floats:
        """Each gambler's, after each row."""
        returns = np.log1p(self._stakes[:, None, None] * ((rows - mean) / (1 + mean)))
        return np.asarray(returns.sum(axis=2).cumsum(axis=1), dtype=np.float64)

    def is_above(self, rows: Floats, mean: float, rate: float) -> bool:
        """Whether the true mean is shown to be above `mean`, with this error rate."""
        if mean <= -1:
            return True
        purse = np.logaddexp.reduce(self._log_wealth(rows, mean), axis=0).max()
        return bool(purse >= math.log(_GAMBLERS / rate))

    def progress(self, rows: Floats, mean: float, rate: float) -> float:
        """Roughly the share of the data that showing this would take, if the values stay as they are."""
        if mean <= -1:
            return 1.0
        best = float(self._log_wealth(rows, mean)[:, -1].max())
        return min(1.0, max(0.0, best / (1 - math.log(rate))))  # Sharing the purse costs about 1.

    def lower_limit(self, rows: Floats, rate: float) -> float:
        """It is never above the mean of the values themselves."""
        return bisect(lambda mean: not self.is_above(rows, mean, rate), -1.0, float(rows.mean()))
