"""Small experiments, and what tests ask of their folders."""

import subprocess
import time

import polars as pl

import selfgym as library
from selfgym.analysis.findings import summary_rows
from selfgym.analysis.load.run_folder import read_run
from selfgym.analysis.load.sources import read_all
from support.cli import command
from support.forked import Forked

RESULT = ["episode", "snapshot", "score", "status", "steps", "input_tokens", "output_tokens", "calls"]


def games(server=None, **changes):
    model = {"name": "openai/mock", "base_url": server.url} if server else {"name": "scripted/random"}
    schedule = {"explore_episodes": 4, "eval_every": 2, "eval_episodes": 2}
    base = {"games": ["trust"], "learners": ["history"], "model": model, "schedule": schedule}
    return _merged(base, changes)


def tasks(source, server=None, **changes):
    model = {"name": "openai/mock", "base_url": server.url} if server else {"name": "scripted/reference"}
    sizes = {"sources": [str(source)], "train": 8, "val": 4, "test": 20}
    base = {"learners": ["frozen"], "model": model, "tasks": sizes, "schedule": {"batch_size": 4}}
    return _merged(base, changes)


def _merged(base, changes):
    return base | {
        key: base[key] | value if isinstance(base.get(key), dict) else value for key, value in changes.items()
    }


def run(experiment, out):
    return library.run(experiment, out, report=False)


def written(experiment, path):
    import tomli_w

    path.write_text(tomli_w.dumps(experiment))
    return path


def results(folder):
    """All that must not depend on how a run was scheduled or interrupted."""
    found = library.load(folder)
    updates = found.updates.select("run", "suite", "learner", "update", "snapshot", "status", "calls")
    episodes = counted_episodes(found)
    return (
        episodes.select(RESULT).rows(),
        found.steps.join(episodes, "episode", "semi", maintain_order="left").rows(),
        updates.rows(),
    )


def counted_episodes(found):
    """Without the halves of pairs that were played again."""
    return found.episodes.filter(pl.col("kind") != "replaced")


def conclusions(folder):
    """The results, the best snapshots and the statistics, without the time that was taken."""
    stats = library.load(folder).stats
    best = read_run(folder, steps=False).best.sort("run", "suite", "learner")
    return results(folder), best.rows(), stats.drop(pl.selectors.contains("seconds")).rows()


def read_results(path):
    """The results in a folder or a table that holds one condition."""
    [only] = read_all([path])
    return only


def summarize(only):
    return summary_rows([only])


def stat(found, **keys):
    return found.stats.filter(**{"view": "test", **keys}).row(0, named=True)


def started(*arguments):
    return Forked(arguments)


def piped(*arguments, **options):
    """Starts a new Python, whose output can be read while it runs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command(*arguments), **pipes, **options)


def until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        assert process is None or process.poll() is None or condition(), process.communicate()
        time.sleep(0.005)
