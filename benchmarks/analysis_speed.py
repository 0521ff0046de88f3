"""CPU time and peak memory of the analysis on a million made-up episodes.

python benchmarks/analysis_speed.py [--episodes 1000000]

Each case runs in a process of its own, and includes its imports and building or reading the input.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from selfgym.analysis.frames import conform
from selfgym.analysis.results import EPISODES, Results
from selfgym.cli.stats import print_results

# Suites, learners, runs and checkpoints. Tasks make up the rest.
SHAPES = {"games": (7, 3, 10, 11), "questions": (1, 1, 5, 2)}


def episodes(shape, count):
    sizes = (*SHAPES[shape], -(-count // np.prod(SHAPES[shape])))
    suite, learner, run, checkpoint, task = np.indices(sizes, dtype=np.int32).reshape(5, -1)
    generator = np.random.default_rng(0)
    score = np.where(generator.random(run.size) < 0.001, np.nan, generator.random(run.size) < 0.5)
    frame = pl.DataFrame({"suite": suite, "learner": learner, "run": run, "checkpoint": checkpoint * 3})
    return frame.with_columns(
        task=pl.format("a-held-out-task/{}", pl.Series(task + run * sizes[-1] * (shape == "games"))),
        score=pl.Series(score).fill_nan(None),
        view=pl.lit("test"),
    )


def measure(name, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    print(f"{name:<36}{cpu:5.1f} s CPU {wall:5.1f} s wall {usage.ru_maxrss / 1024:6.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=SHAPES, help=argparse.SUPPRESS)
    parser.add_argument("--write", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        episodes(options.shape, options.episodes).write_csv(options.write)
    elif options.shape:
        print_results(Results(conform(episodes(options.shape, options.episodes), EPISODES)))
    else:
        for shape in SHAPES:
            case = [__file__, "--episodes", str(options.episodes), "--shape", shape]
            measure(f"{shape}: verdicts and printing", *case)
            with tempfile.TemporaryDirectory() as folder:
                table = str(Path(folder, "scores.csv"))
                subprocess.run([sys.executable, *case, "--write", table], check=True)
                measure(f"{shape}: selfgym stats on a CSV", "-m", "selfgym", "stats", table)


if __name__ == "__main__":
    main()
