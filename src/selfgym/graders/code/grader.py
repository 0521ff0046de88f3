"""The grader of code. It has workers run the scripts in `sandboxed/`, and reads what they report."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.text import clip, well_formed
from selfgym.graders.base import Expected, Grader
from selfgym.graders.code.outputs import same_output
from selfgym.graders.code.reading_tests import asked_names, libraries_in, needs_pytest
from selfgym.graders.code.replies import code_in, completed
from selfgym.machines.workers import WAITING_FACTOR, Ended, ForkingWorker, Overloaded, Raised, TooSlow
from selfgym.machines.workers.sandboxed import own_python, system_python

_PASSED = Grade(1.0, "All the tests passed.")
_OVERLOADED = Grade(None, note="The machine was too busy to run the tests to their end.")
_LOADED_ONCE = {"numpy"}  # Tests that import one of these have a worker that has done so.


class CodeGrader(Grader):
    """The row that it reads is made by `read_tests`."""

    reads = "code"
    needs_sandbox = True

    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        """One test that fails decides, even if another could not be run."""
        row = expected.row
        assert row is not None
        scripts = [tests for tests in (row["tests"], *row.get("more_tests", ())) if tests]
        code = code_in(transcript.answer or transcript.reply, "\n".join([*scripts, row["entry_point"] or ""]))
        if not code.strip():
            return Grade(0.0, "The reply has no code.")
        code = completed(code, row["start"], row["entry_point"])
        runs = [
            partial(self._run_tests, code, tests, transcript.task, expected.reference, row)
            for tests in scripts
        ]
        if "cases" in row:
            runs.append(partial(self._run_program, code, row["cases"]))
        grades = []
        for run in runs:
            try:
                grades.append(await run())
            except Overloaded:
                grades.append(_OVERLOADED)
            except TooSlow:
                return _failed(f"The code was stopped at its limit of {self.seconds:g} s, or of memory.")
            except (Ended, Raised):
                return _failed("The code ended before the tests did.")
            if grades[-1].score == 0:
                return grades[-1]
        return min(grades, key=lambda grade: grade.score is not None)

    async def _run_tests(
        self, code: str, tests: str, task: str, reference: str, row: Mapping[str, Any]
    ) -> Grade:
        job = {
            "code": code,
            "tests": tests,
            "start": row["start"],
            "entry_point": row["entry_point"],
            "asked": asked_names(task, reference, tests),
            "seconds": self.seconds,
        }
        libraries, uses_pytest = libraries_in(f"{row['start'] or ''}\n{tests}"), needs_pytest(tests)
        loaded = tuple(sorted(libraries & _LOADED_ONCE))
        worker = _worker(
            "with_pytest" if uses_pytest else "run_tests", bool(libraries) or uses_pytest, loaded
        )
        # The script lowers the limit on processor time once the tests have done their imports.
        longest = self.seconds * WAITING_FACTOR
        failure, cause = await worker.ask(job, longest, {"libraries": loaded}, waiting=longest)
        if failure:
            return _failed(failure.strip())
        return Grade(None, note=well_formed(clip(cause, 500))) if cause else _PASSED

    async def _run_program(self, code: str, cases: Sequence[Sequence[str]]) -> Grade:
        """The right outputs never enter the sandbox."""
        job = {
            "code": code,
            "inputs": [given for given, _ in cases],
            "longest": [2 * len(output.encode(errors="replace")) + 10_000 for _, output in cases],
            "seconds": self.seconds,
            "waiting": self.seconds * WAITING_FACTOR,
        }
        longest = self.seconds * WAITING_FACTOR * (len(cases) + 1)
        results = await _worker("run_program", False, ()).ask(job, longest, waiting=longest)
        for (given, right), (output, error, was_stopped) in zip(cases, results, strict=False):
            if was_stopped:
                raise TooSlow
            if error or not same_output(output, right):
                problem = error or f"It printed:\n{clip(output, 500)}\nand not:\n{clip(right, 500)}"
                return _failed(f"The input was:\n{clip(given, 500)}\n{problem}")
        if len(results) < len(cases):
            raise Ended
        return _PASSED


def _failed(problem: str) -> Grade:
    return Grade(0.0, well_formed(problem), well_formed(clip(problem, 300)))


@cache
def _worker(script: str, has_libraries: bool, loaded: tuple[str, ...]) -> ForkingWorker:
    """Each set of `loaded` libraries has its own, so that no grade depends on which tests came before."""
    return ForkingWorker(f"{__package__}.sandboxed.{script}", own_python if has_libraries else system_python)
