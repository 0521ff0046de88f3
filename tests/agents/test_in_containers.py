"""Outside agents inside a task's container. Its image has neither Python nor Node.js, and no network."""

import shutil
import subprocess
import sys

import pytest
from support.agents import with_agent
from support.containers import BASE, IN_PODMAN
from support.runs import run
from support.server import Server
from support.terminal import PASS_IF_DONE, STEPS, evaluation, make_task, step_files
from support.tool_use import reply, shell_tool, tool_results

from selfgym import RunStopped, load

pytestmark = [pytest.mark.sandbox, pytest.mark.usefixtures("engine")]
TASKS = IN_PODMAN | {"network": "off", "sources": ["tasks"], "val": 0}
WORKER = """
    import own_package, ssl, subprocess
    known = (HOME / "notes").read_text() if (HOME / "notes").exists() else ""
    seen = subprocess.getoutput(f"id -un; ls /sys/class/net; which python3; cat {Path(__file__).parent}/.env")
    name = ask(task)
    if known or name == "one":
        Path(name).touch()
    (HOME / "notes").write_text(known + name)
    print(seen.split(), known)
"""


def test_an_agent_on_the_hosts_python_plays_each_step_as_the_tasks_user_and_keeps_its_home(tmp_path):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", "venv"], check=True)
    next(tmp_path.glob("venv/lib/*/site-packages")).joinpath("own_package.py").touch()
    dockerfile = "RUN useradd -m worker && install -d -o worker /app\nWORKDIR /app\nUSER worker"
    for name in "ab":
        make_task(
            tmp_path / "tasks" / name,
            base=BASE,
            dockerfile=dockerfile,
            config=STEPS,
            files=step_files() | {"steps/one/instruction.md": f"For {name}: Make one."},
        )
    agent = {"command": ["python", "agent/main.py"], "mounts": ["agent", "venv"]}
    with Server(lambda body: body["messages"][-1]["content"].split()[-1].rstrip(".")) as server:
        experiment = with_agent(tmp_path, WORKER, server, agent=agent, tasks=TASKS | {"train": 1, "test": 1})
        (tmp_path / "agent/.env").write_text("KEY=made-up-0123456789")
        found = run(experiment, tmp_path / "out")
    assert found.episodes["score", "calls"].rows() == [(1, 3)] * 3
    assert [text.strip() for text in found.steps.filter(action="END")["reply"][-3:]] == [
        f"['worker', 'lo'] onetwothree{new}" for new in ("", "one", "onetwo")
    ]


def test_an_agent_on_a_python_outside_the_system_works_and_one_that_cannot_start_scores_nothing(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    make_task(tmp_path / "tasks/a", base=BASE)
    tasks = TASKS | {"train": 0, "test": 1}
    agent = {"command": ["python", "agent/main.py"], "mounts": ["agent", "venv"]}
    experiment = with_agent(tmp_path, "import ssl; Path('done').touch()", None, 0, agent=agent, tasks=tasks)
    assert run(experiment, tmp_path / "out").episodes["score"].to_list() == [1]
    experiment["agent"]["command"] = ["git", "init", "done"]
    with pytest.raises(RunStopped, match="cannot run in the task's image"):
        run(experiment, tmp_path / "other")
    assert load(tmp_path / "other").episodes["score", "status"].rows() == [(None, "missing")]


def test_an_agent_within_a_folder_that_is_closed_to_the_tasks_user_starts_and_sees_no_more_of_it(tmp_path):
    """The image has the agent's folder as closed as /root, with a secret beside the agent."""
    dockerfile = f"RUN install -d -m 700 {tmp_path} && echo secret > {tmp_path}/answer\n"
    dockerfile += "RUN install -d -o nobody /app\nWORKDIR /app"
    test = f"[ $(stat -c %a {tmp_path}) = 700 -a -s {tmp_path}/answer ] && {PASS_IF_DONE}"
    make_task(tmp_path / "tasks", test, base=BASE, dockerfile=dockerfile, config='[agent]\nuser = "nobody"')
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/main.sh").write_text(
        f"touch done; cat {tmp_path}/answer 2>&1; ls {tmp_path} 2>&1; true"
    )
    experiment = evaluation(tmp_path / "tasks", {"name": "scripted/random"}, **TASKS)
    agent = {"command": ["bash", "agent/main.sh"], "mounts": ["agent"]}
    found = run(experiment | {"agent": agent}, tmp_path / "out")
    assert found.episodes["score", "note"].rows() == [(1, "")]
    assert [line.rpartition(": ")[2] for line in found.steps["reply"][0].splitlines()] == [
        "Permission denied"
    ] * 2


def test_an_agent_that_runs_out_of_time_is_stopped_and_the_tasks_server_is_not(tmp_path):
    dockerfile = 'WORKDIR /app\nENTRYPOINT ["sh", "-c", "echo $$ > /server; exec sleep 300"]'
    test = f"kill -0 $(cat /server) && ! kill -0 $(cat done) || rm done\n{PASS_IF_DONE}"
    make_task(tmp_path / "tasks/a", test, base=BASE, dockerfile=dockerfile)
    agent = {"command": ["bash", "-c", "echo $$ > done; sleep 300"], "timeout": 2}
    with Server(lambda _: "") as server:
        experiment = evaluation(tmp_path / "tasks", {"name": "openai/mock", "base_url": server.url}, **TASKS)
        found = run(experiment | {"agent": agent}, tmp_path / "out")
    assert found.episodes["status", "score"].rows() == [("timeout", 1)]


@pytest.mark.skipif(not shutil.which("codex"), reason="needs codex")
def test_a_preset_plays_through_the_proxy(tmp_path):
    def respond(body):
        is_first = shell_tool(body) is not None and tool_results(body) == 0
        return reply(body, "Done.", "command -v node || touch done" if is_first else None)

    with Server(respond) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        experiment = evaluation(make_task(tmp_path / "tasks", base=BASE), model, **TASKS)
        found = run(experiment | {"agent": {"preset": "codex", "timeout": 120}}, tmp_path / "out")
    assert found.episodes["status", "score", "calls"].rows() == [("ok", 1, 2)]


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_the_tests_see_the_agents_home_in_an_image_without_tools_or_the_note_says_why_not(tmp_path, user):
    dockerfile = (
        "RUN cd /root && touch kept gone && echo old > replaced && cd /usr/bin && rm find tar ln readlink"
    )
    checks = '[ -e ~/kept -a ! -e ~/gone -a -x ~/bin/tool ] && [ "$(cat ~/replaced ~/bin/tool)" = "newtool" ]'
    test = f"{checks}; echo $((! $?)) > /logs/verifier/reward.txt"
    make_task(tmp_path / "tasks", test, base=BASE, dockerfile=dockerfile, config=f'[agent]\nuser = "{user}"')
    work = (
        "cd; rm -f gone replaced; printf new > replaced; mkdir bin; echo tool > bin/tool; chmod +x bin/tool"
    )
    experiment = evaluation(tmp_path / "tasks", {"name": "scripted/random"}, **TASKS)
    found = run(experiment | {"agent": {"command": ["bash", "-c", work]}}, tmp_path / "out")
    [(score, note)] = found.episodes["score", "note"].rows()
    if user == "root":
        assert (score, note) == (1, "")
    else:  # This user has no home, and may not make one.
        assert (score, "under ~: /nonexistent/bin: Permission denied" in note) == (0, True)
