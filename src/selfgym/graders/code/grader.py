"""The grader of code. It starts the runners in `sandboxed/`, and reads what they report."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module, resources
from typing import Any
from weakref import WeakKeyDictionary

from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.text import clip, well_formed
from selfgym.graders.base import Expected, Grader
from selfgym.graders.code.outputs import same_output
from selfgym.graders.code.reading_tests import asked_names, needs_libraries, needs_pytest
from selfgym.graders.code.replies import code_in, completed
from selfgym.machines.pipes import Completed
from selfgym.machines.sandbox import layout, run_once
from selfgym.machines.sandbox.own_python import run_own_python
from selfgym.machines.worker import WAITING_FACTOR

_KEPT_OUTPUT = 2_000
_STOPPED = (128 + 24, 128 + 9)  # These are the statuses of the signals for processor time and for a kill.
_START = "import sys; sys.path.insert(0, '/harness'); from sandboxed.{} import main; main()"
_PASSED = Grade(1.0, "All the tests passed.")
# The runners stop slow code themselves. One that takes this many times the limit has hardly had a processor.
_OVERLOAD_FACTOR = 100
_OVERLOADED = Grade(None, note="The machine was too busy to run the tests to their end.")


class CodeGrader(Grader):
    """The row that it reads is made by `read_tests`."""

    reads = "code"
    needs_sandbox = True

    def __init__(self, name: str, seconds: float | None = None) -> None:
        super().__init__(name, seconds)
        self._slots: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return CodeGrader, (self.name, self.seconds)

    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        """One test that fails decides, even if another could not be run."""
        row = expected.row
        assert row is not None
        scripts = [tests for tests in (row["tests"], *row.get("more_tests", ())) if tests]
        code = code_in(transcript.answer or transcript.reply, "\n".join([*scripts, row["entry_point"] or ""]))
        if not code.strip():
            return Grade(0.0, "The reply has no code.")
        code = completed(code, row["start"], row["entry_point"])
        grades = []
        # With more at once than there are cores, each would only take longer.
        async with self._slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(os.cpu_count() or 1)):
            for tests in scripts:
                grades.append(
                    await self._run_tests(
                        code, tests, asked_names(transcript.task, expected.reference, tests), row
                    )
                )
                if grades[-1].score == 0:
                    return grades[-1]
            if "cases" in row:
                grades.append(await self._run_program(code, row["cases"]))
        return min(grades, key=lambda grade: (grade.score != 0, grade.score is not None))

    async def _run_tests(self, code: str, tests: str, asked: object, row: Mapping[str, Any]) -> Grade:
        # Only the end of the tests prints this secret, so neither an early exit nor a false report passes.
        secret = secrets.token_hex(16)
        job = {
            "code": code,
            "tests": tests,
            "start": row["start"],
            "entry_point": row["entry_point"],
            "asked": asked,
            "uses_pytest": needs_pytest(tests),
            "secret": secret,
        }
        if job["uses_pytest"]:
            import_module("pytest")  # This leaves its compiled files, which the sandbox cannot write.
        with_libraries = needs_libraries(f"{row['start'] or ''}\n{tests}") or needs_pytest(tests)
        done = await self._run("run_tests", job, self.seconds, 100_000, with_libraries)
        _, has_ended, cause = done.stdout.decode(errors="replace").partition(secret)
        if has_ended:
            return Grade(None, note=clip(cause, 500)) if cause else _PASSED
        if done.timed_out:
            return _OVERLOADED
        if done.status in _STOPPED:
            return self._stopped()
        problem = done.stderr.decode(errors="replace")[-_KEPT_OUTPUT:].strip()
        return _failed(problem or "The code ended before the tests did.")

    async def _run_program(self, code: str, cases: Sequence[Sequence[str]]) -> Grade:
        """The right outputs never enter the sandbox."""
        longest = [2 * len(output.encode(errors="replace")) + 10_000 for _, output in cases]
        job = {"code": code, "inputs": [given for given, _ in cases], "longest": longest}
        done = await self._run("run_program", job, self.seconds * (len(cases) + 1), 7 * sum(longest), False)
        results = re.findall(rb"^\[.*\]$", done.stdout, re.M)
        for (given, right), line in zip(cases, results, strict=False):
            try:
                output, error, was_stopped = json.loads(line)
            except ValueError:  # The program itself has written there.
                break
            if was_stopped:
                return self._stopped()
            if error or not same_output(str(output), right):
                problem = error or f"It printed:\n{clip(str(output), 500)}\nand not:\n{clip(right, 500)}"
                return _failed(well_formed(f"The input was:\n{clip(given, 500)}\n{problem}"))
        else:
            if len(results) == len(cases):
                return _PASSED
        return _OVERLOADED if done.timed_out else _failed("The code ended before the tests did.")

    async def _run(
        self, runner: str, job: Mapping[str, Any], seconds: float, max_output: int, with_libraries: bool
    ) -> Completed:
        limits = {"seconds": self.seconds, "waiting": self.seconds * WAITING_FACTOR}
        arguments, stdin = ["-c", _START.format(runner)], json.dumps({**job, **limits}).encode()
        waiting = max(seconds, 1) * _OVERLOAD_FACTOR
        if with_libraries:
            done = await run_own_python(_runners(), arguments, stdin, waiting, max_output)
        else:
            done = await run_once(_runners(), [layout.PYTHON, "-I", *arguments], stdin, waiting, max_output)
        if not done.stdout.startswith(b"started"):
            raise Fault("sandbox", f"The tests did not start. {done.text[-300:]}")
        return done

    def _stopped(self) -> Grade:
        return _failed(f"The code was stopped at its limit of {self.seconds:g} s, or of memory.")


def _failed(problem: str) -> Grade:
    return Grade(0.0, problem, clip(problem, 300))


@cache
def _runners() -> dict[str, bytes]:
    files = resources.files(__package__).joinpath("sandboxed").iterdir()
    return {f"sandboxed/{file.name}": file.read_bytes() for file in files if file.name.endswith(".py")}
