"""Several models and swept settings in one experiment."""

import asyncio
import json

import polars as pl
import pytest
from support.cli import selfgym
from support.learning import Student, lesson, skill, writer
from support.players import wanderer
from support.runs import RESULT, counted_episodes, games, run, started, stat, until, written
from support.server import Server

import selfgym as library
from selfgym import InputError, RunStopped


def player(body):
    """Each model plays for another number of steps, so that their results differ."""
    return wanderer(body, {"small": 1, "large": 2, "third": 3}[body["model"]])


def sweep(server, *names, **changes):
    experiment = games(
        games=["trust", "snake"],
        learners=["frozen", "history", "summary"],
        schedule={"explore_episodes": 2},
        **changes,
    )
    models = [{"name": f"openai/{name}", "label": name, "base_url": server.url} for name in names]
    return experiment | {"model": [model | {"concurrency": 4} for model in models]}


def played(found):
    """A sweep's episode keys start with the condition, so the parts of the key stand in for it here."""
    keys = ("run", "suite", "learner", "view", "checkpoint", "task")
    return counted_episodes(found).select(*keys, *RESULT[1:]).rows()


def test_a_sweep_resumes_after_a_kill_and_takes_a_third_model_later(tmp_path):
    with Server(player) as server:
        file = written(sweep(server, "small", "large"), tmp_path / "x.toml")
        with started("run", file, "--out", tmp_path / "run") as process:
            until(lambda: len(server.requests) > 80, process)
            process.kill()
        assert not library.load(tmp_path / "run").complete
        found = run(file, tmp_path / "run")
        assert found.calls.height <= len(server.requests) <= found.calls.height + 2 * 4

        server.requests.clear()
        found = run(sweep(server, "small", "large", "third"), tmp_path / "run")
        assert {body["model"] for body in server.requests} == {"third"}
        assert found.episodes["episode"].is_unique().all()
        assert found.episodes["condition"].unique(maintain_order=True).to_list() == [
            "small",
            "large",
            "third",
        ]
        for name in ("small", "large", "third"):
            alone = run(sweep(server, name), tmp_path / name)
            assert set(alone.episodes["condition"]) == {None}
            assert played(found.condition(name)) == played(alone)
            assert found.condition(name).stats["gain"].to_list() == alone.stats["gain"].to_list()
    assert played(found.condition("small")) != played(found.condition("large"))


def test_conditions_keep_the_files_order_if_a_run_was_stopped_before_one_had_a_reply(tmp_path):
    def only_large(body):
        return player(body) if body["model"] == "large" else asyncio.sleep(60)

    with Server(only_large) as server:
        file = written(sweep(server, "small", "large"), tmp_path / "x.toml")
        with started("run", file, "--out", tmp_path / "run") as process:
            until(lambda: len(server.requests) > 20, process)
            process.kill()
        server.respond = player
        found = run(file, tmp_path / "run")
    assert found.stats["condition"].unique(maintain_order=True).to_list() == ["small", "large"]


def test_every_combination_is_a_condition_and_all_meet_the_same_tasks(tmp_path):
    swept = {"schedule.batch_size": [1, 2], "learners.history.feedback": ["self", "none"]}
    found = run(games(sweep=swept), tmp_path)
    updates = dict(found.updates.group_by("condition").len().rows())
    assert updates == {
        f"schedule.batch_size={size}, learners.history.feedback={feedback}": 4 // size
        for size in (1, 2)
        for feedback in ("self", "none")
    }
    assert found.episodes.group_by("condition").agg(pl.col("task").sort())["task"].n_unique() == 1
    assert "Choose one with --condition" in selfgym("snapshot", "list", tmp_path, status=2).stderr
    name = "schedule.batch_size=2, learners.history.feedback=none"
    assert (
        found.condition(name).snapshot("history").text
        in selfgym("snapshot", "show", tmp_path, "history", "--condition", name).stdout
    )


def test_a_plain_run_grows_into_a_sweep_but_a_changed_condition_is_refused(tmp_path):
    with Server(player) as server:
        plain = sweep(server, "small")
        run(plain, tmp_path)
        server.requests.clear()
        found = run(plain | {"sweep": {"schedule.batch_size": [1, 2]}}, tmp_path)
        assert len(server.requests) == found.calls.filter(condition="schedule.batch_size=2").height
        with pytest.raises(InputError, match="seed was 0, and is now 1"):
            run(plain | {"sweep": {"schedule.batch_size": [1, 2]}, "seed": 1}, tmp_path)


def lesson_sweep(folder, server, texts, **changes):
    learners = ["frozen", writer("swept", "Go."), writer("other", skill(0.9))]
    experiment = lesson(folder, server, learners, test=12, **changes)
    return experiment | {"sweep": {"learners.swept.text": texts}}


def learners_by_condition(found):
    rows = found.calls.filter(pl.col("learner") != "(shared)").group_by("condition")
    return dict(rows.agg(pl.col("learner").unique().sort()).rows())


@pytest.mark.parametrize("changes", [{}, {"decide": {"worth": 0.5}}])
def test_a_learner_that_is_not_swept_plays_and_counts_once(tmp_path, changes):
    first, second = "learners.swept.text=One.", "learners.swept.text=Two."
    with Server(Student(noisy=True)) as server:
        file = written(lesson_sweep(tmp_path, server, ["One.", "Two."], **changes), tmp_path / "x.toml")
        found = run(file, out := tmp_path / "run")
    assert learners_by_condition(found) == {first: ["frozen", "other", "swept"], second: ["swept"]}
    assert json.loads(selfgym("plan", file, "--json").stdout)["calls"] == len(server.requests)
    assert found.stats.select("learner", "family").rows() == [
        ("frozen", 1),
        *((label, 3) for label in ("swept", "other", "swept")),
    ]
    alone = found.condition(second).stats
    assert stat(found.condition(second), learner="other") == stat(found, learner="other")
    assert stat(found.condition(second), learner="swept")["online_gain"] is not None
    assert alone.height == 3

    def compared(*arguments):
        rows = json.loads(selfgym("compare", out, *arguments, "--json").stdout)
        return [(row["learner_a"], row["learner_b"], row["condition_b"]) for row in rows]

    assert compared("--condition", second) == [("swept", "other", second)]
    assert compared("--condition", first, "--condition", second) == [("swept", "swept", second)]
    assert len(compared("--learner", "frozen", "--learner", "swept")) == 2
    assert len(compared("--learner", "frozen", "--learner", "other")) == 1
    refusal = selfgym("snapshot", "show", out, "other", "--condition", second, status=2).stderr
    assert f'Choose "{first}"' in " ".join(refusal.split())


def test_a_learner_stays_where_it_has_played_when_the_sweep_changes(tmp_path):
    def calls_for(texts, **changes):
        server.requests.clear()
        found = run(lesson_sweep(tmp_path, server, texts, **changes), tmp_path / "run")
        assert found.complete
        return len(server.requests) / (4 + 2 * 12)

    with Server(Student()) as server:
        assert calls_for(["One."]) == 3
        assert calls_for(["Zero.", "One."]) == 1
        assert calls_for(["Zero."]) == 0
        assert calls_for(["Zero.", "One."], runs=2) == 4
        # The condition that lends lacks the third run, so this one plays all for itself.
        assert calls_for(["Zero."], runs=3) == 1 + 2 * 3


def test_a_condition_may_have_no_learner_of_its_own(tmp_path):
    with Server(Student()) as server:
        experiment = lesson_sweep(tmp_path, server, ["One.", "Two."])
        experiment["sweep"] |= {"learners.other.text": ["Three.", "Four."]}
        file, out = written(experiment, tmp_path / "x.toml"), tmp_path / "run"
        assert "is counted there" in " ".join(selfgym("plan", file).stdout.split())
        assert "has played in another condition" in selfgym("run", file, "--out", out).stdout
    assert len(server.requests) == 5 * (4 + 2 * 12)
    found = library.regrade(run(file, out).folder, report=False)  # Neither needs the server.
    assert found.condition("learners.swept.text=Two., learners.other.text=Four.").stats.height == 3
    assert (
        len(json.loads(selfgym("compare", out, "--learner", "swept", "--learner", "other", "--json").stdout))
        == 4
    )
    selfgym("stats", out, "--tables", "text")


def test_each_model_has_its_own_price_and_the_budget_covers_them_all(tmp_path):
    with Server(player) as server:
        experiment = sweep(server, "small", "large")
        for model, price in zip(experiment["model"], (1, 10), strict=True):
            model |= {"price": {"input": price, "output": price}, "concurrency": 1}
        with pytest.raises(RunStopped, match=r"budget\.usd"):
            run(experiment | {"budget": {"usd": 0.1}}, tmp_path / "run")
    calls = library.load(tmp_path / "run").calls
    assert 0.1 <= calls["usd"].sum() <= 0.1 + 2 * calls["usd"].max()
    prices = calls.select(
        "condition", (1e6 * pl.col("usd") / (pl.col("input_tokens") + pl.col("output_tokens"))).round()
    )
    assert set(prices.rows()) == {("small", 1), ("large", 10)}

    plan = json.loads(selfgym("plan", written(experiment, tmp_path / "x.toml"), "--json").stdout)
    usd = dict(pl.DataFrame(plan["parts"]).group_by("condition").agg(pl.sum("usd")).rows())
    assert usd["large"] == pytest.approx(10 * usd["small"])
    assert plan["usd"] == pytest.approx(11 * usd["small"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sweep": {"schedule.batch_size": 2}}, "needs a list of values"),
        ({"sweep": {"schedule.batch_size": [1, 1]}}, "same value twice"),
        ({"sweep": {"schedule.batch": [1, 2]}}, "batch_size"),
        ({"sweep": {"schedule.batch_size": [1, 0]}}, 'condition "schedule.batch_size=0"'),
        ({"sweep": {"learners.histroy.gate": [0, 1]}}, '"histroy" is not in learners'),
        ({"sweep": {"budget.usd": [1, 2]}}, "cannot differ between conditions"),
        ({"sweep": {"seed": list(range(30)), "runs": list(range(1, 30))}}, "at most 500"),
        ({"model": ["scripted/random", "scripted/random"]}, "two models are called"),
    ],
)
def test_a_faulty_sweep_is_refused_before_a_folder_is_made(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        run(games() | change, tmp_path / "run")
    assert not (tmp_path / "run").exists()
