"""`check` and `plan` take the files that `ab` takes."""

import json

import pytest
from support.cli import selfgym
from support.learning import questions
from support.runs import written


@pytest.mark.parametrize("more", [{}, {"decide": {"worth": 0.1}}])
def test_a_file_without_a_learner_is_checked_and_planned_but_not_run(tmp_path, more):
    tasks = {"sources": [str(questions(tmp_path / "q.jsonl", 7))]}
    file = written({"model": "scripted/reference", "tasks": tasks, **more}, tmp_path / "ab.toml")
    assert "7 of 7 tasks passed" in selfgym("check", file).stdout
    planned = selfgym("plan", file)
    assert "planned for `selfgym ab`" in planned.stderr
    assert "7 episodes" in planned.stdout
    assert "no learner" in selfgym("run", file, "--out", tmp_path / "out", status=2).stderr


def test_a_file_of_games_without_a_learner_is_planned(tmp_path):
    file = written({"model": "scripted/random", "games": ["trust"]}, tmp_path / "ab.toml")
    assert "planned for `selfgym ab`" in selfgym("plan", file).stderr
    assert "`selfgym ab`" not in selfgym("plan", file, "--learner", "history").stderr


def test_evals_that_only_a_judge_can_grade_are_counted(tmp_path):
    evals = [{"id": n, "prompt": f"Write memo {n}.", "expectations": ["Is short"]} for n in range(3)]
    (tmp_path / "evals.json").write_text(json.dumps({"skill_name": "memo", "evals": evals}))
    printed = selfgym("check", tmp_path / "evals.json").stdout
    assert "0 of 0" not in printed
    assert "All 3 were read" in printed
