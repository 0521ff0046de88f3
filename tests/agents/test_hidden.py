"""What an outside agent is not shown, and what becomes of the secrets that it is given."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tomli_w
from support.agents import with_agent
from support.cli import selfgym
from support.leaks import files_holding
from support.runs import run
from support.server import Server

pytestmark = pytest.mark.sandbox

KEY = "made-up-4f9a1c7e2b8d"
READ_ALL = """
    text = os.popen("find -L . ~ -type f ! -name main.py -size +0 2> /dev/null").read()
    print(json.dumps(sorted(text.replace(str(HOME), "~").split())))
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("is_open", [False, True], ids=["copied", "mounted as it is"])
def test_credentials_tasks_and_runs_in_a_mount_are_hidden_and_listed(
    is_open, tmp_path, monkeypatch, open_folder
):
    folder = open_folder if is_open else tmp_path
    monkeypatch.chdir(folder)
    hidden = {
        "agent/.env": f"KEY={KEY}",
        "agent/deploy/server.pem": "-----BEGIN PRIVATE KEY-----\nabc",
        "agent/settings.txt": f"KEY={KEY}",
        "agent/skill/evals/evals.json": "[]",
        "old/run.sqlite": "x",
        ".git/config": "x",
    }
    shown = {"agent/.env.example": "KEY=", "agent/ca.pem": "a certificate", "agent/skill/SKILL.md": "Hi."}
    write(hidden | shown)
    Path("agent/.env.local").symlink_to("settings.txt")
    Path("agent/innocent").symlink_to("../q.jsonl")
    Path("e.toml").write_text(tomli_w.dumps(with_agent(folder, READ_ALL, None, 0, 1, {"mounts": ["."]})))
    said = selfgym("run", "e.toml", "--out", "out", "--no-report")
    assert json.loads(run("e.toml", folder / "out").steps["reply"][0]) == [f"./{name}" for name in shown]
    listing = " ".join((said.stdout + said.stderr).split())
    for words in ("agent/.env (credentials)", "q.jsonl (the tasks)", "old (a run)", "(a skill's evals)"):
        assert words in listing


def test_a_first_home_and_a_kept_one_hold_no_credentials_or_tasks(tmp_path):
    write({"home/.codex/auth.json": KEY, "home/skill/SKILL.md": "Hi.", "home/skill/evals/a.md": "7"})
    code = f"{READ_ALL}\n    (HOME / '.netrc').write_text('machine a password new-{KEY}')"
    experiment = with_agent(tmp_path, code, None, 2, 1, {"home": "home"})
    Path("q.jsonl").rename("home/q.jsonl")
    experiment["tasks"]["sources"] = ["home/q.jsonl"]
    found = run(experiment, tmp_path / "out")
    assert {reply.strip() for reply in found.steps["reply"]} == {'["~/skill/SKILL.md"]'}
    assert files_holding(tmp_path / "out", [KEY]) == []


def test_a_key_within_a_file_of_the_home_reaches_the_agent_alone(tmp_path):
    write({"home/tools.json": json.dumps({"env": {"SEARCH_API_KEY": KEY}})})
    code = f"""
        key = json.loads((HOME / "tools.json").read_text())["env"]["SEARCH_API_KEY"]
        (HOME / "notes.md").write_text(key)
        (HOME / "notes.db").write_bytes(b"\\0" + key.encode())
        print(ask(f"My key is {{key}}."), key, key[::-1] == {KEY[::-1]!r})
    """
    with Server(lambda _: "Fine.") as server:
        found = run(with_agent(tmp_path, code, server, 2, 1, {"home": "home"}), tmp_path / "out")
    assert {reply.strip() for reply in found.steps["reply"]} == {"Fine. [hidden] True"}
    assert KEY not in str(server.requests)
    assert files_holding(tmp_path / "out", [KEY]) == []


@pytest.mark.parametrize("agent", [{"mounts": ["agent", "agent/.env"]}, {"isolation": "none"}])
def test_a_file_of_credentials_that_it_can_read_goes_no_further(agent, tmp_path):
    write({"agent/.env": f"SEARCH_KEY={KEY}"})
    code = "text = Path(__file__).with_name('.env').read_text(); ask(text); print(text)"
    with Server(lambda _: "Fine.") as server:
        found = run(with_agent(tmp_path, code, server, 0, 1, agent), tmp_path / "out")
    assert "[hidden]" in found.steps["reply"][0]
    assert KEY not in str(server.requests)
    assert files_holding(tmp_path / "out", [KEY]) == []


@pytest.mark.parametrize(
    "layout",
    ["\x1b[32m{}\x1b[0m", "Thinking\r\x1b[K\x1b[1;38;5;2m{}\x1b(B\x1b[m\n\x1b[?25h", "\x1b]0;done\x07{}"],
)
def test_colours_and_spinners_do_not_change_a_grade(layout, tmp_path):
    experiment = with_agent(tmp_path, f"print({layout.format('Answer: 7')!r})", None, 0, 1)
    Path("q.jsonl").write_text('{"question": "What is 3+4?", "answer": "7"}\n')
    assert run(experiment, tmp_path / "out").episodes["score"].to_list() == [1]


@pytest.mark.parametrize("ending", ["timeout", "kill"])
def test_without_a_sandbox_no_process_outlives_the_run_or_the_timeout(ending, tmp_path):
    code = f"""
        import time
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
        with open({str(tmp_path / "ids")!r}, "a") as file:
            print(os.getpid(), file=file)
        time.sleep(60)
    """
    agent = {"isolation": "none", "timeout": 1 if ending == "timeout" else 60}
    Path("e.toml").write_text(tomli_w.dumps(with_agent(tmp_path, code, None, 0, 1, agent)))
    command = [sys.executable, "-m", "selfgym", "run", "e.toml", "--out", "out", "--no-report"]
    with subprocess.Popen(command) as running:
        while running.poll() is None and not (os.path.exists("ids") and len(_ids()) == 2):
            time.sleep(0.05)
        processes = [psutil.Process(number) for number in _ids()]
        if ending == "kill":
            running.kill()
    _, alive = psutil.wait_procs(processes, timeout=5)
    for process in alive:
        process.kill()
    assert (len(processes), alive) == (2, [])


def _ids():
    return [int(word) for word in Path("ids").read_text().split()]
