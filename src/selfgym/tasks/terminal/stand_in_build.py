"""Follows a Dockerfile's steps in the built-in sandbox."""

import asyncio
import posixpath

from selfgym.core.errors import Fault
from selfgym.core.text import printable
from selfgym.machines.runner import Runner
from selfgym.tasks.terminal.stand_in import CopyStep, RunStep, StandIn

# The sandbox has no network, so package managers are told not to wait for one.
_FAIL_FAST = {"PIP_RETRIES": "0", "UV_OFFLINE": "1", "npm_config_offline": "true"}


async def build_stand_in(runner: Runner, plan: StandIn, folder: str, seconds: float) -> None:
    """Raise Fault if a step fails. `folder` is the one that holds the Dockerfile."""
    try:
        async with asyncio.timeout(seconds):
            for step in plan.steps:
                if isinstance(step, CopyStep):
                    await _copy(runner, step)
                elif failure := await _run(runner, step):
                    place = f"Line {step.line} of {folder}Dockerfile"
                    raise Fault("sandbox", f'{place} fails in the built-in sandbox, with "{failure}".')
    except TimeoutError:
        raise Fault("sandbox", f"The file {folder}Dockerfile takes more than its {seconds:g} s.") from None


async def _copy(runner: Runner, step: CopyStep) -> None:
    if step.single and not await runner.is_folder(step.target):
        await runner.write_files({step.target: next(iter(step.files.values()))})
    else:
        await runner.write_files(
            {posixpath.join(step.target, path): file for path, file in step.files.items()}
        )


async def _run(runner: Runner, step: RunStep) -> str:
    """Run a step. Return the last line of its output if it fails, and "" if it succeeds."""
    variables = {**_FAIL_FAST, **step.variables}
    done = await runner.run(
        step.command, timeout=None, stdin=step.stdin, folder=step.folder, variables=variables
    )
    runner.tell("clear")  # As in Docker, no process outlives its step.
    if done.status == 0:
        return ""
    return printable(done.text.strip().rpartition("\n")[2][:200]) or f"exit status {done.status}"
