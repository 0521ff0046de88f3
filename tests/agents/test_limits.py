"""What an outside agent cannot do, and what a bad set-up is told."""

import os
import subprocess
from pathlib import Path

import pytest
from support.agents import with_agent
from support.cli import selfgym
from support.players import clerk
from support.runs import run
from support.server import Raw, Server

import selfgym as library
from selfgym import InputError, RunStopped

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("network", [False, True])
def test_it_reaches_no_key_answer_run_folder_or_other_server(network, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real-0123456789abcdef")
    with Server(clerk) as server, Server(clerk) as other:
        code = f"""
            variables = os.popen("cat /proc/*/environ 2> /dev/null").read()
            ports = {server.port, other.port}
            reached = [socket.socket().connect_ex(("127.0.0.1", port)) == 0 for port in ports]
            can_write = os.access("agent/main.py", os.W_OK)
            print("sk-real" in variables, os.listdir({str(tmp_path)!r}), can_write, reached)
        """
        found = run(with_agent(tmp_path, code, server, 0, 1, {"network": network}), tmp_path / "out")
    assert found.steps["reply"][0].strip() == f"False ['agent'] False [{network}, {network}]"
    assert ("had the network" in selfgym("stats", "out").stdout) == network


@pytest.mark.parametrize(
    ("code", "settings", "status", "note"),
    [
        ("os.system('setsid sleep 4711 & sleep 4711')", {"timeout": 0.5}, "timeout", "more than 0.5 s"),
        (
            "os.system('for n in $(seq 2000); do sleep 4711 & done; wait')",
            {"timeout": 3},
            None,
            "status|3 s|^$",
        ),
        ("while True: print('x' * 1_000_000)", {}, "timeout", "printed more than 100,000,000 bytes"),
        (
            "while True: post('/chat/completions', {'messages': []})",
            {"max_calls": 5},
            "timeout",
            "more than 5 calls",
        ),
        (
            "for n in range(9): (HOME / str(n)).write_bytes(bytes(10**6))",
            {"max_home_megabytes": 2},
            "crashed",
            "No space left",
        ),
        ("open(HOME / 'sparse', 'wb').truncate(10**8)", {"max_home_megabytes": 2}, "ok", "more than 2 MB"),
    ],
    ids=["hangs", "forks", "floods", "calls", "fills", "sparse"],
)
def test_it_is_stopped_at_a_limit_and_the_run_goes_on(code, settings, status, note, tmp_path):
    sleep = f"sleep 4711.{os.getpid()}"  # Other tests run beside this one.
    code = code.replace("sleep 4711", sleep)
    code = f"if 'item 0' in task:\n    exec({code!r})\nprint('Answer: none')"
    (tmp_path / "split.json").write_text('{"train": ["q0"], "test": ["q1"]}')
    tasks = {"sources": ["q.jsonl"], "split": "split.json"}
    found = run(with_agent(tmp_path, code, None, 1, 1, settings, tasks=tasks), tmp_path / "out")
    train = found.episodes.filter(view="train")
    assert status in (None, train["status"][0])
    assert status is None or train["note"].str.contains(note)[0]
    assert found.episodes["score"].to_list() == [0, 0, 0]
    assert found.calls.height <= 5
    assert sleep not in subprocess.check_output(["ps", "-eo", "args"], text=True).splitlines()


@pytest.mark.parametrize(
    ("agent", "changes", "message"),
    [
        ({"command": ["no-such-program"]}, {}, 'no program "no-such-program"'),
        ({"mounts": ["agent", "absent"]}, {}, 'mounts: there is no "absent"'),
        ({"mounts": []}, {}, 'could not read "agent/main.py". Add it'),
        ({"mounts": ["agent", "q.jsonl"]}, {}, "could read the answers"),
        ({"mounts": [".", "q.jsonl"]}, {}, "could read the answers"),
        ({"home": "absent"}, {}, "home: there is no folder"),
        ({"mounts": ["agent", "old/first"]}, {}, "could read an earlier run"),
        ({"command": "python3 agent/main.py | tail"}, {}, "no shell runs it"),
        ({"command": "DEBUG=1 python3 agent/main.py"}, {}, "Set the variable in env"),
        ({"ignore": ["!notes.md"]}, {}, "cannot make an exception"),
        ({"instructions": "../x"}, {}, "within the agent's home"),
        ({"preset": "claude-code"}, {}, "speaks the Messages API"),
        ({}, {"learners": ["ahe"]}, "takes a home and text"),
        ({"command": None}, {}, "is for an agent of your own"),
        (
            {"command": ["/usr/bin/python3", "-c", "import absent"]},
            {},
            r"(?s)trial episode failed.*No module named 'absent'.*to agent.mounts",
        ),
    ],
)
def test_a_bad_setup_is_refused_before_any_call(agent, changes, message, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "old/first").mkdir(parents=True)
    (tmp_path / "old/first/run.sqlite").touch()
    with Server(clerk) as server:
        with pytest.raises(InputError, match=message):
            run(
                with_agent(tmp_path, "print(ask(task))", server, 1, 6, agent, **changes),
                tmp_path / "runs/out",
            )
        assert not server.requests
        if (tmp_path / "runs/out").exists():  # Once it is mended, the same folder serves.
            run(with_agent(tmp_path, "print(ask(task))", server, 0, 1), tmp_path / "runs/out")


def test_selfgyms_own_code_is_hidden_within_a_mount(tmp_path):
    package = Path(library.__file__).parent
    agent = {"mounts": ["agent", str(package.parent)]}
    found = run(
        with_agent(tmp_path, f"print(os.listdir({str(package)!r}))", None, 0, 1, agent), tmp_path / "out"
    )
    assert found.steps["reply"][0].strip() == "[]"


def test_the_wrong_api_and_a_missing_sandbox_are_named(tmp_path, monkeypatch):
    with Server(clerk) as server:
        experiment = with_agent(tmp_path, "post('/messages', {'messages': []})", server, 1, 6)
        with pytest.raises(InputError, match=r'speaks the Messages API.*Name a model "anthropic/'):
            run(experiment, tmp_path / "out")
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(InputError, match=r'(?s)install bubblewrap.*isolation = "none"'):
            run(experiment, tmp_path / "out")


def test_a_trial_that_is_turned_away_or_crashes_after_its_call_costs_one_episode(tmp_path):
    with Server(lambda _: Raw(400, {"error": {"message": "Unknown parameter: frob"}})) as server:
        with pytest.raises(InputError, match="Unknown parameter: frob"):
            run(with_agent(tmp_path, "post('/chat/completions', {})", server, 1, 6), tmp_path / "away")
        assert len(server.requests) == 1
    with Server(clerk) as server:
        experiment = with_agent(tmp_path, "ask(task); 1 / 0", server, 0, 3)
        with pytest.raises(RunStopped, match="ZeroDivisionError"):
            run(experiment, tmp_path / "out")
        assert len(server.requests) == 1
        run(experiment, tmp_path / "out")
    assert library.load("out").episodes["status", "score"].rows() == [("crashed", 0)] * 3
