"""One episode's container. It takes one `run` of the engine, and every command goes over a socket."""

import asyncio
import csv
import io
import os
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from selfgym.core.errors import Fault
from selfgym.machines.container.engine import Engine, last_words
from selfgym.machines.container.images import Image
from selfgym.machines.container.runtime import RUNTIME, START_PYTHON, runtime_folder
from selfgym.machines.extras import HOME, Extras
from selfgym.machines.files import File
from selfgym.machines.machine import Machine
from selfgym.machines.pipes import OutputPipe
from selfgym.machines.runner import Limits, ProcessLimits, Runner
from selfgym.machines.scratch import scratch_folder

LABEL = "selfgym.owner"  # Its value is the id of the process that has started the container.
_SOCKET = "/dev/.selfgym-socket"
_FIRST_HOME = "/dev/.selfgym-home"
_START_SECONDS = 300
_USUAL_END_SECONDS = 5
_END_SECONDS = 120
_LEAST_FREE_MB = 32
_LITTLE_FREE_MB = 2_000
_DISK_FULL = re.compile(rb"No space left on device|'s containers is full")  # The second is our own message.
# These are Docker's defaults, and two more that inside.py explains. The agent has neither of those.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_ADMIN", "LEASE"),
)
_OPTIONS = (
    *("--rm", "--pull=never", "--log-driver=none", "--no-healthcheck"),
    *("--hostname=sandbox", "--user=0:0", "--workdir=/", "--cap-drop=ALL"),
    *(f"--cap-add={name}" for name in _CAPABILITIES),
    # Both of these would forbid the mounts that keep the tests from the agent.
    *("--security-opt=apparmor=unconfined", "--security-opt=label=disable"),
)


class Container(Machine):
    def __init__(
        self, engine: Engine, image: Image, limits: Limits, network: bool, extras: Extras | None = None
    ) -> None:
        super().__init__(limits)
        self._engine = engine
        self._image = image
        self._network = network
        self._extras = extras
        self._name = f"selfgym-{secrets.token_hex(8)}"
        self._has_run_tests = False

    async def start(self) -> None:
        errors = self._stack.enter_context(closing(OutputPipe(4_000)))
        try:
            control = await self._connect(errors)
        except OSError as error:
            raise Fault("sandbox", f"The container cannot start: {error}") from None
        # The engine limits memory and processes, which leaves only the size of a file.
        each = ProcessLimits(file_size=self.limits.file_size)
        self.runner = self._stack.enter_context(closing(Runner(control, errors, each, has_users=True)))
        extras = self._extras
        hidden = [*extras.hidden_files, *extras.hidden_folders] if extras else []
        await self.runner.request("isolate", "", *hidden)
        if "memory" not in self._engine.can_limit:
            await self.runner.request("limit_memory", "commands", str(self.limits.memory))
        await self.require_room(b"")
        if extras:
            self.runner.tell("note_lent_paths", "", *extras.mounts)
            await self.runner.run_checked("cp", "-R", "--preserve=mode,timestamps", f"{_FIRST_HOME}/.", HOME)

    async def verifier(self, files: Mapping[str, File]) -> Runner:
        await self.resume()
        runner = self.runner.as_verifier()
        # An image's own /tests stays for the first tests, as in Harbor.
        await runner.empty_folders("/logs/verifier", *(["/tests"] if self._has_run_tests else []))
        self._has_run_tests = True
        await runner.write_files(files)
        return runner

    async def notes_on_limits(self) -> list[str]:
        if await self.runner.request("has_host_killed"):
            raise Fault(
                "sandbox",
                "The host ran out of memory, and killed a process of a container that was within its limit. "
                "Lower tasks.concurrency, or free some memory.",
            )
        notes = await super().notes_on_limits()
        if await self.runner.request("count_clearings"):
            notes.append(f"The limit on processes, {self.limits.processes:,}, was met, so all were killed.")
        return notes

    async def require_room(self, output: bytes) -> None:
        # A program that has met a full disk often frees what it had written before it ends.
        least = _LITTLE_FREE_MB if _DISK_FULL.search(output) else _LEAST_FREE_MB
        if await self.runner.request("free_megabytes") < least:
            name = self._engine.name
            raise Fault(
                "sandbox", f'The disk that holds {name}\'s containers is full. See "{name} system df".'
            )

    async def _connect(self, errors: OutputPipe) -> socket.socket:
        """Start the container, and return the socket whose closing ends it."""
        with scratch_folder() as scratch, _listen(scratch) as listener:
            client = await asyncio.create_subprocess_exec(
                *self._command(scratch / "socket"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors.write_end,
                cwd=runtime_folder().parent,  # Podman leaves a file "oom" here when memory runs out.
                start_new_session=True,  # It must outlive selfgym, since it may have to remove the container.
            )
            self._stack.push_async_callback(self._await_end, client)
            accepting = asyncio.ensure_future(asyncio.get_running_loop().sock_accept(listener))
            ending = asyncio.ensure_future(client.wait())
            try:
                await asyncio.wait(
                    [accepting, ending], timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if accepting.done():
                    control, _ = accepting.result()
                    return control
            except asyncio.CancelledError:
                if accepting.done():
                    accepting.result()[0].close()
                raise
            finally:
                accepting.cancel()
                ending.cancel()
        reason = last_words(errors.take()) or f"it did not answer within {_START_SECONDS} s."
        raise Fault("sandbox", f"{self._engine.name} cannot start the container: {reason}")

    async def _await_end(self, client: asyncio.subprocess.Process) -> None:
        """Podman's client waits for ever if a full disk kept it from noting the container's state."""
        ending, deadline = asyncio.ensure_future(client.wait()), time.monotonic() + _END_SECONDS
        while not (await asyncio.wait([ending], timeout=_USUAL_END_SECONDS))[0]:
            if time.monotonic() > deadline:
                client.kill()
            else:
                await self._engine.run("rm", "--force", "--volumes", self._name)
        if ending.result():  # The client has failed or was killed, perhaps before it had cleaned up.
            await self._engine.run("rm", "--force", "--volumes", self._name)

    def _command(self, socket_path: Path) -> list[str]:
        runtime, limits, can_limit = runtime_folder(), self.limits, self._engine.can_limit
        options = [*_OPTIONS, f"--name={self._name}", f"--label={LABEL}={os.getpid()}"]
        options.append(f"--network={self._engine.own_network if self._network else 'none'}")
        if "memory" in can_limit:
            options += [f"--memory={limits.memory}", f"--memory-swap={limits.memory}"]
        if "pids" in can_limit:
            options.append(f"--pids-limit={limits.processes}")
        if "cpu" in can_limit and limits.cpus:
            options.append(f"--cpus={min(limits.cpus, self._engine.cpus)}")
        # The image's variables are for the commands. They must not change how the first process starts.
        options += [f"--env={name}=" for name in self._image.variables if name != "LC_ALL"]
        options.append("--env=LC_ALL=C")
        mounts = {RUNTIME: runtime, _SOCKET: socket_path, "/etc/ld.so.preload": runtime / "empty"}
        if extras := self._extras:
            mounts |= {_FIRST_HOME: extras.home, **extras.mounts}
            options.append(f"--tmpfs={HOME}:rw,exec,size={extras.home_bytes}")
        options += [_read_only_mount(source, target) for target, source in mounts.items()]
        python = [*START_PYTHON[1:], "-c", "import inside; inside.main()"]
        return [
            self._engine.program,
            "run",
            *options,
            f"--entrypoint={START_PYTHON[0]}",
            self._image.id,
            *python,
        ]


def _listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    descriptor = os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{descriptor}/socket")  # A socket's own path may have only 107 bytes.
    finally:
        os.close(descriptor)
    (folder / "socket").chmod(0o666)  # The container's root may be another user. The folder is private.
    listener.listen(1)
    return listener


def _read_only_mount(source: Path, target: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(
        ["type=bind", f"source={source}", f"target={target}", "readonly"]
    )
    return f"--mount={line.getvalue()}"
