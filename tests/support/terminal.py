"""Task folders, and a stand-in for a model that types given commands."""

from support.runs import run
from support.server import Server

PASS_IF_DONE = "if [ -f /app/done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


def make_task(folder, test=PASS_IF_DONE, solution="touch /app/done", config="", dockerfile="WORKDIR /app"):
    files = {
        "instruction.md": f"Make the file done, for {folder.name}.",
        "task.toml": config,
        "environment/Dockerfile": f"FROM debian:stable\n{dockerfile}\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def typing(commands):
    def respond(body):
        step = len(body["messages"]) // 2 - 1
        return (
            f"```bash\n{commands[step]}\n```\nScore: 0.5."
            if step < len(commands)
            else "Answer: END, Score: 1."
        )

    return respond


def evaluation(source, model, count=1, **tasks):
    sizes = {"sources": [str(source)], "train": 0, "val": 0, "test": count, **tasks}
    return {"learners": ["frozen"], "model": model, "tasks": sizes, "schedule": {"epochs": 0}}


def attempt(folder, commands, tasks=None, **task):
    """The episode's row, and what the agent saw after each command."""
    with Server(typing(commands)) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        found = run(evaluation(make_task(folder / "task", **task), model, **tasks or {}), folder / "run")
    return found.episodes.row(0, named=True), found.steps["observation"].to_list()[1:]
