"""Drafts every task of a seed and lays each out as a Harbor task folder."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.machines.files import File
from selfgym.tasks.builtin.draft import Draft, Redraw
from selfgym.tasks.builtin.families import archives, builds, config, data, files, git, logs, scripts
from selfgym.tasks.builtin.house import House, draw_house, handbook
from selfgym.tasks.builtin.solution import solve_script
from selfgym.tasks.builtin.verify import PATH
from selfgym.tasks.terminal.task import TerminalTask

FAMILIES: dict[str, Mapping[Any, str]] = {
    "logs": logs.KINDS,
    "data": data.KINDS,
    "git": git.KINDS,
    "config": config.KINDS,
    "files": files.KINDS,
    "scripts": scripts.KINDS,
    "archives": archives.KINDS,
    "builds": builds.KINDS,
}
OOD_FAMILIES = ("archives", "builds")
TASKS_PER_KIND = 10

DOCKERFILE = "FROM python:3.11-bookworm\nWORKDIR /app\nCOPY app/ /app/\n"
TEST_SCRIPT = f"#!/bin/bash\ncd /\nPATH={PATH} exec python3 -I -S /tests/verify.py\n"
TASK_TOML = """\
[metadata]
family = "{family}"
kind = "{kind}"
difficulty = "{difficulty}"

[agent]
timeout_sec = 900.0

[verifier]
timeout_sec = 180.0

[environment]
workdir = "/app"
"""


def generate(seed: int) -> list[TerminalTask]:
    """The whole suite. A seed gives the same bytes on every machine."""
    house = draw_house(seed)
    shared = handbook(house, seed)
    common = {f"environment/app/{path}": File(text.encode()) for path, text in shared.items()}
    common["tests/test.sh"] = File(TEST_SCRIPT.encode(), executable=True)
    verifier = resources.files(__package__).joinpath("verify.py").read_text("utf-8")  # any line ends
    common["tests/verify.py"] = File(verifier.encode())
    return [
        TerminalTask.from_files(name, common | _own_files(draft, metadata, shared))
        for name, metadata, draft in drafts(seed)
    ]


def write_suite(folder: Path, tasks: Sequence[TerminalTask]) -> None:
    """Writes a folder for each task. Leftovers of another seed would corrupt them."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already in use. Name a new or empty folder.")
    for task in tasks:
        task.write(folder / task.name)


def drafts(seed: int) -> Iterator[tuple[str, dict[str, str], Draft]]:
    """Each task's name, metadata and draft."""
    house = draw_house(seed)
    tickets = (f"OPS-{number}" for number in Rng(seed, "tickets").shuffled(range(1000, 5000)))
    for family, kinds in FAMILIES.items():
        for build, difficulty in kinds.items():
            kind = build.__name__.replace("_", "-")
            metadata = {"family": family, "kind": kind, "difficulty": difficulty}
            for number, draft in enumerate(_distinct(build, house, tickets, Rng(seed, "task", family, kind))):
                yield f"{family}-{kind}-{number:02}", metadata, draft


def _distinct(build: Callable[[Draft], None], house: House, tickets: Iterator[str], rng: Rng) -> list[Draft]:
    found: dict[object, Draft] = {}
    while len(found) < TASKS_PER_KIND:
        draft = Draft(house, next(tickets), rng)
        with suppress(Redraw):
            build(draft)
            found.setdefault((draft.request, draft.setup, *draft.files.items()), draft)
    return list(found.values())


def _own_files(draft: Draft, metadata: dict[str, str], shared: Mapping[str, str]) -> dict[str, File]:
    rules = {name: text for name, text in draft.house.rules().items() if name in draft.conventions}
    checks = {"tools": sorted(draft.tools), "rules": rules, "checks": draft.checks(shared)}
    closing = "The workspace is /app. The team has its own conventions, and they apply to this ticket."
    return task_files(draft, metadata, closing) | {"tests/checks.json": File(json.dumps(checks).encode())}


def task_files(draft: Draft, metadata: Mapping[str, str], closing: str) -> dict[str, File]:
    """All of a task's files but its tests. `closing` ends the instruction."""
    texts = {
        "instruction.md": f"Ticket {draft.ticket}\n\n{draft.request}\n\n{closing}\n",
        "task.toml": TASK_TOML.format(**metadata),
        "environment/Dockerfile": DOCKERFILE,
    }
    if draft.setup:
        texts["environment/app/setup.sh"] = f"set -eu\n{draft.setup}rm /app/setup.sh\n"
        texts["environment/Dockerfile"] += "RUN sh /app/setup.sh\n"
    own = {path: File(text.encode()) for path, text in texts.items()}
    own["solution/solve.sh"] = File(solve_script(draft, draft.house).encode(), executable=True)
    for path, content in draft.files.items():
        own[f"environment/app/{path}"] = File(content, executable=path in draft.executable)
    return own
