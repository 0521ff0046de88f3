"""Getting the images of terminal tasks ready, and proving that they start, before anything is paid for."""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from selfgym.core.errors import Fault, InputError
from selfgym.core.text import printable
from selfgym.machines.container import Engine, find_engine, provide_image
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import is_root
from selfgym.tasks.terminal.separate_verifier import has_gnu_tar
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import Placement, open_workspace

_BAR_WIDTH = 20


class NeededImage(NamedTuple):
    task: str
    placement: Placement
    blueprint: Blueprint
    users: frozenset[str]  # The task names these, beside the image's own.
    moves_artifacts: bool  # If so, the task has a separate verifier.


def images_of(task: TerminalTask, placement: Placement) -> list[NeededImage]:
    users: dict[int, set[str | None]] = {id(blueprint): set() for blueprint in task.blueprints}
    for stage in task.stages:
        users[id(task.environment)].add(stage.agent.user)
        users[id(task.tested_on(stage))].add(stage.verifier.user)
    is_separate = any(stage.separate_verifier for stage in task.stages)
    return [
        NeededImage(task.id, placement, blueprint, frozenset(filter(None, users[id(blueprint)])), is_separate)
        for blueprint in task.blueprints
        if placement.engine
    ]


def require_engine(needed: NeededImage) -> Engine:
    assert needed.placement.engine is not None
    try:
        return find_engine(needed.placement.engine)
    except InputError as error:
        raise InputError(without_engine(needed, error)) from None


def without_engine(needed: NeededImage, error: InputError) -> str:
    return f"The task {printable(needed.task)} needs a container, since {needed.placement.reason}. {error}"


async def prepare_images(needed: Sequence[NeededImage], show: Callable[[str], None] = lambda _: None) -> None:
    """Raise InputError at the first image that fails. `show` is given a line on the progress."""
    by_kind = {(each.blueprint.source.name, each.users, each.moves_artifacts): each for each in needed[::-1]}
    distinct = list(by_kind.values())
    if not distinct:
        return
    engine = await asyncio.to_thread(require_engine, needed[0])
    total, done = len(distinct), 0

    async def work() -> None:
        nonlocal done
        while distinct:
            each = distinct.pop()
            bar = "#" * (_BAR_WIDTH * done // total)
            show(f"Images [{bar:{_BAR_WIDTH}}] {done:,}/{total:,} ready, preparing {printable(each.task)}")
            try:
                await prepare_image(engine, each)
            except (Fault, InputError) as error:
                message = error.message if isinstance(error, Fault) else str(error)
                raise InputError(f"The task {printable(each.task)} cannot be played. {message}") from None
            done += 1

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(max((os.cpu_count() or 1) // 4, 2), 8)):  # One build may use several cores.
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    show("")


async def prepare_image(engine: Engine, needed: NeededImage) -> None:
    """Raise InputError if the image cannot be had, and Fault if no command runs in it."""
    await provide_image(engine, needed.blueprint.source, pull=needed.placement.pull, look_again=True)
    async with open_workspace(needed.blueprint, needed.placement, starts_services=False) as workspace:
        for user in {workspace.user, *needed.users}:
            if (done := await workspace.run("true", None, user)).status:
                who = "" if is_root(user or None) else f" as {user}"
                said = printable(done.text.strip()[-300:])
                raise Fault("sandbox", f"Its image cannot run a command{who}: {said}")
        if needed.moves_artifacts and not await has_gnu_tar(workspace.machine.runner):
            raise Fault(
                "sandbox",
                "The images of a task with a separate verifier need GNU tar, which moves its artifacts. "
                f"Install it in {needed.blueprint.folder}Dockerfile.",
            )
