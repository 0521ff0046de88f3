"""Check that a task's tests work: its solution must succeed, and doing nothing must not."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from selfgym.core.errors import Fault, InputError, SelfgymError
from selfgym.core.grade import Grade
from selfgym.core.rng import Rng
from selfgym.machines.container import Engine, MissingImage, find_engine
from selfgym.replies.environment import play_scripted
from selfgym.tasks.folders import FolderTask
from selfgym.tasks.task import Task
from selfgym.tasks.terminal.images import prepare_image, without_engine
from selfgym.tasks.terminal.placement import Unplayable

T = TypeVar("T", bound=Task)


@dataclass(frozen=True)
class CheckResult:
    task: str
    problem: str = ""  # This says why the task failed the check, and is empty if it passed.
    remark: str = ""  # This says what makes a pass less sure.
    output: str = ""  # This is the end of what the tests printed.
    cause: str = "its grader fails the check"  # Failures are counted by this.
    machine: str = ""  # This says where a terminal task has passed.


async def check_tasks(
    tasks: Sequence[T],
    check: Callable[[T], Awaitable[CheckResult]],
    at_once: int,
    report: Callable[[CheckResult], None],
) -> None:
    """Check up to `at_once` tasks at a time, and report each result as soon as it is known."""
    waiting = iter(tasks)

    async def work() -> None:
        for task in waiting:
            report(await check(task))

    await asyncio.gather(*(work() for _ in range(at_once)))


async def check_terminal_task(task: FolderTask) -> CheckResult:
    machine = await _prepare_machine(task)
    if isinstance(machine, Unplayable):
        return CheckResult(task.id, machine.message, cause=machine.cause)
    try:
        idle = await play_scripted(task.environment(), None, Rng(0))
        solved = None
        if task.contents().has_solution:
            solved = await play_scripted(task.environment(), "reference", Rng(0))
    except SelfgymError as error:
        cause = "its tests cannot run" if getattr(error, "party", "") == "verifier" else "its machine fails"
        return CheckResult(task.id, str(error), cause=cause)

    if solved is not None and (solved.score is None or solved.score < task.threshold):
        problem = f"Its solution {_outcome(solved)}, so the tests may not work here. {solved.note}"
        cause = "its solution runs out of time" if solved.timed_out else "its solution does not pass"
        return CheckResult(task.id, problem.strip(), output=solved.output, cause=cause)
    if idle.score is None or idle.score >= task.threshold:
        problem = f"Doing nothing {_outcome(idle)}. {idle.note}"
        cause = "doing nothing gets no reward" if idle.score is None else "doing nothing passes"
        return CheckResult(task.id, problem.strip(), output=idle.output, cause=cause)
    remarks = []
    if solved is None:
        remarks.append("It has no solution, so its tests may never pass.")
    if idle.score != 0:
        remarks.append(f"Doing nothing scores {idle.score:g}.")
    return CheckResult(task.id, remark=" ".join(remarks), machine=machine)


async def _prepare_machine(task: FolderTask) -> str | Unplayable:
    """Get the task's images, and return the name of its machine."""
    placement = await asyncio.to_thread(lambda: task.placement)
    if isinstance(placement, Unplayable):
        return placement
    if task.config.harbor or placement is None:
        return "Harbor"
    if placement.engine is None:
        return "sandbox"
    engine = _engine_or_error(placement.engine)
    for needed in task.images():
        if isinstance(engine, InputError):
            return Unplayable("it needs Docker or Podman", without_engine(needed, engine))
        try:
            await prepare_image(engine, needed)
        except MissingImage as error:
            return Unplayable("an image is missing", str(error))
        except InputError as error:
            return Unplayable("its image does not build", str(error))
        except Fault as fault:
            return Unplayable("its machine fails", fault.message)
    assert isinstance(engine, Engine)
    return engine.name


@cache
def _engine_or_error(choice: str) -> Engine | InputError:
    try:
        return find_engine(choice)
    except InputError as error:
        return error


def _outcome(grade: Grade) -> str:
    return "got no reward" if grade.score is None else f"scored {grade.score:g}"
