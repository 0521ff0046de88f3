"""Worlds through the ordinary loop. The players are scripted, and none is a model."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support.browser import report_text
from support.cli import selfgym
from support.players import last_of, system_of
from support.runs import conclusions, games, run, stat, written
from support.server import Server, messages

import selfgym as library
from selfgym import InputError, RunStopped

WORLDS = ["triage", "suppliers", "potions", "lexicon"]
EXAMPLE = Path(__file__).parents[2] / "examples/custom_world.py"
every_world = pytest.mark.parametrize("name", WORLDS)


def world(name, server=None, options=None, **changes):
    experiment = games(
        server,
        games=[{"name": name, "options": options or {}}],
        learners=["ideal"],
        schedule={"explore_episodes": 30, "eval_every": 30, "eval_episodes": 6},
    )
    if server is None:
        experiment["model"] = {"name": "scripted/reader"}
    return experiment | changes | {"schedule": experiment["schedule"] | changes.get("schedule", {})}


def stubborn(body):
    """Always makes the first choice that it is offered."""
    if offered := re.search(r"translate: (\w+)", last_of(body)):
        return f"Answer: {offered[1]} = bird, Score: 1."
    names = re.search(r"(?:Desks|Suppliers|Reagents): (.*)\.", system_of(body))[1].split(", ")
    return f"Answer: {next(name for name in names if f'far: {name}' not in last_of(body))}, Score: 1."


@pytest.mark.parametrize("name", [*WORLDS, "custom_world.py:Locks"])
def test_the_reader_gains_nearly_all_that_is_learnable_from_the_ideal_notes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLE.parent)  # Seeds come from a game's name, so that must hold no path.
    found = run(world(name, runs=2), tmp_path)
    row = stat(found)
    assert row["share"] == pytest.approx(row["gain"] / row["learnable"])
    assert row["share_low"] <= row["share"] <= row["share_high"]
    assert row["share"] > 0.85
    assert row["scaled_gain"] > 0.6
    assert row["lost_exploring"] + row["lost_learning"] == pytest.approx(row["learnable"] - row["gain"])
    assert found.updates.filter(update=29)["snapshot"].n_unique() == 2


@every_world
def test_a_player_that_never_varies_exposes_less(name, tmp_path):
    with Server(stubborn) as server:
        row = stat(run(world(name, server, learners=["frozen"], schedule={"eval_episodes": 20}), tmp_path))
    assert (row["gain"], row["share"]) == (0, 0)
    assert row["exposed"] < 0.93 * row["learnable"]


@every_world
def test_strict_prompts_are_the_same_under_another_rule(name, tmp_path):
    def played(changed):
        with Server(stubborn) as server:
            experiment = world(
                name,
                server,
                {"changed": changed},
                learners=["frozen"],
                schedule={"explore_episodes": 2, "eval_episodes": 2},
                runs=3,
            )
            scores = run(experiment, tmp_path / str(changed)).episodes.filter(view="test")["score"].to_list()
        prompts = {
            mode: sorted(messages(body) for body in server.requests if f"a {mode} episode" in system_of(body))
            for mode in ("test", "practice")
        }
        return prompts, scores

    (before, old_scores), (after, new_scores) = played(False), played(True)
    assert before["test"] == after["test"] != []
    assert (before["practice"], old_scores) != (after["practice"], new_scores)


def test_notes_help_only_in_their_own_run(tmp_path):
    experiment = world("suppliers", runs=2)
    run(experiment, tmp_path / "run")
    own = f"{tmp_path / 'run'}:ideal/suppliers/1"
    assert library.ab(experiment, "none", own, tmp_path / "ab", worth=0.3, report=False).verdict == "improved"
    selfgym("snapshot", "export", tmp_path / "run", "ideal/suppliers/1", tmp_path / "notes")
    other = library.ab(experiment, "none", tmp_path / "notes", tmp_path / "ab", worth=0.6, report=False)
    assert other.verdict in ("no gain", "harmed")
    with pytest.raises(InputError, match="snapshots of two runs"):
        library.ab(experiment, own[:-1] + "0", own, tmp_path / "ab", worth=0.3)
    with pytest.raises(InputError, match="Set seed = 0"):
        library.ab(experiment | {"seed": 1}, "none", own, tmp_path / "ab", worth=0.3)


def test_another_runs_notes_at_the_start_neither_help_nor_spoil_the_ideal_learner(tmp_path):
    experiment = world(f"{EXAMPLE}:Locks", runs=4)
    plain = run(experiment, tmp_path / "plain")
    selfgym("snapshot", "export", tmp_path / "plain", "ideal/Locks/0", tmp_path / "notes")
    started = run(experiment | {"start": str(tmp_path / "notes")}, tmp_path / "started")
    first = started.episodes.filter(view="test", checkpoint=0)
    assert first.filter(run=0)["score"].mean() > 2.5
    assert first.filter(pl.col("run") > 0)["score"].mean() < 1.2
    assert stat(started)["last"] >= stat(plain)["last"] - 0.3


def test_a_change_of_the_rule_is_no_gain_for_a_player_that_learns_nothing(tmp_path):
    with Server(stubborn) as server:
        schedule = {"explore_episodes": 2}
        experiment = world(
            "suppliers", server, {"change_at": 1}, learners=["history"], schedule=schedule, runs=3
        )
        row = stat(run(experiment, tmp_path))
        selfgym("snapshot", "eval", tmp_path, "history/suppliers/0@1", "--episodes", 4)
    assert (row["gain"], row["reason"]) == (0, "no change")
    later = library.load(tmp_path).episodes.filter(kind="eval").group_by("task").agg(pl.n_unique("score"))
    assert later["score"].to_list() == [1] * 4


def test_after_a_change_old_notes_fail_and_the_ideal_learner_recovers(tmp_path):
    schedule = {"explore_episodes": 32, "eval_every": 2, "batch_size": 2, "eval_episodes": 4}
    found = run(world("triage", options={"change_at": 16}, schedule=schedule), tmp_path)
    curve = dict(found.episodes.filter(view="test").group_by("checkpoint").agg(pl.mean("score")).rows())
    assert min(curve[16], curve[32]) > 7.4
    assert curve[18] < curve[16] - 1
    assert stat(found)["exposed"] == pytest.approx(stat(found)["gain"], abs=0.3)


TEACHABLE = '''
class Trusting:
    """Writes down each answer that has a positive score."""

    def update(self, snapshot, experience, lab):
        notes = snapshot.read("memory/notes.md")
        for turn in experience.trajectories[0].turns:
            if turn.score:
                notes += f"The key of the {turn.observation.split()[-1][:-1]} is {turn.action}.\\n"
        return snapshot.edit({"memory/notes.md": notes or "Nothing yet."})


class Repeating:
    def update(self, snapshot, experience, lab):
        for _ in range(3):
            lab.rollout(experience.trajectories[0], snapshot)
        return snapshot
'''


def test_true_scores_beside_self_scores_show_what_was_lost_in_judging(tmp_path):
    (tmp_path / "mine.py").write_text(TEACHABLE)
    trusting = f"{tmp_path}/mine.py:Trusting"
    learners = [
        {"name": trusting, "label": "own"},
        {"name": trusting, "label": "true", "feedback": "verifier"},
    ]
    file = written(world(f"{EXAMPLE}:Locks", learners=learners, runs=2), tmp_path / "x.toml")
    printed = " ".join(selfgym("run", file, "--out", tmp_path / "out").stdout.split())
    own, true = json.loads(selfgym("stats", tmp_path / "out", "--json").stdout)
    assert own["gain"] == 0  # The reader gives no self-score, so nothing is written down.
    assert own["lost_judging"] == pytest.approx(true["gain"])
    assert true["gain"] > 1
    assert true["lost_judging"] is None
    assert sum(own[f"lost_{stage}"] for stage in ("exploring", "judging", "learning")) == pytest.approx(
        own["learnable"]
    )
    sentence = re.search(
        rf"own on Locks gained 0 where .*? {true['gain']:.2f} in judging, and .*? in learning\.", printed
    )
    assert sentence[0] in report_text(tmp_path / "out/report.html")


def test_rollouts_count_as_exposure_but_repeated_luck_does_not(tmp_path):
    (tmp_path / "mine.py").write_text(TEACHABLE)
    learners = ["frozen", f"{tmp_path}/mine.py:Repeating"]
    schedule = {"explore_episodes": 4, "eval_episodes": 20}
    varied = run(world("suppliers", learners=learners, schedule=schedule, runs=2), tmp_path / "varied")
    assert stat(varied, learner="Repeating")["exposed"] > stat(varied, learner="frozen")["exposed"] + 0.3
    with Server(stubborn) as server:
        same = run(world("suppliers", server, learners=learners, schedule=schedule), tmp_path / "same")
    assert stat(same, learner="Repeating")["exposed"] == stat(same, learner="frozen")["exposed"]


@pytest.mark.parametrize("runs", [1, 2])
def test_a_deciding_sweep_gets_the_figures_for_all_that_it_adds(runs, tmp_path):
    experiment = world(
        "suppliers", runs=runs, decide={"worth": 0.1}, sweep={"schedule.explore_episodes": [1, 6]}
    )
    rows = run(experiment, tmp_path).stats
    assert (rows["runs"] > 2).any() or (rows["tasks"] > 20).any()
    assert rows["share"].to_list() == pytest.approx((rows["gain"] / rows["learnable"]).to_list())
    assert rows["learnable"][0] < rows["learnable"][1]


def test_a_stopped_run_and_a_gate_leave_the_same_notes_as_a_calm_run(tmp_path):
    def erratic(body):
        names = re.search(r"Suppliers: (.*)\.", system_of(body))[1].split(", ")
        return f"Answer: {library.Rng(messages(body)).choice(names)}, Score: 1."

    learners, schedule = [{"name": "ideal", "gate": 1}], {"explore_episodes": 8}
    with Server(erratic) as server:
        experiment = world("suppliers", server, {"change_at": 4}, learners=learners, schedule=schedule)
        calm = run(experiment, tmp_path / "calm")
        assert "rejected" in calm.updates["status"]
        for fifth in range(1, 5):
            tokens = calm.episodes["input_tokens"].sum() * fifth // 5
            with pytest.raises(RunStopped):
                run(experiment | {"budget": {"tokens": tokens}}, tmp_path / "stopped")
        run(experiment, tmp_path / "stopped")
    assert conclusions(tmp_path / "stopped") == conclusions(tmp_path / "calm")


def test_a_failing_ideal_learner_leaves_the_run_to_be_resumed(tmp_path):
    source = EXAMPLE.read_text()
    (tmp_path / "w.py").write_text(source.replace("rng.choice(self.possible[door])", "1 / 0"))
    experiment = world(f"{tmp_path}/w.py:Locks", learners=["frozen"], model="scripted/random")
    with pytest.raises(RunStopped, match=r"the ideal learner of Locks.*ZeroDivisionError"):
        run(experiment, tmp_path / "out")
    assert stat(library.load(tmp_path / "out"))["learnable"] is None
    (tmp_path / "w.py").write_text(source)
    assert stat(run(experiment, tmp_path / "out"))["learnable"] > 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"options": {"change_at": 30}}, "below schedule.explore_episodes"),
        ({"options": {"change_at": "ten"}}, "give a number of train episodes"),
        ({"options": {"change_at": 3}, "schedule": {"batch_size": 2}}, "multiple of schedule.batch_size"),
        ({"options": {"size": "huge"}}, "'tiny', 'normal' or 'hard'"),
        ({"games": [{"name": "triage", "strict": {"size": "hard"}}]}, "same in both modes"),
        ({"games": ["triage", "trust"], "model": "scripted/random"}, "trust is not one"),
        ({"games": ["trust"], "learners": ["frozen"]}, "scripted/reader plays only worlds"),
        ({"learners": [{"name": "placebo", "learner": "ideal"}]}, "Wrap history"),
    ],
)
def test_bad_input_is_refused_before_anything_is_played(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(world("triage", **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Rng(world, "key"', 'Rng(0, "key"', "Every `world` gives the same"),
        ('Rng(world, "key"', 'Rng(world, seed, "key"', "gains nothing|illegal|raised"),
        ("if changed:", "if False:", "`changed` changes nothing"),
        ('shown if self.mode == "explore" else ""', "shown", "Strict mode shows"),
        ("rng.choice(self.possible[door])", '"gold"', "illegal action"),
        ('keys.split(" or ")', "KEYS", "A reader gains far less"),
        ("ideal_learner = LocksLearner", "ideal_learner = dict", "subclass of selfgym.IdealLearner"),
    ],
)
def test_check_game_finds_the_mistakes_of_a_world(old, new, message, tmp_path):
    from selfgym.core.plugins import find_plugin

    source = EXAMPLE.read_text()
    assert old in source
    (tmp_path / "w.py").write_text(source.replace(old, new))
    with pytest.raises(InputError, match=message):
        library.check_game(find_plugin("game", "w.py:Locks", {}, tmp_path, "test"))


@pytest.mark.parametrize(("default", "options"), [(3, {}), (False, {}), (None, {}), (0, {"world": 0})])
def test_an_option_that_is_merely_called_world_stays_an_option(default, options, tmp_path):
    source = (EXAMPLE.parent / "custom_game.py").read_text()
    source = source.replace(
        "highest: int = 30):", f"highest: int = 30, world={default}):\n        assert world == {default}"
    )
    (tmp_path / "g.py").write_text(source)
    found = run(games(games=[{"name": f"{tmp_path}/g.py:Guess", "options": options}]), tmp_path / "out")
    assert found.episodes["version"].unique().to_list() == ["guess-v1"]


def test_a_world_can_be_played_planned_and_exported():
    import gymnasium

    from selfgym.games.gym import register

    arguments = (
        "play",
        "suppliers",
        "--set",
        "size=tiny",
        "--episodes",
        2,
        "--mode",
        "strict",
        "--player",
        "reference",
    )
    assert selfgym(*arguments, "--world", 5).stdout.count("Score: 7.2 after 8 steps") == 2
    assert "triage" in selfgym("plan", "--preset", "worlds", "--model", "scripted/reader").stdout
    assert "selfgym/Triage-v1" in register()

    def rewards(**options):
        environment = gymnasium.make("selfgym/Triage-v1", **options)
        _, info = environment.reset(seed=1)
        return [environment.step(info["actions"][0])[1] for _ in range(8)]

    assert rewards(world=1) == rewards(world=1) != rewards(world=2)
