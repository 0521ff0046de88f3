"""A few runs cannot rule out a rare collapse. These say how many gained, and how many could fail."""

import math

import numpy as np
import scipy

from selfgym.stats.exact import Floats, bisect
from selfgym.stats.intervals import ALPHA

_ROUNDING = 1e-9


def count_runs(gains: Floats) -> tuple[int, int]:
    """The numbers of runs that gained, and that lost."""
    return int(np.sum(gains > _ROUNDING)), int(np.sum(gains < -_ROUNDING))


def is_about_usual_run(verdict: str | None, gained: int, lost: int) -> bool:
    """A few jackpots or collapses can move the mean one way while most runs go the other."""
    return {"improved": gained > lost, "harmed": lost > gained}.get(verdict or "", True)


def fixed_fail_rate_limit(failed: int, runs: int) -> float:
    """The one-sided 95% limit of Clopper and Pearson on the share of runs that fail."""
    return 1.0 if failed == runs else float(scipy.special.betaincinv(failed + 1, runs - failed, 1 - ALPHA))


def fail_rate_limit(failed: int, runs: int) -> float:
    """A limit that holds at any stopping time. Lower rates are on average 20 times as likely as this one."""
    if failed == runs:
        return 1.0
    shape = (failed + 1, runs - failed + 1)

    def is_ruled_out(rate: float) -> bool:
        lower_rates = scipy.special.betaln(*shape) + math.log(scipy.special.betainc(*shape, rate) / rate)
        own = failed * math.log(rate) + (runs - failed) * math.log1p(-rate)
        return bool(lower_rates - own >= -math.log(ALPHA))

    return bisect(is_ruled_out, max(_ROUNDING, failed / runs), 1 - _ROUNDING)


def fewest_runs(fail_rate: float) -> int:
    """The runs that rule out this rate of failure, if every one of them gains."""
    runs = math.ceil(math.log(ALPHA) / math.log1p(-fail_rate))
    while fail_rate_limit(0, runs) > fail_rate:
        runs += 1
    return runs
