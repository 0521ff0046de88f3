"""The environment that docs/architecture.md teaches, with tools and a second role. The server is scripted."""

import json
import re
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from support.cli import selfgym as command
from support.server import Raw, Server

import selfgym
from selfgym.core.environment import Outcome
from selfgym.core.grade import Check
from selfgym.core.messages import Message
from selfgym.store.reader import Reader
from selfgym.store.spending import spending, usage_by_model
from selfgym.tasks.sources import NAMED_SOURCES

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


@pytest.fixture
def shop(monkeypatch):
    """The page's own code, added to the sources as the page says."""
    names = {"__name__": __name__}
    exec(re.search(r"## Adding an environment.*?```python\n(.*?)```", PAGE.read_text(), re.S)[1], names)
    monkeypatch.setitem(NAMED_SOURCES, "shop", names["shop_tasks"])
    return names


def calling(body, **arguments_by_tool):
    calls = [
        {
            "id": f"{name}-{len(body['messages'])}",
            "type": "function",
            "function": {"name": name, "arguments": text},
        }
        for name, text in arguments_by_tool.items()
    ]
    choice = {"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}})


def is_customer(body):
    return body["messages"][0]["content"].startswith("You are a customer")


def clerk_and_customer(body):
    """The clerk looks an order up only once it has seen, in its memory, that an episode has failed."""
    system, last = body["messages"][0]["content"], body["messages"][-1]
    if is_customer(body):
        return f"It is {re.search(r'W[0-9]+', system)[0]}."
    if last["role"] == "tool":
        return "That is done."
    if not (order := re.search(r"W[0-9]+", last["content"])):
        return "Which order is it?"
    tools = ["look_up", "refund"] if "(failed)" in system else ["refund"]
    return calling(body, **dict.fromkeys(tools, json.dumps({"order": order[0]})))


def experiment(server, **changes):
    return {
        "model": {"name": "openai/m", "base_url": server.url, "stream": False, "concurrency": 1},
        "tasks": {"sources": ["shop"], "train": 2, "val": 0, "test": 8},
        "learners": ["history"],
        "schedule": {"replay_tasks": 0},
    } | changes


def one_episode(server, **changes):
    tasks = {"sources": ["shop"], "train": 0, "val": 0, "test": 1}
    return experiment(server, tasks=tasks, learners=["frozen"], schedule={"epochs": 0}, **changes)


def test_it_learns_with_tools_and_a_customer_and_a_resume_pays_for_nothing_again(shop, tmp_path):
    out = tmp_path / "out"
    with Server(clerk_and_customer) as server:
        with pytest.raises(selfgym.RunStopped):
            selfgym.run(experiment(server, budget={"tokens": 40}), out=out)
        assert any(map(is_customer, server.requests)), "it must stop in the middle of a conversation"
        assert len(server.requests) < 4
        selfgym.run(experiment(server), out=out)
        sent = list(server.requests)
        selfgym.run(experiment(server), out=out)
        assert len(server.requests) == len(sent)

    episodes, calls = selfgym.Run(out).episodes, selfgym.Run(out).calls
    assert len(sent) == 4 * 18
    assert Counter(calls["role"]) == {"agent": 3 * 18, "user": 18}
    tested = episodes.filter(view="test").group_by("checkpoint").agg("score", "tool_calls").sort("checkpoint")
    assert tested.rows() == [(0, [0] * 8, [1] * 8), (2, [1] * 8, [2] * 8)]

    of_clerk = [body for body in sent if not is_customer(body)]
    assert all(
        [tool["function"]["name"] for tool in body["tools"]] == ["look_up", "refund"] for body in of_clerk
    )
    assert "You are a customer" not in json.dumps(of_clerk)
    assert of_clerk[0]["messages"][0]["content"] == "You handle returns for a shop."
    system, *_, called, looked_up, refunded = of_clerk[-1]["messages"]
    assert re.search(r'refund\(\{"order": "(W\d+)"\}\).*\1 is refunded', system["content"], re.S)
    assert [call["id"] for call in called["tool_calls"]] == [
        looked_up["tool_call_id"],
        refunded["tool_call_id"],
    ]

    with Reader(out) as reader:
        assert reader.episode(1).checks == (Check("look_up", False), Check("refund", True))
        billed = usage_by_model(reader)
        assert {role: usage.known_calls for role, usage in billed.items()} == {"model": 3 * 18, "user": 18}
        assert sum(row.usage.calls for row in spending(reader)) == len(sent)
    command("report", str(out))


def test_a_prompt_that_is_shortened_keeps_each_call_with_its_result(shop, tmp_path):
    turns = count()

    def dawdler(body):
        if is_customer(body):
            return "I forget. " * 20
        return calling(body, look_up="{broken " * 30) if next(turns) % 3 else "Which order is it?"

    with Server(dawdler) as server:
        settings = one_episode(server)
        settings["model"]["max_input_tokens"] = 700
        selfgym.run(settings, out=tmp_path / "out")
    prompts = [body["messages"] for body in server.requests if not is_customer(body)]
    assert len(prompts) == 20
    assert "left out" in json.dumps(prompts[-1])
    for messages in prompts:
        assert messages[1]["content"] == shop["GREETING"]
        for said, answer in zip(messages[2::2], messages[3::2], strict=True):
            assert said.get("tool_calls", [{}])[0].get("id") == answer.get("tool_call_id")


async def ignore_calls(self, message):
    return Outcome((Message("user", "Go on."),))


@pytest.mark.parametrize(
    ("kind", "name", "value", "reason"),
    [
        ("Return", "roles", {}, 'asked the role "user"'),
        ("Shop", "step", ignore_calls, "one result for each tool call"),
    ],
)
def test_a_faulty_environment_leaves_its_episode_missing(shop, tmp_path, kind, name, value, reason):
    setattr(shop[kind], name, value)

    def respond(body):
        return calling(body, refund="{}") if len(body["messages"]) == 2 else "Which order is it?"

    with Server(respond) as server, pytest.raises(selfgym.RunStopped, match=reason):
        selfgym.run(one_episode(server), out=tmp_path / "out")
    assert selfgym.Run(tmp_path / "out").episodes.select("status", "score").rows() == [("missing", None)]
