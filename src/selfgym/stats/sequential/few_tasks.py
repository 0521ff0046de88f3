"""The test of two snapshots on a small suite. The claim is about these very tasks, which are repeated.

Betting shows a large difference in far fewer episodes than the boundaries do, so it decides `improved` and
`harmed`. The boundaries are quicker to show that a difference is small.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from selfgym.core.comparison import Look, Rule, Verdict
from selfgym.stats.exact import Floats
from selfgym.stats.intervals import ALPHA
from selfgym.stats.sequential.betting import Betting
from selfgym.stats.sequential.evidence import LookEvidence, Pairs, weigh_pairs
from selfgym.stats.sequential.many_tasks import other_claim
from selfgym.stats.sequential.rule import GAIN_ERROR, TASK_GROWTH, SequentialRule, earlier_units
from selfgym.stats.sequential.stopping import StopRule, with_interval

_SIGNS: dict[Verdict, int] = {"improved": 1, "harmed": -1}


class FewTasksRule(StopRule):
    def __init__(self, rule: Rule, tasks: int | None, scale: float = 1.0) -> None:
        super().__init__(rule, tasks, scale)
        self._boundaries = SequentialRule(self.goal, all_tasks=tasks if tasks != 1 else None)

    def decide(self, pairs: Pairs, units: int, earlier: Sequence[Look]) -> Look:
        look = scored_look(Look(self.goal, units), pairs)
        if look.gain is None:
            return replace(look, dead_end="no data")
        betting = Betting(self.goal.size / pairs.span)
        shown = next((each for each in _SIGNS if betting.is_above(*self._claim(each, pairs))), None)
        small = self._boundaries.look(_evidence(pairs), units, earlier_units(earlier, units), self.cap)
        # A difference that is real and yet too small to matter is called small, unless it goes the other way.
        the_other_way = "harmed" if self.goal.kind == "worth" else "improved"
        if small.verdict in ("no gain", "no worse") and shown != the_other_way:
            return replace(look, verdict=small.verdict, gain_low=small.gain_low, gain_high=small.gain_high)
        return replace(look, verdict=shown)

    def _claim(self, verdict: Verdict, pairs: Pairs) -> tuple[Floats, float, float]:
        sign = _SIGNS[verdict]
        rate = GAIN_ERROR / self.goal.family if verdict == "improved" else GAIN_ERROR
        return sign * pairs.gains(least_favourable_to=sign), 0.0, rate

    def describe(self, look: Look, pairs: Pairs) -> Look:
        if look.gain is None:
            return look
        betting, evidence = Betting(self.goal.size / pairs.span), _evidence(pairs)
        shares = [betting.progress(*self._claim(verdict, pairs)) for verdict in _SIGNS]
        shares += [self._boundaries.progress(evidence, look.units)] if evidence else []
        return on_these_tasks(
            self, replace(look, progress=1.0 if look.verdict else min(0.99, max(shares))), pairs
        )

    def next_units(self, look: Look) -> int:
        tasks = self.tasks or 1
        passes = math.ceil(look.units // tasks * TASK_GROWTH - 1e-9)
        return max(look.units, min(passes, self.cap // tasks) * tasks)


def _evidence(pairs: Pairs) -> LookEvidence | None:
    if pairs.is_graded.sum() == 1:  # The passes over one task are independent draws, as tasks are.
        before, after = pairs.before[pairs.is_graded].T, pairs.after[pairs.is_graded].T
        pairs = Pairs(
            np.zeros(len(before), np.int64), np.arange(len(before)), before, after, pairs.least_span
        )
    return weigh_pairs(pairs, fixed_tasks=True)


def scored_look(look: Look, pairs: Pairs) -> Look:
    """Adds the two means, over the tasks that have both."""
    first, last = pairs.means()
    return replace(look, first=first, last=last, lacking=pairs.lacking)


def betting_interval(size: float, pairs: Pairs, rate: float) -> tuple[float, float]:
    """Each end errs at this rate."""
    betting = Betting(size / pairs.span)
    low, high = (
        side * pairs.span * betting.lower_limit(side * pairs.gains(least_favourable_to=side), rate)
        for side in (1, -1)
    )
    return low, high


def on_these_tasks(rule: StopRule, look: Look, pairs: Pairs) -> Look:
    """Adds the interval on these very tasks, and the claim about new ones."""
    look = with_interval(look, *betting_interval(look.goal.size, pairs, ALPHA / 2))
    return replace(look, other_claim=other_claim(rule.rule, rule.tasks, look, pairs))
