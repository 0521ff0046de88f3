"""How often a verdict is wrong, and what it costs, on a provider that changes and on small suites.

python benchmarks/verdicts.py [drift] [gains] [breakage] [candidates] [runs] [intervals] [cost]

The scores are simulated, with a known truth. What is played next, in which order, and when to stop all come
from the product's own code. `drift_over_http.py` repeats the first table through a whole run.
"""
# ruff: noqa: B023
# Each function that a loop defines is used up within the same turn of it.

import argparse
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy import special

from selfgym.core.comparison import FIRST_TASKS, Rule, TaskCheck
from selfgym.core.seeds import derive_seed
from selfgym.engine.compare.pairs import order_of_play
from selfgym.experiment.given import Asked, rule_of
from selfgym.stats.failing_runs import count_runs, is_about_usual_run
from selfgym.stats.intervals import Cells, estimate_gain
from selfgym.stats.sequential.choosing import stop_rule
from selfgym.stats.sequential.evidence import Checks, Pairs
from selfgym.stats.sequential.many_tasks import ManyTasksRule
from selfgym.stats.verdicts import Evidence, decide

CASES = (5, 10, 20)
DIFFERENT = ("improved", "harmed")
PASSING = ("improved", "no worse")


def spells(rng):
    """The accuracy halves for a fifth of the time, in spells of about 160 requests."""
    ends = np.cumsum(rng.exponential(np.tile([640, 160], 200))) - rng.uniform(0, 8_000)
    return lambda times: np.where(np.searchsorted(ends, times) % 2, 0.5, 1.0)


def steady_drift(rng):
    return lambda times: np.minimum(1.0, 0.5 + times / 800)


def step(rng):
    moment = rng.integers(10, 100)
    return lambda times: np.where(times < moment, 0.5, 1.0)


DRIFTS = {"spells": spells, "a steady drift": steady_drift, "a step": step, "a stop with a change": step}


@dataclass
class Provider:
    """`chances` has each side's chance to pass, by task and check. `quality` scales them by the time."""

    rng: np.random.Generator
    chances: np.ndarray
    quality: object = None
    stop: int | None = None  # The pair that this request parts is played again.
    requests: int = 0

    def play(self, tasks, numbers):
        """The results of one pair for each of these tasks and passes, by side, pair and check."""
        chances = self.chances[:, tasks]
        starts = self.requests + 2 * np.arange(len(tasks))
        self.requests += 2 * len(tasks)
        if self.quality:
            seed = int(self.rng.integers(1 << 32))
            places = [
                order_of_play(seed, f"{number}/{task}", (0, 1))
                for task, number in zip(tasks, numbers, strict=True)
            ]
            if self.stop is not None:
                starts = starts + (starts + 1 >= self.stop) * (self.stop % 2)
            chances = chances * self.quality(starts + np.transpose(places))[..., None]
        return (self.rng.random(chances.shape) < chances) * 1.0


def provider_of(rng, before, after=None, drift=None):
    chances = np.array([before, before if after is None else after], dtype=float)
    provider = Provider(rng, chances.reshape(2, chances.shape[1], -1), drift and DRIFTS[drift](rng))
    if drift == "a stop with a change":
        provider.stop = int(np.argmax(provider.quality(np.arange(100))))
    return provider


def compare(rule, provider, describe=False):
    """Plays to the end, and returns the last look with its pairs."""
    _, tasks, checks = provider.chances.shape
    names = [TaskCheck(str(task), str(check)) for task in range(tasks) for check in range(checks)]
    results, played = np.full((2, tasks, checks, 0), np.nan), np.zeros(tasks, int)
    units, looks = rule.first_units, []
    while True:
        plays = np.array(rule.plays(units, looks))
        count, most = plays.size, plays.max()
        if most > results.shape[3]:
            results = np.concatenate([results, np.full((2, tasks, checks, most), np.nan)], axis=3)
        passes = np.arange(most)[:, None]
        numbers, wanted = np.nonzero((played[:count] <= passes) & (passes < plays))
        results[:, wanted, :, numbers] = provider.play(wanted, numbers).transpose(1, 0, 2)
        played[:count] = plays
        own = results[:, :count, :, :most]
        by_check = Checks(names, np.repeat(np.arange(count), checks), *own.reshape(2, count * checks, most))
        pairs = Pairs(np.zeros(count, int), np.arange(count), *own.mean(axis=2), 1.0, plays, by_check)
        looks.append(look := rule.decide(pairs, units, looks))
        if look.is_final or rule.next_units(look) == units:
            return (rule.describe(look, pairs) if describe else look), pairs
        units = rule.next_units(look)


def ab(tasks, family=1, **asked):
    return stop_rule(replace(rule_of({}, Asked(**asked), tasks, "the benchmark"), family=family), tasks)


def fixed_verdict(gains):
    """`gains` has a row for each run."""
    runs, tasks = np.indices(gains.shape).reshape(2, -1)
    estimate = estimate_gain(Cells(runs, runs * gains.shape[1] + tasks, gains.ravel()))
    verdict = decide([Evidence(estimate)])[0].label()
    is_kept = len(gains) == 1 or is_about_usual_run(verdict, *count_runs(gains.mean(axis=1)))
    return verdict if is_kept else "inconclusive"


def repeated(count, name, experiment):
    rng = np.random.default_rng(derive_seed(*name))
    return [experiment(rng) for _ in range(count)]


def share(verdicts, *wanted):
    return f"{np.mean([getattr(each, 'verdict', each) in wanted for each in verdicts]):.1%}"


def episodes(looks):
    return 2 * np.mean([look.units for look in looks])


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_drift(count):
    def sequential(rule, tasks):
        return lambda rng, drift: compare(rule, provider_of(rng, [0.6] * tasks, drift=drift))[0]

    def fixed(rng, drift):
        before, after = provider_of(rng, [0.6] * 100, drift=drift).play(np.arange(100), [0] * 100)
        return fixed_verdict((after - before).T)

    deciding = stop_rule(Rule("worth", 0.15, "episodes", FIRST_TASKS, 3_000, 400), 400)
    designs = {
        "`ab`, 10 cases": sequential(ab(10), 10),
        "`ab --worth 0.15`, 10 cases": sequential(ab(10, worth=0.15), 10),
        "`ab --worth 0.15`, 400 tasks": sequential(ab(400, worth=0.15), 400),
        "`run`, 100 tasks": fixed,
        "`run` with `worth = 0.15`": sequential(deciding, 400),
    }
    row("false `improved` or `harmed`", *DRIFTS)
    for name, design in designs.items():
        found = (repeated(count, (name, drift), lambda rng: design(rng, drift)) for drift in DRIFTS)
        row(name, *(share(verdicts, *DIFFERENT) for verdicts in found))


def mixed_cases(rng, cases, checks=1):
    """Most checks of a real suite nearly always pass or nearly always fail, and some go either way."""
    return rng.beta(0.4, 0.4, (cases, checks))


def raised(chances, gain):
    """Each check gains in proportion to its room, so that the mean gains exactly this much."""
    chances = chances * min(1.0, (1 - gain) / chances.mean())
    return chances, chances + (1 - chances) * gain / (1 - chances.mean())


SUITES = {
    "mixed cases of 4 checks": lambda rng, cases: mixed_cases(rng, cases, 4),
    "mixed cases that pass or fail": mixed_cases,
    "every case a coin toss": lambda rng, cases: np.full((cases, 1), 0.5),
}


def print_gains(count):
    row("a gain of 0.3 with `--worth 0.05`: found, and episodes", *CASES)
    for name, draw in SUITES.items():
        cells = []
        for cases in CASES:
            rule, lower = ab(cases, worth=0.05), 0.15 * ("coin" in name)
            looks = repeated(
                count,
                (name, cases),
                lambda rng: compare(rule, provider_of(rng, *raised(draw(rng, cases) - lower, 0.3)))[0],
            )
            cells.append(f"{share(looks, 'improved')}, {episodes(looks):.0f}")
        row(name, *cells)


def one_broken(rng, cases, rise):
    before = mixed_cases(rng, cases, 4)
    after = before + (1 - before) * rise
    before[0, 0], after[0, 0] = 0.9, 0.1
    return before, after


def print_breakage(count):
    def looks_of(name, cases, sides):
        return repeated(
            count, (name, cases), lambda rng: compare(ab(cases), provider_of(rng, *sides(rng)))[0]
        )

    row("no size given", *CASES)
    for name, draw in SUITES.items():
        found = [looks_of(name, cases, lambda rng: [draw(rng, cases)]) for cases in CASES]
        cells = (
            f"{share(looks, *PASSING)}, {episodes(looks) / cases:.1f}"
            for looks, cases in zip(found, CASES, strict=True)
        )
        row(f"unchanged, {name}: passes, and episodes a case", *cells)
    for name, rise in (("one check falls by 0.8", 0.0), ("the same while the others rise", 0.5)):
        cells = []
        for cases in CASES:
            looks = looks_of(name, cases, lambda rng: one_broken(rng, cases, rise))
            named = np.mean([TaskCheck("0", "0") in look.broken for look in looks])
            cells.append(f"{share(looks, *PASSING)}, {named:.1%}")
        row(f"{name}: passes, and is named", *cells)
    found = (
        looks_of("mean", cases, lambda rng: raised(mixed_cases(rng, cases), 0.2)[::-1]) for cases in CASES
    )
    row("the mean falls by 0.2: passes", *(share(looks, *PASSING) for looks in found))


def print_candidates(count):
    for tasks in (10, 400):
        rules = [ab(tasks, number * (number + 1) // 2, worth=0.25) for number in range(1, 21)]

        def folder(rng):
            chances = rng.uniform(0.2, 0.8, tasks)
            return any(compare(rule, provider_of(rng, chances))[0].verdict == "improved" for rule in rules)

        row(
            f"any of 20 useless candidates passes, on {tasks} tasks",
            f"{np.mean(repeated(count, ('candidates', tasks), folder)):.1%}",
        )


def run_gains(rng, runs, collapses, jackpots):
    """A collapse loses 0.45 and a jackpot gains it. The usual run makes up for jackpots, and never gains."""
    usual = min(0.0, 0.45 * (collapses - jackpots) / (1 - collapses - jackpots))
    gains = rng.choice([-0.45, 0.45, usual], (runs, 1), p=[collapses, jackpots, 1 - collapses - jackpots])
    return (rng.random((2, runs, 30)) < 0.5 + np.array([0 * gains, gains])) * 1.0


def over_runs(rule, scores, describe=False):
    units, looks = rule.first_units, []
    while True:
        runs = np.repeat(np.arange(units), scores.shape[2])
        pairs = Pairs(runs, np.arange(runs.size), *scores[:, :units].reshape(2, -1, 1))
        looks.append(look := rule.decide(pairs, units, looks))
        if look.is_final or rule.next_units(look) == units:
            return (rule.describe(look, pairs) if describe else look), pairs
        units = rule.next_units(look)


RUNS_RULE = stop_rule(Rule("worth", 0.1, "runs", 3, 30), 30)


def print_runs(count):
    row("false `improved`", "3 runs", "5 runs", "10 runs", "`[decide]`")
    for rates in ((0.1, 0.1), (0.2, 0.2), (0.0, 0.2), (0.1, 0.0)):
        cells = [
            repeated(
                count,
                (*rates, runs),
                lambda rng: fixed_verdict(np.diff(run_gains(rng, runs, *rates), axis=0)[0]),
            )
            for runs in (3, 5, 10)
        ]
        cells.append(repeated(count, rates, lambda rng: over_runs(RUNS_RULE, run_gains(rng, 30, *rates))[0]))
        row("{:.0%} collapses, {:.0%} jackpots".format(*rates), *(share(each, "improved") for each in cells))


def print_intervals(count):
    def on_tasks(rule, tasks):
        def experiment(rng, gain):
            chances = rng.uniform(0.2, 0.6, tasks)
            look, pairs = compare(rule, provider_of(rng, chances, chances + gain), describe=True)
            whole = pairs.whole_passes()
            return look, (whole.after - whole.before).ravel()

        return experiment

    def on_runs(rng, gain):
        scores = (rng.random((2, 30, 30)) < 0.4 + np.array([0, gain])[:, None, None]) * 1.0
        look, pairs = over_runs(RUNS_RULE, scores, describe=True)
        return look, pairs.run_gains()

    designs = {
        "`ab`, 10 cases": on_tasks(ab(10), 10),
        "`ab --worth 0.1`, 10 cases": on_tasks(ab(10, worth=0.1), 10),
        "`worth` 0.1, 3,000 tasks": on_tasks(ab(3_000, worth=0.1, fixed_tasks=False), 3_000),
        "`worth` 0.1, runs of 30 tasks": on_runs,
    }
    gains = (0.0, 0.1, 0.3)
    row("coverage, and width against a t interval, at a gain of", *gains)
    for name, design in designs.items():
        cells = []
        for gain in gains:
            found = repeated(count, (name, gain), lambda rng: design(rng, gain))
            covered = np.mean([look.gain_low <= gain <= look.gain_high for look, _ in found])
            own = np.mean([look.gain_high - look.gain_low for look, _ in found])
            plain = np.mean(
                [2 * special.stdtrit(x.size - 1, 0.975) * x.std(ddof=1) / np.sqrt(x.size) for _, x in found]
            )
            cells.append(f"{covered:.1%}, {own / plain:.2f}")
        row(name, *cells)


def print_cost(count):
    """Larger suites are tested by the boundaries themselves, so betting is set against those."""
    gains = (0.0, 0.1, 0.2, 0.4)
    row("episodes of betting against boundaries, with `--worth 0.1`, at a gain of", *gains)
    for cases in (5, 20):
        betting, cells = ab(cases, worth=0.1), []
        for gain in gains:

            def play(rule):
                return episodes(
                    repeated(
                        count,
                        (cases, gain),
                        lambda rng: compare(rule, provider_of(rng, *raised(mixed_cases(rng, cases), gain)))[
                            0
                        ],
                    )
                )

            cells.append(f"{play(betting) / play(ManyTasksRule(betting.rule, cases)):.2f}")
        row(f"{cases} mixed cases", *cells)


if __name__ == "__main__":
    tables = {
        name.removeprefix("print_"): table
        for name, table in list(vars().items())
        if name.startswith("print_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--experiments", type=int, default=2_000)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.experiments)
        print()
