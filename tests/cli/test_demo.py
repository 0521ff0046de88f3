"""The demo's command. `benchmarks/demo.py` plays it whole."""

from importlib.util import find_spec

import pytest
from support.cli import selfgym


@pytest.mark.skipif(not find_spec("torch"), reason="needs the extra local")
def test_the_demo_plays_a_local_model_until_there_is_a_verdict(tmp_path):
    small = ("--game", "forage", "--learner", "frozen", "--set", "schedule.explore_episodes=0")
    selfgym("run", *small, "--model", "scripted/random", "--out", tmp_path, "--no-report")
    # The folder is refused for its other settings, with a list of all that the demo would change.
    refusal = selfgym("demo", "--out", tmp_path, status=2).stderr
    assert "SmolLM2" in refusal
    assert "decide" in refusal


def test_the_snapshots_of_a_folder_of_the_demos_preset_can_be_played_later(tmp_path):
    sizes = ("schedule.explore_episodes=2", "schedule.batch_size=2", "schedule.eval_episodes=2")
    flags = ["--learner", "history", "--model", "scripted/reference", "--out", tmp_path, "--no-report"]
    selfgym("run", "--preset", "demo", "--game", "trust", *flags, *(f"--set={size}" for size in sizes))
    assert "history" in selfgym("snapshot", "eval", tmp_path, "history", "--episodes", 2).stdout
