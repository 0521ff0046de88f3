"""What `selfgym plan` advises: when a verdict is out of reach, and what is the better buy."""

import math
from collections.abc import Iterator, Sequence

from selfgym.analysis.formats import short
from selfgym.analysis.pilot import pilot_spreads
from selfgym.analysis.results import Results
from selfgym.estimate.cost import Amount, CostEstimate
from selfgym.estimate.deciding import ASSUMED_DEVIATION, DecidingForecast
from selfgym.estimate.detectable_gain import DetectableGain, Power
from selfgym.experiment.plan import Plan
from selfgym.stats.power import runs_needed, tasks_needed

# These two are in standard deviations of an episode's score. On pass/fail tasks they are 0.3 and 0.1, and
# the papers' learners seldom gain more than the second.
_OUT_OF_REACH = 0.6
_TYPICAL_GAIN = 0.2


def out_of_reach(gains: Sequence[DetectableGain], powers: Sequence[Power]) -> Iterator[str]:
    """For a design of fixed size. It names the first view on which only a very large gain would be found."""
    for gain, (design, spread) in zip(gains, powers, strict=True):
        deviation = math.hypot(spread.noise, spread.task) / math.sqrt(2)
        if not deviation or (gain.gain is not None and gain.gain <= _OUT_OF_REACH * deviation):
            continue
        typical = _TYPICAL_GAIN * deviation
        ways = []
        if tasks := tasks_needed(typical, design, spread):
            ways.append(f"{tasks:,} held-out episodes a run")
        if runs := runs_needed(typical, design, spread):
            ways.append(f"at least {runs:,} runs")
        fix = " or ".join(ways) or "both more runs and more held-out episodes"
        unit = gain.unit.partition(",")[0]
        yield (
            f"On {gain.suite} a verdict is out of reach unless the gain is very large: to detect "
            f"{short(typical)} {unit} takes {fix}, and [decide] would spend only what is needed."
        )
        return


def notes_on_deciding(forecast: DecidingForecast) -> Iterator[str]:
    if forecast.lacks_tasks:
        key, needed = forecast.lacks_tasks
        yield (
            f"On {key.suite} {key.view} a verdict is out of reach unless the gain is large: that takes about "
            f"{needed:,} held-out tasks, or a larger decide.worth. Afterwards, `selfgym ab` can repeat "
            "the tasks that you have, for a verdict on those alone."
        )
    if forecast.advised_cap and forecast.advised_cap > forecast.cap:
        yield (
            f"At decide.{forecast.cap_key} = {forecast.cap:,} a verdict may be out of reach: with "
            f"{forecast.advised_cap:,}, at least 19 comparisons in 20 get one, whatever the gain."
        )
    if forecast.is_assumed:
        yield (
            f"The forecast assumes that scores vary by {ASSUMED_DEVIATION} on the common scale, and that all "
            "runs learn equally well. A --pilot with a few runs measures both."
        )


def better_buys(plan: Plan, estimate: CostEstimate, pilot: Results | None) -> Iterator[str]:
    """Compares a run's held-out episodes with the number that gives the least variance for the money."""
    if pilot is None or plan.experiment.runs == 1 or pilot.episodes["run"].n_unique() < 2:
        return
    sizes = {
        key.suite: count for key, count in plan.one_run.items() if key.view == "test" and not key.checkpoint
    }
    for suite, spread in pilot_spreads(pilot).items():
        runs = [amount for (chain, _), amount in estimate.apart_from_verdict.items() if chain == suite]
        episodes = [amount for (name, _), amount in estimate.last_episodes.items() if name == suite]
        if suite not in sizes or not runs or not episodes:
            continue
        run_cost = sum(map(_size, runs))
        task_cost = sum(map(_size, episodes)) + _size(estimate.first_episodes[suite])
        best = math.inf
        if spread.run:
            best = math.sqrt(run_cost / task_cost) * math.hypot(spread.noise, spread.task) / spread.run
        if best <= sizes[suite]:
            yield f"On {suite}, more runs are a better buy than more held-out episodes."
        else:
            limit = f", up to about {math.ceil(best):,} a run" if math.isfinite(best) else ""
            yield f"On {suite}, more held-out episodes are a better buy than more runs{limit}."


def _size(amount: Amount) -> float:
    return amount.usd or (amount.input_tokens + amount.output_tokens) or amount.calls
