"""The smallest gain that a plan could detect."""

from collections.abc import Iterator
from typing import NamedTuple

from selfgym.analysis.pilot import pilot_spreads
from selfgym.analysis.results import Results
from selfgym.experiment.plan import Plan
from selfgym.stats.power import Design, Spread, detectable_gain
from selfgym.stats.verdicts import HEADLINE_VIEWS


class DetectableGain(NamedTuple):
    suite: str
    view: str
    tasks: int
    gain: float | None  # It is None if no gain could get a verdict.
    unit: str


class Power(NamedTuple):
    """What a detectable gain was computed from."""

    design: Design
    spread: Spread


def detectable_gains(
    plan: Plan, pilot: Results | None, deviation: float | None, family: int
) -> Iterator[tuple[DetectableGain, Power]]:
    """Without a pilot or a deviation, tasks are taken to be pass or fail, and games get no unit."""
    # A verdict compares the last checkpoint with the first, and both play the same number of tasks.
    sizes = {
        (key.suite, key.view): count
        for key, count in plan.one_run.items()
        if key.checkpoint == 0 and key.view in HEADLINE_VIEWS
    }
    trains = any(key.view == "train" for key in plan.one_run)
    spreads = {view: pilot_spreads(pilot, view) if pilot else {} for view in HEADLINE_VIEWS}
    for (name, view), tasks in sizes.items():
        suite = plan.suites[name]
        design = Design(plan.experiment.runs, tasks, suite.supply.runs_share_tasks, max(1, family))
        if deviation:
            spread, unit = Spread.of_scores(deviation), "points"
        elif name in spreads[view]:
            spread, unit = spreads[view][name], "points, by the pilot"
        elif not suite.traits.is_scaled:
            spread, unit = Spread.of_scores(0.5, pass_fail=True), "in success rate, at worst"
        else:
            spread, unit = Spread.of_scores(1), "standard deviations of an episode's score"
        gain = detectable_gain(design, spread) if trains else None
        if gain is not None and gain > spread.step > 0:
            gain = None  # No gain can be larger than the step from failing to passing.
        yield DetectableGain(name, view, tasks, gain, unit), Power(design, spread)


def count_comparisons(plan: Plan) -> int:
    """The number of the plan's verdicts that are corrected together, with those of other conditions."""
    views = {(key.suite, key.view) for key in plan.one_run if key.view in HEADLINE_VIEWS}
    return len(views) * sum(not learner.traits.control for learner in plan.own_learners)
