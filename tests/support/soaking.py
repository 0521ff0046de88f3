"""Kills runs at random moments while one call in five fails, and compares them with calm runs."""

import ctypes
import json
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl
import psutil

import selfgym as library
from support.containers import containers_of
from support.runs import counted_episodes, started, until
from support.server import Raw, Server
from support.soaked_runs import RUNS

_SET_CHILD_SUBREAPER = 36


class Unsteady:
    """Answers as `respond` does, except that it fails this share of calls."""

    def __init__(self, respond, luck):
        self.failing = 0.0
        self.answered_at = []
        self._respond = respond
        self._luck = luck

    def __call__(self, body):
        if self._luck.random() < self.failing:
            return Raw(self._luck.choice([429, 500, 503]), "Try again.", {"retry-after-ms": "1"})
        self.answered_at.append(time.monotonic())
        return self._respond(body)


def outcome(folder, printed="", with_costs=True):
    """The episodes, steps, snapshots, decisions, verdicts and patch of a folder, by name."""
    found = library.load(folder)
    left_out = pl.selectors.contains("seconds")
    if not with_costs:
        left_out |= pl.selectors.contains("tokens", "calls", "usd", "payback")
    episodes = counted_episodes(found)
    steps = found.steps.join(episodes, "episode", "semi", maintain_order="left")
    tables = {"episodes": episodes, "steps": steps, "updates": found.updates, "stats": found.stats}
    with closing(sqlite3.connect(Path(folder, "run.sqlite"))) as database:
        looks = database.execute(
            "SELECT condition, suite, learner, view, look, next_units FROM looks ORDER BY 1, 2, 3, 4, id"
        ).fetchall()
    return {name: table.drop(left_out).rows(named=True) for name, table in tables.items()} | {
        "looks": looks,
        "patches": [path.read_text() for path in Path(folder).glob("*.patch")],
        "answers": _without_bill(json.loads(printed.replace(folder, "run"))) if printed[:1] == "{" else None,
    }


def _without_bill(value):
    """A pair that a kill has parted is played again, and both halves stay in the bill."""
    if isinstance(value, dict):
        return {key: _without_bill(item) for key, item in value.items() if key not in ("episodes", "usd")}
    return list(map(_without_bill, value)) if isinstance(value, list) else value


@contextmanager
def nothing_left_running():
    """Orphans become children of this process meanwhile, so that none can be overlooked."""
    own, libc = psutil.Process(), ctypes.CDLL(None)
    before = set(own.children(recursive=True))

    def have_ended():
        for orphan in set(own.children()) - before:
            with suppress(psutil.TimeoutExpired):
                orphan.wait(0)
        return set(own.children(recursive=True)) <= before

    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
        with suppress(AssertionError):
            until(have_ended, seconds=60)
        assert [each.cmdline() for each in set(own.children(recursive=True)) - before] == []
    finally:
        libc.prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class _Killer:
    """Most kills follow a call. Others fall while a folder is opened and replayed, or after the last call."""

    def __init__(self, words, unsteady, luck):
        self._words, self._unsteady, self._luck = words, unsteady, luck
        self.moments = Counter()
        self.killed = []

    def finish(self, out):
        with started(*self._words, "--out", out) as process:
            began, (printed, errors) = time.monotonic(), process.communicate()
        assert "Traceback" not in errors, errors
        assert process.returncode in (0, 3, 4), errors  # The last two are verdicts.
        calls = self._unsteady.answered_at
        self._calls, self._opening, self._closing = len(calls), calls[0] - began, time.monotonic() - calls[-1]
        return process.returncode, printed

    def kill_once(self, out, kills):
        """Returns False if the run ended first."""
        luck, calls = self._luck, self._unsteady.answered_at
        before = len(calls)
        target = before + luck.randint(1, max(1, round(2 * self._calls / kills)))
        opening = luck.uniform(0, 1.5 * self._opening) if luck.random() < 0.2 else 120
        closing = luck.uniform(0, self._closing)

        def is_due():
            is_quiet = len(calls) > 2 * self._calls and time.monotonic() > max(calls[-1], began) + closing
            return len(calls) >= target or time.monotonic() > began + opening or is_quiet

        with started(*self._words, "--out", out) as process:
            began = time.monotonic()
            while process.poll() is None and not is_due():
                time.sleep(0.002)
            time.sleep(luck.expovariate(100))  # So it may also fall between calls.
            process.kill()
            errors = process.communicate()[1]
        assert "Traceback" not in errors, errors
        if process.returncode < 0:
            self.killed.append(process.pid)
            self.moments["after a call" if len(calls) > before else "before a call"] += 1
        return process.returncode < 0


def soak(name, seed, kills):
    """Plays in the current folder. Returns how many kills fell when, which are fewer if it ended first."""
    write_experiment, respond = RUNS[name]
    unsteady = Unsteady(respond, random.Random(seed))
    with Server(unsteady, keep=False) as server:
        words = [*write_experiment(server), "--set", f"seed={seed}", "--no-report"]
        killer = _Killer(words + ["--json"] * (words[0] != "run"), unsteady, random.Random(f"{name} {seed}"))
        status, printed = killer.finish("calm")
        unsteady.failing = 0.2
        with nothing_left_running():
            while len(killer.killed) < kills and killer.kill_once("soaked", kills):
                pass
            last_status, last_printed = killer.finish("soaked")
    assert last_status == status
    assert name != "containers" or not any(map(containers_of, killer.killed))
    # An outside agent starts a killed episode again, and what the first attempt has cost stays in the bill.
    with_costs = name != "outside agent"
    calm, soaked = outcome("calm", printed, with_costs), outcome("soaked", last_printed, with_costs)
    assert calm["episodes"]
    assert all(update["status"] != "failed" for update in calm["updates"]), "The stand-in teaches nothing."
    for table in calm:
        assert soaked[table] == calm[table], f"The {table} of {name} differ, with seed {seed}."
    return killer.moments
