"""tau2's retail domain against tau2's own runner, if it is installed. Scripts stand in for every model."""

import json
import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.fuzzing import Outcomes, mutated, with_noise
from support.runs import run
from support.server import Server
from support.tool_use import calling, input_tokens

from selfgym import Rng
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.conversations.tau2.package import load_tau2
from selfgym.tasks.suite import load_tasks

pytestmark = [
    pytest.mark.usefixtures("in_tmp_path"),
    pytest.mark.skipif(not find_spec("tau2"), reason="needs tau2-bench"),
]
TASKS = int(os.environ.get("TAU2_TASKS", "4"))  # All are 114.


def stand_ins(tasks, is_idle):
    """The user names its task. The agent makes that task's reference calls, and tells what it must."""

    def respond(body):
        messages = body["messages"]
        if "expectedOutcome" in messages[0]["content"]:
            met = {
                "expectedOutcome": "All.",
                "metExpectation": "I have done it" in str(messages),
                "reasoning": "So.",
            }
            return calling(body, json.dumps({"results": [met]}))
        if not body.get("tools"):
            if len(messages) > 2:
                return calling(body, "###STOP###")
            task = next(task for task in tasks.values() if str(task.user_scenario) in messages[0]["content"])
            return calling(body, f"My case is {task.id}")
        criteria = tasks[messages[2]["content"].split()[-1]].evaluation_criteria
        done = sum(message["role"] == "tool" for message in messages)
        if is_idle or done == len(criteria.actions or ()):
            return calling(
                body, "No." if is_idle else f"I have done it. {' '.join(criteria.communicate_info or ())}"
            )
        return calling(body, "", (criteria.actions[done].name, criteria.actions[done].arguments))

    return respond


@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("is_idle", [False, True])
def test_each_task_scores_as_in_tau2s_own_runner(is_idle, monkeypatch):
    tau2 = load_tau2()
    tasks = {task.id: task for task in tau2.runner.helpers.load_tasks("retail", "base")}
    with Server(stand_ins(tasks, is_idle)) as server:
        sizes = {"train": min(74, TASKS - TASKS * 40 // 114), "test": max(1, TASKS * 40 // 114)}
        experiment = {
            "learners": ["frozen"],
            "model": {"name": "openai/mock", "base_url": server.url},
            "tasks": {"sources": ["tau2/retail"], **sizes},
            "schedule": {"replay_tasks": 0},
        }
        found = run(experiment, "out")
        assert found.calls["input_tokens"].sum() == sum(map(input_tokens, server.requests))
        assert not any(
            "Scenario" in json.dumps(body) or "<scenario>" in json.dumps(body)
            for body in server.requests
            if body.get("tools")
        )
        ours = dict(found.episodes["task", "score"].rows())

        for name in (
            "OPENAI_BASE_URL",
            "OPENAI_API_BASE",
        ):  # The judge's model is one of OpenAI's by default.
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        config = tau2.TextRunConfig(domain="retail", llm_agent="openai/mock", llm_user="openai/mock")
        theirs = {
            name: tau2.runner.run_simulation(
                tau2.runner.build.build_text_orchestrator(config, tasks[name])
            ).reward_info.reward
            for name in ours
        }
    print(len(ours), sum(ours.values()), dict(found.calls.group_by("role").len().rows()))
    assert ours == theirs
    assert (sum(ours.values()) > len(ours) / 2) != is_idle


def test_damaged_files_and_options_are_read_or_refused(monkeypatch):
    def read(options):
        config = TasksConfig(sources=[{"path": "tau2/retail", "options": options}])
        suite = load_tasks(config, Path.cwd(), 0, "x.toml")
        return [suite.info(task) for task in suite.splits["test"]]

    load_tau2()
    retail = import_module("tau2.domains.retail.environment")
    monkeypatch.setattr(retail, "RETAIL_TASK_SET_PATH", Path("tasks.json").absolute())
    criteria = {"actions": [], "nl_assertions": ["Is kind."], "reward_basis": ["DB"]}
    rows = [
        {"id": id, "user_scenario": {"instructions": f"Ask for {id}."}, "evaluation_criteria": criteria}
        for id in "ab"
    ]
    sound = {"tasks": rows, "split_tasks": {"base": ["a", "b"], "train": ["a"], "test": ["b"]}}
    values = [None, True, -1, "", "a", "a\nb", "x" * 300, [], {}, [[]], ["a"]]
    keys, rng = ["id", "initial_state", "task_set", "max_errors", "test"], Rng("fuzz", "tau2")
    with Outcomes(30) as outcomes:
        for number in outcomes:
            given = mutated(rng, sound | {"options": {"max_errors": 3}}, values, keys)
            for name in sound:
                data = json.dumps(given.get(name)).encode()
                Path(f"{name}.json").write_bytes(data if number % 8 else with_noise(rng, data))
            options = given.get("options")
            outcomes.attempt(read, options if isinstance(options, dict) else {}, shown=given)
