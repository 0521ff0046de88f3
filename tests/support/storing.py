"""Makes the runs that pin today's format: PYTHONPATH=tests python -m support.storing

Runs that are stored already are never written again.
"""

import gzip
import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing, suppress
from itertools import count
from pathlib import Path

import selfgym as library
from selfgym.store.schema import DATABASE, FORMAT_VERSION
from support.cli import selfgym
from support.runs import run
from support.server import Raw, Server
from support.shops import SHOP
from support.soaked_runs import RUNS
from support.stored import (
    EXPERIMENTS,
    FORMAT_3,
    SEVERAL_CONDITIONS,
    SINCE_FORMAT_2,
    STORED,
    TABLES,
    UNFINISHED_BUDGET,
    decisions,
    experiment_file,
    figures,
    play_later,
    respond,
    table_digest,
    verdicts,
)

# The exit status of each, and the call at which the server stops an unfinished one.
_ENDS = {"conversations": (0, None), "gate": (3, 150), "improve": (0, 250)}


def _play_command(name):
    kind = name.removeprefix("unfinished-")
    (write_experiment, answer), (status, stop), calls = RUNS[kind], _ENDS[kind], count()
    stop = None if name == kind else stop
    with Server(lambda body: Raw(401, "No.") if stop and next(calls) >= stop else answer(body)) as server:
        words = write_experiment(server)
        if kind == "conversations":  # The folder must not name this checkout.
            shutil.copy(SHOP.rpartition(":")[0], "shop.py")
            words += ["--set", "tasks.sources=shop.py:Shop"]
        selfgym(*words, "--out", "run", "--no-report", status=1 if stop else status)


def _play(name):
    if name in SINCE_FORMAT_2:
        return SINCE_FORMAT_2[name]()
    if name not in EXPERIMENTS:
        return _play_command(name)
    with Server(respond) as server:
        changes = {"budget": UNFINISHED_BUDGET} if name == "unfinished" else {}
        with suppress(library.RunStopped):
            run(experiment_file(name, server, Path(), **changes), "run")
        return play_later(name, server, "run")


def _store(name, stem):
    _play(name)
    with closing(sqlite3.connect(Path("run", DATABASE), isolation_level=None)) as database:
        # All of these name the temporary folder.
        database.execute("""UPDATE meta SET value = '[".."]' WHERE key = 'folders'""")
        database.execute("UPDATE meta SET value = json_set(value, '$.command', '') WHERE key = 'heartbeat'")
        folder = f"{Path.cwd()}/"
        database.execute("UPDATE meta SET value = replace(value, ?1, '') WHERE instr(value, ?1)", [folder])
        database.execute("VACUUM")
    data = Path("run", DATABASE).read_bytes()
    assert str(Path.cwd()).encode() not in data
    Path("run/improved.patch").unlink(missing_ok=True)  # Only the database is kept.
    found = library.load("run")
    assert found.complete != name.startswith("unfinished")
    tables = {table: getattr(found, table) for table in (*TABLES, "checks", "skills")}
    expected = {
        "tables": {table: [t.columns, table_digest(t, t.columns)] for table, t in tables.items()},
        "stats": verdicts(found),
    }
    if name in ("gate", "improve"):
        expected["decisions"] = decisions(found.folder)
    if name.removeprefix("unfinished-") not in SEVERAL_CONDITIONS:  # These two need a single condition.
        ids = sorted(set(found.updates["parent"]))
        expected["texts"] = {id_: found.snapshot(id_).text for id_ in ids}
        expected["figures"] = {key: [t.columns, t.rows()] for key, t in figures(found.folder).items()}
    stem.with_suffix(".sqlite.gz").write_bytes(gzip.compress(data))
    stem.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def main():
    for name in FORMAT_3:
        stem = STORED / f"format-{FORMAT_VERSION}-{name}"
        if not stem.with_suffix(".json").exists():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                _store(name, stem)


if __name__ == "__main__":
    main()
