"""The test of two snapshots on many tasks, or on new tasks like those that were played."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from selfgym.core.comparison import Claim, Look, Rule
from selfgym.stats.sequential.betting import Betting
from selfgym.stats.sequential.evidence import Pairs, weigh_pairs
from selfgym.stats.sequential.rule import SequentialRule, earlier_units
from selfgym.stats.sequential.stopping import StopRule, with_interval

# This is below 2.5%, which leaves room for the ends that a wrong verdict sets.
_RATE_AN_END = 0.018


class ManyTasksRule(StopRule):
    def __init__(self, rule: Rule, tasks: int | None, scale: float = 1.0) -> None:
        super().__init__(rule, tasks, scale)
        self._test = SequentialRule(self.goal, all_tasks=tasks)

    def decide(self, pairs: Pairs, units: int, earlier: Sequence[Look]) -> Look:
        evidence = weigh_pairs(pairs, fixed_tasks=self.rule.these_tasks)
        return self._test.look(evidence, units, earlier_units(earlier, units), self.cap)

    def describe(self, look: Look, pairs: Pairs) -> Look:
        evidence = weigh_pairs(pairs, fixed_tasks=self.rule.these_tasks)
        if evidence is None:
            return look
        look = replace(look, progress=1.0 if look.verdict else self._test.progress(evidence, look.units))
        look = with_interval(look, *self._interval(pairs))
        # With one pass, the claim on these very tasks is no narrower than that on tasks like them.
        if pairs.after.shape[1] > 1:
            look = replace(look, other_claim=other_claim(self.rule, self.tasks, look, pairs))
        return look

    def next_units(self, look: Look) -> int:
        return self._test.next_units(look.units, self.cap)

    def _interval(self, pairs: Pairs) -> tuple[float, float]:
        betting, limits = Betting(self.goal.size / pairs.span), []
        for side in (1, -1):
            gains = side * pairs.gains(least_favourable_to=side)
            if not self.rule.these_tasks or gains.shape[0] == 1:
                cluster = pairs.cluster[pairs.is_graded]
                sizes = np.bincount(cluster)
                gains = (np.bincount(cluster, gains.mean(axis=0))[sizes > 0] / sizes[sizes > 0])[:, None]
            limits.append(side * pairs.span * betting.lower_limit(gains, _RATE_AN_END))
        return limits[0], limits[1]


def other_claim(rule: Rule, tasks: int | None, look: Look, pairs: Pairs) -> Claim | None:
    """What the same whole passes show about the claim that does not decide."""
    question = "margin" if rule.question == "breakage" else rule.question
    other_rule = replace(rule, these_tasks=not rule.these_tasks, question=question, cap=pairs.after.size)
    other = ManyTasksRule(other_rule, tasks, look.goal.size / rule.size)
    found = other.decide(pairs, pairs.after.size, ())
    if found.gain is None:
        return None
    found = with_interval(found, *other._interval(pairs))
    return Claim(found.verdict, found.gain_low, found.gain_high)
