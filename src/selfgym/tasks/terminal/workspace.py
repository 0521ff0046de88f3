"""Starting a task's machine, in the sandbox or in a container, and making it ready for work."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from selfgym.core.errors import Fault, InputError
from selfgym.machines.container import Container, known_engine, provide_image
from selfgym.machines.extras import Extras
from selfgym.machines.files import File
from selfgym.machines.machine import Machine
from selfgym.machines.pipes import Completed
from selfgym.machines.resources import Resources
from selfgym.machines.runner import MAX_OUTPUT, Limits, Runner
from selfgym.machines.sandbox import Sandbox
from selfgym.machines.system import BASH, PLAIN_VARIABLES
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import Healthcheck, MachineTable, with_defaults
from selfgym.tasks.terminal.stand_in_build import build_stand_in

_CONTAINER_PROCESSES = 4_096
_CONTAINER_FILE_MB = 10_240
_MAKE_FOLDER = '[ -d "$0" ] || { mkdir -p -- "$0" && chown -- "$1" "$0"; }'
_KEEP_ALIVE = ("sh", "-c", "sleep infinity")  # Harbor passes these arguments to an ENTRYPOINT.


@dataclass(frozen=True)
class Placement:
    """Where a task is played. With no arguments, that is the built-in sandbox."""

    engine: str | None = None  # It is "docker", "podman", or "auto" for whichever answers.
    reason: str = ""  # This says why the task needs a container.
    pull: bool = True
    allows_network: bool = False


@dataclass(frozen=True)
class Workspace:
    """A machine, and what its image says about running commands on it."""

    machine: Machine
    folder: str
    variables: Mapping[str, str]
    user: str = ""
    entrypoint: Sequence[str] = ()
    note: str = ""  # This says how the machine differs from the real image.

    def runner(self, user: str | None = None) -> Runner:
        """The agent's runner, for this user or else the image's."""
        return self.machine.runner.as_user(user or self.user)

    async def run(
        self,
        script: str,
        timeout: float | None,
        user: str | None = None,
        variables: Mapping[str, str] | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> Completed:
        """Run a script in the working folder. What it leaves in the background may go on."""
        return await self.runner(user).run(
            ["bash", "-c", script],
            timeout=timeout,
            folder=self.folder,
            variables={**self.variables, **(variables or {})},
            max_output=max_output,
            keep_reading=True,
        )

    async def write(self, files: Mapping[str, File], folder: str | None = None) -> None:
        """Write files below a folder, which by default is the working folder."""
        below = folder or self.folder
        await self.machine.runner.write_files(
            {posixpath.join(below, path): file for path, file in files.items()}
        )

    async def why_unhealthy(self, check: Healthcheck, user: str | None = None) -> str:
        """Wait until the check passes, and return "" then."""
        loop = asyncio.get_running_loop()
        start_period_end = loop.time() + check.start_period_sec
        failures = 0
        while (done := await self.run(check.command, check.timeout_sec, user)).status:
            if loop.time() >= start_period_end:
                failures += 1
            if failures >= check.retries:
                return f"The task's health check kept failing: {done.text[-300:].strip()}"
            await asyncio.sleep(check.interval_sec)
        return ""


@asynccontextmanager
async def open_workspace(
    blueprint: Blueprint,
    placement: Placement,
    network: bool = False,
    extras: Extras | None = None,
    starts_services: bool = True,
) -> AsyncIterator[Workspace]:
    """`network` is what the task asks for. The services are the ENTRYPOINT, with the health check."""
    table = blueprint.table
    if placement.engine is None:
        plan = blueprint.stand_in
        note = f"The host's system stood in for the image {plan.base}." if plan.base else ""
        sandbox = Sandbox(_limits_of(table), extras)
        workspace = Workspace(sandbox, plan.folder, plan.variables, "", plan.entrypoint, note)
    else:
        workspace = await _with_container(blueprint, placement, network, extras)
    async with workspace.machine as machine:
        if placement.engine is None:
            await build_stand_in(
                machine.runner, blueprint.stand_in, blueprint.folder, table.build_timeout_sec
            )
        else:  # Podman leaves a WORKDIR for the container to make.
            await machine.runner.run_checked(BASH, "-c", _MAKE_FOLDER, workspace.folder, workspace.user)
        await workspace.write(blueprint.loose_files)
        if starts_services and workspace.entrypoint:
            background = ["bash", "-c", '"$@" &>/dev/null &', "bash", *workspace.entrypoint, *_KEEP_ALIVE]
            await workspace.runner().run(
                background, timeout=None, folder=workspace.folder, variables=workspace.variables
            )
        if (
            starts_services
            and table.healthcheck
            and (problem := await workspace.why_unhealthy(table.healthcheck))
        ):
            raise Fault("sandbox", problem)
        yield workspace


async def _with_container(
    blueprint: Blueprint, placement: Placement, network: bool, extras: Extras | None
) -> Workspace:
    assert placement.engine is not None
    table = blueprint.table
    try:
        engine = known_engine(placement.engine)
        image = await provide_image(engine, blueprint.source, pull=placement.pull)
    except InputError as error:  # These were checked before the run began, so the machine has changed since.
        raise Fault("sandbox", str(error)) from None
    file_size = (table.storage_mb or table.storage or _CONTAINER_FILE_MB) << 20
    limits = replace(_limits_of(table), processes=_CONTAINER_PROCESSES, file_size=file_size, cpus=table.cpus)
    container = Container(engine, image, limits, network and placement.allows_network, extras)
    variables = {**PLAIN_VARIABLES, **image.variables, **with_defaults(table.env)}
    return Workspace(container, table.workdir or image.folder, variables, image.user, image.entrypoint)


def resources_of(blueprints: Sequence[Blueprint]) -> Resources:
    """The first is the agent's machine. It is paused, and keeps its memory, while another runs."""
    agent, *verifiers = (_limits_of(blueprint.table).memory for blueprint in blueprints)
    cores = max(blueprint.table.cpus or 1 for blueprint in blueprints)
    return Resources(cores, agent + max(verifiers, default=0))


def _limits_of(table: MachineTable) -> Limits:
    memory_mb = table.memory_mb or table.memory
    return Limits(memory=memory_mb << 20) if memory_mb else Limits()
