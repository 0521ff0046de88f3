"""The test of a method, whose units are runs. Its claim is about the usual run."""

from collections.abc import Sequence

from msgspec.structs import replace

from selfgym.core.comparison import Look, Rule
from selfgym.stats.failing_runs import count_runs, fail_rate_limit, is_about_usual_run
from selfgym.stats.sequential.evidence import Pairs, weigh_pairs
from selfgym.stats.sequential.rule import SequentialRule, earlier_units
from selfgym.stats.sequential.stopping import StopRule, with_interval

# Each end of the quoted interval errs this often at one look. Looks are a fifth more runs apart, so over all
# of them the two ends err about 5% of the time.
_RATE_A_LOOK = 0.005


class RunsRule(StopRule):
    def __init__(self, rule: Rule, tasks: int | None, scale: float = 1.0) -> None:
        super().__init__(rule, tasks, scale)
        self._test = SequentialRule(self.goal, adds_runs=True)

    def decide(self, pairs: Pairs, units: int, earlier: Sequence[Look]) -> Look:
        look = self._test.look(weigh_pairs(pairs), units, earlier_units(earlier, units), self.cap)
        if look.gain is None:
            return look
        gained, lost = count_runs(pairs.run_gains())
        look = replace(look, runs_gained=gained, fail_rate_high=fail_rate_limit(units - gained, units))
        if not is_about_usual_run(look.verdict, gained, lost):
            return replace(look, verdict=None, dead_end="failing runs")
        allowed = self.rule.fail_rate
        if look.verdict == "improved" and allowed and (look.fail_rate_high or 0) > allowed:
            fails_too_often = 1 - fail_rate_limit(gained, units) > allowed
            return replace(look, verdict=None, dead_end="failing runs" if fails_too_often else None)
        return look

    def describe(self, look: Look, pairs: Pairs) -> Look:
        evidence = weigh_pairs(pairs)
        if evidence is None:
            return look
        progress = self._test.progress(evidence, look.units)
        if self.rule.fail_rate and evidence.gain > 0:
            progress = min(progress, self.rule.fail_rate / (look.fail_rate_high or 1))
        low = evidence.pessimistic.limit(_RATE_A_LOOK, side=-1)
        high = evidence.optimistic.limit(_RATE_A_LOOK, side=1)
        return with_interval(replace(look, progress=1.0 if look.verdict else progress), low, high)

    def next_units(self, look: Look) -> int:
        return self._test.next_units(look.units, self.cap)
