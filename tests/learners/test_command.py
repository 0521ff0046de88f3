"""A learner that is a program can read neither the answers nor the run."""

import shutil
import subprocess

import pytest
from support.learning import Student, lesson
from support.runs import run
from support.server import Server

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("out", ["runs/now", "."])
def test_a_command_finds_no_answer_and_keeps_all_else(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("The user's notes.")
    (tmp_path / "learn.sh").write_text(
        "{ cat notes.txt *.jsonl backup/* runs/*/run.sqlite* run.sqlite* /proc/*/cwd/q.jsonl; "
        'git show :q.jsonl; cat .git/lfs/objects/*; } > "$1/system.md" 2> /dev/null\n'
        'echo KEY=1 > "$1/.env"; echo done > written.txt'
    )
    with Server(Student()) as server:
        run(lesson(tmp_path, server, ["frozen"], test=3), tmp_path / "runs/earlier")
        (tmp_path / "backup").mkdir()
        shutil.copy(tmp_path / "q.jsonl", tmp_path / "backup/old.txt")
        for command in (["init"], ["add", "q.jsonl"]):
            subprocess.run(["git", *command], check=True, capture_output=True)
        shutil.copytree(tmp_path / "backup", tmp_path / ".git/lfs/objects")
        learner = {"name": "command", "command": "sh learn.sh"}
        result = run(lesson(tmp_path, server, [learner], test=3), tmp_path / out)
    assert dict(result.snapshot("command@last")) == {"system.md": b"The user's notes."}
    assert (tmp_path / "written.txt").exists()
