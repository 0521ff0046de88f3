"""Sets a task's machine up in a sandbox."""

import asyncio
import posixpath
from collections.abc import Mapping

from selfgym.core.errors import Fault
from selfgym.machines.files import File
from selfgym.machines.runner import Limits, Runner
from selfgym.tasks.terminal.config import Healthcheck, Machine
from selfgym.tasks.terminal.image import CopyStep, Image, RunStep

# The sandbox has no network, so package managers are told not to wait for one.
_FAIL_FAST = {"PIP_RETRIES": "0", "UV_OFFLINE": "1", "npm_config_offline": "true"}
_KILLED = 137  # This is the exit status after SIGKILL.
_KEEP_ALIVE = ("sh", "-c", "sleep infinity")  # Harbor passes these arguments to an ENTRYPOINT.


def limits_for(machine: Machine) -> Limits:
    memory_mb = machine.memory_mb or machine.memory
    return Limits(memory=memory_mb << 20) if memory_mb else Limits()


async def build(container: Runner, image: Image, seconds: float) -> list[str]:
    """Runs the image's steps, and returns notes on how the machine differs from the real image."""
    notes = [f"The host's system stood in for the image {image.base}."] if image.base else []
    notes += image.notes
    try:
        async with asyncio.timeout(seconds):
            for step in image.steps:
                if isinstance(step, CopyStep):
                    await _copy(container, step)
                elif failure := await _run(container, step):
                    notes.append(f"Line {step.line} of the Dockerfile failed and was passed over: {failure}")
    except TimeoutError:
        raise Fault("sandbox", f"The Dockerfile took more than its {seconds:g} s.") from None
    if image.entrypoint:
        background = ["bash", "-c", '"$@" &>/dev/null &', "bash", *image.entrypoint, *_KEEP_ALIVE]
        await container.run(background, timeout=None, folder=image.folder, variables=image.variables)
    return notes


async def write_folder_in(container: Runner, folder: str, files: Mapping[str, File]) -> None:
    await container.write_files({posixpath.join(folder, path): file for path, file in files.items()})


async def await_health(container: Runner, check: Healthcheck, image: Image) -> None:
    loop = asyncio.get_running_loop()
    start_period_end = loop.time() + check.start_period_sec
    failures = 0
    while True:
        done = await container.run(
            ["bash", "-c", check.command],
            timeout=check.timeout_sec,
            folder=image.folder,
            variables=image.variables,
        )
        if not done.status:
            return
        if loop.time() >= start_period_end:
            failures += 1
        if failures >= check.retries:
            raise Fault("sandbox", f"The task's health check kept failing: {done.text[-300:].strip()}")
        await asyncio.sleep(check.interval_sec)


async def _copy(container: Runner, step: CopyStep) -> None:
    if step.single and not await _is_folder(container, step.target):
        await container.write_files({step.target: next(iter(step.files.values()))})
    else:
        await write_folder_in(container, step.target, step.files)


async def _is_folder(container: Runner, path: str) -> bool:
    done = await container.run(["test", "-d", path], timeout=None)
    return done.status == 0


async def _run(container: Runner, step: RunStep) -> str:
    """Runs a step. Returns the last line of its output if it fails, and "" if it succeeds."""
    variables = {**_FAIL_FAST, **step.variables}
    done = await container.run(
        step.command, timeout=None, stdin=step.stdin, folder=step.folder, variables=variables
    )
    await container.request("clear")  # As in Docker, no process outlives its step.
    if done.status == _KILLED:
        raise Fault("sandbox", f"Line {step.line} of the Dockerfile was killed, perhaps for lack of memory.")
    if done.status == 0:
        return ""
    last_line = done.text.strip().rpartition("\n")[2]
    return last_line[:200] or f"exit status {done.status}"
