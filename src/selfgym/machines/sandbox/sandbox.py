"""A sandbox for a whole episode, and one for a single command."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import cache
from typing import Self

from selfgym.core.errors import Fault, InputError
from selfgym.machines.extras import FIRST_HOME, HOME_CHANGES, Extras
from selfgym.machines.files import File
from selfgym.machines.pipes import Completed
from selfgym.machines.runner import Limits, Runner
from selfgym.machines.sandbox import bubblewrap, layout

MAX_SHARED_ENTRIES = 100  # Each is a mount in the verifier's container.
# This lists the oldest entries in the agent's root folder, and then its log folders. For each it prints two
# fields that end in NUL: the name, and the target if it is a link.
_LIST_AGENT_ROOT = rf"""cd {layout.AGENT_ROOT}
find . -mindepth 1 -maxdepth 1 ! -lname '{"?" * 500}*' -printf '%T@ %f/%l\0' |
    sort -zn | head -zn {MAX_SHARED_ENTRIES} | cut -zd' ' -f2- | sed -z 's|/|\x00|'
for name in {" ".join(layout.AGENT_LOGS)}; do [ ! -d "$name" ] || printf '%s\0\0' "$name"; done"""


class Sandbox:
    """A small machine with no network, whose files live in memory and end with it.

    The agent works in `container`. The verifier gets a container of its own, from which it sees the agent's
    files, processes and servers. Nothing in the agent's container can reach into the verifier's.
    """

    container: Runner

    def __init__(self, limits: Limits | None = None, extras: Extras | None = None) -> None:
        self.limits = limits or Limits()
        self._extras = extras
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        try:
            await self.start()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> None:
        size, extras = bubblewrap.size_option(self.limits.storage), self._extras
        arguments = [*layout.outer_container(size), *layout.support_for_inner_containers(size)]
        arguments += ["--ro-bind", bubblewrap.program(), layout.BWRAP]
        files = layout.etc_files("/store/etc") | layout.etc_files("/fixed/etc")
        inner_arguments = layout.agent_container()
        if extras:
            arguments += extras.outer_arguments(bubblewrap.size_option(extras.home_bytes))
            inner_arguments += extras.inner_arguments()
            files |= extras.outer_files()
        self._outer = await self._stack.enter_async_context(bubblewrap.open_container(arguments, None))
        await self._outer.write_files(files)
        if extras and not extras.uses_overlay:
            await self._outer.run_checked("cp", "-a", "--no-preserve=links", f"{FIRST_HOME}/.", HOME_CHANGES)
        self.container = await self._open_inner(inner_arguments)
        await self._outer.request("limit_memory", "containers", str(self.limits.memory))

    async def memory_kills(self) -> int:
        """Return how many processes have been killed to keep within the memory limit."""
        return await self._outer.request("count_memory_kills")

    async def pause(self) -> None:
        """Stop every process, once those that are busy have had a moment to go idle."""
        await self._outer.request("pause")

    async def resume(self) -> None:
        await self._outer.request("resume")

    async def verifier_container(self, files: Mapping[str, File]) -> Runner:
        """Open the verifier's container. The `files`, /logs/verifier and /.tmp exist only there."""
        await self.pause()  # Nothing may move while the container is built.
        listing = await self._outer.run_checked("bash", "-c", _LIST_AGENT_ROOT)
        fields = listing.decode(errors="surrogateescape").split("\0")[:-1]
        entries = zip(fields[0::2], fields[1::2], strict=True)
        shared = {name: target for name, target in entries if name not in layout.NOT_SHARED}
        await self._outer.write_files({layout.VERIFIER_ROOT + path: file for path, file in files.items()})
        container = await self._open_inner(layout.verifier_container(shared))
        await self.resume()
        return container

    async def close(self) -> None:
        await self._stack.aclose()

    async def _open_inner(self, arguments: Sequence[str]) -> Runner:
        container = self._stack.enter_context(closing(Runner(self.limits)))
        command = [layout.BWRAP, *arguments, *bubblewrap.no_namespaces_option(), *bubblewrap.START_INIT]
        errors = container.errors.write_end
        self._outer.start(command, (container.child_socket.fileno(), errors, errors), {})
        await container.ready()
        return container


async def run_once(
    files: Mapping[str, bytes],
    command: list[str],
    stdin: bytes,
    timeout: float,
    max_output: int,
    mounts: Sequence[str] = (),
) -> Completed:
    """Run one command in a new sandbox, which has the files under /harness as executables.

    `mounts` are further arguments for bubblewrap.
    """
    limits = Limits()
    size = bubblewrap.size_option(limits.storage)
    arguments = [*layout.outer_container(size), *size, "--tmpfs", "/dev/shm", *mounts]
    arguments += bubblewrap.no_namespaces_option()
    variables = {**layout.VARIABLES, "PATH": f"{layout.SYSTEM_PATH}:/harness/tools"}
    async with bubblewrap.open_container(arguments, limits) as container:
        await container.request("limit_memory", "commands", str(limits.memory))
        harness = {f"/harness/{path}": File(data, executable=True) for path, data in files.items()}
        await container.write_files({**layout.etc_files("/etc"), **harness})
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
            await sandbox.container.run_checked("true")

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
