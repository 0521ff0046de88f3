"""Holding a mean gain against the boundaries, which serves for many tasks and for runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfgym.core.comparison import Goal, Look, Verdict
from selfgym.stats.exact import bisect
from selfgym.stats.sequential.boundaries import boundaries
from selfgym.stats.sequential.evidence import LookEvidence, Sample

GAIN_ERROR = 0.025  # This holds for `improved` and for `harmed`, each over all looks and the whole family.
NO_GAIN_ERROR = 0.05
# Less than that is spent, because in simulation the sparsest scores err about a fifth more than is spent.
_NO_GAIN_ERROR_SPENT = 0.042

# Each look has this many times the data of the one before. A run takes long, so runs get fewer looks.
RUN_GROWTH = 1.2
TASK_GROWTH = 1.1
_FEWEST_NEW_TASKS = 8
_CAUTION = 10
_ROUNDING = 1e-9
_MOST_GROWTH = 10_000

# A loss of more than this many times worth will soon be proved, so the test waits to say `harmed`.
_LIKELY_HARM = 1.5
# A set of tasks may end long before the boundaries meet. Error that is saved for later would then be wasted,
# so by the last task the test spends as if it had at least this share of the largest information.
_SHARE_BY_LAST_TASK = 0.5


@dataclass(frozen=True)
class GainLimits:
    """For a goal of `margin` these concern the loss, so that one set of conditions serves both goals."""

    low: float
    high: float  # This is compared with worth.
    high_for_harm: float  # This is compared with 0, and is as strict as `low`.


@dataclass(frozen=True)
class SequentialRule:
    goal: Goal
    adds_runs: bool = False
    all_tasks: int | None = None  # The number of tasks, if the units are tasks and can run out.

    @property
    def growth(self) -> float:
        return RUN_GROWTH if self.adds_runs else TASK_GROWTH

    def next_units(self, units: int, cap: int) -> int:
        fewest_new = 1 if self.adds_runs else _FEWEST_NEW_TASKS
        wanted = max(units + fewest_new, math.ceil(units * self.growth - _ROUNDING))
        if self.all_tasks is not None and units < self.all_tasks:
            cap = min(cap, self.all_tasks)
        elif self.all_tasks is not None:
            # Tasks are repeated in whole passes, so that each keeps the same weight.
            wanted = math.ceil(wanted / self.all_tasks) * self.all_tasks
            cap -= cap % self.all_tasks
        # A last block that is too small for a look of its own joins the one before it.
        return max(units, cap) if cap < wanted * self.growth else wanted

    def look(self, evidence: LookEvidence | None, units: int, earlier_units: int, cap: int) -> Look:
        """Its interval has the limits that decided. The look before had `earlier_units`, or else 0."""
        if evidence is None:
            return Look(self.goal, units)
        pessimistic, optimistic = self._samples(evidence)
        gain = -evidence.gain if self.goal.kind == "margin" else evidence.gain
        gain_rate, no_gain_rate = self.rates(pessimistic, units)
        if units < earlier_units * self.growth - _ROUNDING:
            # A cap that was raised by little brings a look early. Half the rate would cover constant looking.
            gain_rate, no_gain_rate = gain_rate / 2, no_gain_rate / 2
        limits = _limits(pessimistic, optimistic, gain_rate, no_gain_rate)
        verdict = self._verdict(limits)
        waits_for_harm = verdict == "no gain" and gain < -_LIKELY_HARM * self.goal.size
        if waits_for_harm and self.next_units(units, cap) > units:
            verdict = None

        low, high = limits.low, limits.high
        if verdict == "harmed" or high < 0:
            high = limits.high_for_harm  # The interval must not exclude 0 on weaker grounds than the verdict.
            if verdict == "no gain":
                high = min(high, self.goal.size)
        if self.goal.kind == "margin":
            low, high = -high, -low
            verdict = _AS_MARGIN.get(verdict) if verdict else None
        return Look(
            self.goal,
            units,
            verdict,
            first=evidence.first,
            last=evidence.last,
            gain_low=low,
            gain_high=high,
            lacking=evidence.lacking,
            dead_end="tasks" if not verdict and self._needs_tasks(pessimistic, optimistic, units) else None,
        )

    def rates(self, sample: Sample, units: int) -> tuple[float, float]:
        """The error rates that a look at this sample may use, for "above 0" and for "below worth"."""
        worth = self.goal.size
        table = boundaries(GAIN_ERROR / self.goal.family, _NO_GAIN_ERROR_SPENT, self.growth)
        # If the gain is worth, and comes from tasks that change by the whole span, the variance of a task's
        # gain is at least worth × span. A sample that shows less may just not have met those tasks.
        information = sample.draws * worth / sample.span
        if sample.variance:
            information = min(information, worth**2 / sample.variance)
        if self.all_tasks is not None:
            share = _SHARE_BY_LAST_TASK * min(1.0, units / self.all_tasks)
            information = max(information, share * table.largest_information)
        gain_rate, no_gain_rate = table.rates(max(information, 1e-12))
        # The boundaries assume a known variance. With few runs its estimate jumps from look to look, which
        # gives chance more tries. The constant was chosen by simulation.
        caution = sample.degrees_of_freedom / (sample.degrees_of_freedom + _CAUTION)
        return caution * gain_rate, caution * no_gain_rate

    def _verdict(self, limits: GainLimits) -> Verdict | None:
        if limits.high_for_harm < 0:
            return "harmed"
        if limits.high < self.goal.size:
            return "no gain"  # This also covers a gain that is real, but smaller than matters.
        if limits.low > 0:
            return "improved"
        return None

    def _samples(self, evidence: LookEvidence) -> tuple[Sample, Sample]:
        if self.goal.kind == "margin":
            return _negated(evidence.optimistic), _negated(evidence.pessimistic)
        return evidence.pessimistic, evidence.optimistic

    def progress(self, evidence: LookEvidence, units: int) -> float:
        """Roughly the share of the data that a verdict needs, if the gain and its spread stay as they are."""

        def has_verdict(log_factor: float) -> bool:
            factor = math.exp(log_factor)
            pessimistic, optimistic = (sample.enlarged(factor) for sample in self._samples(evidence))
            rates = self.rates(pessimistic, round(units * factor))
            return self._verdict(_limits(pessimistic, optimistic, *rates)) is not None

        if not has_verdict(math.log(_MOST_GROWTH)):
            return 0.0
        return min(0.99, math.exp(-bisect(has_verdict, 0.0, math.log(_MOST_GROWTH), steps=12)))

    def _needs_tasks(self, pessimistic: Sample, optimistic: Sample, units: int) -> bool:
        """Whether no verdict would come from repeating the same tasks for ever, even with good luck."""
        if pessimistic.lasting is None:
            return False
        raised, lowered = pessimistic.at_best(side=1), optimistic.at_best(side=-1)
        return self._verdict(_limits(raised, lowered, *self.rates(raised, units))) is None


_AS_MARGIN: dict[Verdict, Verdict] = {"improved": "harmed", "harmed": "improved", "no gain": "no worse"}


def earlier_units(earlier: Sequence[Look], units: int) -> int:
    """A look is taken again on the same units when its family has grown, which does not count."""
    return max((look.units for look in earlier if look.units < units), default=0)


def _negated(sample: Sample) -> Sample:
    return replace(sample, mean=-sample.mean, third_moment=-sample.third_moment)


def _limits(pessimistic: Sample, optimistic: Sample, gain_rate: float, no_gain_rate: float) -> GainLimits:
    return GainLimits(
        low=pessimistic.limit(gain_rate, side=-1),
        high=optimistic.limit(no_gain_rate, side=1),
        high_for_harm=optimistic.limit(gain_rate, side=1),
    )
