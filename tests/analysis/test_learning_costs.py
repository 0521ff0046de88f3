"""What a snapshot took to learn."""

import json
import re

import polars as pl
import pytest
from support.browser import report_text
from support.cli import selfgym
from support.players import wanderer
from support.runs import games, run, written
from support.server import Raw, Server

from selfgym.analysis.load.run_folder import read_run
from selfgym.analysis.metrics.costs import learning_costs
from selfgym.report.page import write_report


class Uncounted:
    def complete(self, prompt):
        return "Retain:\n- Anything."


def test_a_snapshot_that_learned_on_several_games_costs_each_of_them_the_whole(tmp_path):
    learner = {"name": "summary", "train_on": ["trust", "forage"]}
    with Server(wanderer) as server:
        found = run(games(server, games=["trust", "forage", "snake"], learners=[learner]), tmp_path)
    learning = found.calls.filter(pl.col("view").fill_null("train") == "train")
    whole = learning["input_tokens"].sum() + learning["output_tokens"].sum()
    costs = learning_costs(read_run(tmp_path)).group_by("suite").agg(pl.sum("tokens"))
    assert dict(costs.rows()) == dict.fromkeys(("trust", "forage", "snake"), whole)


def test_what_was_spent_in_all_is_in_json_as_on_the_page(tmp_path):
    with Server(wanderer) as server:
        experiment = games(server, learners=["summary"])
        experiment["model"]["price"] = {"input": 1, "output": 3}
        calls = run(experiment, tmp_path).calls.with_columns(
            tokens=pl.col("input_tokens") + pl.col("output_tokens")
        )
    [spent] = json.loads(selfgym("stats", tmp_path, "--spending", "--json").stdout)
    learning, measuring = (
        calls.filter(pl.col("view").eq_missing("test") == is_it) for is_it in (False, True)
    )
    assert spent["calls"] == calls.height
    for prefix, part in (("", calls), ("learning_", learning), ("measuring_", measuring)):
        assert spent[f"{prefix}tokens"] == part["tokens"].sum() > 0
        assert spent[f"{prefix}usd"] == pytest.approx(part["usd"].sum())
    write_report([tmp_path], tmp_path / "report.html")
    sentences = " ".join(selfgym("stats", tmp_path, "--spending").stdout.split())
    assert sentences.startswith(f"Spent in all: {calls.height} calls")
    assert sentences in report_text(tmp_path / "report.html")


def test_tokens_that_were_not_counted_are_not_compared_as_none(tmp_path):
    learners = ["history", {"name": "summary", "model": f"{__file__}:Uncounted"}]
    with Server(wanderer) as server:
        run(games(server, learners=learners), tmp_path)
    assert "did not count them" in " ".join(selfgym("compare", tmp_path, "--by", "tokens").stdout.split())


def test_a_games_label_cannot_pass_for_several_games(tmp_path):
    file = written(games(games=[{"name": "trust", "label": "a+b"}]), tmp_path / "x.toml")
    assert "Choose a label without it" in selfgym("plan", file, status=2).stderr


@pytest.mark.parametrize("usage", [{}, {"usage": {"prompt_tokens": 7}}])
def test_tokens_that_a_server_did_not_report_are_never_shown_as_a_number(tmp_path, usage):
    def respond(body):
        return Raw(
            200, {"choices": [{"message": {"content": wanderer(body)}, "finish_reason": "stop"}], **usage}
        )

    with Server(respond) as server:
        run(games(server), tmp_path)
    [costs] = [line for line in selfgym("stats", tmp_path).stdout.splitlines() if line.endswith("unknown")]
    assert costs.split()[:5] == ["history", "–", "no", "calls", "–"]
    write_report([tmp_path], tmp_path / "report.html")
    page = report_text(tmp_path / "report.html")
    assert "tokens unknown" in page
    assert not re.search(r"\d[kM]? tokens", page)
