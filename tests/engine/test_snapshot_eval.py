"""Experiments on stored snapshots."""

import json
import re

import pytest
from support.browser import report_text
from support.cli import selfgym
from support.players import clerk, code_questions, last_of, system_of, wanderer
from support.runs import games, run, stat, tasks, written
from support.server import Server

from selfgym import InputError, Snapshot, load
from selfgym.analysis.compare.snapshots import tip_effects, transfer_matrix
from selfgym.analysis.load.run_folder import read_run

TIPS = (
    "Retain:\n- Follow the food.\n- Keep calm.\nAvoid:\n- Haste.\nTry next:\n- Always go up.\n- Count steps."
)


def obedient(body):
    system = system_of(body)
    if not system:
        return TIPS
    follows = "Follow the food" in system and "Always go up" not in system
    way = last_of(body).rpartition("food is ")[2].split()[0].strip(";") if follows else "up"
    return f"Answer: {way}, Score: 0."


@pytest.fixture
def server():
    with Server(obedient) as server:
        yield server


def test_the_tip_test_finds_one_planted_harmful_tip_among_five(tmp_path, server):
    before = run(games(server, games=["forage"], learners=["summary"]), tmp_path).stats
    printed = selfgym("tips", tmp_path, "summary").stdout
    effects = tip_effects(read_run(tmp_path))
    assert effects.height == 5
    assert effects.filter(verdict="harms")["text"].to_list() == ["- Always go up."]
    assert "helps" not in effects["verdict"]
    assert "Always go up." in printed
    assert "Always go up." in report_text(tmp_path / "report.html")
    paid = len(server.requests)
    selfgym("tips", tmp_path, "summary")
    assert len(server.requests) == paid
    assert load(tmp_path).stats.equals(before)


def test_transfer_to_other_games_and_to_another_model(tmp_path, server):
    server.respond = lambda body: obedient(body).replace("Always go up", "Rest")
    wide = {"name": "forage", "label": "wide", "options": {"size": 6}}
    run(games(server, games=["forage", wide], learners=["summary"]), tmp_path)
    selfgym("transfer", tmp_path, "summary", "--episodes", 10)
    assert (
        "played by scripted/random"
        in selfgym("transfer", tmp_path, "summary/forage", "--model", "scripted/random").stdout
    )
    matrix = transfer_matrix(read_run(tmp_path))
    assert set(matrix.select("model", "source", "suite", "verdict").rows()) == {
        *((None, source, suite, "improved") for source in ("forage", "wide") for suite in ("forage", "wide")),
        *(("scripted/random", "forage", suite, "inconclusive") for suite in ("forage", "wide")),
    }


def test_listing_diffing_exporting_and_starting_from_a_snapshot(tmp_path, server):
    server.respond = lambda body: obedient(body).replace("Always go up", "Rest")
    found = run(games(server, games=["forage"], learners=["summary"]), out := tmp_path / "run")
    assert (
        f"summary/forage/0@4   {found.snapshot('summary').id[:12]}" in selfgym("snapshot", "list", out).stdout
    )
    assert (
        "+- Keep calm."
        in selfgym("snapshot", "diff", out, "summary@first", found.snapshot("summary").id[:8]).stdout
    )
    shown = selfgym("snapshot", "show", out, "summary").stdout.strip()
    assert "Haste" in shown
    assert any(system_of(body).endswith(shown) for body in server.requests)
    assert 'Did you mean "summary"' in selfgym("snapshot", "show", out, "sumary", status=2).stderr

    selfgym("snapshot", "export", out, "summary", tmp_path / "learned")
    assert "not empty" in selfgym("snapshot", "export", out, "summary", tmp_path / "learned", status=2).stderr
    again = run(
        games(server, games=["forage"], learners=["frozen"], start=str(tmp_path / "learned")),
        tmp_path / "again",
    )
    assert again.snapshot("frozen@first").id == found.snapshot("summary").id
    assert stat(again)["first"] == stat(found)["last"] > stat(found)["first"]


def test_a_snapshot_is_judged_against_the_first_on_seeds_that_nothing_else_played(tmp_path, server):
    server.respond = lambda body: obedient(body).replace("Always go up", "Rest")
    found = run(games(server, games=["forage"], learners=["summary"]), tmp_path)
    earlier, stats = found.episodes, found.stats
    printed = selfgym("snapshot", "eval", tmp_path, "summary@2", "--episodes", 7).stdout
    added = load(tmp_path).episodes.join(earlier, on="episode", how="anti")
    before, after = (added.filter(checkpoint=x) for x in (0, 2))
    assert before["task"].to_list() == after["task"].to_list()
    assert before.height == 7
    assert set(added["task"]).isdisjoint(earlier["task"])
    gain = (after["score"] - before["score"]).mean()
    assert re.search(rf"{found.snapshot('summary@2').id[:12]} +\+{gain:.2f} .* improved", printed)
    assert load(tmp_path).stats.equals(stats)
    assert printed in selfgym("stats", tmp_path).stdout
    assert "summary, run 0, checkpoint 2, on forage test" in report_text(tmp_path / "report.html")
    again = selfgym("snapshot", "eval", tmp_path, "summary", "--episodes", 3).stdout
    assert all(part in " ".join(again.split()) for part in ("over 7 tasks", "over 3 tasks", "2 comparisons"))
    lenient = selfgym("snapshot", "eval", tmp_path, "summary@2", "--view", "lenient", "--episodes", 7).stdout
    assert "lenient" in lenient
    assert load(tmp_path).episodes.filter(view="lenient", checkpoint=2).height == 7
    assert load(tmp_path).stats.equals(stats)


def test_another_model_needs_neither_the_first_ones_server_nor_the_projects_old_place(tmp_path):
    (project := tmp_path / "old").mkdir()
    code_questions(project / "q.jsonl")
    with Server(clerk) as first:
        run(written(tasks("q.jsonl", first), project / "x.toml"), project / "runs" / "one")
    out = project.rename(tmp_path / "new") / "runs" / "one"
    with Server(clerk) as other:
        flags = ["snapshot", "eval", out, "frozen", "--model", "openai/other", "--base-url", other.url]
        assert "by openai/other: 0 to 0, over 20 tasks" in " ".join(selfgym(*flags).stdout.split())
        assert "temperature" in selfgym(*flags, "--set", "model.temperature=0", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_start_folder_as_windows_saves_it(tmp_path, encoding):
    text = "Coopérez d'abord.\nThen copy.\n"
    (start := tmp_path / "start").mkdir()
    (start / "system.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    found = run(games(learners=["frozen"], start=str(start)), tmp_path / "run")
    assert found.snapshot("frozen").id == Snapshot({"system.md": text}).id
    (start / "system.md").rename(start / "System.md.txt")
    with pytest.raises(InputError, match=r"Rename it to system\.md"):
        run(games(start=str(start)), tmp_path / "other")


def test_compare_two_learners_and_two_folders(tmp_path, server):
    server.respond = lambda body: obedient(body).replace("Always go up", "Rest")
    chosen = {"games": ["forage"], "learners": ["frozen", "summary"], "runs": 4}
    run(games(server, **chosen), tmp_path / "a")
    [row] = json.loads(
        selfgym("compare", tmp_path / "a", "--learner", "frozen", "--learner", "summary", "--json").stdout
    )
    assert (row["verdict"], row["same_tasks"], row["gain_a"]) == ("better", True, 0)
    assert row["difference"] == pytest.approx(stat(load(tmp_path / "a"), learner="summary")["gain"])
    run(games(**chosen, seed=1), tmp_path / "b")
    assert "did not meet the same tasks" in selfgym("compare", tmp_path / "a", tmp_path / "b").stdout
    run(games(**chosen | {"games": [{"name": "forage", "options": {"size": 5}}]}), tmp_path / "c")
    assert "different versions" in selfgym("compare", tmp_path / "a", tmp_path / "c").stdout


@pytest.mark.parametrize("learner", ["history", "summary"])
def test_a_plan_lands_within_a_quarter_of_the_real_run(tmp_path, learner):
    with Server(wanderer) as server:
        chosen = {"games": ["trust", "tetris"], "learners": [learner], "model": {"max_input_tokens": 12_000}}
        run(games(server, **chosen, schedule={"explore_episodes": 2}), tmp_path / "pilot")
        file = written(
            games(server, **chosen, runs=2, schedule={"explore_episodes": 20}), tmp_path / "x.toml"
        )
        paid = len(server.requests)
        plan = json.loads(selfgym("plan", file, "--pilot", tmp_path / "pilot", "--json").stdout)
        assert len(server.requests) == paid
        calls = run(file, tmp_path / "run").calls
    real = {"calls": calls.height, **calls.select("input_tokens", "output_tokens").sum().row(0, named=True)}
    assert {key: plan[key] for key in real} == pytest.approx(real, rel=0.25)


def test_a_plan_prices_given_lengths_and_sees_what_more_runs_would_detect():
    flags = ["plan", "--game", "trust", "--learner", "frozen", "--model", "openai/mine", "--json"]
    flags += [
        "--steps",
        10,
        "--reply-tokens",
        50,
        "--set",
        "model.price={input=2,output=8}",
        "--deviation",
        8,
    ]
    few, many = (json.loads(selfgym(*flags, "--runs", runs).stdout) for runs in (3, 12))
    assert (few["calls"], few["output_tokens"]) == (
        3 * 660,
        3 * 660 * 50,
    )  # 30 give the curve its first point.
    assert few["usd"] == pytest.approx((2 * few["input_tokens"] + 8 * few["output_tokens"]) / 1e6, rel=0.01)
    assert many["detectable"][0]["gain"] == pytest.approx(
        0.889 * 8 * (2 / 3) ** 0.5, rel=0.02
    )  # Cohen's d at n = 12
    assert few["detectable"][0]["gain"] > 3 * many["detectable"][0]["gain"]
    assert "OPENAI_API_KEY" in str(few["notes"])


@pytest.mark.parametrize("learner", ["history", "summary", "ace", "tfgrpo"])
def test_a_plan_counts_the_text_that_a_learner_adds_to_later_prompts(learner):
    flags = ["--game", "trust", "--learner", "frozen", "--learner", learner, "--model", "openai/mine"]
    parts = json.loads(selfgym("plan", *flags, "--json").stdout)["parts"]
    tokens = {part["learner"]: part["input_tokens"] for part in parts if part["kind"] == "evaluation"}
    assert tokens[learner] > 1.1 * tokens["frozen"]


def test_a_placebo_on_questions_plays_few_donor_episodes_and_the_plan_counts_them(tmp_path):
    def respond(body):
        return clerk(body) if "You get one question" in system_of(body) else wanderer(body, 30)

    with Server(respond) as server:
        sizes = {"train": 32, "val": 0, "test": 2}
        experiment = tasks(code_questions(tmp_path / "q.jsonl"), server, learners=["placebo"], tasks=sizes)
        file = written(experiment, tmp_path / "x.toml")
        found = run(file, tmp_path / "run")
    assert 1 <= found.episodes.filter(suite="snake").height <= 2
    plan = json.loads(selfgym("plan", file, "--pilot", tmp_path / "run", "--json").stdout)
    assert plan["input_tokens"] == pytest.approx(found.calls["input_tokens"].sum(), rel=0.25)
