"""Kills runs at random moments while one call in five fails, and compares them with calm runs.

Each experiment is a function that writes its files into the current folder, and returns the command's words.
The players behind the server are scripted, and give the same reply to the same prompt.
"""

import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import polars as pl

import selfgym as library
from support.agents import NOTE_KEEPER, with_agent
from support.cli import selfgym
from support.learning import Student, lesson, questions, skill, writer
from support.players import clerk, code_questions, order_from_anyone, wanderer
from support.runs import counted_episodes, games, started, tasks, written
from support.server import Raw, Server
from support.stored import respond as play_and_learn

PATIENT = {"concurrency": 4, "retries": 30}


def _run(experiment):
    models = experiment["model"] if isinstance(experiment["model"], list) else [experiment["model"]]
    for model in models:
        model.update(PATIENT)
    return ["run", written(experiment, Path("experiment.toml"))]


def _games(server):
    return _run(games(server, games=["trust", "snake"], learners=["history", "summary", "retrieval"]))


def _worlds(server):
    world = {"name": "suppliers", "options": {"size": "tiny", "change_at": 2}}
    return _run(games(server, games=[world], learners=["ideal", "summary"]))


def _gate(server):
    learners = [{"name": "tfgrpo", "group_size": 2, "gate": 1}, {"name": "summary", "gate": 1}]
    source = code_questions(Path("q.jsonl")).absolute()
    return _run(tasks(source, server, learners=learners, schedule={"val_every": 1}))


def _sweep(server):
    experiment = games(server, sweep={"schedule.batch_size": [1, 2]})
    models = [experiment["model"] | {"name": f"openai/{name}"} for name in ("small", "large")]
    return _run(experiment | {"model": models})


def _decide(server):
    learners = [writer("good", skill(0.9)), writer("idle", "Keep going.")]
    return _run(lesson(Path.cwd(), server, learners, test=150, decide={"worth": 0.2}))


def _ab(server):
    Path("a.md").write_text(skill(0.4))
    Path("b.md").write_text(skill(0.8))
    model = {"name": "openai/mock", "base_url": server.url} | PATIENT
    experiment = {"model": model, "tasks": {"sources": [str(questions(Path("q.jsonl"), 200))]}}
    return ["ab", written(experiment, Path("experiment.toml")), "a.md", "b.md", "--worth", 0.2]


def _outside_agent(server):
    experiment = with_agent(Path.cwd(), NOTE_KEEPER, server, train=4, test=4)
    experiment["schedule"]["batch_size"] = 2
    return _run(experiment)


EXPERIMENTS = {
    "games": (_games, wanderer),
    "worlds": (_worlds, order_from_anyone),
    "tasks with a gate": (_gate, play_and_learn),
    "sweep": (_sweep, wanderer),
    "decide": (_decide, Student()),
    "ab": (_ab, Student()),
    "outside agent": (_outside_agent, clerk),
}


class Unsteady:
    """Answers as `respond` does, except that it fails this share of calls."""

    def __init__(self, respond, luck):
        self.failing = 0.0
        self.answered = 0
        self._respond = respond
        self._luck = luck

    def __call__(self, body):
        if self._luck.random() < self.failing:
            return Raw(self._luck.choice([429, 500, 503]), "Try again.", {"retry-after-ms": "1"})
        self.answered += 1
        return self._respond(body)


def outcome(folder, with_costs=True):
    """The episodes, steps, snapshots, decisions and verdicts of a folder, by name."""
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
    return {name: table.drop(left_out).rows(named=True) for name, table in tables.items()} | {"looks": looks}


def soak(name, seed, kills):
    """Plays in the current folder. Returns how often the run was killed, which is less if it ended first."""
    luck = random.Random(f"{name} {seed}")
    write_experiment, respond = EXPERIMENTS[name]
    unsteady = Unsteady(respond, random.Random(seed))
    with Server(unsteady, keep=False) as server:
        words = [*write_experiment(server), "--set", f"seed={seed}", "--no-report"]
        with started(*words, "--out", "calm") as process:
            errors = process.communicate()[1]
        assert "Traceback" not in errors, errors
        status, needed = process.returncode, unsteady.answered
        assert status in (0, 3, 4), errors  # The last two are verdicts of `ab`.
        unsteady.failing = 0.2
        killed = 0
        while killed < kills and _kill_once([*words, "--out", "soaked"], unsteady, needed / kills, luck):
            killed += 1
        selfgym(*words, "--out", "soaked", status=status)
    # An outside agent starts a killed episode again, and what the first attempt has cost stays in the bill.
    with_costs = name != "outside agent"
    calm, soaked = outcome("calm", with_costs), outcome("soaked", with_costs)
    assert calm["episodes"]
    for table in calm:
        assert soaked[table] == calm[table], f"The {table} of {name} differ, with seed {seed}."
    return killed


def _kill_once(words, unsteady, mean_calls, luck):
    """Returns False if the run ended first. The short wait lets a kill fall between calls as well."""
    target = unsteady.answered + luck.randint(1, max(1, round(1.5 * mean_calls)))
    # Some kills come by the clock, and so also hit a run that is still opening or replaying its folder.
    deadline = time.monotonic() + (luck.uniform(0, 0.5) if luck.random() < 0.2 else 120)
    with started(*words) as process:
        while process.poll() is None and unsteady.answered < target and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(luck.expovariate(300))
        process.kill()
        errors = process.communicate()[1]
    assert "Traceback" not in errors, errors
    return process.returncode < 0
