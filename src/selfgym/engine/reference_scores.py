"""The scripted players' scores on a game's held-out seeds, which put all games on one scale."""

from collections.abc import Sequence
from math import ceil

from selfgym.engine.context import Context
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.players import scripted_score
from selfgym.store.manifest import Levels
from selfgym.store.reader import Reader

MOST_SEEDS = 30
RANDOM_EPISODES = 60


async def measure_reference_scores(context: Context, many_seeds: bool = False) -> None:
    """Stores each suite's scores. They are measured anew when runs are added.

    A sequential test needs `many_seeds`, since it goes on past the schedule's and its goal is on this scale.
    """
    plan = context.plan
    runs = plan.experiment.runs
    levels = context.store.manifest.levels
    # The first checkpoint plays every held-out view, each with its full number of episodes.
    sizes = {(key.suite, key.view): count for key, count in plan.one_run.items() if key.checkpoint == 0}
    for (name, view), count in sizes.items():
        suite, key = plan.suites[name], f"{name}/{view}"
        if view == "train" or not suite.traits.is_scaled or levels.get(key, Levels()).runs == runs:
            continue
        tasks = _some_tasks(suite, view, runs, MOST_SEEDS if many_seeds else count)
        random = await scripted_score(suite, "random", view, list(tasks) * ceil(RANDOM_EPISODES / len(tasks)))
        reference = await scripted_score(suite, "reference", view, tasks)
        levels[key] = Levels(runs, random, reference)
        context.store.manifest.levels = levels


def score_scale(reader: Reader, suite: str, view: str) -> float:
    """The points from the random to the reference player. It is 1 where those give no scale, as on tasks."""
    scores = reader.manifest.levels.get(f"{suite}/{view}", Levels())
    random, reference = scores.random, scores.reference
    if random is None or reference is None or reference <= random:
        return 1.0
    return float(reference - random)


def score_origin(reader: Reader, suite: str, view: str) -> float:
    """The score that is 0 on the common scale, which is the random player's."""
    return reader.manifest.levels.get(f"{suite}/{view}", Levels()).random or 0.0


def _some_tasks(suite: Suite, view: str, runs: int, count: int) -> Sequence[tuple[int, str]]:
    """Takes the first task of each run, then the second of each, and so on. Each comes with its run."""
    count = min(count, MOST_SEEDS)
    by_run = [
        suite.supply.held_out_views(run, count, fresh=False)[view] for run in range(min(runs, MOST_SEEDS))
    ]
    in_turn = [(run, tasks[index]) for index in range(count) for run, tasks in enumerate(by_run)]
    return in_turn[:MOST_SEEDS]
