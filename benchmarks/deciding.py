"""The error rates and the savings of the sequential tests, on simulated scores with a known truth.

python benchmarks/deciding.py [errors] [savings] [caps] [--experiments 4000]

Every look goes through the product's own stopping rule. It prints its tables in docs/verdict.md.
"""

import argparse
import itertools
import math
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy import special, stats

from selfgym.core.comparison import FIRST_TASKS, Goal, Rule
from selfgym.core.seeds import derive_seed
from selfgym.stats.power import Spread
from selfgym.stats.sequential.choosing import stop_rule
from selfgym.stats.sequential.evidence import Pairs
from selfgym.stats.sequential.forecast import Setting, advised_cap
from selfgym.stats.sequential.rule import GAIN_ERROR, NO_GAIN_ERROR, SequentialRule

KINDS = ("pass/fail", "sparse", "skewed", "tied")
GAINS = (0, 1, 2, 4)  # These are in units of worth.


@dataclass(frozen=True)
class World:
    """A way in which scores come about, and the design that is used on it."""

    kind: str = "pass/fail"
    worth: float = 0.05
    goal: str = "worth"
    family: int = 1
    first_runs: int = 1  # With 1, the test adds tasks. With more, it adds runs.
    tasks: int | None = None  # The tasks of each run. With one run, all the tasks that there are.
    shared: bool = False  # Whether all runs meet the same tasks.
    run_luck: float = 0.0  # A run's own gain is uniform within this distance of the true gain.
    task_luck: float = 0.0  # The same holds for a task's.
    caps: tuple[int, ...] = (5_000,)  # Each is tried after the one before has left the test open.
    lacking: float = 0.0  # This share of the episodes after learning loses its grade, and only passes do.
    fixed_tasks: bool = False

    @property
    def rule(self):
        all_tasks = self.tasks if self.first_runs == 1 else None
        return SequentialRule(Goal(self.worth, self.goal, self.family), self.first_runs > 1, all_tasks)

    def stop_rule(self, cap):
        unit, first = ("runs", self.first_runs) if self.first_runs > 1 else ("episodes", FIRST_TASKS)
        rule = Rule(self.goal, self.worth, unit, first, cap, family=self.family, these_tasks=self.fixed_tasks)
        return stop_rule(rule, self.tasks)


def draw_scores(world, rng, levels, gains):
    """Returns scores before and after, whose means are `levels` and `levels + gains`."""
    if world.kind == "skewed":
        return [mean * rng.lognormal(-0.5, 1, mean.shape) for mean in (levels, levels + gains)]
    if world.kind == "tied":  # A task ends the same way both times, unless learning has changed it.
        luck = rng.random(levels.shape)
        before, after = luck < levels, luck < levels + gains
        return [
            before * 1.0,
            np.where(rng.random(levels.shape) < 0.03, luck > 1 - levels - gains, after) * 1.0,
        ]
    return [(rng.random(mean.shape) < mean) * 1.0 for mean in (levels, levels + gains)]


def draw_experiment(world, rng, gain):
    """Returns the scores before and after, with a row for each run or repeat, and the true gain."""
    cap = world.caps[-1]
    tasks = world.tasks or cap
    rows = cap if world.first_runs > 1 else max(1, cap // tasks)
    drawn = (1, tasks) if world.shared or world.first_runs == 1 else (rows, tasks)
    levels = rng.uniform(0.02, 0.08, drawn) if world.kind == "sparse" else rng.uniform(0.3, 0.5, drawn)
    gains = gain * world.worth + rng.uniform(-world.task_luck, world.task_luck, drawn)
    if world.fixed_tasks:
        gains += gain * world.worth - gains.mean()
    gains = gains + rng.uniform(-world.run_luck, world.run_luck, (rows, 1))
    if world.kind == "sparse":  # No mean may fall below 0.
        levels = levels + world.run_luck + world.task_luck + max(0, -gain * world.worth)
    levels = np.broadcast_to(levels, (rows, tasks))
    before, after = draw_scores(world, rng, levels, gains)
    after[(after > 0) & (rng.random(after.shape) < world.lacking / levels.mean())] = np.nan
    return before, after


def pairs_of(world, before, after, units):
    tasks = after.shape[1]
    if world.first_runs > 1:
        cluster = np.tile(np.arange(tasks), units) if world.shared else np.arange(units * tasks)
        return Pairs(
            np.repeat(np.arange(units), tasks),
            cluster,
            before[:units].reshape(-1, 1),
            after[:units].reshape(-1, 1),
        )
    count, repeats = min(units, tasks), max(1, units // tasks)
    return Pairs(
        np.zeros(count, int), np.arange(count), before[:repeats, :count].T, after[:repeats, :count].T
    )


def run_test(world, before, after):
    """Returns the last look."""
    rules, looks = [world.stop_rule(cap) for cap in world.caps], []
    units = rules[0].first_units
    while True:
        pairs = pairs_of(world, before, after, units)
        looks.append(look := (rule := rules[0]).decide(pairs, units, looks))
        while rules and rules[0].next_units(look) == units:
            rules.pop(0)
        if look.is_final or not rules:
            return rule.describe(look, pairs)
        units = rules[0].next_units(look)


def simulate(world, gain, count):
    rng = np.random.default_rng(derive_seed(*astuple(world), gain))
    return [run_test(world, *draw_experiment(world, rng, gain)) for _ in range(count)]


def share(looks, *verdicts):
    return float(np.mean([look.verdict in verdicts for look in looks]))


def uncovered(looks, truth):
    return float(np.mean([not look.gain_low <= truth <= look.gain_high for look in looks]))


def error_settings():
    designs = {
        "one run, endless tasks": World(),
        "from 2 runs of 3 tasks": World(worth=0.2, first_runs=2, tasks=3, run_luck=0.05, caps=(200,)),
        "from 4 runs of 30 tasks": World(worth=0.1, first_runs=4, tasks=30, run_luck=0.15, caps=(100,)),
        "runs that share 100 tasks": World(
            worth=0.1, first_runs=3, tasks=100, shared=True, run_luck=0.05, task_luck=0.15, caps=(30,)
        ),
    }
    for name, world in designs.items():
        for kind in KINDS:
            yield f"{name}; {kind}", replace(world, kind=kind)
    by_runs = designs["from 4 runs of 30 tasks"]
    yield "1% of passes lose their grade", World(worth=0.1, lacking=0.01)
    yield "the cap on runs raised by 1, from 5 to 60", replace(by_runs, caps=tuple(range(5, 61)))
    yield "the cap on tasks raised by 10, up to 1,000", World(worth=0.1, caps=tuple(range(30, 1_001, 10)))
    repeats = World(worth=0.1, tasks=60, task_luck=0.2, caps=(1_200,))
    yield "60 tasks, repeated, with `--new-tasks`", repeats
    yield "the same, on these very tasks", replace(repeats, fixed_tasks=True)
    for kind in KINDS:
        yield f"`--margin`; {kind}", World(kind, 0.1, "margin")


def print_errors(count):
    print("| setting | false `improved` or `harmed` | false `no gain` or `no worse` | interval misses |")
    print("|---|--:|--:|--:|")
    for name, world in error_settings():
        edge = 1 if world.goal == "worth" else -1
        at_zero, at_edge = simulate(world, 0, count), simulate(world, edge, count)
        false_alarms, false_ends = share(at_zero, "improved", "harmed"), share(at_edge, "no gain", "no worse")
        misses = max(uncovered(at_zero, 0), uncovered(at_edge, edge * world.worth))
        print(f"| {name} | {false_alarms:.1%} | {false_ends:.1%} | {misses:.1%} |", flush=True)


FAMILY = World(worth=0.1, family=18, first_runs=4, tasks=20, caps=(300,))
LEARNERS, SUITES = 3, 6


def simulate_family(gain, count):
    """Returns the mean number of episodes, and the share of experiments with an `improved` or `harmed`."""
    rng = np.random.default_rng(derive_seed("family", gain))
    episodes, alarms = [], []
    for _ in range(count):
        runs, looks = 0, []
        for _ in range(SUITES):
            drawn = [draw_experiment(FAMILY, rng, gain) for _ in range(LEARNERS)]
            own = [run_test(FAMILY, drawn[0][0], after) for _, after in drawn]  # Checkpoint 0 is shared.
            runs += sum(look.units for look in own) + max(look.units for look in own)
            looks += own
        episodes.append(runs * FAMILY.tasks)
        alarms.append(share(looks, "improved", "harmed") > 0)
    return float(np.mean(episodes)), float(np.mean(alarms))


def deviation(world, gain=0.5):
    """The standard deviation of one task's gain within a run."""
    large = replace(world, first_runs=2, tasks=2_000, shared=False, task_luck=0.0, caps=(200,))
    before, after = draw_experiment(large, np.random.default_rng(0), gain)
    return float(np.sqrt((after - before).var(axis=1).mean()))


def fixed_runs(world):
    """The runs at which a t test at Bonferroni's level finds a gain of worth 19 times in 20."""
    effect = world.worth / deviation(world)

    def is_enough(runs):
        threshold = -special.stdtrit(runs - 1, GAIN_ERROR / world.family)
        distance = effect * math.sqrt(runs * world.tasks)
        return stats.nct.sf(threshold, runs - 1, distance) >= 1 - NO_GAIN_ERROR

    return next(filter(is_enough, itertools.count(3)))


def print_savings(count):
    print("| true gain ÷ `worth` | " + " | ".join(map(str, GAINS)) + " |\n|---|--:|--:|--:|--:|")
    distance = -special.ndtri(GAIN_ERROR) - special.ndtri(NO_GAIN_ERROR)
    fixed = 2 * (distance * deviation(World()) / World.worth) ** 2
    played = [2 * np.mean([look.units for look in simulate(World(), gain, count)]) for gain in GAINS]
    cells = " | ".join(f"{fixed / episodes:.2f}" for episodes in played)
    print(f"| two snapshots, pass/fail tasks, `worth` 0.05 ({fixed:,.0f} episodes) | {cells} |", flush=True)

    fixed = 2 * fixed_runs(FAMILY) * FAMILY.tasks * FAMILY.family
    found = [simulate_family(gain, count) for gain in GAINS]
    cells = " | ".join(f"{fixed / episodes:.2f}" for episodes, _ in found)
    print(f"| 18 comparisons over runs, with a shared checkpoint 0 ({fixed:,} episodes) | {cells} |")
    print(f"\nWith no true gain, {found[0][1]:.1%} of those experiments had any `improved` or `harmed`.")


def print_caps(count):
    """The forecast is told the true spread, as a large pilot would tell it."""
    print("| setting | advised cap | left open at the hardest gain |\n|---|--:|--:|")
    for kind in KINDS:
        for world in (World(kind, 0.1), World(kind, 0.1, first_runs=4, tasks=30, run_luck=0.1)):
            spread = Spread(deviation(world), run=world.run_luck / math.sqrt(3))
            first = world.first_runs if world.first_runs > 1 else FIRST_TASKS
            span = max(1.0, 3 * spread.noise) if kind == "skewed" else 1.0  # This is what `plan` assumes.
            cap = advised_cap(Setting(world.rule, spread, span, first, world.tasks or 1))
            left_open = share(simulate(replace(world, caps=(cap,)), 0.5, count), None)
            unit = "runs" if world.first_runs > 1 else "episodes"
            print(f"| {kind} | {cap:,} {unit} | {left_open:.1%} |", flush=True)
    print_shared_cap(count)


def print_shared_cap(count):
    world = World(worth=0.1, first_runs=3, tasks=300, shared=True, run_luck=0.05, task_luck=0.15)
    spread = Spread(deviation(world), world.run_luck / math.sqrt(3), world.task_luck / math.sqrt(3))
    cap = advised_cap(Setting(world.rule, spread, 1.0, world.first_runs, world.tasks, runs_share_tasks=True))
    left_open = share(simulate(replace(world, caps=(cap,)), 0.5, count), None)
    print(f"| pass/fail, runs that share {world.tasks} tasks | {cap:,} runs | {left_open:.1%} |")


if __name__ == "__main__":
    tables = {"errors": print_errors, "savings": print_savings, "caps": print_caps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--experiments", type=int, default=4_000)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.experiments)
        print()
