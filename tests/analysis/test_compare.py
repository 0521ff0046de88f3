"""Comparing folders and tables that were only evaluated."""

import json

import polars as pl
import pytest
from scipy import stats
from support.cli import selfgym
from support.players import clerk, code_questions, last_of
from support.runs import read_results, run, tasks
from support.server import Server

from selfgym.analysis.compare.learners import compare
from selfgym.analysis.compare.models import gains_by_model
from selfgym.analysis.compare.snapshots import later_evaluations
from selfgym.analysis.frames import conform
from selfgym.analysis.results import EPISODES, Results


def evaluate(questions, out, knows):
    def respond(body):
        return clerk(body, lucky=knows(int(last_of(body).split()[-1][:-1])))

    with Server(respond) as server:
        sizes = {"train": 0, "val": 0, "test": 40}
        return run(tasks(questions, server, tasks=sizes, schedule={"epochs": 0}), out)


def scores(path, values, named=True):
    rows = [f"0,{path.stem}{index},{value}" if named else f"0,,{value}" for index, value in enumerate(values)]
    path.write_text("\n".join(["checkpoint,task,score", *rows]))
    return read_results(path)


def test_two_evaluations_get_a_verdict_on_the_paired_difference_of_their_scores(tmp_path):
    questions = code_questions(tmp_path / "q.jsonl", 40)
    evaluate(questions, tmp_path / "a", knows=lambda item: item < 29)
    evaluate(questions, tmp_path / "b", knows=lambda item: 1 <= item < 17 or item == 39)
    [row] = json.loads(selfgym("compare", tmp_path / "a", tmp_path / "b", "--json").stdout)
    assert row["difference"] == row["score_difference"] == pytest.approx((17 - 29) / 40)
    assert (row["verdict"], row["compared"], row["gain_a"]) == ("worse", "scores", None)
    assert row["p"] == pytest.approx(stats.binomtest(1, 14).pvalue)  # B wins 1 task and loses 13.
    printed = " ".join(selfgym("compare", tmp_path / "a", tmp_path / "b").stdout.split())
    assert "0.725 0.425 -0.300" in printed
    assert "A (frozen)" in printed


@pytest.mark.parametrize("named", [True, False])
def test_evaluations_on_different_tasks_are_compared_unpaired(tmp_path, named):
    low = scores(tmp_path / "a.csv", [1, 4, 2, 3, 5, 3], named)
    [row] = compare([(low, scores(tmp_path / "b.csv", [9, 12, 10, 11, 8], named))])
    assert (row["difference"], row["method"], row["verdict"]) == (pytest.approx(7), "unpaired", "better")

    [row] = compare([(low, scores(tmp_path / "b.csv", [9, 12, 10, 11, 8, *[""] * 9], named))])
    assert (row["verdict"], row["reason"], row["missing"]) == ("inconclusive", "missing", 9)


def test_another_models_gain_is_over_the_baseline_that_was_played_beside_that_snapshot():
    columns = ["kind", "other_model", "checkpoint", "update", "snapshot", "beside", "score"]
    rounds = [
        ("scheduled", None, 0, 0, "first", None, 0),
        ("scheduled", None, 2, 2, "last", None, 1),
        ("eval", "other", 0, 0, "first", "1.middle", 7),  # The model was better on that day.
        ("eval", "other", 1, 1, "middle", None, 7),
        ("eval", "other", 0, 0, "first", "2.last", 2),
        ("eval", "other", 2, 2, "last", None, 5),
    ]
    place = pl.DataFrame({"run": 0, "suite": "s", "learner": "l", "view": "test", "task": ["a", "b"]})
    episodes = pl.DataFrame(rounds, columns, orient="row").join(place, how="cross")
    results = Results(conform(episodes, EPISODES), model="own")
    gains = {found.model: found.gain.mean for found in gains_by_model(results, "test")}
    assert gains == {"own": 1, "other": 3}
    assert later_evaluations(results).filter(snapshot="last")["gain"].item() == 3
