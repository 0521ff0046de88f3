"""CPU time and peak memory of the analysis on a million made-up episodes.

python benchmarks/analysis_speed.py [--episodes 1000000]

Each case is the whole command, in a process of its own.
"""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import measuring
import numpy as np
import polars as pl

import selfgym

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


def write_run(folder, count):
    """A real small run, whose rows are then copied into more runs and more tasks."""
    selfgym.run(
        {"preset": "s3gym", "model": "scripted/random", "learners": ["frozen", "history"]},
        folder,
        report=False,
    )
    tasks = -(-count // (10 * 882))
    with closing(sqlite3.connect(Path(folder, "run.sqlite"))) as database, database:
        database.executescript(f"""
            CREATE TEMP TABLE n AS
                WITH RECURSIVE n(k) AS (SELECT 0 UNION SELECT k + 1 FROM n LIMIT 9999) SELECT k FROM n;
            INSERT INTO rounds SELECT id + 1000 * k, k, chain, learner, suite, view, checkpoint, updates,
                variant, snapshot, model, condition, kind, gate_role, rollout_number, left_out, source,
                other_model, beside FROM rounds, n WHERE k BETWEEN 1 AND 9;
            INSERT INTO planned SELECT k, suite, learner, view, checkpoint, episodes, condition
                FROM planned, n WHERE k BETWEEN 1 AND 9;
            UPDATE planned SET episodes = episodes * {tasks};
            INSERT INTO episodes (round, task, version, status, score, steps, calls, marks)
                SELECT round + 1000 * (k % 10), task || k, version, status, score + k % 3,
                    steps, calls, marks
                FROM episodes, n WHERE k BETWEEN 1 AND {10 * tasks - 1};
        """)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=SHAPES, help=argparse.SUPPRESS)
    parser.add_argument("--write", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write and options.shape:
        episodes(options.shape, options.episodes).write_csv(options.write)
    elif options.write:
        write_run(options.write, options.episodes)
    else:
        cases = {f"a CSV of {shape}": ("scores.csv", "--shape", shape) for shape in SHAPES}
        for title, (name, *flags) in {"a run folder": ("run",), **cases}.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                measuring.python(__file__, "--episodes", options.episodes, "--write", path, *flags)
                print(f"selfgym stats on {title}: {measuring.selfgym('stats', path)}")


if __name__ == "__main__":
    main()
