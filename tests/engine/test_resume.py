"""Whatever stops a run, the same command finishes it, and pays again only for what was in flight."""

import asyncio
import os
import pty
import re
import resource
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
from support.browser import report_text
from support.cli import command, selfgym
from support.players import wanderer
from support.runs import (
    conclusions,
    counted_episodes,
    games,
    piped,
    results,
    run,
    started,
    stat,
    until,
    written,
)
from support.server import Raw, Server

import selfgym as library
from selfgym import InputError, RunStopped

WIDE = {"games": ["trust", "snake"], "learners": ["history", "summary"], "runs": 2}


class Counting:
    def __init__(self, respond=wanderer):
        self.calls, self._respond = 0, respond

    def __call__(self, body):
        self.calls += 1
        return self._respond(body)


def test_the_whole_s3gym_preset_gives_the_same_results_when_killed_three_times(tmp_path):
    with Server(counter := Counting(lambda body: wanderer(body, 2)), keep=False) as server:
        flags = [
            "run",
            "--preset",
            "s3gym",
            "--model",
            "openai/mock",
            "--base-url",
            server.url,
            "--concurrency",
            8,
        ]
        assert "summary: inconclusive on 7 of 7" in selfgym(*flags, "--out", tmp_path / "calm").stdout
        needed, counter.calls = counter.calls, 0
        for share in (0.1, 0.4, 0.8):
            with started(*flags, "--out", tmp_path / "killed") as process:
                until(lambda share=share: counter.calls > share * needed, process)
                process.kill()
        selfgym(*flags, "--out", tmp_path / "killed", "--no-report")
    found = library.load(tmp_path / "killed")
    assert found.calls.height <= counter.calls <= min(needed, found.calls.height) + 3 * 8
    assert counted_episodes(found).height == 7 * 2 * (30 + 11 * 3)
    assert conclusions(tmp_path / "calm") == conclusions(tmp_path / "killed")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stores_the_calls_in_flight_and_a_second_process_is_refused(tmp_path, number):
    go = threading.Event()

    async def respond(body):
        while len(server.requests) > 40 and not go.is_set():
            await asyncio.sleep(0.01)
        return wanderer(body)

    with Server(respond) as server:
        file = written(games(server, **WIDE), tmp_path / "x.toml")
        with piped("run", file, "--out", tmp_path / "run") as process:
            until(lambda: len(server.requests) > 40, process)
            assert (
                "Another selfgym process" in selfgym("run", file, "--out", tmp_path / "run", status=2).stderr
            )
            process.send_signal(number)
            while "Stopping" not in process.stderr.readline():
                assert process.poll() is None
            go.set()
            assert "same command" in process.communicate()[1]
        assert process.returncode == 1
        assert library.load(tmp_path / "run").calls.height == len(server.requests)
        assert "not finished" in report_text(tmp_path / "run" / "report.html")
        assert "Missing" in selfgym("stats", tmp_path / "run").stdout
        assert run(file, tmp_path / "run").calls.height == len(server.requests)


def test_a_second_interrupt_does_not_wait(tmp_path):
    with Server(lambda body: asyncio.sleep(1000)) as server:
        file = written(games(server), tmp_path / "x.toml")
        with piped("run", file, "--out", tmp_path / "run", "--no-report") as process:
            until(lambda: server.requests, process)
            process.send_signal(signal.SIGINT)
            while "Stopping" not in process.stderr.readline():
                assert process.poll() is None
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 1
        server.respond = wanderer
        assert run(file, tmp_path / "run").complete


@pytest.mark.parametrize("size", [20_000, 400_000, 700_000])
def test_a_full_disk_leaves_a_folder_that_resumes(tmp_path, size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    with Server(wanderer, keep=False) as server:
        file = written(games(server, **WIDE), tmp_path / "x.toml")
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        done = selfgym(
            "run", file, "--out", tmp_path / "full", "--no-report", status=1, preexec_fn=limit, env=env
        )
        assert "disk is full" in done.stderr
        run(file, tmp_path / "full"), run(file, tmp_path / "calm")
    assert results(tmp_path / "full") == results(tmp_path / "calm")


@pytest.mark.parametrize(
    ("budget", "words"), [({"tokens": 20_000}, "budget.tokens"), ({"usd": 0.02}, "budget.usd")]
)
def test_a_budget_holds_over_all_starts_and_can_be_raised(tmp_path, budget, words):
    with Server(wanderer) as server:
        experiment = games(server, **WIDE, model={"concurrency": 2, "price": {"input": 1, "output": 1}})
        for _ in range(2):
            with pytest.raises(RunStopped, match=words):
                run(experiment | {"budget": budget}, tmp_path)
            calls = library.load(tmp_path).calls.sort("time")
            tokens = calls["input_tokens"] + calls["output_tokens"]
            assert tokens.head(-2).sum() < 20_000 <= tokens.sum()
        assert run(experiment, tmp_path).calls.height == len(server.requests)


def test_a_budget_of_time(tmp_path):
    async def slow(body):
        await asyncio.sleep(0.2)
        return wanderer(body)

    with Server(slow) as server:
        with pytest.raises(RunStopped, match="minutes"):
            run(games(server, budget={"minutes": 0.005}), tmp_path)
        server.respond = wanderer
        assert run(games(server), tmp_path).calls.height == len(server.requests)


def test_a_budget_that_cannot_be_kept_is_an_error(tmp_path):
    uncounted = Raw(200, {"choices": [{"message": {"content": "Answer: END"}, "finish_reason": "stop"}]})
    with Server(lambda body: uncounted) as server:
        with pytest.raises(InputError, match="price"):
            run(games(server, budget={"usd": 5}), tmp_path)
        with pytest.raises(RunStopped, match="does not report"):
            run(games(server, budget={"tokens": 10**9}), tmp_path)
        assert run(games(server), tmp_path).complete


def test_a_failed_train_episode_holds_up_only_its_own_chain(tmp_path):
    def respond(body):
        return Raw(500, "no") if "only uses up the step: nothing" in str(body) else wanderer(body)

    with Server(respond) as server:
        experiment = games(server, games=["trust", "snake"], model={"retries": 0})
        with pytest.raises(RunStopped, match="snake: provider"):
            run(experiment, tmp_path / "run")
        assert library.load(tmp_path / "run").updates["suite"].to_list() == ["trust"] * 4
        server.respond = wanderer
        run(experiment, tmp_path / "run"), run(experiment, tmp_path / "calm")
    assert results(tmp_path / "run") == results(tmp_path / "calm")


class Fragile:
    def update(self, snapshot, experience, lab):
        lab.ask("Anything?")
        if experience.update == 2 and os.environ.get("FRAGILE_KEY"):
            raise KeyError(os.environ["FRAGILE_KEY"])
        return snapshot


def test_a_crashing_learner_stops_no_other_and_its_paid_calls_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAGILE_KEY", "sk-0123456789abcdef")
    with Server(wanderer) as server:
        experiment = games(server, learners=["history", f"{__file__}:Fragile"])
        with pytest.raises(RunStopped, match=r"Fragile.*KeyError: '\[hidden\]'"):
            run(experiment, tmp_path)
        assert "in update" in (tmp_path / "errors.log").read_text()
        assert "0123456789" not in (tmp_path / "errors.log").read_text()
        assert stat(library.load(tmp_path), learner="history")["missing"] == 0
        monkeypatch.delenv("FRAGILE_KEY")
        assert run(experiment, tmp_path).calls.height == len(server.requests)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"runs": 1}, "runs was 2"),
        ({"schedule": {"eval_episodes": 3}}, "schedule.eval_episodes was 2"),
        ({"model": {"name": "scripted/reference"}}, "model.name"),
        ({"learners": [{"name": "history", "max_tokens": 500}]}, "history.options.max_tokens"),
        ({"learners": [{"name": "history", "feedback": "none"}]}, "history.feedback"),
        ({"learners": ["frozen"]}, '"history" is no longer'),
        ({"games": [{"name": "trust", "strict": {"rounds": 3}}]}, "trust.strict.rounds"),
    ],
)
def test_a_changed_experiment_is_refused_by_name(tmp_path, change, named):
    run(games(runs=2), tmp_path)
    before = results(tmp_path)
    with pytest.raises(InputError, match=named):
        run(games(**{"runs": 2, **change}), tmp_path)
    assert results(tmp_path) == before


def test_runs_games_and_learners_can_be_added_and_the_second_look_is_paid_for(tmp_path):
    with Server(wanderer) as first:
        assert stat(run(games(first), tmp_path / "grown"))["looks"] == 1
    with Server(wanderer) as second:
        grown = run(games(second, **WIDE, model={"concurrency": 3}), tmp_path / "grown")
        assert grown.calls.height == len(first.requests) + len(second.requests)
        run(games(second, **WIDE), tmp_path / "whole")
    assert stat(grown)["looks"] == 2
    assert results(tmp_path / "grown") == results(tmp_path / "whole")
    assert run(games(second, **WIDE), tmp_path / "grown").complete  # with the server gone


def test_a_world_can_be_added_although_its_prompts_are_newer_than_a_games(tmp_path):
    small = {"runs": 1, "schedule": {"explore_episodes": 1, "eval_every": 1, "eval_episodes": 1}}
    run(games(games=["trust"], **small), tmp_path)
    grown = games(games=["trust", "lexicon"], **small)
    assert set(run(grown, tmp_path).episodes["suite"]) == {"trust", "lexicon"}
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database, database:  # As release 2 stored it.
        database.execute("""UPDATE meta SET value = json_set(value, '$."prompt version"', 1)
            WHERE key = 'identity'""")
    with pytest.raises(library.InputError, match="prompt version was 1"):
        run(grown, tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM snapshots WHERE rowid = 3",
        "UPDATE snapshots SET changes = '{}' WHERE rowid = 3",
        "UPDATE blobs SET packed = 0, data = CAST('other' AS BLOB)",
        "DELETE FROM blobs",
    ],
)
def test_a_missing_or_altered_snapshot_is_an_error(tmp_path, damage):
    run(games(), tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite", isolation_level=None)) as database:
        database.execute(damage)
    for use in (lambda: run(games(), tmp_path), lambda: library.load(tmp_path).snapshot("history")):
        with pytest.raises(InputError, match=r"missing|altered"):
            use()


def test_a_folder_of_a_later_format_is_refused(tmp_path):
    run(games(), tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade selfgym"):
        library.load(tmp_path)


def test_a_terminal_shows_live_progress(tmp_path):
    async def slow(body):
        while len(server.requests) > 20 and b" left" not in shown:
            await asyncio.sleep(0.02)
        return wanderer(body)

    shown, (ours, theirs) = b"", pty.openpty()
    with Server(slow) as server:
        file = written(games(server), tmp_path / "x.toml")
        with subprocess.Popen(
            command("run", file, "--out", tmp_path / "run", "--no-report"), stderr=theirs
        ) as process:
            while b" left" not in shown:
                shown += os.read(ours, 1000)
    os.close(ours), os.close(theirs)
    assert process.returncode == 0
    assert re.search(rb"\r\d/10 episodes, [\d,]+ tokens, about \d+ s left", shown)


def test_a_price_given_later_corrects_every_table(tmp_path):
    with Server(wanderer) as server:
        own = {"name": "openai/big", "base_url": server.url}
        experiment = games(server, learners=[{"name": "summary", "model": own}])
        assert set(run(experiment, tmp_path).calls["usd"]) == {None}
        paid = len(server.requests)
        experiment["model"]["price"] = {"input": 2, "output": 8}
        assert set(run(experiment, tmp_path).updates["usd"]) == {None}
        own["price"] = {"input": 20, "output": 80}
        found = run(experiment, tmp_path)
        assert len(server.requests) == paid
    for table, factor in ((found.episodes, 1), (found.updates, 10)):
        expected = factor * (2 * table["input_tokens"] + 8 * table["output_tokens"]) / 1e6
        assert table["usd"].to_list() == pytest.approx(expected.to_list())
    total = found.episodes["usd"].sum() + found.updates["usd"].sum()
    assert found.calls["usd"].sum() == pytest.approx(total)
    assert f"${total:.4f}" in selfgym("stats", tmp_path).stdout


def test_a_plugin_whose_code_changed_is_never_passed_over_in_silence(tmp_path):
    def run_with(body, *flags, status=0):
        source = f"class Mine:\n    def update(self, snapshot, experience, lab):\n        {body}\n"
        (tmp_path / "mine.py").write_text(source)
        file = written(games(learners=["mine.py:Mine"]), tmp_path / "x.toml")
        return selfgym("run", file, "--out", tmp_path / "run", "--no-report", *flags, status=status)

    run_with("return 1 / 0", status=1)
    assert "The code of" not in run_with("return snapshot").stderr  # the broken code had left no result
    assert "those of the earlier code" in run_with("return snapshot.edit({})").stderr
    assert "changed during this run" in run_with("return snapshot.edit({})", "--runs", 2).stdout


def test_an_empty_reply_is_retried_and_one_without_usage_does_not_stop_a_budget(tmp_path):
    def answer(text, **usage):
        return Raw(200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], **usage})

    odd = [answer("Answer: cheat, Score: 1."), answer("", usage={"prompt_tokens": 9, "completion_tokens": 0})]
    with Server(lambda body: odd.pop() if odd else "Answer: cheat, Score: 1.") as server:
        found = run(games(server, budget={"tokens": 10**9}), tmp_path)
    assert found.complete
    assert found.episodes["unreadable"].sum() == 0
