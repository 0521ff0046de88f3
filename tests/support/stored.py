"""The runs that pin a stored format. A stand-in behind the loopback server played them, not a model.

support/storing.py makes them.
"""

import gzip
import hashlib
import json
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import selfgym as library
from selfgym.analysis.compare.snapshots import later_evaluations, tip_effects, transfer_matrix
from selfgym.analysis.decisions import search_in
from selfgym.analysis.gate import read_gate
from selfgym.analysis.improve import improve_result
from selfgym.analysis.load.run_folder import read_run
from selfgym.analysis.metrics.costs import cost_totals
from selfgym.store.reader import read_conditions
from selfgym.store.schema import DATABASE
from support.agents import NOTE_KEEPER, with_agent
from support.cli import selfgym
from support.learning import Student, questions, skill
from support.players import LESSON, clerk, code_questions, last_of, page_of, system_of, wanderer
from support.questions import write_rows
from support.runs import games, run, written
from support.server import Server
from support.terminal import make_task, typing
from support.tiny import tiny_model

STORED = Path(__file__).parents[1] / "product" / "stored"
TABLES = ("episodes", "steps", "calls", "updates")
SHORT_TRUST = {"name": "trust", "options": {"rounds": 3}}
QUESTIONS = {"sources": ["q.jsonl"], "train": 4, "val": 2, "test": 8, "ood": {"shelf": "far"}}
EXPERIMENTS = {
    "games": {
        "games": [SHORT_TRUST],
        "learners": [{"name": "history", "gate": 1}],
        "schedule": {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 2},
    },
    "questions": {
        "tasks": QUESTIONS,
        "learners": ["frozen", "summary"],
        "schedule": {"batch_size": 2, "val_every": 1},
    },
    "later": {
        "games": [SHORT_TRUST, {"name": "trust", "label": "long@trust", "options": {"rounds": 4}}],
        "learners": [{"name": "summary", "gate": 1}],
        "schedule": {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 2},
    },
    "rollouts": {
        "tasks": QUESTIONS | {"test": 4},
        "learners": [{"name": "tfgrpo", "group_size": 2, "gate": 1}, "summary"],
        "schedule": {"batch_size": 2, "val_every": 1, "replay_tasks": 0},
    },
    "weights": {
        "games": [{"name": "trust", "options": {"rounds": 2}}],
        "learners": [{"name": "sft", "feedback": "none", "max_steps": 1, "rank": 1}],
        "schedule": {"explore_episodes": 1, "eval_episodes": 1},
    },
    "unfinished": {
        "games": [SHORT_TRUST],
        "learners": [{"name": "summary", "gate": 1}, {"name": "tfgrpo", "group_size": 2}],
        "schedule": {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 2},
    },
}
# What was played on a run's snapshots afterwards. The other model's name holds an "@" on purpose.
OTHER_MODEL = ("--model", "openai/other@2")
LATER_COMMANDS = {
    "later": [
        ("tips", "summary/trust/0"),
        ("transfer", "summary"),
        ("transfer", "summary", *OTHER_MODEL),
        ("snapshot eval", "summary/trust"),
        ("snapshot eval", "summary/trust/1@1", *OTHER_MODEL),
    ],
    "rollouts": [("transfer", "summary@best"), ("snapshot eval", "summary@best", "--view", "ood")],
}
# The unfinished run is stopped by this budget, in the middle of episodes and updates.
UNFINISHED_BUDGET = {"tokens": 22_000}


def respond(body):
    prompt = last_of(body)
    if "You get one question" in system_of(body):
        return clerk(body)
    if "You mark one reply" in system_of(body):
        return "Verdict: correct" if "Answer: ZX" in prompt else "Verdict: incorrect"
    if system_of(body):
        return wanderer(body)
    if prompt.startswith("Summarise one attempt"):
        return f"The agent tried something, number {zlib.crc32(prompt.encode()) % 10}."
    if prompt.startswith(("An agent made several attempts", "These are the lessons")):
        return json.dumps({"operations": [{"op": "add", "text": LESSON}]})
    return page_of(body, LESSON)


def experiment_file(name, server, folder, runs=2, **changes):
    code_questions(folder / "q.jsonl", 20)
    model = {"name": "openai/mock", "base_url": server.url, "price": {"input": 1, "output": 4}}
    experiment = EXPERIMENTS[name] | {"runs": runs, "model": model} | changes
    if name == "rollouts":
        experiment["judge"] = model | {"name": "openai/judge"}
    if name == "weights":
        tiny_model(folder / "tiny")
        experiment["model"] = {"name": "local/tiny", "decoder": "short"}
    return written(experiment, folder / "experiment.toml")


def play_later(name, server, out):
    for command, *arguments in LATER_COMMANDS.get(name, ()):
        selfgym(*command.split(), out, *arguments, "--episodes", 2, "--base-url", server.url)


def unpacked(name, folder, version=1):
    """Puts a stored run into `folder`, and returns what it must read as."""
    stem = STORED / f"format-{version}-{name}"
    folder.mkdir(exist_ok=True)
    (folder / DATABASE).write_bytes(gzip.decompress(stem.with_suffix(".sqlite.gz").read_bytes()))
    return json.loads(stem.with_suffix(".json").read_text())


def table_digest(frame, columns):
    return hashlib.sha256(json.dumps(frame.select(columns).rows()).encode()).hexdigest()


def figures(folder):
    """Every table of figures that is computed from a run folder."""
    results = read_run(folder)
    return {
        "stats": library.load(folder).stats,
        "costs": cost_totals(results),
        "tips": tip_effects(results),
        "transfer": transfer_matrix(results),
        "later evaluations": later_evaluations(results),
    }


def verdicts(found):
    """A search that has not reached its confirmation has none."""
    columns = ("learner", "view", "gain", "gain_low", "verdict")
    return found.stats.select(columns).rows() if found.stats.height else []


def decisions(folder):
    """What a gate has found for each skill, or a search for its candidates."""
    with read_conditions(folder) as readers:
        searches = filter(None, (search_in(reader, readers) for reader in readers))
        found = list(map(improve_result, searches)) or read_gate(folder).skills
    fields = ("name", "verdict", "passed", "reason", "episodes", "broken", "sealed", "ending", "proposals")
    rows = [{key: value for key, value in vars(each).items() if key in fields} for each in found]
    return json.loads(json.dumps(rows))


def assert_reads_as_released(folder, expected):
    found = library.load(folder)
    for table, (columns, digest) in expected["tables"].items():
        assert table_digest(getattr(found, table), columns) == digest, table
    assert verdicts(found) == [pytest.approx(tuple(row)) for row in expected["stats"]]
    assert {id_: found.snapshot(id_).text for id_ in expected.get("texts", {})} == expected.get("texts", {})
    assert "decisions" not in expected or decisions(folder) == expected["decisions"]
    computed = figures(folder) if "figures" in expected else {}
    for name, (columns, rows) in expected.get("figures", {}).items():
        assert computed[name].select(columns).rows() == [pytest.approx(tuple(row)) for row in rows], name


def _play_decided_sweep():
    world = {"name": "suppliers", "options": {"size": "tiny"}}
    experiment = games(games=[world], learners=["ideal", "retrieval"], decide={"worth": 0.8})
    experiment["model"] = [{"name": "scripted/reader"}, {"name": "scripted/random"}]
    run(written(experiment, Path("experiment.toml")), "run")


def _play_sweep():
    experiment = games(games=[SHORT_TRUST], runs=2)
    experiment["model"] = [{"name": "scripted/reference"}, {"name": "scripted/random"}]
    run(written(experiment, Path("experiment.toml")), "run")


def _play_sequential():
    world = {"name": "suppliers", "options": {"size": "tiny"}}
    experiment = games(games=[world], learners=["ideal"], decide={"worth": 0.8})
    run(written(experiment | {"model": {"name": "scripted/reader"}}, Path("experiment.toml")), "run")


def _play_ab(accuracies=(0.9,)):
    questions(Path("q.jsonl"), 100)
    with Server(Student()) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        file = written({"model": model, "tasks": {"sources": ["q.jsonl"]}}, Path("experiment.toml"))
        for accuracy in accuracies:
            Path("b.md").write_text(skill(accuracy))
            library.ab(file, "none", "b.md", "run", worth=0.2, report=False)


def typist(body):
    """It looks around, and then finishes a task only if it has been taught to."""
    if not system_of(body):
        return page_of(body, "Finish with touch.")
    return typing(["ls", "touch done" if "Finish with touch." in system_of(body) else "pwd"])(body)


def terminal_file(server, folder, **changes):
    for name in "abcdef":
        make_task(folder / "tasks" / name)
    experiment = {
        "model": {"name": "openai/mock", "base_url": server.url},
        "learners": ["summary"],
        "tasks": {"sources": ["tasks"], "train": 2, "val": 1, "test": 3},
    }
    return written(experiment | changes, folder / "experiment.toml")


def _play_terminal(**changes):
    with Server(typist) as server, suppress(library.RunStopped):
        run(terminal_file(server, Path(), **changes), "run")


def _play_outside_agent():
    with Server(clerk) as server:
        run(written(with_agent(Path(), NOTE_KEEPER, server), Path("experiment.toml")), "run")


def file_with_twins(folder, **changes):
    """Release 2 parted these twins, and kept the repeats, the last of which conflict."""
    rows = [{"id": n, "question": f"Item {n % 8}{' ' * (n % 3 == 0)}?", "answer": n % 8} for n in range(24)]
    write_rows(folder / "q.jsonl", [*rows, {"id": 24, "question": "Item 1?", "answer": 9}])
    experiment = {"learners": ["frozen"], "model": "scripted/reference", "tasks": {"sources": ["q.jsonl"]}}
    return written(experiment | changes, folder / "experiment.toml")


# Format 1 could hold none of these. Each plays into "run" in the current folder.
SINCE_FORMAT_2 = {
    "sweep": _play_sweep,
    "sequential": _play_sequential,
    "decided": _play_decided_sweep,
    "ab": _play_ab,
    "candidates": partial(_play_ab, (0.9, 0.1, 0.7)),
    "twins": lambda: run(file_with_twins(Path()), "run"),
    "agent": _play_outside_agent,
    "terminal": _play_terminal,
    "unfinished-terminal": partial(_play_terminal, budget={"tokens": 6_000}),
}
FOLDERS = [*((1, name) for name in EXPERIMENTS), *((2, name) for name in (*EXPERIMENTS, *SINCE_FORMAT_2))]
SEVERAL_CONDITIONS = ("sweep", "decided", "candidates", "gate", "improve")
FORMAT_3 = (
    *("later", "questions", "unfinished", "ab", "agent", "terminal", "conversations"),
    *("gate", "unfinished-gate", "improve", "unfinished-improve"),
)
FOLDERS += [(3, name) for name in FORMAT_3]
