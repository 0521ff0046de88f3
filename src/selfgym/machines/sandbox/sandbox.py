"""A sandbox for a whole episode, and one for a single command."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from selfgym.core.errors import Fault, InputError
from selfgym.machines.extras import Extras
from selfgym.machines.files import File
from selfgym.machines.machine import Machine
from selfgym.machines.pipes import Completed
from selfgym.machines.runner import Limits, Runner
from selfgym.machines.sandbox import bubblewrap, extra_layout, layout
from selfgym.machines.sandbox.base import Plan, open_in_base, open_within
from selfgym.machines.system import SYSTEM_PATH


class Sandbox(Machine):
    """It has no network, and its files live in memory. The agent and the tests each get a container."""

    def __init__(self, limits: Limits | None = None, extras: Extras | None = None) -> None:
        super().__init__(limits or Limits())
        self._extras = extras

    async def start(self) -> None:
        extras, enter = self._extras, self._stack.enter_async_context
        steps = layout.outer_steps(self.limits.storage, bool(extras and extras.network))
        files = layout.etc_files("/store/etc")
        if extras:
            steps += extra_layout.outer_steps(extras)
            files |= extra_layout.outer_files(extras)
        self._outer = await enter(open_in_base(Plan(steps, files), None, extras))
        agent = Plan(extra_layout.agent_steps(extras) if extras else layout.agent_steps(), {})
        self.runner = await enter(open_within(self._outer, agent, self.limits))
        self._outer.tell("limit_memory", "containers", str(self.limits.memory))

    async def verifier(self, files: Mapping[str, File]) -> Runner:
        """The `files`, /logs/verifier and /.tmp exist only in the tests' container."""
        await self.pause()  # Nothing may move while the container is built.
        plan = Plan(layout.verifier_steps(self.limits.storage), files)
        runner = await self._stack.enter_async_context(
            open_within(self._outer, plan, self.limits, shares_processes=True)
        )
        await self.resume()
        await self._outer.request("ping")  # The tests must find no process still stopped.
        return runner

    def verifier_variables(self, variables: Mapping[str, str]) -> Mapping[str, str]:
        """The system's tools come first, whatever the agent has put on the PATH or in its home."""
        path = f"{SYSTEM_PATH}:{layout.STAND_INS}:{variables['PATH']}"
        return {**variables, "PYTHONNOUSERSITE": "1", "TMPDIR": "/.tmp", "PATH": path}

    @property
    def _first_process(self) -> Runner:
        return self._outer


async def run_once(
    files: Mapping[str, bytes], command: list[str], stdin: bytes, timeout: float, max_output: int
) -> Completed:
    """Run one command in a new sandbox, which has the files under /harness as executables."""
    limits = Limits()
    harness = {f"/harness/{path}": File(data, executable=True) for path, data in files.items()}
    plan = Plan(layout.single_steps(limits.storage), layout.etc_files("/etc") | harness)
    variables = {**layout.VARIABLES, "PATH": f"{SYSTEM_PATH}:/harness/tools"}
    async with open_in_base(plan, limits) as container:
        container.tell("limit_memory", "commands", str(limits.memory))
        return await container.run(
            command, timeout=timeout, stdin=stdin, folder="/tmp", variables=variables, max_output=max_output
        )


def require_sandbox() -> None:
    """Raise InputError, with the fix, unless a sandbox really starts on this machine."""
    _try_sandbox(bubblewrap.program())


@cache
def _try_sandbox(program: str) -> None:
    async def attempt() -> None:
        async with Sandbox() as sandbox:
            await sandbox.runner.run_checked("true")

    try:
        with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
            thread.submit(asyncio.run, attempt()).result()
    except (Fault, OSError) as error:
        raise InputError(
            f"The sandbox ({program}) cannot start: {getattr(error, 'message', error)}\n"
            "It needs ordinary users to be allowed user namespaces, also inside one another.\n"
            "On Ubuntu 23.10 or newer: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n"
            "Elsewhere: sudo sysctl user.max_user_namespaces=15000\n"
            "In a container: start the container with --privileged."
        ) from None


@cache
def has_sandbox() -> bool:
    try:
        require_sandbox()
    except InputError:
        return False
    return True
