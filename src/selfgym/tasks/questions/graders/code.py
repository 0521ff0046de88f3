"""Grading by running a row's tests on the reply's Python code, in the sandbox."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Mapping
from importlib import resources
from textwrap import dedent, indent
from typing import Any
from weakref import WeakKeyDictionary

from selfgym.core.environment import Briefing, Grade
from selfgym.core.errors import Fault
from selfgym.core.model import Ask
from selfgym.core.text import clip
from selfgym.machines.sandbox import layout, run_once
from selfgym.tasks.questions.graders.base import Answered, GradedTask, Grader
from selfgym.tasks.worker import WAITING_FACTOR

_BLOCK = re.compile(
    r"^(?P<indent>[ \t]*+)(?:[^`\n]{0,200}: ?)?(?P<fence>```++|~~~++)(?P<language>[\w+-]*+)[^`\n]*+\n"
    r"(?P<code>.*?)(?:^[ \t]*+(?P=fence)|(?P=fence)[ \t,.]*+$|\Z)",
    re.M | re.S,
)
_PYTHON_LABELS = ("python", "python3", "py", "")
_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.M)
_MOST_HELPER_BLOCKS = 10
_KEPT_OUTPUT = 2_000
_STOPPED = (128 + 24, 128 + 9)  # These are the statuses of the signals for processor time and for a kill.


class CodeGrader(Grader):
    """The row that it reads has `tests`, and for a function to complete also `start` and `entry_point`."""

    briefing = Briefing(
        "You get one programming task, and one attempt at it. Give your Python code in one fenced block, "
        "with the imports that it needs. Tests are run on it, with the standard library alone.",
        "whole",
        "code-v1",
    )
    needs_sandbox = True

    def __init__(self, name: str, seconds: float | None = None) -> None:
        super().__init__(name, seconds)
        self._slots: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return CodeGrader, (self.name, self.seconds)

    async def grade(self, task: GradedTask, attempt: Answered, judge: Ask | None) -> Grade:
        assert task.row is not None
        code = code_in(attempt.answer or attempt.reply, f"{task.row['tests']} {task.row['entry_point']}")
        if not code.strip():
            return Grade(0.0, "The reply has no code.")
        # Only the end of the tests prints this secret, so neither an early exit nor a false report passes.
        secret = secrets.token_hex(16)
        job = {**task.row, "code": _completed(code, task.row), "secret": secret, "seconds": self.seconds}
        runner = resources.files(__package__).joinpath("code_runner.py").read_text("utf-8")
        # With more at once than there are cores, sound code could run out of time.
        async with self._slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(os.cpu_count() or 1)):
            command, waiting = [layout.PYTHON, "-I", "-c", runner], self.seconds * WAITING_FACTOR
            done = await run_once({}, command, json.dumps(job).encode(), waiting, 100_000)
        if not done.stdout.startswith(b"started"):
            raise Fault("sandbox", f"The tests did not start. {done.text[-300:]}")
        if f"{secret} unchecked".encode() in done.stdout:
            return Grade(None, note="No assertion of the tests was reached. Have them call their checks.")
        if secret.encode() in done.stdout:
            return Grade(1.0, "All the tests passed.")
        if done.timed_out or done.status in _STOPPED:
            problem = f"The code was stopped at its limit of {self.seconds:g} s, or of memory."
        else:
            problem = done.stderr.decode(errors="replace")[-_KEPT_OUTPUT:].strip()
        problem = problem or "The code ended before the tests did."
        return Grade(0.0, problem, clip(problem, 300))


def code_in(reply: str, tests: str) -> str:
    """The last block that defines what the tests name, or else the last block, or else the reply.

    Earlier blocks come before it if they define or import something that it lacks.
    """
    blocks = [
        dedent(found["code"]) if found["indent"] else found["code"]
        for found in _BLOCK.finditer(reply)
        if found["language"].lower() in _PYTHON_LABELS
    ]
    named = set(re.findall(r"\w+", tests))
    defining = [block for block in blocks if named.intersection(_DEFINITION.findall(block))]
    if not blocks:
        return reply
    code = (defining or blocks)[-1]
    for block in reversed(blocks[: blocks.index(code)][-_MOST_HELPER_BLOCKS:]):
        if (_given_names(block) - _given_names(code)) & (named | set(re.findall(r"\w+", code))):
            code = f"{block}\n{code}"
    return code


def _given_names(code: str) -> set[str]:
    imports = " ".join(re.findall(r"^(?:from \S+ )?import (.*)", code, re.M))
    return {*_DEFINITION.findall(code), *re.findall(r"\w+", imports)}


def _completed(code: str, row: Mapping[str, Any]) -> str:
    """Where a task gives the start of a function, a reply may be the whole function or just its body."""
    start = row.get("start")
    if not start:
        return code
    if row["entry_point"] in _DEFINITION.findall(code):
        # The start may have imports and helpers that the reply takes for granted.
        body = "" if start.rstrip().endswith(('"' * 3, "'" * 3)) else "    pass"
        return f"{start.rstrip()}\n{body}\n{re.sub(r'(?m)^from __future__ .*', '', code)}"
    is_indented = code.lstrip("\n")[:1].isspace()
    return f"{start.rstrip()}\n{code if is_indented else indent(code, '    ')}"
