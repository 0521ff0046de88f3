"""Playing a run's snapshots later, when its files, prices or models are no longer the same."""

import shutil

import pytest
from support.cli import selfgym
from support.players import LESSON, clerk, code_questions, wanderer
from support.runs import games, run, tasks, written
from support.server import Raw, Server

from selfgym import load
from selfgym.analysis.compare.snapshots import later_evaluations, transfer_matrix
from selfgym.analysis.load.run_folder import read_run

GAME = """
from selfgym import Game, Outcome

class Word(Game):
    max_steps = 1
    def __init__(self, seed, mode, secret: str = "a"):
        super().__init__(seed, mode)
        self.secret = secret
    def rules(self): return "Say a."
    def observe(self): return "Go."
    def actions(self): return ["a"]
    def play(self, action): return Outcome(reward=len(self.secret), terminated=True)
"""


def project(folder, **options):
    folder.mkdir(exist_ok=True)
    (folder / "word.py").write_text(GAME)
    return written(games(games=[{"name": "word.py:Word", "options": options}]), folder / "x.toml")


def test_an_edit_to_the_game_is_not_passed_off_as_a_gain_and_a_copy_keeps_its_own_files(tmp_path):
    out = run(project(tmp_path / "old"), tmp_path / "old" / "run").folder
    shutil.copytree(tmp_path / "old", tmp_path / "copy")
    selfgym("snapshot", "eval", out, "history@2")
    (tmp_path / "old" / "word.py").write_text(GAME.replace("reward=", "reward=1 + "))
    assert "word.py:Word has changed" in selfgym("snapshot", "eval", out, "history", status=2).stderr
    selfgym("snapshot", "eval", tmp_path / "copy" / "run", "history")
    assert set(load(tmp_path / "copy" / "run").episodes["score"]) == {1}


def test_an_edit_to_a_plugins_import_or_a_learners_script_is_noticed(tmp_path):
    file = project(tmp_path)
    (tmp_path / "word.py").write_text(f"import prizes\n{GAME}")
    for name in ("prizes.py", "learn.py"):
        (tmp_path / name).write_text("")
    learners = 'learners=[{name="command", command="python3 learn.py"}]'
    selfgym("run", file, "--set", learners, "--out", tmp_path / "run", "--no-report")
    selfgym("snapshot", "eval", tmp_path / "run", "command")
    for name in ("prizes.py", "learn.py"):
        (tmp_path / name).write_text("PRIZE = 2")
    refusal = selfgym("snapshot", "eval", tmp_path / "run", "command", status=2).stderr
    assert "the imports of word.py:Word has changed" in refusal
    said = selfgym("run", file, "--set", learners, "--out", tmp_path / "run", "--no-report").stderr
    assert "the command of command has changed" in said


def test_a_games_secret_is_not_stored_and_cannot_change(tmp_path):
    out = run(project(tmp_path, secret="rosebud"), tmp_path / "run").folder
    assert all(b"rosebud" not in file.read_bytes() for file in out.iterdir())
    selfgym("snapshot", "eval", out, "history")
    (tmp_path / "x.toml").unlink()
    assert "stores no secrets" in selfgym("snapshot", "eval", out, "history", status=2).stderr
    again = 'games=[{name="word.py:Word", options={secret="rosebud"}}]'
    selfgym("snapshot", "eval", out, "history", "--set", again)
    assert set(load(out).episodes["score"]) == {7}
    changed = project(tmp_path, secret="sled")
    assert "secret was" in selfgym("run", changed, "--runs", 2, "--out", out, status=2).stderr


def test_a_price_given_for_later_episodes_leaves_the_runs_bill(tmp_path):
    with Server(wanderer) as server:
        bill = run(games(server, model={"price": {"input": 2, "output": 8}}), tmp_path).calls["usd"].sum()
        selfgym(
            "snapshot", "eval", tmp_path, "history", "--episodes=2", "--set=model.price={input=0,output=0}"
        )
    assert load(tmp_path).calls["usd"].sum() == bill > 0


def test_a_setting_that_another_model_rejects_can_be_taken_back(tmp_path):
    def respond(body):
        rejected = Raw(400, {"error": {"message": "Unsupported value: 'temperature'"}})
        return rejected if "temperature" in body else wanderer(body)

    run(games(), tmp_path)
    with Server(respond) as server:
        flags = (
            "transfer",
            tmp_path,
            "history",
            "--episodes=2",
            "--model=openai/x",
            "--base-url",
            server.url,
        )
        selfgym(*flags, "--set=model.temperature=0.3", status=1)
        selfgym(*flags)
        assert "other settings" in selfgym(*flags, "--set=model.top_p=0.5", status=2).stderr


class Fickle:
    """It learns the lesson, and then loses it."""

    def update(self, snapshot, experience, lab):
        return snapshot.edit({"system.md": LESSON if experience.update == 0 else "Guess."})


@pytest.fixture
def fickle(tmp_path):
    with Server(clerk) as server:
        learners = [f"{__file__}:Fickle", {"name": f"{__file__}:Fickle", "label": "gated", "gate": 3}]
        experiment = tasks(
            code_questions(tmp_path / "q.jsonl"), server, learners=learners, schedule={"val_every": 1}
        )
        yield run(experiment, tmp_path / "run")


def test_each_snapshot_that_is_transferred_has_a_row_and_a_size_of_its_own(fickle, tmp_path):
    selfgym("transfer", fickle.folder, "Fickle@best", "--episodes", 10)
    printed = selfgym("transfer", fickle.folder, "Fickle").stdout
    selfgym("transfer", fickle.folder, "Fickle@8")  # the last, by another name
    assert transfer_matrix(read_run(fickle.folder)).select("source", "gain", "tasks", "missing").rows() == [
        ("q", 0, 20, 0),
        ("q at best", 1, 10, 0),
    ]
    selfgym("snapshot", "eval", fickle.folder, "gated")
    selfgym("export", fickle.folder, "episodes", "--output", table := tmp_path / "episodes.csv")
    again = selfgym("stats", table).stdout
    assert "q at best" in printed
    assert printed in again
    assert "gated, run 0, checkpoint 8, on q test: 0 to 1.00" in again


def test_a_rejected_snapshot_does_not_stand_in_for_the_kept_one(tmp_path):
    with Server(clerk) as server:
        learners = [{"name": f"{__file__}:Fickle", "gate": 3}]
        found = run(tasks(code_questions(tmp_path / "q.jsonl"), server, learners=learners), tmp_path / "run")
        rejected = found.updates.filter(status="rejected")["proposed"][0]
        assert "rejected" in selfgym("tips", found.folder, rejected, status=2).stderr
        for name in (rejected, "Fickle"):
            selfgym("transfer", found.folder, name)
    gains = transfer_matrix(read_run(found.folder)).select("source", "gain").rows()
    assert gains == [("q", 1), (f"q at {rejected[:12]}", 0)]


def test_an_evaluation_that_is_stopped_or_extended_needs_stronger_evidence(fickle):
    def judged(*flags, status=0):
        selfgym(
            "snapshot", "eval", fickle.folder, "gated", "--set=model.concurrency=1", *flags, status=status
        )
        return later_evaluations(read_run(fickle.folder)).row(0, named=True)

    assert judged("--episodes", 3)["verdict"] == "inconclusive"
    extended = judged("--episodes", 7)
    assert (extended["p"], extended["reason"]) == (2 / 2**7, "correction")
    spent = load(fickle.folder).calls.select("input_tokens", "output_tokens").sum_horizontal().sum()
    assert judged(f"--set=budget.tokens={spent + 1}", status=1)["missing"] >= 24
    assert judged("--episodes", 7)["missing"] == 0
    assert judged()["verdict"] == "improved"
