"""What users stored with a release opens whole, and can be finished or extended."""

import sqlite3
import tomllib
from contextlib import closing

import pytest
from support.cli import selfgym as command
from support.runs import results, run
from support.server import Server
from support.soaked_runs import RUNS
from support.stored import (
    FOLDERS,
    assert_reads_as_released,
    decisions,
    experiment_file,
    respond,
    terminal_file,
    typist,
    unpacked,
)

import selfgym
from selfgym.engine.resume.manifest import stored_plan
from selfgym.report.page import write_report


@pytest.mark.parametrize(("version", "name"), FOLDERS)
def test_a_stored_run_opens_whole(tmp_path, version, name):
    assert_reads_as_released(tmp_path, unpacked(name, tmp_path, version))
    write_report([tmp_path], tmp_path / "report.html")


def test_a_stored_run_can_be_extended(tmp_path):
    unpacked(name := "games", out := tmp_path / "run", version=2)
    with Server(respond) as server:
        file = experiment_file(name, server, tmp_path, runs=3)
        added = run(file, out).calls.filter(run=2).height
        assert len(server.requests) == added > 0
        new = run(file, tmp_path / "new")
    extended = selfgym.load(out)
    assert extended.episodes.filter(run=2)["episode", "snapshot", "score"].equals(
        new.episodes.filter(run=2)["episode", "snapshot", "score"]
    )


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


def test_a_model_that_is_added_to_a_stored_run_keeps_its_default_length_of_replies(tmp_path):
    unpacked("unfinished", out := tmp_path / "run", version=2)
    with Server(respond) as server:
        experiment = tomllib.loads(experiment_file("unfinished", server, tmp_path).read_text())
        experiment["model"] = [experiment["model"], experiment["model"] | {"name": "openai/other"}]
        run(experiment, out)
    assert {body["max_tokens"] for body in server.requests if body["model"] == "other"} == {14_000}
    assert stored_plan(out, "openai/other", {}).experiment.model.max_output_tokens == 14_000


def test_an_unfinished_run_of_format_2_finishes_as_if_it_had_never_stopped(tmp_path):
    unpacked("unfinished", out := tmp_path / "run", version=2)
    paid = selfgym.load(out).calls.height
    with Server(respond) as server:
        file = experiment_file("unfinished", server, tmp_path)
        assert run(file, out).calls.height == paid + len(server.requests)
        assert {body["max_tokens"] for body in server.requests} == {14_000}  # That was the default then.
        assert results(run(file, tmp_path / "new").folder) == results(out)
        assert server.requests[-1]["max_tokens"] == 32_000


@pytest.mark.sandbox
def test_unfinished_terminal_tasks_of_format_2_finish_and_keep_what_was_paid_for(tmp_path):
    unpacked("unfinished-terminal", out := tmp_path / "run", version=2)
    before = selfgym.load(out)
    stood, paid = before.episodes.drop_nulls("score").rows(), before.calls.height
    with Server(typist) as server:
        with pytest.raises(selfgym.InputError, match='form was "tips"'):
            run(terminal_file(server, tmp_path), out)
        after = run(terminal_file(server, tmp_path, learners=[{"name": "summary", "form": "tips"}]), out)
    assert after.complete
    assert set(stood) < set(after.episodes.rows())
    assert after.calls.height == paid + len(server.requests)
    assert after.episodes.filter(view="test")["score"].to_list() == [0, 0, 0, 1, 1, 1]


def test_an_unfinished_run_of_format_3_finishes_as_if_it_had_never_stopped(tmp_path):
    unpacked("unfinished", out := tmp_path / "run", version=3)
    paid = selfgym.load(out).calls.height
    with Server(respond) as server:
        file = experiment_file("unfinished", server, tmp_path)
        assert run(file, out).calls.height == paid + len(server.requests)
        assert results(run(file, tmp_path / "new").folder) == results(out)


@pytest.mark.sandbox
@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(("name", "status"), [("gate", 3), ("improve", 0)])
def test_an_unfinished_gate_or_search_goes_on_to_the_released_result(name, status, tmp_path_factory):
    out, (write_experiment, answer) = tmp_path_factory.mktemp("run"), RUNS[name]
    expected = unpacked(name, out, version=3)["decisions"]
    in_all = selfgym.load(out).calls.height
    unpacked(f"unfinished-{name}", out, version=3)
    paid = selfgym.load(out).calls.height
    with Server(answer) as server:
        command(*write_experiment(server), "--out", out, "--no-report", status=status)
    assert selfgym.load(out).calls.height == paid + len(server.requests) + server.trials
    assert len(server.requests) < in_all - paid / 2  # A finished comparison is played anew at a new address.
    unbilled = {"episodes": None}  # A pair that the stop has parted is played again.
    assert [each | unbilled for each in decisions(out)] == [each | unbilled for each in expected]


def test_a_run_that_rests_on_an_earlier_learner_is_left_to_its_release(tmp_path):
    unpacked("unfinished", out := tmp_path / "run")
    before = (out / "run.sqlite").read_bytes()
    with (
        Server(respond) as server,
        pytest.raises(selfgym.InputError, match=r"(?s)had version 1.*selfgym 0\.1\.0"),
    ):
        run(experiment_file("unfinished", server, tmp_path), out)
    assert not server.requests
    assert (out / "run.sqlite").read_bytes() == before


def test_replies_without_their_requests_are_not_used_again(tmp_path):
    unpacked("unfinished", out := tmp_path / "run", version=2)
    with closing(sqlite3.connect(out / "run.sqlite")) as database, database:  # As if release 1 had made them.
        database.execute("UPDATE calls SET prompt = NULL")
    before = (out / "run.sqlite").read_bytes()
    with Server(respond) as server, pytest.raises(selfgym.InputError, match="Finish it with release 2"):
        run(experiment_file("unfinished", server, tmp_path), out)
    assert not server.requests
    assert (out / "run.sqlite").read_bytes() == before
