"""A folder of an earlier format is left alone by readers, and is converted all or nothing by a writer."""

import itertools
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.cli import command, selfgym
from support.server import Server
from support.stored import FOLDERS, assert_reads_as_released, questions, skill, unpacked

from selfgym import InputError, ab
from selfgym.store.folder import RunFolder


def format_of(folder):
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize(("version", "name"), [each for each in FOLDERS if each[0] < 3])
def test_a_migrated_folder_reads_as_before(tmp_path, version, name):
    expected = unpacked(name, tmp_path, version)
    with RunFolder(tmp_path):
        pass
    assert format_of(tmp_path) == 3
    assert_reads_as_released(tmp_path, expected)


@pytest.mark.sandbox
@pytest.mark.parametrize("version", [1, 2])
def test_reading_changes_nothing_and_works_on_a_read_only_disk(tmp_path, version):
    unpacked("later", tmp_path, version)
    before = (tmp_path / "run.sqlite").read_bytes()
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path, tmp_path]
    for arguments in (("stats", tmp_path, "--json"), ("export", tmp_path, "prompts")):
        done = subprocess.run([*read_only, *command(*arguments)], capture_output=True, text=True)
        assert done.stdout == selfgym(*arguments).stdout, done.stderr
    assert {json.loads(line)["messages"] is None for line in done.stdout.splitlines()} == {version == 1}
    assert (tmp_path / "run.sqlite").read_bytes() == before


# This opens the folder to write, in one child process for each number that it reads. The child is killed
# as it begins its statement of that number. Those that only read do not count.
KILLER = """
import os, signal, sqlite3, sys
from pathlib import Path
from selfgym.store.folder import RunFolder

def connect(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # Unfinished changes then reach the disk.
    statements = iter(range(fatal))
    connection.set_trace_callback(
        lambda sql: not sql.startswith(("SELECT", "--")) and next(statements, None) is None
        and os.kill(os.getpid(), signal.SIGKILL))
    return connection

sqlite3.connect = connect
for fatal in map(int, sys.stdin):
    if not os.fork():
        with RunFolder(Path(sys.argv[1], str(fatal))):
            pass
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("version", "name"), [(1, "games"), (2, "ab")])
def test_a_migration_that_is_killed_at_any_statement_leaves_a_folder_that_opens(tmp_path, version, name):
    def contents_once_migrated(folder):
        with RunFolder(folder):
            pass
        with closing(sqlite3.connect(folder / "run.sqlite")) as database:
            return list(database.iterdump())

    expected = unpacked(name, tmp_path / "calm", version)
    calm = contents_once_migrated(tmp_path / "calm")
    formats = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER, tmp_path], **pipes) as killer:
        for fatal in itertools.count():
            unpacked(name, folder := tmp_path / str(fatal), version)
            print(fatal, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            if status == 0:
                break
            assert status == -signal.SIGKILL
            if fatal % 50 == 0:
                assert_reads_as_released(folder, expected)
            formats.append(format_of(folder))
            assert contents_once_migrated(folder) == calm
    assert formats.count(version) > 30
    assert format_of(folder) == 3


def test_a_comparison_of_release_2_is_not_paid_for_again(tmp_path):
    unpacked("ab", tmp_path / "run", 2)
    questions(tmp_path / "q.jsonl", 100)
    (tmp_path / "b.md").write_text(skill(0.9))
    with Server(lambda _: "Answer: 1") as server:
        model = {"name": "openai/mock", "base_url": server.url}
        experiment = {"model": model, "tasks": {"sources": [tmp_path / "q.jsonl"]}}
        with pytest.raises(InputError, match="has this comparison from release 2"):
            ab(experiment, "none", tmp_path / "b.md", tmp_path / "run", worth=0.2, report=False)
    assert not server.requests
    assert format_of(tmp_path / "run") == 2
