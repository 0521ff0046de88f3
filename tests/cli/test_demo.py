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
