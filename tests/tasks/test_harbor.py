"""The bridge, against the real Harbor package, with our sandbox as its environment."""

import json
import shutil
from importlib.util import find_spec

import pytest
from support.cli import selfgym
from support.leaks import files_holding
from support.runs import games, run
from support.server import Server
from support.shops import in_turn
from support.terminal import PASS_IF_DONE, attempt, evaluation, make_task, task_with_server, typing

from selfgym import InputError, RunStopped, load
from selfgym.agents.harbor_config import agent_config
from selfgym.models.config import ModelConfig
from selfgym.tasks.config import HarborConfig, TasksConfig
from selfgym.tasks.terminal.placement import place
from selfgym.tasks.terminal.task import TerminalTask

pytestmark = [
    pytest.mark.sandbox,
    pytest.mark.skipif(not find_spec("harbor"), reason="needs the extra harbor"),
]
HARBOR = {"environment": "sandbox"}


def test_our_agent_has_a_lasting_shell_on_harbors_machine(tmp_path):
    commands = [
        "cd /tmp; export X=7; sleep 100 &",
        "echo $PWD $X; exit 3",
        "seq 100000",
        f"touch /app/done # {'x' * 30_000}",
    ]
    episode, seen = attempt(tmp_path, commands, {"harbor": HARBOR | {"trials": str(tmp_path / "trials")}})
    assert seen[1] == "/tmp 7\n[exit status 3]"
    assert (seen[2][:2], seen[2][-6:], "left out" in seen[2]) == ("1\n", "100000", True)
    [result] = [json.loads(path.read_text()) for path in (tmp_path / "trials").glob("*/result.json")]
    assert (
        result["agent_info"]["name"],
        result["verifier_result"]["rewards"]["reward"],
        episode["score"],
    ) == ("selfgym", 1, 1)


@pytest.mark.parametrize(
    ("task", "commands", "outcome"),
    [
        ({"test": "true"}, [], (None, "ungraded")),
        ({"test": "sleep 60", "config": "[verifier]\ntimeout_sec = 1"}, [], (None, "ungraded")),
        ({"config": "[agent]\ntimeout_sec = 2"}, ["touch done; sleep 60; rm done"], (1, "timeout")),
    ],
)
def test_failures_are_told_apart(tmp_path, task, commands, outcome):
    episode, _ = attempt(tmp_path, commands, {"harbor": HARBOR}, **task)
    assert (episode["score"], episode["status"]) == outcome


def test_a_trial_whose_machine_fails_is_missing_and_never_zero(tmp_path):
    with pytest.raises(RunStopped, match="Harbor"):
        attempt(
            tmp_path,
            [],
            {"harbor": HARBOR},
            dockerfile="RUN sleep 60",
            config="[environment]\nbuild_timeout_sec = 0.5",
        )
    assert load(tmp_path / "run").episodes.select("score", "status").rows() == [(None, "missing")]


def test_a_task_with_skills_tells_the_agent_where_they_are(tmp_path):
    episode, _ = attempt(
        tmp_path, ["touch done"], {"harbor": HARBOR}, config='[environment]\nskills_dir = "/skills"'
    )
    assert episode["score"] == 1
    assert "Each folder in /skills" in load(tmp_path / "run").steps["observation"][0]


def test_a_snapshots_tools_come_along(tmp_path):
    (tool := tmp_path / "start/tools/finish").parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\ntouch /app/done\n")
    with Server(typing(["finish"])) as server:
        experiment = evaluation(
            make_task(tmp_path / "task"), {"name": "openai/x", "base_url": server.url}, harbor=HARBOR
        )
        assert run(experiment | {"start": str(tmp_path / "start")}, tmp_path / "run").episodes[
            "score"
        ].to_list() == [1]


@pytest.mark.parametrize(("player", "agent", "score"), [("reference", "oracle", 1), ("random", "nop", 0)])
def test_our_runner_and_harbor_give_the_same_rewards(tmp_path, player, agent, score):
    ways = {"ours": {}, "bridge": {"harbor": HARBOR}, "theirs": {"harbor": HARBOR | {"agent": agent}}}
    found = [
        run(
            evaluation("builtin", {"name": f"scripted/{player}"}, 12, ood={}, **way), tmp_path / name
        ).episodes
        for name, way in ways.items()
    ]
    assert [episodes.select("task", "score").rows() for episodes in found] == [
        [(task, score) for task in found[0]["task"]]
    ] * 3
    with pytest.raises(InputError, match="tasks"):  # its results are kept, though no call was stored
        run(evaluation("builtin", {"name": f"scripted/{player}"}, 1, ood={}), tmp_path / "theirs")


OWN_AGENT = """
import json
from harbor.agents.base import BaseAgent

class OwnAgent(BaseAgent):
    def __init__(self, *arguments, base_url, **options):
        super().__init__(*arguments, **options)
    name = staticmethod(lambda: "own")
    def version(self): return "1"
    async def setup(self, environment): pass
    async def run(self, instruction, environment, context):
        command = "touch /app/done" if "Be thorough." in instruction else "true"
        await environment.exec(command)
        context.n_input_tokens, context.n_cache_tokens, context.n_output_tokens = 100, 60, 7
        call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": command}}
        steps = [{"step_id": 1, "source": "agent", "message": self.model_name, "tool_calls": [call]}]
        record = {"agent": {"name": "own", "version": "1"}, "steps": steps}
        (self.logs_dir / "trajectory.json").write_text(json.dumps(record))
"""


def test_harbors_own_agents_read_the_snapshot_and_their_records_are_read(tmp_path, monkeypatch):
    (tmp_path / "own_agent.py").write_text(OWN_AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    make_task(tmp_path / "tasks/a"), make_task(tmp_path / "tasks/b")
    with Server(lambda body: "Known:\n- Be thorough.") as server:
        model = {"name": "openai/x", "base_url": server.url}
        experiment = evaluation(
            tmp_path / "tasks", model, train=1, harbor=HARBOR | {"agent": "own_agent:OwnAgent"}
        )
        found = run(experiment | {"learners": ["summary"], "schedule": {"replay_tasks": 0}}, tmp_path / "run")
    assert found.episodes.filter(view="test").select(
        "score", "input_tokens", "cached_tokens", "output_tokens"
    ).rows() == [(0, 100, 60, 7), (1, 100, 60, 7)]
    assert found.steps.select("reply", "action").row(-1) == ("openai/x", "touch /app/done")
    assert "Action: true" in str(server.requests[0])


def test_no_secret_stays_in_what_harbors_agent_leaves(tmp_path, monkeypatch):
    secrets = ["made-up-variable-42", "made-up-option-42"]
    monkeypatch.setenv("SEARCH_KEY", secrets[0])
    (tmp_path / "telling.py").write_text(OWN_AGENT.replace("self.model_name", repr(" ".join(secrets))))
    monkeypatch.syspath_prepend(tmp_path)
    harbor = {"agent": "telling:OwnAgent", "agent_options": {"search": {"tavily_key": secrets[1]}}}
    harbor |= HARBOR | {"trials": str(tmp_path / "out/trials")}
    with Server(lambda body: "") as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(make_task(tmp_path / "task"), model, harbor=harbor), tmp_path / "out/run")
    assert found.steps["reply"][0] == "[hidden] [hidden]"
    assert files_holding(tmp_path / "out", secrets) == []
    assert [path.read_text() for path in tmp_path.glob("out/trials/*/.gitignore")] == ["*\n"]


def test_harbors_agent_does_not_take_the_providers_key_to_another_host(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0123456789")
    model = ModelConfig(name="openai/x", base_url="https://other.invalid/v1")
    with pytest.raises(InputError, match=r"would send OPENAI_API_KEY to https://other\.invalid"):
        agent_config(HarborConfig(agent="terminus-2"), model)


def test_a_spent_budget_lets_the_trials_under_way_finish_and_starts_no_more(tmp_path, monkeypatch):
    (tmp_path / "own_agent.py").write_text(OWN_AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    for name in "abcd":
        make_task(tmp_path / "tasks" / name)
    harbor = HARBOR | {"agent": "own_agent:OwnAgent"}
    with Server(lambda body: "unused") as server:
        model = {"name": "openai/x", "base_url": server.url}
        experiment = evaluation(tmp_path / "tasks", model, 4, harbor=harbor, concurrency=2)
        with pytest.raises(RunStopped, match="budget"):
            run(experiment | {"budget": {"tokens": 100}}, tmp_path / "run")
    found = load(tmp_path / "run")
    assert found.episodes.filter(status="ok")["input_tokens"].to_list() == [100, 100]
    assert found.calls.height == 2


KEYS = {name: f"sk-{name.lower()}-1234" for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OTHER_API_KEY")}
needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="terminus-2 needs tmux")


def play_terminus(folder, model):
    """Let the real terminus-2 finish a task, with a server that repeats the key. Return its calls."""

    def respond(body):
        key = body.headers.get("Authorization") or body.headers.get("x-api-key")
        return json.dumps({"analysis": key, "plan": "Stop.", "commands": [], "task_complete": True})

    harbor = HARBOR | {"agent": "terminus-2", "agent_options": {"record_terminal_session": False}}
    with Server(respond) as server:
        address = server.url if model["name"].startswith("openai/") else server.url.removesuffix("/v1")
        experiment = evaluation(
            make_task(folder / "task"),
            model | {"base_url": address},
            harbor=harbor | {"trials": str(folder / "trials")},
        )
        assert run(experiment, folder / "run").episodes["status"].to_list() == ["ok"]
    assert server.requests
    return server.requests


@needs_tmux
@pytest.mark.parametrize("name", ["openai/x", "anthropic/x"])
def test_harbors_agent_sends_the_named_key_and_the_models_settings(tmp_path, monkeypatch, name):
    for variable, key in KEYS.items():
        monkeypatch.setenv(variable, key)
    options = {"top_k": 7, "thinking": {"type": "disabled"}}
    settings = {"temperature": 0.25, "top_p": 0.5, "max_output_tokens": 321, "options": options}
    for call in play_terminus(tmp_path, {"name": name, "api_key_env": "OTHER_API_KEY", **settings}):
        assert [variable for variable, key in KEYS.items() if key in str(call.headers)] == ["OTHER_API_KEY"]
        expected = {"temperature": 0.25, "top_p": 0.5, "max_tokens": 321, **options}
        assert {field: call.get(field) for field in expected} == expected
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"[REDACTED]" in stored
    assert KEYS["OTHER_API_KEY"].encode() not in stored


@needs_tmux
def test_a_server_that_needs_no_key_does_not_get_another_providers(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEYS["ANTHROPIC_API_KEY"])
    for call in play_terminus(tmp_path, {"name": "openai/x"}):
        assert KEYS["ANTHROPIC_API_KEY"] not in str(call.headers)


@needs_tmux
def test_harbors_agent_reaches_a_named_provider_with_its_key_headers_and_tier(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEYS["OPENAI_API_KEY"])
    monkeypatch.setenv("GEMINI_API_KEY", "the-key-of-gemini")
    model = {"name": "gemini/gemini-3.5-flash", "flex": True, "headers": {"X-Pass": "open sesame now"}}
    for call in play_terminus(tmp_path, model):
        assert (call.path, call["service_tier"]) == ("/v1beta/openai/chat/completions", "flex")
        assert call.headers["Authorization"] == "Bearer the-key-of-gemini"
        assert call.headers["X-Pass"] == "open sesame now"
    assert not any(b"sesame" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    read, written, usd = load(tmp_path / "run").episodes["input_tokens", "output_tokens", "usd"].row(0)
    assert usd == pytest.approx((0.75 * read + 4.5 * written) / 1e6)


@pytest.mark.parametrize(
    ("harbor", "settings", "named"),
    [
        ({"agent": "codex"}, {"temperature": 0.5}, "model.temperature"),
        ({"agent": "codex"}, {"max_output_tokens": 99}, "model.max_output_tokens"),
        ({"agent": "codex"}, {"options": {"top_k": 7}}, "model.options"),
        ({"agent": "own_agent:OwnAgent"}, {"api_key_env": "OTHER_API_KEY"}, "model.api_key_env"),
        ({"agent": "terminus-2", "agent_options": {"max_turn": 3}}, {}, "max_turn"),
    ],
)
def test_a_setting_that_harbors_agent_would_ignore_is_refused(tmp_path, monkeypatch, harbor, settings, named):
    (tmp_path / "own_agent.py").write_text(OWN_AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OTHER_API_KEY", KEYS["OTHER_API_KEY"])
    with Server(lambda body: "unused") as server:
        model = {"name": "openai/x", "base_url": server.url, **settings}
        with pytest.raises(InputError, match=named):
            run(evaluation(make_task(tmp_path / "task"), model, harbor=HARBOR | harbor), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("code", ["tools/finish", "middleware/after_tool/shorten"])
def test_code_in_start_is_refused_if_harbors_agent_plays(tmp_path, code):
    (tmp_path / "start" / code).parent.mkdir(parents=True)
    (tmp_path / "start" / code).write_text("#!/bin/sh\ncat\n")
    experiment = evaluation(
        make_task(tmp_path / "task"), {"name": "scripted/random"}, harbor=HARBOR | {"agent": "nop"}
    )
    with pytest.raises(InputError, match=f"start holds {code}"):
        run(experiment | {"start": str(tmp_path / "start")}, tmp_path / "run")


@pytest.mark.parametrize("tasks", [{}, {"harbor": HARBOR}])
def test_a_separate_verifier_runs_in_the_sandbox_with_or_without_harbor(tmp_path, tasks):
    config = 'artifacts = ["/app/done"]\n[verifier]\nenvironment_mode = "separate"'
    files = {"tests/Dockerfile": "FROM debian\nCOPY . /tests/"}
    test = f"[ -f /app/other ] || {PASS_IF_DONE}"
    assert (
        attempt(tmp_path, ["touch done other"], tasks, test=test, config=config, files=files)[0]["score"] == 1
    )


def test_the_task_that_harbor_init_writes_is_sent_to_a_container(tmp_path):
    from harbor.cli.init import _init_task

    _init_task("someone/task", tmp_path)
    (tmp_path / "task/instruction.md").write_text("Make the file done.")
    placement = place(TerminalTask.from_folder(tmp_path / "task"), TasksConfig(sources=["task"]))
    assert (placement.engine, "tests/Dockerfile" in placement.reason) == ("auto", True)


def test_harbors_models_accept_our_trajectories(tmp_path):
    from harbor.models.trajectories import Trajectory

    attempt(tmp_path, ["echo hi", "touch done"])
    run(games(), tmp_path / "games")
    lines = [selfgym("export", tmp_path / name, "atif").stdout.splitlines() for name in ("run", "games")]
    [task], played = ([Trajectory.model_validate_json(line) for line in part] for part in lines)
    assert task.steps[2].tool_calls[0].arguments == {"command": "echo hi"}
    assert task.steps[2].observation.results[0].content == "hi"
    assert [len(trajectory.steps) for trajectory in played] == [21] * 10


def test_check_through_harbor_and_a_misspelt_environment(tmp_path):
    assert "1 of 1" in selfgym("check", make_task(tmp_path / "sound"), "--harbor", "sandbox").stdout
    with pytest.raises(InputError, match='Did you mean "daytona"'):
        attempt(tmp_path, [], {"harbor": {"environment": "dytona"}})


def test_our_agent_reaches_a_tasks_mcp_server_from_within_harbors_machine(tmp_path):
    task = task_with_server(tmp_path / "task", "streamable-http")
    with Server(in_turn([("touch", {"path": "/app/done"})], "Answer: END")) as server:
        found = run(
            evaluation(task, {"name": "openai/x", "base_url": server.url}, harbor=HARBOR), tmp_path / "run"
        )
    assert found.episodes["score"].to_list() == [1]
