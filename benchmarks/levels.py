"""The random and reference levels of the games, and what they cost in CPU time.

python benchmarks/levels.py [--seeds N] [GAME ...]
"""

import argparse
import statistics
import time
from pathlib import Path

from selfgym.core.rng import Rng
from selfgym.games.base import MODES, briefing_of
from selfgym.games.registry import GAMES, load_game


def episode(factory, mode, seed, player):
    """The score, the steps, and the CPU seconds of the game and of the player."""
    started, thinking = time.process_time(), 0.0
    game, rng, seen = factory.game(seed, mode), Rng(seed, "player"), []
    briefing_of(game)
    while not game.done:
        seen.append(game.observe())
        before = time.process_time()
        action = game.random_action(rng) if player == "random" else game.reference(seen, mode)
        thinking += time.process_time() - before
        game.step(action)
    return game.score, game.steps, time.process_time() - started - thinking, thinking


def level(scores):
    return f"{statistics.fmean(scores):.3f} ± {statistics.stdev(scores) / len(scores) ** 0.5:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    print("| game | mode | random | reference | game, ms a step | reference, ms an episode (slowest) |")
    print("|---|---|---|---|---|---|")
    for name in arguments.games:
        factory = load_game(name, Path(), "GAME")
        for mode in MODES:
            played = {
                player: [episode(factory, mode, seed, player) for seed in range(arguments.seeds)]
                for player in ("random", "reference")
            }
            scores, steps, playing, thinking = zip(*played["reference"], strict=True)
            print(
                f"| `{name}` | {mode} | {level([score for score, *_ in played['random']])} | {level(scores)} "
                f"| {1000 * sum(playing) / sum(steps):.2f} "
                f"| {1000 * statistics.fmean(thinking):.0f} ({1000 * max(thinking):.0f}) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
