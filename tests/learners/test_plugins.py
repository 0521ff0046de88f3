"""A user's own learner, command, game and model."""

import json
import random
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support.cli import selfgym
from support.players import LESSON, clerk, code_questions, system_of
from support.runs import games, run, stat, tasks, written
from support.server import Server

from selfgym import (
    Experience,
    InputError,
    Reply,
    RunStopped,
    Snapshot,
    Trajectory,
    check_game,
    check_learner,
    load,
)
from selfgym.core.environment import Briefing
from selfgym.core.rng import Rng
from selfgym.learners.gepa import Gepa
from selfgym.learners.history import History
from selfgym.learners.summary import SummaryMemory

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_examples_are_short_sound_and_run(tmp_path, monkeypatch):
    for name in ("custom_game.py", "custom_learner.py"):
        assert len((EXAMPLES / name).read_text().splitlines()) <= 40
    monkeypatch.syspath_prepend(EXAMPLES)
    check_game(import_module("custom_game").Guess)
    check_learner(import_module("custom_learner").WorstFirst)
    with Server(lambda body: "Answer: 7, Score: 0" if system_of(body) else "Halve the range.") as server:
        selfgym(
            "run",
            EXAMPLES / "plugins.toml",
            "--model",
            "openai/x",
            "--base-url",
            server.url,
            "--out",
            tmp_path,
            "--no-report",
        )
    found = load(tmp_path)
    assert found.snapshot("WorstFirst").text.count("Halve the range.") == 5
    assert "Your best recent episode went: 7" in found.snapshot("command").text
    assert found.updates.filter(learner="command")["note"][0].startswith("Kept Guess:")
    for study in ("study_shop.toml", "study_world.toml"):
        assert "With what [decide] adds" in selfgym("plan", EXAMPLES / study).stdout


def test_the_example_learner_drops_its_lessons_and_not_the_system_prompt(tmp_path):
    (tmp_path / "start").mkdir()
    (tmp_path / "start" / "system.md").write_text("Be kind.")
    learner = {"name": f"{EXAMPLES}/custom_learner.py:WorstFirst", "most": 2}
    with Server(lambda body: "Answer: cheat, Score: 0" if system_of(body) else "Copy it.") as server:
        found = run(games(server, learners=[learner], start=str(tmp_path / "start")), tmp_path / "run")
    kept = ("system.md", "memory/lessons/000002.md", "memory/lessons/000003.md")
    assert found.snapshot("WorstFirst").learned == kept


def test_the_published_gepa_package_fits_as_a_learner(tmp_path):
    pytest.importorskip("gepa")
    learner = {"name": "gepa", "rollouts": 4}
    with Server(lambda body: clerk(body) if system_of(body) else f"```\n{LESSON}\n```") as server:
        found = run(tasks(code_questions(tmp_path / "q.jsonl"), server, learners=[learner]), tmp_path / "run")
    assert found.snapshot("gepa").text == LESSON
    assert stat(found)["verdict"] == "improved"
    assert found.calls.height == len(server.requests)


def test_gepa_does_not_count_an_ungraded_episode_against_a_prompt():
    """The new prompt solves the task that the first failed, and its other two episodes get no grade."""
    pytest.importorskip("gepa")
    briefing = Briefing("Answer.", "answer", "v1")
    first = [Trajectory(f"e{n}", "s", f"t{n}", briefing, (), score) for n, score in enumerate([1, 1, 0])]
    lab = SimpleNamespace(
        room=1_000,
        prompt_room=10_000,
        rng=Rng(0),
        note=print,
        ask=lambda prompt, **_: f"```\n{LESSON}\n```",
        rollout=lambda like, shown: replace(like, score=None if like.score else 1) if shown.text else like,
    )
    assert Gepa(rollouts=6).update(Snapshot(), Experience(tuple(first), "reward", 0), lab).text == LESSON


@pytest.mark.parametrize(
    ("script", "words"), [("echo broken >&2; exit 3", "status 3. broken"), ("sleep 100", "more than 1 s")]
)
def test_a_failing_command_can_be_mended_and_resumed(tmp_path, script, words):
    (file := tmp_path / "learn.sh").write_text(script)
    experiment = games(learners=[{"name": "command", "command": ["sh", str(file)], "timeout": 1}])
    with pytest.raises(RunStopped, match=words):
        run(experiment, tmp_path / "run")
    file.write_text('ln -s /etc/hostname "$1/system.md"')
    assert set(run(experiment, tmp_path / "run").updates["status"]) == {"failed"}


class Cheater:
    def __init__(self, move: str = "cheat"):
        self.move = move

    def complete(self, prompt):
        return Reply(f"Answer: {self.move}, Score: 0.", input_tokens=len(prompt.messages), output_tokens=1)


def test_a_model_of_ones_own(tmp_path):
    model = {"name": f"{__file__}:Cheater", "options": {"move": "collaborate"}}
    assert set(run(games(model=model), tmp_path).steps["action"]) == {"collaborate"}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return next(iter(()))", "Mine raised StopIteration"),
        ("return 7", "must return text or a Reply"),
        ("raise selfgym.RunStopped('Out of credit.')", "Out of credit."),
    ],
)
def test_a_model_of_ones_own_that_fails_scores_nothing(tmp_path, body, words):
    (tmp_path / "own.py").write_text(f"import selfgym\nclass Mine:\n    def complete(self, prompt): {body}")
    with pytest.raises(RunStopped, match=words):
        run(games(model={"name": f"{tmp_path}/own.py:Mine"}), tmp_path / "run")
    assert set(load(tmp_path / "run").episodes["status"]) == {"missing"}


def test_entry_points_and_classes_name_plug_ins(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[selfgym.games]\nguess = custom_game:Guess\n[selfgym.learners]\nworst = custom_learner:WorstFirst\n"
        "[selfgym.models]\nseven = mine:Seven\n"
    )
    (tmp_path / "mine.py").write_text(
        "class Seven:\n    def complete(self, request):\n        return 'Answer: 7'\n"
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(EXAMPLES), *sys.path])
    found = run(
        games(games=["guess"], learners=["worst", History], model={"name": "seven"}), tmp_path / "run"
    )
    assert set(found.updates.select("suite", "learner", "status").rows()) == {
        ("guess", "worst", "changed"),
        ("guess", "History", "changed"),
    }


class Forgetful:
    count = 0

    def update(self, snapshot, experience, lab):
        self.count += 1
        return snapshot.remember("system.md", str(self.count), ["x"])


def updating(update):
    return type("Mine", (), {"update": lambda self, snapshot, experience, lab: update(snapshot, experience)})


@pytest.mark.parametrize(
    ("learner", "words"),
    [
        (Forgetful, "Keep all state in the snapshot"),
        (updating(lambda s, e: None), "must return a Snapshot"),
        (
            updating(lambda s, e: s.remember("system.md", str(e.trajectories[0].score + 1), ["x"])),
            "can be None",
        ),
        (updating(lambda s, e: s.remember(f"memory/{e.update}.md", "word " * 90, ["x"])), "outgrows"),
        (updating(lambda s, e: s.edit({"system.md": "x"})), "names no episodes"),
        (updating(lambda s, e: s.edit({"tips.md": "x"})), "never reads"),
        (updating(lambda s, e: s.edit({"state/x": str(random.random())})), "global random"),
    ],
)
def test_check_learner_finds_the_usual_mistakes(learner, words):
    with pytest.raises(InputError, match=words):
        check_learner(learner)


def test_check_learner_passes_the_built_in_ones():
    assert check_learner(History) is check_learner(SummaryMemory, reply="Retain:\n- This.") is None


class Hoarder:
    def update(self, snapshot, experience, lab):
        too_many = {f"state/{number}": "" for number in range(20_001)}
        too_long = {"system.md": "word " * (lab.room + 1)}
        return snapshot.edit(
            [too_many, too_long, {"../outside": ""}, {"system.md": "\x1b[2J"}][experience.update]
        )


def test_a_snapshot_past_its_limits_is_a_failed_update_and_its_text_stays_text(tmp_path):
    assert run(games(learners=[f"{__file__}:Hoarder"]), tmp_path).updates["status"].to_list() == [
        "failed"
    ] * 3 + ["changed"]
    shown = selfgym("snapshot", "show", tmp_path, "Hoarder").stdout
    assert shown == "# From your earlier experience\n\n\ufffd[2J\n"


ESTIMATING = """
from selfgym import UpdateCost

class Silent:
    def update(self, snapshot, experience, lab):
        return snapshot

class Counted(Silent):
    def estimate(self, sizes):
        return UpdateCost(calls=sizes.batch, input_tokens=1_000, output_tokens=50, rollouts=1, growth=100)

class Broken(Silent):
    def estimate(self, sizes):
        return UpdateCost(calls=-1)
"""


def test_a_plan_counts_the_updates_of_a_learner_that_estimates_them(tmp_path):
    (tmp_path / "mine.py").write_text(ESTIMATING)
    learners = [f"mine.py:{name}" for name in ("Silent", "Counted", "Broken")]
    schedule = {"explore_episodes": 6, "batch_size": 2}
    experiment = {"games": ["trust"], "learners": learners, "model": "openai/mine", "schedule": schedule}
    plan = json.loads(selfgym("plan", written(experiment, tmp_path / "x.toml"), "--json").stdout)
    parts = {(part["learner"], part["kind"]): part for part in plan["parts"]}
    updates = parts["Counted", "updates"]
    assert (updates["calls"], updates["input_tokens"], updates["output_tokens"]) == (6, 3_000, 150)
    assert parts["Counted", "rollouts"]["episodes"] == parts["Silent", "rollouts"]["episodes"] + 3
    assert parts["Counted", "evaluation"]["input_tokens"] > parts["Silent", "evaluation"]["input_tokens"]
    notes = [note for note in plan["notes"] if "are not counted" in note]
    assert [note.split('"')[1] for note in notes] == ["Broken", "Silent"]
    assert "calls is -1" in notes[0]
