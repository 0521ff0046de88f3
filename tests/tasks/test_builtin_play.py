"""The built-in tasks, played in the real sandbox."""

import asyncio
import re

import pytest

from selfgym.core.grade import Transcript
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.machines.files import File
from selfgym.replies.environment import ask_nobody
from selfgym.tasks.builtin import generate
from selfgym.tasks.builtin.solution import solve_script
from selfgym.tasks.builtin.suite import FAMILIES, drafts
from selfgym.tasks.terminal.environment import TerminalEnvironment
from selfgym.tasks.terminal.task import TerminalTask

pytestmark = pytest.mark.sandbox
SOLVE = object()
KINDS = [f"{family}-{kind.__name__.replace('_', '-')}" for family in FAMILIES for kind in FAMILIES[family]]


@pytest.fixture(scope="module")
def tasks():
    return {task.id: task for task in generate(0)}


@pytest.fixture(scope="module")
def sources():
    return {name: draft for name, _, draft in drafts(0)}


def play(task, *commands):
    async def episode():
        environment = TerminalEnvironment(task, 10)
        try:
            await environment.start(Snapshot())
            for command in commands:
                await environment.act(
                    environment.scripted("reference", Rng()) if command is SOLVE else command
                )
                assert "[exit status" not in environment.observe().text, environment.observe().text
            return await environment.grade(Transcript(), ask_nobody)
        finally:
            await environment.close()

    return asyncio.run(episode())


async def before_and_after_solving(task):
    """Both are graded in one sandbox, since starting it takes longer than either."""
    environment = TerminalEnvironment(task, 10)
    try:
        await environment.start(Snapshot())
        idle = await environment.grade(Transcript(), ask_nobody)
        await environment.act(environment.scripted("reference", Rng()))
        assert "[exit status" not in environment.observe().text, environment.observe().text
        return idle, await environment.grade(Transcript(), ask_nobody)
    finally:
        await environment.close()


def with_file(task, path, text):
    return TerminalTask.from_files(task.name, {**task.files, path: File(text.encode())})


@pytest.mark.parametrize("kind", KINDS)
def test_the_solution_scores_1_and_doing_nothing_scores_0(tasks, kind):
    for number in range(10):
        task = tasks[f"{kind}-{number:02}"]
        idle, solved = asyncio.run(before_and_after_solving(task))
        assert (solved.score, idle.score) == (1, 0), (task.id, solved, idle)


@pytest.mark.parametrize("kind", KINDS)
def test_each_convention_is_needed_and_the_verifier_names_it(tasks, sources, kind):
    task, draft = tasks[f"{kind}-00"], sources[f"{kind}-00"]
    for rule in sorted(draft.conventions):
        script = solve_script(draft, draft.house.but(rule, Rng(kind, rule)))
        grade = play(with_file(task, "solution/solve.sh", f"#!/bin/bash\n(\n{script})\ntrue\n"), SOLVE)
        assert grade.score == 0, rule
        assert re.search(f'House convention "{rule}"|bear on it: .*{rule}', grade.output), (
            rule,
            grade.output,
        )
