"""The two episodes of a pair are played together, so a provider that changes cannot pass for a gain."""

import itertools
import json
import re

import polars as pl
import pytest
from support.cli import selfgym
from support.learning import Student, lesson, questions, skill, writer
from support.players import last_of, system_of, wanderer
from support.runs import counted_episodes, games, run, stat
from support.server import Server

import selfgym as library
from selfgym import InputError, RunStopped

IDLE = writer("idle", "Keep going.")


def compared(folder, server, count=40, budget=None, **options):
    (folder / "b.md").write_text("Keep going.")
    experiment = {
        "model": {"name": "openai/mock", "base_url": server.url, "concurrency": 1},
        "tasks": {"sources": [str(questions(folder / "q.jsonl", count))]},
        "budget": budget or {},
    }
    return library.ab(experiment, "none", folder / "b.md", folder / "out", worth=0.3, report=False, **options)


def asked(server):
    """The item and the side of each request."""
    return [
        (re.findall(r"item (\d+)", last_of(body))[-1], "Keep" in system_of(body)) for body in server.requests
    ]


def assert_in_pairs(requests):
    firsts, seconds = requests[::2], requests[1::2]
    assert [(item, not is_b) for item, is_b in firsts] == seconds
    assert 0.2 < sum(is_b for _, is_b in firsts) / len(firsts) < 0.8


def rising_after(calls):
    """It is always wrong at first, and always right later, whatever the prompt."""
    count = itertools.count()
    return lambda body: Student(next(count) >= calls)(body)


def test_the_sides_of_ab_take_turns_in_a_drawn_order(tmp_path):
    with Server(rising_after(20)) as server:
        assert compared(tmp_path, server).verdict == "no gain"
    assert_in_pairs(asked(server))


@pytest.mark.parametrize("changes", [{}, {"decide": {"worth": 0.3}}])
def test_the_first_snapshot_of_a_run_plays_at_the_end_also_after_a_stop(tmp_path, changes):
    student = Student(0)
    with Server(student) as server:
        experiment = lesson(tmp_path, server, [IDLE], test=30, **changes)
        experiment["model"] |= {"concurrency": 1}
        with pytest.raises(RunStopped):
            run(experiment | {"budget": {"tokens": 1}}, tmp_path / "run")
        student.accuracy = 1
        row = stat(run(experiment, tmp_path / "run"))
    assert (row["first"], row["gain"]) == (1, 0)
    assert_in_pairs(asked(server)[4:])


def test_a_pair_that_a_stop_has_parted_is_played_again_and_nothing_is_lost(tmp_path):
    student = Student(0)
    with Server(student) as server:
        with pytest.raises(RunStopped):
            compared(tmp_path, server, budget={"tokens": 1})
        assert len(server.requests) == 1
        student.accuracy = 1
        result = compared(tmp_path, server)
    found = library.load(tmp_path / "out")
    assert (result.score_a, result.score_b) == (1, 1)
    assert found.episodes.filter(kind="replaced").select("view", "score").rows() == [("replaced", 0)]
    assert result.episodes == found.calls.height == len(server.requests) == 1 + 2 * result.tasks


def test_a_pair_that_different_models_answer_is_played_again_unless_each_side_has_its_own(tmp_path):
    count = itertools.count()

    def switching(body):
        body["model"] = "old" if next(count) < 3 else "new"
        return Student(body["model"] == "new")(body)

    def one_each(body):
        body["model"] = f"for {'Keep' in system_of(body)}"
        return Student(1)(body)

    with Server(switching) as server:
        result = compared(tmp_path, server)
    assert (result.gain, result.episodes) == (0, 2 * result.tasks + 2)
    (tmp_path / "again").mkdir()
    with Server(one_each) as server:
        result = compared(tmp_path / "again", server)
    assert 2 * result.tasks < result.episodes <= 2 * result.tasks + 6


def test_a_curve_gets_a_first_point_early_if_that_costs_little(tmp_path):
    schedule = {"explore_episodes": 12, "eval_every": 3, "eval_episodes": 1}
    game = {"name": "trust", "options": {"rounds": 2}}
    with Server(wanderer) as server:
        experiment = games(server, games=[game], schedule=schedule)
        found = run(experiment, tmp_path / "long")
        short = run(games(server, games=[game]), tmp_path / "short")
    assert found.episodes.filter(kind="replaced")["checkpoint"].to_list() == [0]
    assert counted_episodes(found).height == 12 + 5
    assert not short.episodes.filter(kind="replaced").height
    steady = run(games(games=[game], schedule=schedule), tmp_path / "steady")
    assert steady.episodes.height == 12 + 5


def test_each_later_evaluation_has_a_first_snapshot_of_its_own(tmp_path):
    student = Student(0)
    with Server(student) as server:
        experiment = lesson(tmp_path, server, [IDLE], test=12)
        experiment["schedule"] |= {"batch_size": 2}
        run(experiment, out := tmp_path / "run")
        selfgym("snapshot", "eval", out, "idle@2")
        student.accuracy = 1
        printed = selfgym("snapshot", "eval", out, "idle@4").stdout
        paid = len(server.requests)
        assert selfgym("snapshot", "eval", out, "idle@4").stdout == printed
    assert len(server.requests) == paid
    assert "0 to 0, over 12 tasks" in " ".join(printed.replace(".00", "").split())
    assert "1 to 1, over 12 tasks" in " ".join(printed.replace(".00", "").split())


def test_an_exported_table_keeps_the_verdicts_of_a_sequential_run(tmp_path):
    with Server(Student()) as server:
        experiment = lesson(tmp_path, server, [writer("good", skill(0.9)), IDLE], decide={"worth": 0.4})
        found = run(experiment, tmp_path / "run")
    selfgym("export", found.folder, "episodes", "-o", table := tmp_path / "all.csv")
    rows = json.loads(selfgym("stats", table, "--json").stdout)
    columns = ("learner", "verdict", "gain", "gain_low", "gain_high", "looks")
    assert [tuple(row[name] for name in columns) for row in rows] == found.stats.select(columns).rows()
    assert found.stats["verdict"].to_list() == ["improved", "no gain"]
    pl.read_csv(table, infer_schema=False).filter(pl.col("score") != "0.0").write_csv(tmp_path / "part.csv")
    assert "not as they were exported" in " ".join(
        selfgym("stats", tmp_path / "part.csv", status=2).stderr.split()
    )


def test_a_verdict_over_runs_counts_those_that_gained_and_can_wait_for_a_low_rate_of_failure(tmp_path):
    with Server(Student(0)) as server:
        experiment = lesson(tmp_path, server, [writer("good", skill(1))], test=24, runs=3)
        fixed = stat(run(experiment, tmp_path / "fixed"))
        quick = stat(run(experiment | {"decide": {"worth": 0.3}}, tmp_path / "quick"))
        patient = stat(run(experiment | {"decide": {"worth": 0.3, "fail_rate": 0.4}}, tmp_path / "patient"))
        with pytest.raises(InputError, match="at least 43 runs"):
            run(experiment | {"decide": {"worth": 0.3, "fail_rate": 0.1, "max_runs": 40}}, tmp_path / "never")
    assert (fixed["runs_gained"], fixed["fail_rate_high"]) == (3, pytest.approx(1 - 0.05 ** (1 / 3)))
    assert (quick["verdict"], patient["verdict"]) == ("improved", "improved")
    assert quick["fail_rate_high"] > 0.4 >= patient["fail_rate_high"]
    assert patient["runs_gained"] == patient["runs"] > quick["runs"]
    assert "cannot rule out that 63% of all runs gain nothing" in " ".join(
        selfgym("stats", tmp_path / "fixed").stdout.split()
    )
