"""What an experiment with `[decide]` will probably cost, and the cap that would let it end with verdicts."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from selfgym.analysis.pilot import pilot_spreads
from selfgym.analysis.results import Results
from selfgym.core.comparison import FIRST_TASKS, ComparisonKey, Goal
from selfgym.estimate.cost import Amount, CostEstimate
from selfgym.experiment.comparisons import Deciding
from selfgym.experiment.plan import Plan
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.players import scripted_score
from selfgym.stats.intervals import Ints
from selfgym.stats.power import Spread
from selfgym.stats.sequential.forecast import Setting, advised_cap, forecast
from selfgym.stats.sequential.rule import SequentialRule

GAINS = (0, 1, 2)  # These are in units of worth.
# No score between 0 and 1 can vary more than this, so it is what is assumed without a pilot.
ASSUMED_DEVIATION = 0.5
_SEEDS_FOR_SCALE = 8


@dataclass(frozen=True)
class Outlook:
    """The whole experiment's cost, if every learner has the same true gain."""

    gain: int
    expected: Amount
    largest: Amount  # One experiment in a hundred costs more.
    open_share: float  # The share of comparisons that end at their cap.


@dataclass(frozen=True)
class DecidingForecast:
    outlooks: Sequence[Outlook]
    at_caps: Amount
    cap_key: str
    cap: int
    advised_cap: int | None  # It leaves out the comparisons whose runs share too few tasks for any cap.
    # The comparison that needs the most tasks, and their number, if it has fewer.
    lacks_tasks: tuple[ComparisonKey, int] | None
    is_assumed: bool  # Whether the noise of some suite's scores is a guess.


def forecast_deciding(
    plan: Plan,
    deciding: Deciding,
    estimate: CostEstimate,
    family: int,
    pilot: Results | None,
    deviation: float | None,
) -> DecidingForecast:
    measured = {view: pilot_spreads(pilot, view) if pilot else {} for view in ("test", "ood")}
    settings = {}
    for key in deciding.comparisons:
        spread = Spread.of_scores(deviation) if deviation else measured[key.view].get(key.suite)
        settings[key] = _setting(plan, deciding, key, family, spread, pilot)
    # Many comparisons have the same setting, and each simulation takes a moment.
    simulate, advise = cache(forecast), cache(advised_cap)

    outlooks = []
    for gain in GAINS:
        forecasts = {key: simulate(setting, gain, deciding.cap(key)) for key, setting in settings.items()}
        rng = np.random.default_rng(0)
        units = {key: rng.permutation(each.units) for key, each in forecasts.items()}
        extras = _extras(plan, deciding, estimate, units)
        episodes = sum(amount.episodes * counts for amount, counts in extras)
        dear = np.argsort(episodes)[int(0.99 * np.size(episodes))]
        outlooks.append(
            Outlook(
                gain,
                expected=_total(estimate, [(amount, counts.mean()) for amount, counts in extras]),
                largest=_total(estimate, [(amount, counts[dear]) for amount, counts in extras]),
                open_share=float(np.mean([each.open_share for each in forecasts.values()])),
            )
        )
    at_caps = _extras(plan, deciding, estimate, {key: np.array([deciding.cap(key)]) for key in settings})
    advised = {key: advise(setting) for key, setting in settings.items()}
    return DecidingForecast(
        outlooks,
        _total(estimate, [(amount, counts[0]) for amount, counts in at_caps]),
        "max_runs" if deciding.adds_runs else "max_episodes",
        deciding.allowed,
        max(filter(None, advised.values()), default=None),
        _lacking_tasks(plan, settings, advised),
        is_assumed=not deviation and any(key.suite not in measured[key.view] for key in settings),
    )


def _setting(
    plan: Plan,
    deciding: Deciding,
    key: ComparisonKey,
    family: int,
    spread: Spread | None,
    pilot: Results | None,
) -> Setting:
    """It is on the common scale. `spread` is in the suite's own points."""
    suite = plan.suites[key.suite]
    if spread is None:
        spread = Spread.of_scores(ASSUMED_DEVIATION)
    else:
        scale = _scale(suite, pilot)
        spread = Spread(spread.noise / scale, spread.run / scale, spread.task / scale)
    tasks = deciding.tasks_a_run(key)
    all_tasks = None if deciding.adds_runs else suite.supply.held_out_count(key.view)
    rule = SequentialRule(Goal(deciding.worth, family=family), deciding.adds_runs, all_tasks)
    first_units = plan.experiment.runs if deciding.adds_runs else max(FIRST_TASKS, tasks)
    # Scores that vary this much span several times their deviation.
    span = max(1.0, 3 * spread.noise) if suite.traits.is_scaled else 1.0
    return Setting(rule, spread, span, first_units, tasks, suite.supply.runs_share_tasks)


def _scale(suite: Suite, pilot: Results | None) -> float:
    """The points from the random to the reference player, by the pilot or else by a few quick episodes."""
    known = pilot.levels.filter(suite=suite.name, view="test") if pilot else None
    if known is not None and known.height:
        random, reference = known.select("random", "reference").row(0)
    elif suite.traits.is_scaled:
        tasks = [(0, task) for task in suite.supply.held_out_tasks(0, "test", _SEEDS_FOR_SCALE)]
        random, reference = (
            asyncio.run(scripted_score(suite, name, "test", tasks)) for name in ("random", "reference")
        )
    else:
        return 1.0
    if random is None or reference is None or reference <= random:
        return 1.0
    return float(reference - random)


def _extras(
    plan: Plan, deciding: Deciding, estimate: CostEstimate, units: Mapping[ComparisonKey, Ints]
) -> list[tuple[Amount, Ints]]:
    """Each piece of work that is added to the schedule, with how often each simulated experiment adds it."""
    extras = []
    first_runs = plan.experiment.runs
    starts: dict[tuple[str, str], list[Ints]] = defaultdict(list)
    for chain in plan.chains(runs=1):
        suites = [suite.name for suite in chain.plays]
        own = [key for key in units if key.learner == chain.learner.label and key.suite in suites]
        for key in own:
            added = np.maximum(
                0, units[key] - (first_runs if deciding.adds_runs else deciding.tasks_a_run(key))
            )
            episodes = added * deciding.tasks_a_run(key) if deciding.adds_runs else added
            extras.append((estimate.last_episodes[key.suite, key.learner], episodes))
            starts[key.suite, key.view].append(episodes)
        if own and deciding.adds_runs:
            added_runs = np.max([units[key] for key in own], axis=0) - first_runs
            extras.append((estimate.apart_from_verdict[chain.key.suites, chain.learner.label], added_runs))
    for (suite, _), episodes_of_each in starts.items():
        extras.append((estimate.first_episodes[suite], np.max(episodes_of_each, axis=0)))
    return extras


def _total(estimate: CostEstimate, extras: Sequence[tuple[Amount, float]]) -> Amount:
    total = estimate.total
    for amount, times in extras:
        total.add(amount, float(times))
    return total


def _lacking_tasks(
    plan: Plan, settings: Mapping[ComparisonKey, Setting], advised: Mapping[ComparisonKey, int | None]
) -> tuple[ComparisonKey, int] | None:
    lacking = []
    for key, setting in settings.items():
        available = plan.suites[key.suite].supply.held_out_count(key.view)
        needed = advised[key]
        if available is None:
            continue
        if setting.rule.adds_runs and needed is None:
            needed = available
            while needed < 1_000_000 and advised_cap(replace(setting, tasks_a_run=needed)) is None:
                needed *= 2
        elif setting.rule.adds_runs:
            continue
        if needed is not None and needed > available:
            lacking.append((key, needed))
    return max(lacking, key=lambda entry: entry[1], default=None)
