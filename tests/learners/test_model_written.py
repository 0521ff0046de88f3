"""The learners that ask a model, on model-written replies. The agent is a stand-in, and no model."""

import tomllib
from collections import Counter
from pathlib import Path

import pytest
from support.parcels import ROWS, cashier, experiment, is_asked_a_fee
from support.runs import run, stat
from support.server import Server, messages

REPLIES = tomllib.loads(Path(__file__).with_name("model_written.toml").read_text())
OPTIONS = {"summary": {"form": "tips"}}  # Its replies were written to that form's prompt.


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sandbox] * (name == "ahe")) for name in REPLIES]
)
def test_a_learner_finds_the_rule_of_a_question_that_it_always_fails(tmp_path, name):
    used, prompts = Counter(), []

    def respond(body):
        if is_asked_a_fee(body):
            return cashier(body)
        prompts.append("\n".join(text for _, text in messages(body)))
        [start] = [start for start in REPLIES[name] if prompts[-1].startswith(start)]
        used[start] += 1
        return REPLIES[name][start][: used[start]][-1]

    with Server(respond) as server:
        found = run(experiment(server, {"name": name} | OPTIONS.get(name, {})), tmp_path)
    assert [stat(found)[key] for key in ("first", "last", "failed_updates")] == [0, 1, 0]
    assert all(used[start] >= len(replies) for start, replies in REPLIES[name].items())
    assert "The right answer: " in prompts[0]
    learned = found.snapshot(name).text
    if name == "ace":
        assert r"\rceil \times r$. (helpful 2, harmful 0)" in learned
        assert found.episodes.filter(view="rollout")["score"].to_list() == [1, 1]
    elif name == "tfgrpo":
        assert learned.count("parcel") == 1
    elif name == "ahe":
        assert "read traces/T2:\nStep 1\nA parcel weighs" in prompts[3]
    asked = {row["id"]: row["question"] for row in ROWS}
    held_out = {asked[task] for task in found.episodes.filter(view="test")["task"]}
    assert not [question for question in held_out if question in "".join(prompts)]
