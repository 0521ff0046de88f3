"""Sentences and commands that must hold in the rarer cases too. No model plays."""

import shlex
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs
from support.players import wanderer
from support.runs import games, run, written
from support.searching import GOOD, Office, config, improve, items_in
from support.server import Raw, Server
from support.stored import unpacked

from selfgym import RunStopped
from selfgym.analysis.ab import result_of
from selfgym.analysis.advice import sequential_advice
from selfgym.analysis.findings import findings_of
from selfgym.analysis.load.run_folder import read_run, sequential_tests
from selfgym.analysis.metrics.costs import learning_costs
from selfgym.cli import app
from selfgym.report.records.overview import overview_record
from selfgym.report.records.status import status_record
from selfgym.report.text.ab import files_sheet
from selfgym.store.database import Database
from selfgym.store.folder import RunFolder
from selfgym.store.heartbeat import read_heartbeat, write_heartbeat
from selfgym.store.reader import read_conditions
from selfgym.store.schema import WHOLE_FOLDER


def started_with(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["selfgym", *map(str, arguments)])
    return app(sys.argv[1:], standalone_mode=False)


def status_of(folder):
    with read_conditions(folder) as readers:
        return status_record(readers)


def test_the_command_resumes_a_search_whose_usd_flag_is_spent(in_tmp_path, monkeypatch):
    def respond(body):
        return ("Let me think. " * 100 if items_in(body) & sealed else "") + office(body)

    office, sealed = Office(GOOD), set()
    with Server(respond) as server:
        settings = config(server, price={"input": 1_000, "output": 1_000}, concurrency=1)
        sealed.update(improve(settings, out="first").sealed)
        file = written(settings, Path("x.toml"))
        flags = ["--config", file, "--worth", 0.2, "--out", "run", "--no-report", "--usd", 12, "--usd=12"]
        with pytest.raises(RunStopped, match=r"budget of \$12 is spent"):
            started_with(monkeypatch, "improve", "prompt.md", *flags)
        words, paid = shlex.split(status_of(Path("run"))["command"]), len(server.requests)
        with suppress(RunStopped):
            started_with(monkeypatch, *words[words.index("improve") :])
        assert len(server.requests) > paid


def test_a_command_that_had_finished_is_not_offered_after_the_next_is_killed(tmp_path, monkeypatch):
    started_with(monkeypatch, "run", written(games(), tmp_path / "x.toml"), "--out", tmp_path, "--no-report")
    with RunFolder(tmp_path) as folder:  # Another command has opened it, and played nothing yet.
        starting = read_heartbeat(folder.database)
    with closing(Database(tmp_path, write=True)) as database:
        write_heartbeat(database, starting)
        database.set_meta(WHOLE_FOLDER, "being written", True)  # This is what a kill leaves.
    status = status_of(tmp_path)
    assert (status["phase"], status["command"]) == ("dead", "")


def test_a_rare_file_is_not_said_to_reach_no_episode_nor_a_common_one_all(tmp_path):
    unpacked("ab", tmp_path, version=2)
    with read_conditions(tmp_path) as [reader]:
        result = result_of(reader)
    files = [result.changed_files[0] | {"share": count / 300} for count in (0, 1, 21, 299, 300)]
    assert [row[2] for row in files_sheet(replace(result, changed_files=files)).rows] == [
        f"in the prompt in {share} of episodes" for share in ("0%", "under 1%", "7%", "over 99%", "100%")
    ]


def test_a_search_is_not_advised_to_use_a_flag_that_only_ab_has(tmp_path):
    unpacked("ab", tmp_path, version=2)
    with read_conditions(tmp_path) as [reader]:
        [test] = sequential_tests(reader).values()
    test = replace(test, look=structs.replace(test.look, verdict=None, dead_end="noise"))
    guarded = structs.replace(test.comparison, rule=structs.replace(test.rule, guards_checks=True))
    assert "--margin" in sequential_advice(test, False)
    assert sequential_advice(replace(test, comparison=guarded), False).endswith("Read those episodes.")


def test_a_mean_that_leaves_a_game_out_is_not_said_to_be_over_all_games(tmp_path):
    unpacked("later", tmp_path, version=2)
    [found] = findings_of([read_run(tmp_path)])
    assert overview_record([(found, None)])["headline"].startswith("Over all games, summary got worse.")
    partial = replace(found, over_games=[replace(row, left_out=["maze"]) for row in found.over_games])
    overview = overview_record([(partial, None)])
    assert overview["headline"].startswith("Over the games that have a common scale, summary got worse.")
    assert "maze" in " ".join(overview["overGames"][0]["notes"])


def test_a_comparison_at_equal_tokens_leaves_out_the_spending_of_an_unfinished_batch(tmp_path):
    def respond(body):
        return Raw(401, "No.") if len(server.requests) > allowed else wanderer(body)

    allowed = 1_000
    with Server(respond) as server:
        experiment = games(server, model={"concurrency": 1})
        run(experiment, tmp_path)
        finished, allowed = learning_costs(read_run(tmp_path)), len(server.requests) + 4
        with pytest.raises(RunStopped):
            run(experiment | {"runs": 3}, tmp_path)
    assert learning_costs(read_run(tmp_path)).equals(finished)
