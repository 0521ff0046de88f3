"""What users stored with a release opens whole, and can be finished or extended."""

import re
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from support.cli import selfgym as command
from support.runs import results, run
from support.server import Server
from support.stored import (
    FOLDERS,
    assert_reads_as_released,
    experiment_file,
    respond,
    terminal_file,
    typist,
    unpacked,
)

import selfgym
from selfgym.report.page import write_report


@pytest.mark.parametrize(("version", "name"), FOLDERS)
def test_a_stored_run_opens_whole(tmp_path, version, name):
    assert_reads_as_released(tmp_path, unpacked(name, tmp_path, version))
    write_report([tmp_path], tmp_path / "report.html")


def test_a_stored_run_can_be_extended(tmp_path):
    unpacked(name := "games", out := tmp_path / "run")
    with Server(respond) as server:
        file = experiment_file(name, server, tmp_path, runs=3)
        added = run(file, out).calls.filter(run=2).height
        assert len(server.requests) == added > 0
        new = run(file, tmp_path / "new")
    extended = selfgym.load(out)
    assert extended.episodes.filter(run=2)["episode", "snapshot", "score"].equals(
        new.episodes.filter(run=2)["episode", "snapshot", "score"]
    )
    assert extended.updates.filter(learner=extended.updates["learner"][-1])["version"].unique().to_list() == [
        1,
        2,
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_on_an_earlier_prompt_takes_no_more_episodes_but_can_be_regraded(tmp_path, version):
    expected = unpacked("questions", out := tmp_path / "run", version)
    with Server(respond) as server:
        with pytest.raises(selfgym.InputError, match="prompt version was 1"):
            run(experiment_file("questions", server, tmp_path, runs=3), out)
        assert_reads_as_released(out, expected)
        assert selfgym.regrade(out).stats["gain"].to_list() == [row[2] for row in expected["stats"]]
        refusal = command("snapshot", "eval", out, "summary", "--base-url", server.url, status=2).stderr
        assert "prompt version was 1" in refusal
        assert not server.requests


def test_a_stored_run_of_ace_goes_on_only_with_the_size_of_playbook_that_it_had(tmp_path):
    unpacked("games", out := tmp_path / "run", version=2)
    with closing(sqlite3.connect(out / "run.sqlite")) as database, database:  # As if `ace` had played too.
        learner = "json_set(value -> '$.learners.history', '$.name', 'ace')"
        sql = f"UPDATE meta SET value = json_set(value, '$.learners.ace', {learner}) WHERE key = 'identity'"
        database.execute(sql)
    with Server(respond) as server:
        learners = [{"name": "history", "gate": 1}, {"name": "ace", "gate": 1}]
        with pytest.raises(selfgym.InputError, match="max_tokens was 8000"):
            run(experiment_file("games", server, tmp_path, learners=learners), out)
        learners[1]["max_tokens"] = 8_000
        assert run(experiment_file("games", server, tmp_path, learners=learners), out).complete


def test_an_unfinished_run_of_format_2_finishes_as_if_it_had_never_stopped(tmp_path):
    unpacked("unfinished", out := tmp_path / "run", version=2)
    paid = selfgym.load(out).calls.height
    with Server(respond) as server:
        file = experiment_file("unfinished", server, tmp_path)
        assert run(file, out).calls.height == paid + len(server.requests)
        assert results(run(file, tmp_path / "new").folder) == results(out)


@pytest.mark.sandbox
def test_unfinished_terminal_tasks_of_format_2_finish_and_keep_what_was_paid_for(tmp_path):
    unpacked("unfinished-terminal", out := tmp_path / "run", version=2)
    before = selfgym.load(out)
    stood, paid = before.episodes.drop_nulls("score").rows(), before.calls.height
    with Server(typist) as server:
        after = run(terminal_file(server, tmp_path), out)
    assert after.complete
    assert set(stood) < set(after.episodes.rows())
    assert after.calls.height == paid + len(server.requests)
    assert after.episodes.filter(view="test")["score"].to_list() == [0, 0, 0, 1, 1, 1]


def test_an_unfinished_stored_run_finishes_and_says_where_a_newer_learner_took_over(tmp_path):
    unpacked("unfinished", out := tmp_path / "run")
    before = selfgym.load(out)
    stood = [before.episodes.drop_nulls("score"), before.updates.drop_nulls("proposed")]
    paid = before.calls
    with Server(respond) as server:
        after = run(experiment_file("unfinished", server, tmp_path), out)
    assert after.complete
    for old, new in zip(stood, (after.episodes, after.updates), strict=True):
        assert set(old.rows()) < set(new.rows())
    assert after.calls.height == paid.height + len(server.requests)
    assert after.episodes.drop_nulls("score").select((pl.col("calls") == pl.col("steps")).all()).item()
    printed = " ".join(command("stats", out).stdout.split())
    assert re.search(r"Version 2 of tfgrpo took over from updates? \d", printed)
