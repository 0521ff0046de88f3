"""Task folders, and a stand-in for a model that types given commands."""

from pathlib import Path

from support.runs import run
from support.server import Server

PASS_IF_DONE = "if [ -f /app/done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
STEPS = "".join(f'[[steps]]\nname = "{name}"\n' for name in ("one", "two", "three"))


def make_task(
    folder,
    test=PASS_IF_DONE,
    solution="touch /app/done",
    config="",
    dockerfile="WORKDIR /app",
    base="debian:stable",
    files=None,
):
    usual = {
        "instruction.md": f"Make the file done, for {folder.name}.",
        "task.toml": config,
        "environment/Dockerfile": f"FROM {base}\n{dockerfile}\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
    }
    for name, text in (usual | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def step_files():
    """The files of a task with the three `STEPS`, each of which asks for a file of its name."""
    files = {"steps/two/workdir/given": "", "steps/two/workdir/setup.sh": "touch set-up", "tests/shared": ""}
    for name in ("one", "two", "three"):
        has_own_tests = f"[ $(find /tests /logs/verifier -type f | wc -l) = 3 -a -f /tests/{name} ]"
        files |= {
            f"steps/{name}/instruction.md": f"Make {name}.",
            f"steps/{name}/tests/{name}": "",
            f"steps/{name}/tests/test.sh": f"{has_own_tests} && {PASS_IF_DONE.replace('/done', f'/{name}')}",
            f"steps/{name}/solution/solve.sh": f"touch {name}",
        }
    return files


def typing(commands):
    def respond(body):
        step = len(body["messages"]) // 2 - 1
        command = commands[step] if step < len(commands) else "END"
        return "Answer: END, Score: 1." if command == "END" else f"```bash\n{command}\n```\nScore: 0.5."

    return respond


def evaluation(source, model, count=1, **tasks):
    """No image is pulled. Harbor's machines take no such setting."""
    pull = {} if "harbor" in tasks else {"pull": False}
    sizes = {"sources": [str(source)], "train": 0, "val": 0, "test": count, **pull, **tasks}
    return {"learners": ["frozen"], "model": model, "tasks": sizes, "schedule": {"epochs": 0}}


def running(mark):
    """Whether any process on this machine has the mark in its command."""

    def holds(path):
        try:
            return mark.encode() in path.read_bytes()
        except OSError:
            return False

    return any(map(holds, Path("/proc").glob("[0-9]*/cmdline")))


def attempt(folder, commands, tasks=None, **task):
    """The episode's row, and what the agent saw after each command."""
    with Server(typing(commands)) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        found = run(evaluation(make_task(folder / "task", **task), model, **tasks or {}), folder / "run")
    return found.episodes.row(0, named=True), found.steps["observation"].to_list()[1:]


def task_with_server(folder, transport):
    """Only a call of its MCP server's tool `touch` is meant to solve it."""
    files = {"environment/server.py": Path(__file__).with_name("small_mcp.py").read_text()}
    dockerfile = "WORKDIR /app\nCOPY server.py /srv/server.py"
    config = f'[[environment.mcp_servers]]\nname = "small"\ntransport = "{transport}"\n'
    if transport == "stdio":
        config += 'command = "python3"\nargs = ["/srv/server.py"]'
    else:
        dockerfile += '\nENTRYPOINT ["sh", "-c", "python3 /srv/server.py 8123"]'
        config += 'url = "http://127.0.0.1:8123/mcp"\n'
        config += "[environment.healthcheck]\ninterval_sec = 0.1\nretries = 200\n"
        config += 'command = "exec 3<>/dev/tcp/127.0.0.1/8123"'
    return make_task(folder, config=config, dockerfile=dockerfile, files=files)
