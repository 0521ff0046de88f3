"""Where an outside agent runs: in a sandbox, in a container, or on the host itself."""

import asyncio
import os
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from selfgym.machines import supervisor
from selfgym.machines.extras import AGENT_FOLDER
from selfgym.machines.files import File, write_file
from selfgym.machines.runner import Runner
from selfgym.machines.system import BASH

# Such a machine has a loopback of its own, so every episode can have the same address.
_PRIVATE_PORT = 8471
# On the host a program starts through bash, which can run a script that has no #! line.
_LAUNCH = 'cd -- "$1" 2>/dev/null; unset OLDPWD; shift; exec "$@"'


class AgentMachine(ABC):
    folder: str  # It holds the home, the task and selfgym's own programs.
    shares_network: bool

    @property
    def home(self) -> str:
        return f"{self.folder}/home"

    @abstractmethod
    async def listen(self) -> socket.socket:
        """A socket that listens on the agent's loopback."""

    @abstractmethod
    async def write(self, files: Mapping[str, File]) -> None:
        """Writes files, given by their absolute paths."""

    @abstractmethod
    def script(self, source: str) -> list[str]:
        """The command that runs one of selfgym's own Python scripts."""

    @abstractmethod
    def start(
        self, command: Sequence[str], streams: Sequence[int], folder: str | None, variables: Mapping[str, str]
    ) -> "asyncio.Future[int | None]":
        """Returns the exit status to come. It is None if the machine has failed."""

    @abstractmethod
    async def kill_all(self) -> None: ...

    async def stop_program(self) -> None:
        """Kills what was started last, with its descendants. A terminal task's own servers must go on."""
        await self.kill_all()


class IsolatedMachine(AgentMachine):
    """The sandbox, or a task's container."""

    folder = AGENT_FOLDER

    def __init__(self, runner: Runner, shares_network: bool) -> None:
        self.shares_network = shares_network
        self.runner = runner

    async def listen(self) -> socket.socket:
        return await self.runner.listen(0 if self.shares_network else _PRIVATE_PORT)

    async def write(self, files: Mapping[str, File]) -> None:
        await self.runner.as_user("").write_files(files)

    def script(self, source: str) -> list[str]:
        return ["run_script", source]

    def start(
        self, command: Sequence[str], streams: Sequence[int], folder: str | None, variables: Mapping[str, str]
    ) -> "asyncio.Future[int | None]":
        self._program = self.runner.start(command, streams, variables, folder or "")
        return self._program.status

    async def stop_program(self) -> None:
        await self.runner.stop(self._program)

    async def kill_all(self) -> None:
        await self.runner.request("clear")


class HostMachine(AgentMachine):
    shares_network = True

    def __init__(self, folder: Path) -> None:
        self.folder = str(folder)
        self._processes: list[tuple[subprocess.Popen[bytes], int]] = []  # Each has its supervisor's pipe.

    async def listen(self) -> socket.socket:
        return socket.create_server(("127.0.0.1", 0))

    async def write(self, files: Mapping[str, File]) -> None:
        for path, file in files.items():
            write_file(Path(path), file)

    def script(self, source: str) -> list[str]:
        return [sys.executable, "-I", "-S", "-c", source]

    def start(
        self, command: Sequence[str], streams: Sequence[int], folder: str | None, variables: Mapping[str, str]
    ) -> "asyncio.Future[int | None]":
        stdin, stdout, stderr = streams
        watched, held = os.pipe()
        try:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-I",
                    "-S",
                    supervisor.__file__,
                    str(watched),
                    *(BASH, "-c", _LAUNCH, "bash", folder or "/", *command),
                ],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=variables,
                pass_fds=[watched],
                start_new_session=True,
            )
        except OSError:
            os.close(held)
            raise
        finally:
            os.close(watched)
        self._processes.append((process, held))
        return asyncio.ensure_future(_status_of(process))

    async def kill_all(self) -> None:
        while self._processes:
            process, held = self._processes.pop()
            os.close(held)
            await _status_of(process)


async def _status_of(process: "subprocess.Popen[bytes]") -> int | None:
    while (status := process.poll()) is None:
        await asyncio.sleep(0.005)
    return status if status >= 0 else 128 - status
