"""How strong the evidence must be at each look, so that all looks together keep the error rates.

This is Lan and DeMets's method of spending the error over the looks, with the recursive integration of
Armitage, McPherson and Rowe. A look's *information* is (worth / standard error)². It grows in proportion to
the data. The *score* is the gain, in units of worth, times the information. It behaves like a random walk
whose drift is the true gain and whose variance is the information.

Errors are spent by information and not by the share of a cap, so raising a cap changes no boundary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from selfgym.stats.exact import Floats

# By the time a share t of the largest information is reached, t to this power of each error is spent. Lower
# powers stop sooner where the gain is large, and higher ones keep the longest tests shorter.
_SPENDING_POWER = 0.8

_FIRST_SHARE = 1 / 200  # Boundaries are computed from this share of the largest information on.
_POINTS = 120
_MOST_NEWTON_STEPS = 30
_REACH = 7  # Scores further than this many standard deviations from their mean are ignored.


@dataclass(frozen=True)
class Walk:
    """The distribution of the score at a look, over the experiments that have not stopped yet."""

    drift: float
    information: float
    scores: Floats
    chances: Floats

    @classmethod
    def start(cls, drift: float) -> "Walk":
        return cls(drift, 0.0, np.zeros(1), np.ones(1))

    def boundary(self, information: float, error: float, side: int) -> float:
        """The score that is first crossed at this look with chance `error`, upward if `side` is 1."""
        step = information - self.information
        means = self.scores + self.drift * step
        middle, deviation = self.drift * information, math.sqrt(information)
        if self.chances.sum() <= error:  # Fewer experiments are left than may stop, so all of them do.
            return middle - side * 2 * _REACH * deviation
        # A test with only this look would have its boundary further out. The chance's logarithm is concave,
        # so from there Newton's method never overshoots.
        score = middle - side * deviation * float(scipy.special.ndtri(error))
        for _ in range(_MOST_NEWTON_STEPS):
            distances = side * (means - score) / math.sqrt(step)
            chance = float(self.chances @ scipy.special.ndtr(distances))
            density = float(self.chances @ np.exp(-(distances**2) / 2)) / math.sqrt(2 * math.pi * step)
            change = side * chance * math.log(chance / error) / density
            score += change
            if abs(change) < 1e-7:
                break
        return score

    def advanced(self, information: float, lower: float, upper: float) -> "Walk":
        """The walk at the next look, without the experiments that stop there."""
        step = information - self.information
        reach = _REACH * math.sqrt(information)
        lower = max(lower, self.drift * information - reach)
        upper = max(lower, min(upper, self.drift * information + reach))
        nodes, weights = _quadrature()
        scores = lower + (upper - lower) * (nodes + 1) / 2
        distances = scores[:, None] - self.scores[None, :] - self.drift * step
        densities = np.exp(-(distances**2) / (2 * step)) / math.sqrt(2 * math.pi * step) @ self.chances
        return Walk(self.drift, information, scores, densities * weights * (upper - lower) / 2)


@lru_cache(maxsize=1)
def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(_POINTS)
    return nodes, weights


def critical_values(
    information: Sequence[float], gain_errors: Sequence[float], no_gain_errors: Sequence[float] | None = None
) -> tuple[list[float], list[float]]:
    """For each look, how many standard errors the gain must lie above 0, and how many below worth.

    The errors are those to spend at each look. Without `no_gain_errors`, the test never stops for no gain.
    """
    without_gain, with_gain = Walk.start(0), Walk.start(1)
    above_zero, below_worth = [], []
    for index, amount in enumerate(information):
        upper = without_gain.boundary(amount, gain_errors[index], side=1)
        lower = -math.inf
        if no_gain_errors is not None:
            lower = with_gain.boundary(amount, no_gain_errors[index], side=-1)
        above_zero.append(upper / math.sqrt(amount))
        below_worth.append((amount - lower) / math.sqrt(amount))
        if lower >= upper:
            break  # Every experiment has stopped.
        without_gain = without_gain.advanced(amount, lower, upper)
        with_gain = with_gain.advanced(amount, lower, upper)
    return above_zero, below_worth


@dataclass(frozen=True)
class Boundaries:
    """The one-sided error rates that a single look may use, as they depend on its information."""

    log_information: Floats
    log_gain_rates: Floats
    log_no_gain_rates: Floats

    @property
    def largest_information(self) -> float:
        """At this information the two boundaries meet, so every test ends."""
        return math.exp(self.log_information[-1])

    def rates(self, information: float) -> tuple[float, float]:
        """The rates for the claims "the gain is above 0" and "the gain is below worth"."""
        position = math.log(information)
        # Before the first computed look, the rates fall as the spending does.
        early = min(0.0, position - self.log_information[0])
        gain = np.interp(position, self.log_information, self.log_gain_rates) + _SPENDING_POWER * early
        no_gain = np.interp(position, self.log_information, self.log_no_gain_rates) + _SPENDING_POWER * early
        return math.exp(gain), math.exp(no_gain)


@lru_cache(maxsize=64)
def boundaries(gain_error: float, no_gain_error: float, growth: float) -> Boundaries:
    """For looks that each have `growth` times the data of the one before. Both errors are one-sided."""
    looks = math.ceil(-math.log(_FIRST_SHARE) / math.log(growth))
    shares = growth ** np.arange(-looks, 1.0)
    gain_errors = np.diff(gain_error * shares**_SPENDING_POWER, prepend=0).tolist()
    no_gain_errors = np.diff(no_gain_error * shares**_SPENDING_POWER, prepend=0).tolist()

    # Search for the largest information at which the boundaries have not met before the last look.
    fixed_design = float(scipy.special.ndtri(gain_error) + scipy.special.ndtri(no_gain_error)) ** 2
    too_little, too_much = fixed_design, 3 * fixed_design
    while too_much > 1.002 * too_little:
        largest = (too_little + too_much) / 2
        above_zero, below_worth = critical_values((largest * shares).tolist(), gain_errors, no_gain_errors)
        if len(above_zero) < len(shares) or above_zero[-1] + below_worth[-1] <= math.sqrt(largest):
            too_much = largest
        else:
            too_little = largest
    information = too_little * shares
    above_zero, below_worth = critical_values(information.tolist(), gain_errors, no_gain_errors)
    # The first few looks have had no others before them, so they may use more error than their place allows.
    start = math.ceil(math.log(2) / math.log(growth))
    return Boundaries(
        np.log(information[start:]),
        scipy.special.log_ndtr(-np.array(above_zero[start:])),
        scipy.special.log_ndtr(-np.array(below_worth[start:])),
    )
