"""A whole conversation with tools and a simulated user, through each part of the product."""

import asyncio
import json
import re

import pytest
from support.cli import selfgym
from support.runs import results, run, started, stat, until, written
from support.server import Raw, Server
from support.shops import HIDDEN, SHOP, clerks_move, shop, shop_people
from support.tool_use import calling, input_tokens, prompt_of

import selfgym as library
from selfgym import RunStopped

pytestmark = pytest.mark.usefixtures("in_tmp_path")
COPIER = """
class Copier:
    def update(self, snapshot, experience, lab):
        lines = {each.verifier_output for each in experience.trajectories}
        return snapshot.edit({"system.md": " ".join(sorted(lines))})
"""


def copier(folder, **settings):
    (folder / "copier.py").write_text(COPIER)
    return {"name": f"{folder}/copier.py:Copier", **settings}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "model", [{"name": "openai/x"}, {"name": "openai/x", "api": "responses"}, {"name": "anthropic/x"}]
)
def test_each_api_plays_and_both_sides_are_billed(model, stream):
    with Server(shop_people) as server:
        address = server.url.removesuffix("/v1") if "anthropic" in model["name"] else server.url
        experiment = shop(server, model=model | {"base_url": address, "stream": stream})
        del experiment["user"]
        found = run(experiment, "out")
    assert found.episodes["status", "steps", "tool_calls"].unique().rows() == [("ok", 4, 2)]
    assert dict(found.calls.group_by("role").len().rows()) == {"agent": 8, "user": 2}
    assert found.calls["input_tokens"].sum() == sum(map(input_tokens, server.requests))
    first = next(prompt for prompt in map(prompt_of, server.requests) if prompt.tools)
    assert [message.role for message in first.messages] == ["system", "user"]
    assert first.messages[0].content.endswith("one short sentence at a time.")
    assert first.tools[1].parameters["properties"]["remedy"]["enum"] == ["refund", "exchange", "voucher"]
    assert found.episodes["checks_passed"].equals(found.episodes["score"], check_names=False)


def test_a_learner_finds_each_runs_policy_and_nobody_sees_what_is_held_out_or_hidden(tmp_path):
    def respond(body):
        return "Be kind." if body["model"] == "writer" else shop_people(body)

    with Server(respond) as server:
        writer = {"name": "summary", "model": {"name": "openai/writer", "base_url": server.url}}
        found = run(shop(server, [copier(tmp_path), "retrieval", writer], 16, 12, runs=2), "out")
    assert stat(found, learner="Copier")["last"] == 1 > stat(found, learner="Copier")["first"]
    assert [stat(found, learner="Copier")[f"pass_{k}"] for k in (1, 2, 3)] == [1, 1, None]
    policies = [
        re.findall(r"a \w+ is \w+", found.snapshot(f"Copier/Shop/{n}").read("system.md")) for n in (0, 1)
    ]
    assert set(policies[0]) != set(policies[1])
    assert "Over the runs, Copier ends with pass^1 1.000, pass^2 1.000." in selfgym("stats", "out").stdout

    numbers = {int(task.partition("-")[2]) for task in found.episodes.filter(view="test")["task"]}
    held_out = [f"W{1000 + number * 137}" for number in numbers]
    assert min(numbers) >= 20
    learned = [json.dumps(body) for body in server.requests if body["model"] == "writer"]
    assert any("find_order(" in text and "Done." in text for text in learned)
    learned += [body["messages"][0]["content"] for body in server.requests if body["model"] == "clerk"]
    assert any("Step 1" in text and "You handle" in text for text in learned), "Nothing was retrieved."
    assert not any(order in text for order in held_out for text in learned)
    assert not any(HIDDEN in json.dumps(body) for body in server.requests if body["model"] != "customer")


def test_a_self_score_is_asked_for_only_where_a_learner_needs_it(tmp_path):
    with Server(shop_people) as server:
        found = run(shop(server, [copier(tmp_path), {"name": "history", "feedback": "self"}], 2, 1), "out")
    scored = found.steps.drop_nulls("self_score").join(found.episodes, "episode")
    assert scored["learner", "view", "self_score"].rows() == [("history", "train", 0.25)] * 2
    assert sum("Score: <NUMBER>" in json.dumps(body) for body in server.requests) == 2


def test_a_killed_conversation_goes_on_without_paying_for_either_side_again(tmp_path):
    with Server(shop_people) as server:
        calm = run(shop(server, test=1), "calm")
        needed, answered = len(server.requests), []

        def until_the_user_has_spoken(body):
            answered.append(body)
            return shop_people(body) if len(answered) <= 3 else asyncio.sleep(60)

        server.respond = until_the_user_has_spoken
        with started(
            "run", file := written(shop(server, test=1), tmp_path / "x.toml"), "--out", "out"
        ) as process:
            until(lambda: len(answered) > 3, process)
            process.kill()
        server.respond = shop_people
        server.requests.clear()
        run(file, "out")
    assert [body["model"] for body in answered[:3]] == ["clerk", "customer", "clerk"]
    assert len(server.requests) == needed - 3
    assert results("out") == results(calm.folder)


def test_a_user_that_is_down_leaves_its_episodes_missing_until_the_next_start():
    def respond(body):
        is_down = body["model"] == "customer" and "lamp" in json.dumps(body)
        return Raw(500, "Down.") if is_down else shop_people(body)

    with Server(respond) as server:
        with pytest.raises(RunStopped, match="Down"):
            run(shop(server, test=12), "out")
        assert set(library.load("out").episodes["status"]) == {"ok", "missing"}
        server.respond = shop_people
        found = run(shop(server, test=12), "out")
    assert set(found.episodes["status"]) == {"ok"}
    assert found.calls.height == 12 * 5


def test_a_server_without_tools_is_told_of_and_served_by_text():
    def respond(body):
        if body.get("tools"):
            return Raw(400, {"error": {"message": "registry.example/x does not support tools"}})
        first, *rest = (message["content"] for message in body["messages"])
        if HIDDEN in first:
            return shop_people(body)
        assert '"name": "settle"' in first
        text, *calls = clerks_move(first, "\n".join(rest))
        tagged = (
            f"<tool_call>{json.dumps({'name': name, 'arguments': given})}</tool_call>"
            for name, given in calls
        )
        return calling(body, text + "".join(tagged))

    with Server(respond) as server:
        with pytest.raises(RunStopped, match=r'tool_calls = "text" under \[agent\]'):
            run(shop(server), "out")
        found = run(shop(server, agent={"tool_calls": "text"}), "out")
    assert found.episodes["status", "steps", "tool_calls"].unique().rows() == [("ok", 4, 2)]


def test_ab_a_gate_and_the_report_work_on_it(tmp_path):
    with Server(shop_people) as server:
        found = library.run(shop(server, [copier(tmp_path, gate=5)], 8, 30, decide={"worth": 0.3}), "out")
        assert found.updates["status"].to_list() == ["changed"]
        (tmp_path / "a.md").write_text("Be brief.")
        (tmp_path / "b.md").write_text(found.snapshot("Copier").read("system.md"))
        experiment = {key: shop(server)[key] for key in ("model", "user")} | {"tasks": {"sources": [SHOP]}}
        assert library.ab(experiment, "a.md", "b.md", "ab", report=False).verdict == "improved"
    assert stat(found)["verdict"] == "improved"
    assert (tmp_path / "out/report.html").stat().st_size > 10_000
