"""What can be learned in each world, and how fast. All the players are scripted, and none is a model.

python benchmarks/worlds.py [curves] [loop] [time] [--runs 200] [--size normal]

It prints the worlds' tables in docs/games.md.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from unittest import mock

import selfgym
from selfgym.experiment.suites.ideal_player import IdealPlayer
from selfgym.games.base import actions_of
from selfgym.games.ideal import action_of
from selfgym.games.registry import load_game
from selfgym.games.worlds.base import invented_words, plain_names
from selfgym.games.worlds.suppliers.market import MARKETS
from selfgym.games.worlds.triage.rules import SHAPES

WORLDS = ("triage", "suppliers", "potions", "lexicon")
CHECKPOINTS = (0, 2, 5, 10, 20, 30)
HELD_OUT = range(1_000, 1_006)


def play(game, choose, learner=None):
    while not game.done:
        observation = game.observe()
        action = choose(game, observation)
        feedback = game.step(action).feedback
        if learner:
            learner.learn(observation, action, feedback)
    return game.score


def scores_in(factory, run):
    """The mean held-out score of each player in one world."""
    rng, first_seed = selfgym.Rng("players", run), 10_000 * run

    def tested(choose):
        return fmean(play(factory.game(first_seed + seed, "strict"), choose) for seed in HELD_OUT)

    def by(learner):
        return lambda game, observation: action_of(learner, observation, game.mode, rng)

    scores = {
        "random": tested(lambda game, _: game.random_action(rng)),
        "perfect": tested(lambda game, seen: game.reference([seen], "strict", **factory.options["strict"])),
    }
    explorer, watcher = factory.ideal_learner(), factory.ideal_learner()
    scores[0] = tested(by(explorer))
    for number in range(1, CHECKPOINTS[-1] + 1):
        play(factory.game(first_seed + number, "explore"), by(explorer), explorer)
        play(
            factory.game(first_seed + number, "explore"),
            lambda game, _: actions_of(game).legal.texts[0],
            watcher,
        )
        if number in CHECKPOINTS:
            scores[number] = tested(by(explorer))
    scores["never varies"] = tested(by(watcher))
    return scores, explorer.notes()


def score_with_notes(game, size, run, notes):
    """The notes of the run before, with its names replaced by this run's, so that only the rule differs."""
    count = {"Triage": SHAPES[size].desks, "Suppliers": MARKETS[size].suppliers}.get(game.kind.__name__, 0)
    old, new = ([*plain_names(count, world), *invented_words(3_000, world)] for world in (run - 1, run))
    renamed = dict(zip(old, new, strict=True))
    renamed |= {word.capitalize(): other.capitalize() for word, other in renamed.items()}
    notes = re.sub(r"\w+", lambda found: renamed.get(found[0], found[0]), notes)
    factory = game.in_world(run)
    reader = factory.ideal_learner()
    reader.read(notes)
    games = (factory.game(10_000 * run + seed, "strict") for seed in HELD_OUT)
    return fmean(play(game, lambda _, seen: action_of(reader, seen, "strict", None)) for game in games)


def print_curves(runs, size):
    columns = [*CHECKPOINTS, "never varies", "another run's notes"]
    print("| world | random | perfect | " + " | ".join(map(str, columns)) + " |")
    print("|---|" + "--:|" * (len(columns) + 2))
    for name in WORLDS:
        game = load_game(name, Path(), "benchmark", {"size": size}, {"size": size})
        scores = defaultdict(list)
        for run in range(runs):
            own, notes = scores_in(game.in_world(run), run)
            own["another run's notes"] = score_with_notes(game, size, run + 1, notes)
            for player, score in own.items():
                scores[player].append(score)
        random, perfect = fmean(scores["random"]), fmean(scores["perfect"])
        ways = [f"{(fmean(scores[column]) - random) / (perfect - random):.2f}" for column in columns]
        print(f"| `{name}` | {random:.2f} | {perfect:.2f} | {' | '.join(ways)} |", flush=True)


def through_the_loop(name, runs, size, learners):
    experiment = {
        "runs": runs,
        "games": [{"name": name, "options": {"size": size}}],
        "learners": learners,
        "model": "scripted/reader",
        "schedule": {"eval_every": 30, "eval_episodes": len(HELD_OUT)},
    }
    with tempfile.TemporaryDirectory() as folder:
        return selfgym.run(experiment, folder, report=False).stats.row(0, named=True)


def print_loop(runs, size):
    print("| world | `learnable` | `exposed` | `gain` | `share` |\n|---|--:|--:|--:|--:|")
    for name in WORLDS:
        row = through_the_loop(name, runs, size, ["ideal"])
        gains = " | ".join(f"{row[key]:.2f}" for key in ("learnable", "exposed", "gain"))
        share = f"{row['share']:.3f} ({row['share_low']:.3f} to {row['share_high']:.3f})"
        print(f"| `{name}` | {gains} | {share} |", flush=True)


def print_time(_, size):
    """The time that the figures of 10 runs of three learners take."""
    seconds = defaultdict(float)
    measure = IdealPlayer.gains

    async def timed(*arguments):
        """Nothing else may run meanwhile, so the pauses for other work are stepped over."""
        started, work = time.perf_counter(), measure(*arguments)
        try:
            while True:
                work.send(None)
        except StopIteration as done:
            seconds[name] += time.perf_counter() - started
            return done.value

    with mock.patch.object(IdealPlayer, "gains", timed):
        for name in WORLDS:
            through_the_loop(name, 10, size, ["ideal", "frozen", "history"])
            print(f"{name}: {seconds[name]:.1f} s", flush=True)


if __name__ == "__main__":
    tables = {"curves": print_curves, "loop": print_loop, "time": print_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--size", default="normal")
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.runs, arguments.size)
        print()
