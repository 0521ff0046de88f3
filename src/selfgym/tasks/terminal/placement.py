"""Choosing between the built-in sandbox and a container for a terminal task."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import chain

from selfgym.core.errors import Fault, InputError
from selfgym.machines.container import find_engine
from selfgym.machines.files import digest_of
from selfgym.machines.sandbox import has_sandbox
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.terminal import needs
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import Placement, open_workspace

USE_HARBOR = "Run it through Harbor, with a [tasks.harbor] table, or leave it out."
_failed_builds: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class Unplayable:
    cause: str  # `selfgym check` counts the failures by this.
    message: str


def place(task: TerminalTask, config: TasksConfig, is_built_in: bool = False) -> Placement | Unplayable:
    """Whether an engine answers is not asked, since the task may be played on another machine."""
    if is_built_in and config.machine in ("auto", "sandbox"):
        return Placement()
    if refusal := _refusal(task):
        return refusal
    if config.machine in ("docker", "podman"):
        return _in_container(task, config, f'tasks.machine is "{config.machine}"')
    reason = next(needs.needs_of_container(task), None)
    if config.machine == "sandbox":
        reason = reason or _failed_build(task)
        return _not_for_sandbox(task, reason) if reason else Placement()
    downloads = chain.from_iterable(map(needs.downloads_of_build, task.blueprints))
    reason = reason or next(downloads, None)
    if not reason and task.environment.has_image:  # With no image, there is only the sandbox.
        reason = None if config.network == "off" else next(needs.needs_of_network(task), None)
        if not reason and not has_sandbox() and _has_engine():
            reason = "the built-in sandbox does not work here"
    reason = reason or _failed_build(task)
    return _in_container(task, config, reason) if reason else Placement()


def refusal_by_sandbox(task: TerminalTask) -> Unplayable | None:
    """Return why the sandbox cannot play the task, as far as that shows without building it."""
    reason = next(needs.needs_of_container(task), None)
    return _refusal(task) or (_not_for_sandbox(task, reason) if reason else None)


def _refusal(task: TerminalTask) -> Unplayable | None:
    for stage in task.stages:
        if not stage.separate_verifier and not stage.tests["test.sh"].data.strip():
            message = (
                f"The task {task.id} has an empty tests/test.sh, which gives no reward. Write its tests."
            )
            return Unplayable("it has no tests", message)
    return _for_harbor(task, list(needs.needs_of_harbor(task)))


def _for_harbor(task: TerminalTask, lacking: list[str], other_fix: str = "") -> Unplayable | None:
    if not lacking:
        return None
    named = " and ".join(dict.fromkeys(lacking))
    message = f"The task {task.id} needs {named}, which selfgym's own machines do not offer. {USE_HARBOR}"
    return Unplayable("it needs Harbor", f"{message} {other_fix}".strip())


def _not_for_sandbox(task: TerminalTask, reason: str) -> Unplayable:
    message = (
        f'The built-in sandbox cannot play the task {task.id}, since {reason}. Set tasks.machine = "auto".'
    )
    return Unplayable("it needs a container", message)


def _in_container(task: TerminalTask, config: TasksConfig, reason: str) -> Placement | Unplayable:
    for blueprint in task.blueprints:
        if not blueprint.has_image:
            message = (
                f"The task {task.id} needs a container, since {reason}. Add {blueprint.folder}Dockerfile."
            )
            return Unplayable("it names no image", message)
    lacking = [] if config.network == "off" else list(needs.network_needs_of_harbor(task))
    refusal = _for_harbor(task, lacking, 'To play it with no network at all, set tasks.network = "off".')
    return refusal or Placement(config.machine, reason, config.pull, config.network != "off")


def _failed_build(task: TerminalTask) -> str | None:
    """Build the task's machines in the sandbox, and return why that failed, if it did."""
    for blueprint in task.blueprints:
        if any(step.keyword == "RUN" for step in blueprint.instructions) and has_sandbox():
            key = (digest_of(blueprint.context), repr(blueprint.table))
            if key not in _failed_builds:
                with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
                    _failed_builds[key] = thread.submit(asyncio.run, _try_to_build(blueprint)).result()
            if _failed_builds[key]:
                return _failed_builds[key]
    return None


async def _try_to_build(blueprint: Blueprint) -> str:
    try:
        async with open_workspace(blueprint, Placement(), starts_services=False):
            return ""
    except Fault as fault:
        return fault.message[0].lower() + fault.message[1:].rstrip(".")


@cache
def _has_engine() -> bool:
    try:
        find_engine("auto")
    except InputError:
        return False
    return True
