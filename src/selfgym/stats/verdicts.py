"""Turns estimates into verdicts, allowing for missing episodes, many comparisons and repeated looks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from selfgym.core.comparison import DeadEnd
from selfgym.stats.intervals import ALPHA, Estimate
from selfgym.stats.paired import Contrast

Reason = DeadEnd | Literal["too little data", "no change", "correction", "missing", "open", "cap"]

HEADLINE_VIEWS = ("test", "ood")
_LATER_LOOKS_ALPHA = 0.02  # All looks after the first share this error rate.


@dataclass(frozen=True)
class Evidence:
    """An estimate, and what it would be under each way of filling in the missing episodes."""

    estimate: Estimate
    filled: tuple[Estimate, ...] = ()

    @property
    def p(self) -> float:
        return 1.0 if self.estimate.p is None else self.estimate.p

    @property
    def least_favourable_p(self) -> float:
        """The largest p-value over all fillings. It is 1 if any of them points the other way."""
        largest = self.p
        for filled in self.filled:
            same_direction = (filled.mean or 0.0) * (self.estimate.mean or 0.0) > 0
            if filled.p is None or not same_direction:
                return 1.0
            largest = max(largest, filled.p)
        return largest


@dataclass(frozen=True)
class Decision:
    direction: int  # 1 for up, -1 for down and 0 for inconclusive.
    reason: Reason | None  # Why it is inconclusive.
    p_adjusted: float | None

    def label(self, up: str = "improved", down: str = "harmed") -> str:
        return {1: up, -1: down, 0: "inconclusive"}[self.direction]


def weigh(contrast: Contrast, worst: float | None = None, best: float | None = None) -> Evidence:
    """Estimates a contrast, also with its missing episodes given the worst and the best score.

    By default those are the worst and the best score in the contrast itself.
    """
    estimate = contrast.estimate()
    if not contrast.missing or estimate.mean is None:
        return Evidence(estimate)
    if worst is None:
        worst = float(np.nanmin(contrast.score))
    if best is None:
        best = float(np.nanmax(contrast.score))
    return Evidence(estimate, tuple(filled.estimate() for filled in contrast.fillings(worst, best)))


def count_looks(run_counts: Iterable[int]) -> int:
    """Each different number of runs that an experiment has had is one look at its data."""
    return max(1, len(set(run_counts)))


def look_alpha(looks: int) -> float:
    """The error rate of one look: 5%, 1%, 0.33%, … However many are taken, the sum stays under 7%.

    The first look gets the whole 5%, because it has to agree with its own 95% interval and nobody knows yet
    whether others will follow.
    """
    if looks <= 1:
        return ALPHA
    return _LATER_LOOKS_ALPHA / (looks * (looks - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    values = np.array(p_values, dtype=np.float64)
    order = np.argsort(values, kind="stable")
    values[order] = np.minimum(1, np.maximum.accumulate(values[order] * np.arange(values.size, 0, -1)))
    return [float(value) for value in values]


def decide(family: Sequence[Evidence], looks: int | Sequence[int] = 1) -> list[Decision]:
    """Decides each member of a family of comparisons. `looks` is one number for all, or one for each."""
    if isinstance(looks, int):
        looks = [looks] * len(family)
    # Testing at a later look's lower error rate is the same as multiplying the p-value by this factor.
    factors = [ALPHA / look_alpha(count) for count in looks]
    members = list(zip(family, factors, strict=True))
    observed = holm([evidence.p * factor for evidence, factor in members])
    least_favourable = holm([evidence.least_favourable_p * factor for evidence, factor in members])
    return [
        _decision(evidence, observed[index], least_favourable[index], len(family) * factor)
        for index, (evidence, factor) in enumerate(members)
    ]


def decide_views(
    evidence: Sequence[Evidence], in_family: Sequence[bool], looks: Sequence[int]
) -> list[Decision]:
    """Corrects the members of the family together, and decides each of the others alone."""
    members = [index for index, is_member in enumerate(in_family) if is_member]
    together = decide([evidence[index] for index in members], [looks[index] for index in members])
    decisions = dict(zip(members, together, strict=True))
    return [
        decisions[index] if index in decisions else decide([alone], looks[index])[0]
        for index, alone in enumerate(evidence)
    ]


def _decision(evidence: Evidence, p: float, least_favourable_p: float, largest_correction: float) -> Decision:
    """Both p-values are already adjusted. `largest_correction` is the most that adjusting multiplies by."""
    estimate = evidence.estimate
    if estimate.mean is None:
        return Decision(0, "no data", None)
    if estimate.p is None:
        return Decision(0, "too little data", None)
    if least_favourable_p <= ALPHA:
        return Decision(1 if estimate.mean > 0 else -1, None, least_favourable_p)
    some_filling_decides = any(
        filled.p is not None and filled.p * largest_correction <= ALPHA for filled in evidence.filled
    )
    reason: Reason
    if evidence.filled and (p <= ALPHA or some_filling_decides):
        reason = "missing"
    elif estimate.p <= ALPHA:
        reason = "correction"
    elif estimate.mean == 0 and not estimate.variances:
        reason = "no change"
    else:
        reason = "noise"
    return Decision(0, reason, least_favourable_p)
