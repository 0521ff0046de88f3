"""A model that is offered no tools may call one all the same."""

import json

import pytest
from support import tool_use
from support.calls import APIS
from support.players import code_questions, last_of, system_of, wanderer
from support.runs import games, run, tasks
from support.server import Body, Server


def only_a_call(body, command="ls"):
    offered = Body(body, tools=[{"name": "bash"}])
    offered.path = body.path
    return tool_use.reply(offered, "", command)


@pytest.mark.parametrize("api", APIS.values(), ids=APIS)
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_that_is_only_a_tool_call_is_reported_as_one(tmp_path, caplog, api, stream):
    with Server(only_a_call) as server:
        experiment = games(
            server,
            model=api | {"stream": stream},
            games=[{"name": "trust", "options": {"rounds": 2}}],
            learners=["frozen"],
            schedule={"explore_episodes": 1, "eval_every": 1, "eval_episodes": 1},
        )
        found = run(experiment, tmp_path)
    assert set(found.calls["finish"]) == {"tool_call"}
    for calls in found.calls["tool_calls"]:
        [call] = [each["function"] for each in json.loads(calls)]
        assert (call["name"], json.loads(call["arguments"])["command"]) == ("bash", "ls")
    assert set(found.steps["outcome"]) == {"unreadable"}
    assert any("only a native tool call" in last_of(body) for body in server.requests)
    assert caplog.text.count("only a native tool call") == 1


def test_the_arguments_of_a_tool_call_are_never_read_as_an_answer(tmp_path):
    with Server(lambda body: only_a_call(body, "Answer: ZX1, Score: 1.")) as server:
        found = run(tasks(code_questions(tmp_path / "q.jsonl"), server), tmp_path / "run")
    assert found.calls["tool_calls"].str.contains("ZX1").all()
    assert set(found.steps["action"]) == {None}


def test_a_learner_does_not_take_a_tool_call_for_its_lessons(tmp_path):
    with Server(lambda body: wanderer(body) if system_of(body) else only_a_call(body)) as server:
        updates = run(games(server, learners=["summary"]), tmp_path).updates
    assert set(updates["status"]) == {"failed"}
    assert updates["note"].str.contains("only a tool call").all()
