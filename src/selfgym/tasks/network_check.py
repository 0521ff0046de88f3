"""Catch terminal tasks whose tests download something, before they are played on a machine with no network.

Their tests would score every attempt 0. A command that looks like a download may be optional, so a run is
refused only once a task's own solution has been seen to fail for that reason.
"""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from selfgym.core.errors import Fault, InputError
from selfgym.core.rng import Rng
from selfgym.core.text import counted, printable
from selfgym.replies.environment import play_scripted
from selfgym.tasks.folders import FolderTask
from selfgym.tasks.task import Task
from selfgym.tasks.terminal.needs import downloads
from selfgym.tasks.terminal.workspace import Placement

_MAX_TASKS_TRIED = 5
_SECONDS_TO_TRY = 120
_FAILED_TO_START = re.compile(
    r"^.*(?:command not found|: not found|No module named|Could not resolve|unable to resolve).*$",
    re.MULTILINE,
)
_FIX = 'With tasks.machine = "auto" and tasks.network = "task", a task has the network that it asks for.'


class NetworkCheck:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._suspects = [
            (task, line)
            for task in tasks
            if isinstance(task, FolderTask) and (line := next(_hopeless_downloads(task), None))
        ]

    def warnings(self) -> list[str]:
        if not self._suspects:
            return []
        task, line = self._suspects[0]
        return [
            f"The tests of {counted(len(self._suspects), 'task')} may need the network, and will have none. "
            f'In "{printable(task.id)}", {line}. {_FIX} Test them first with "selfgym check".'
        ]

    async def require_working_tests(self, place: str) -> None:
        """Run the solutions of a few suspects, and raise InputError if one's tests cannot even start."""
        with_solutions = {
            line: task for task, line in reversed(self._suspects) if task.contents().has_solution
        }
        for line, task in list(with_solutions.items())[-_MAX_TASKS_TRIED:]:
            if failure := await _failure_to_start(task):
                raise InputError(
                    f'{place}: in "{printable(task.id)}", {line}, and its machine has no network. Even the '
                    f'task\'s own solution fails there, and its tests print "{printable(failure)}". {_FIX} '
                    '"selfgym check" lists such tasks.'
                )


def _hopeless_downloads(task: FolderTask) -> Iterator[str]:
    placement = task.placement
    if isinstance(placement, Placement):
        contents = task.contents()
        for stage in contents.stages:
            if not (placement.allows_network and contents.has_network(contents.tested_on(stage))):
                yield from downloads(stage.tests, "tests/")


async def _failure_to_start(task: FolderTask) -> str | None:
    """Return the line in which the tests miss a program, a module or a host, if the solution fails."""
    # A slow solution says nothing about the network, nor does a machine that is broken or absent.
    with suppress(TimeoutError, Fault, InputError):
        async with asyncio.timeout(_SECONDS_TO_TRY):
            grade = await play_scripted(task.without_harbor().environment(), "reference", Rng(0))
        lines = [] if grade.score else _FAILED_TO_START.findall(grade.output)
        return lines[-1].strip()[:200] if lines else None
    return None
