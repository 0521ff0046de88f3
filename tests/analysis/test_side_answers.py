"""What else the episodes of any run can answer."""

import json

import polars as pl
import pytest
from support.cli import selfgym
from support.learning import Student, lesson, questions, skill, writer
from support.players import system_of
from support.runs import run, stat, tasks
from support.server import Server

from selfgym import InputError


def table(path, rows):
    pl.DataFrame(
        rows, schema=["suite", "learner", "run", "task", "checkpoint", "score"], orient="row"
    ).write_csv(path)
    return path


def stats(*arguments):
    return json.loads(selfgym("stats", *arguments, "--json").stdout)


def test_two_runs_say_nothing_of_the_method_but_do_of_their_snapshots(tmp_path):
    rows = [
        ("quiz", "mine", run, f"{run}.{task}", checkpoint, int(checkpoint and task < solved))
        for run, solved in enumerate((10, 28))
        for task in range(30)
        for checkpoint in (0, 1)
    ]
    [row] = stats(table(tmp_path / "scores.csv", rows))
    assert (row["verdict"], row["snapshots_verdict"]) == ("inconclusive", "improved")
    assert 0.4 < row["snapshots_low"] < row["gain"] < row["snapshots_high"] < 0.8
    assert (row["gain_low"], row["gain_high"]) == (-1, 1)  # The t interval is far wider than a gain can be.
    assert "A narrower claim" in " ".join(selfgym("stats", tmp_path / "scores.csv").stdout.split())


def test_small_gains_on_many_suites_add_up_to_an_overall_verdict(tmp_path):
    rows = [
        (f"s{suite}", learner, run, f"{run}.{task}", checkpoint, int(task < 5 + checkpoint * change))
        for suite in range(5)
        for run in range(5)
        for learner, change in (("mine", (suite + run) % 5 - 1 + (suite == run == 0)), ("other", run - 2))
        for task in range(10)
        for checkpoint in (0, 1)
    ]
    file = table(tmp_path / "scores.csv", [*rows, *[("points", "mine", 0, "t", k, 7.5 * k) for k in (0, 1)]])
    assert {row["verdict"] for row in stats(file)} == {"inconclusive"}
    mine, other = stats(file, "--overall")
    assert (mine["verdict"], other["verdict"], mine["family"]) == ("improved", "inconclusive", 2)
    assert (mine["gain"], mine["suites"], mine["left_out"]) == (pytest.approx(0.104), 5, ["points"])
    assert "no common scale: points" in selfgym("stats", file, "--overall").stdout


def test_savings_payback_and_the_gain_while_learning(tmp_path):
    def respond(body):
        """Without the note it thinks at length."""
        return ("" if "accuracy" in system_of(body) else "Hmm. " * 200) + "\n" + Student(0)(body)

    with Server(respond) as server:
        experiment = lesson(tmp_path, server, ["frozen", writer("good", skill(1))], test=20)
        experiment["model"] |= {"price": {"input": 1, "output": 10}}
        experiment["tasks"] |= {"train": 24}
        found = run(experiment, tmp_path / "run")
    row, episodes = stat(found, learner="good"), found.episodes.filter(learner="good")
    first, last = (episodes.filter(view="test", checkpoint=checkpoint) for checkpoint in (0, 24))
    tokens = (pl.col("input_tokens") + pl.col("output_tokens")).mean()
    assert row["tokens_change"] == pytest.approx(last.select(tokens).item() - first.select(tokens).item())
    assert (row["tokens_verdict"], row["steps_verdict"], row["steps_change"]) == (
        "improved",
        "inconclusive",
        0,
    )
    learning = episodes.filter(view="train")["usd"].sum()
    assert row["gain_per_usd"] == pytest.approx(1 / learning)
    assert 0 <= row["payback_tasks"] - learning / (first["usd"].mean() - last["usd"].mean()) < 1
    assert (row["online_gain"], row["online_verdict"]) == (pytest.approx(20 / 24), "improved")
    assert stat(found, learner="frozen")["online_gain"] is None
    output = " ".join(selfgym("stats", found.folder).stdout.split())
    assert "fewer tokens. That repays the learning after" in output
    assert "While it learned" in output
    assert "What learning bought" in selfgym("stats", found.folder, "--tables", "text").stdout


def test_a_gain_on_one_passage_is_one_piece_of_evidence(tmp_path):
    source = questions(tmp_path / "q.jsonl", 150, passage=lambda number: f"Passage {number // 30}. " * 30)
    solved = []

    def respond(body):
        knows = "accuracy" in system_of(body) and any(f"item {task[1:]}?" in str(body) for task in solved)
        return Student(0)(body) if knows else "Answer: unknown, Score: 0."

    with Server(respond) as server:
        sizes = {"train": 20, "val": 0, "test": 100, "cluster": "passage"}
        experiment = tasks(
            source, server, learners=[writer("good", skill(1))], tasks=sizes, schedule={"replay_tasks": 0}
        )
        played = run(experiment | {"learners": ["frozen"]}, tmp_path / "first").episodes
        passages = {
            view: {int(task[1:]) // 30 for task in played.filter(view=view)["task"]}
            for view in ("train", "test")
        }
        assert len(passages["test"]) == 4
        assert not passages["test"] & passages["train"]
        solved += [f"q{number}" for number in range(150) if number // 30 == min(passages["test"])]
        row = stat(run(experiment, tmp_path / "run"))
        assert (row["gain"], row["tasks"], row["verdict"]) == (0.25, 4, "inconclusive")

        split = {
            "train": [f"q{number}" for number in range(5)],
            "test": [f"q{number}" for number in range(5, 150)],
        }
        (tmp_path / "split.json").write_text(json.dumps({"splits": split}))
        experiment["tasks"] = {
            "sources": [{"path": str(source), "prompt": "{question}"}],
            "split": str(tmp_path / "split.json"),
        }
        assert stat(run(experiment, tmp_path / "apart"))["verdict"] == "improved"
        experiment["tasks"]["cluster"] = "passage"
        with pytest.raises(InputError, match="in one cluster"):
            run(experiment, tmp_path / "refused")


def test_a_gate_that_tests_keeps_only_a_proven_gain(tmp_path):
    learners = [
        writer("lenient", "Nothing.", gate=20),
        writer("strict", "Nothing.", gate=20, gate_rule="test"),
        writer("good", skill(1), gate=20, gate_rule="test"),
    ]
    with Server(Student(0)) as server:
        found = run(lesson(tmp_path, server, learners, test=2), tmp_path / "run")
        with pytest.raises(InputError, match="at least 5 tasks"):
            run(lesson(tmp_path, server, [writer("w", "x", gate_rule="test")]), tmp_path / "refused")
    statuses = dict(found.updates.select("learner", "status").rows())
    assert statuses == {"lenient": "changed", "strict": "rejected", "good": "changed"}
