"""The runs that pin a stored format. A stand-in behind the loopback server played them, not a model.

After raising FORMAT_VERSION, add that format's with: PYTHONPATH=tests python -m support.stored
"""

import gzip
import hashlib
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from selfgym.store.schema import DATABASE, FORMAT_VERSION
from support.players import LESSON, clerk, code_questions, system_of, wanderer
from support.runs import run, written
from support.server import Server

STORED = Path(__file__).parents[1] / "product" / "stored"
TABLES = ("episodes", "steps", "calls", "updates")
EXPERIMENTS = {
    "games": {
        "games": [{"name": "trust", "options": {"rounds": 3}}],
        "learners": [{"name": "history", "gate": 1}],
        "schedule": {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 2},
    },
    "questions": {
        "tasks": {"sources": ["q.jsonl"], "train": 4, "val": 2, "test": 8, "ood": {"shelf": "far"}},
        "learners": ["frozen", "summary"],
        "schedule": {"batch_size": 2, "val_every": 1},
    },
}


def respond(body):
    if "You get one question" in system_of(body):
        return clerk(body)
    return wanderer(body) if system_of(body) else f"Retain:\n- {LESSON}"


def experiment_file(name, server, folder, runs=2):
    code_questions(folder / "q.jsonl", 20)
    model = {"name": "openai/mock", "base_url": server.url, "price": {"input": 1, "output": 4}}
    return written(EXPERIMENTS[name] | {"runs": runs, "model": model}, folder / "experiment.toml")


def table_digest(frame, columns):
    return hashlib.sha256(json.dumps(frame.select(columns).rows()).encode()).hexdigest()


def main():
    for name in EXPERIMENTS:
        with tempfile.TemporaryDirectory() as folder, Server(respond) as server:
            found = run(experiment_file(name, server, Path(folder)), Path(folder, "run"))
            tables = {table: getattr(found, table) for table in TABLES}
            expected = {
                "tables": {table: [t.columns, table_digest(t, t.columns)] for table, t in tables.items()},
                "stats": found.stats.select("learner", "view", "gain", "gain_low", "verdict").rows(),
                "texts": {id_: found.snapshot(id_).text for id_ in sorted(set(found.episodes["snapshot"]))},
            }
            with closing(sqlite3.connect(found.folder / DATABASE, isolation_level=None)) as database:
                database.executescript("""UPDATE meta SET value = '[".."]' WHERE key = 'homes'; VACUUM""")
            stem = f"format-{FORMAT_VERSION}-{name}"
            (STORED / f"{stem}.sqlite.gz").write_bytes(gzip.compress((found.folder / DATABASE).read_bytes()))
            (STORED / f"{stem}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
