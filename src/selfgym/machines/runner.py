"""The host's handle on a machine's commands. It sends requests to init.py, which is process 1 there."""

import asyncio
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from selfgym.core.errors import Fault
from selfgym.machines.files import File, pack
from selfgym.machines.pipes import Completed, InputPipe, OutputPipe
from selfgym.machines.system import PLAIN_VARIABLES, SYSTEM_PATH

ANSWER_SECONDS = 60  # How long init.py may take to answer, on a machine under heavy load.
TRANSFER_SECONDS = 600
MAX_OUTPUT = 100_000
KILLED = 137  # The exit status of a process that SIGKILL ended.
_FILE_COMMANDS = ("write_files", "make_folders", "empty_folders", "find_folder", "read_first")
_command_numbers = count()  # Several runners may share one init.py.


@dataclass(frozen=True)
class Limits:
    memory: int = 2 << 30  # The bytes that all processes together may hold.
    processes: int = 512  # Threads count too.
    file_size: int = 1 << 30
    storage: int = 2 << 30  # The bytes of all the sandbox's files together, which are held in memory.
    cpus: float | None = None  # Only a container has this limit.


class ProcessLimits(NamedTuple):
    """The resource limits of each command. A negative number means no limit."""

    memory: int = -1
    processes: int = -1
    file_size: int = -1


@dataclass(frozen=True)
class RunningCommand:
    name: str
    status: "asyncio.Future[int | None]"  # The exit status, or None if the machine ended first.


class Runner:
    """Runs commands that all see the same files and each other's processes.

    `control` leads to init.py, and `errors` has what that and the program around it print.
    """

    def __init__(
        self, control: socket.socket, errors: OutputPipe, limits: ProcessLimits, has_users: bool = False
    ) -> None:
        self._has_users = has_users  # If not, init.py has the same rights and the same view as any command.
        self._control = control
        self._control.settimeout(ANSWER_SECONDS)  # A request waits only if hundreds are unread.
        self._errors = errors
        self._limits = limits
        self._side = "agent"
        self._user = ""
        self._replies: dict[int, asyncio.Future[int | None]] = {}
        self._loop = asyncio.get_running_loop()
        self._open_pipes = ExitStack()

    def as_user(self, user: str) -> "Runner":
        """Return a runner for this user, who is named as in a Dockerfile. The sandbox has only root."""
        other = copy(self)
        other._user = user
        return other

    def as_verifier(self) -> "Runner":
        """Return a runner whose commands have the tests' view of a container."""
        other = copy(self)
        other._side = "verifier"
        return other

    def keep_reading(self, pipe: OutputPipe) -> OutputPipe:
        """Keep a pipe open until the runner closes."""
        return self._open_pipes.enter_context(closing(pipe))

    async def request(self, verb: str, name: str = "", *arguments: str) -> int:
        """Send one of the requests that init.py lists, and return its answer."""
        reply = self._send([verb, name, *arguments], ())
        await asyncio.wait([reply], timeout=ANSWER_SECONDS)
        return self._answer_of(reply)

    def tell(self, verb: str, name: str = "", *arguments: str) -> None:
        """The same without an answer. Requests are handled in order."""
        self._transmit([verb, name, *arguments], ())

    async def listen(self, port: int) -> socket.socket:
        """Return a socket that listens on the machine's loopback. The host gains no other way in or out."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            reply = self._send(["listen", str(port)], [theirs.fileno()])
            await asyncio.wait([reply], timeout=ANSWER_SECONDS)
            if self._answer_of(reply):
                raise Fault("sandbox", f"Port {port} of the machine is taken.")
            _, [descriptor], _, _ = socket.recv_fds(ours, 1, 1)
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def start(
        self,
        command: Sequence[str],
        streams: Sequence[int],
        variables: Mapping[str, str] = PLAIN_VARIABLES,
        folder: str = "",
    ) -> RunningCommand:
        """Start a program, or a command of init.py's. The streams become its descriptors 0, 1 and so on."""
        name = str(next(_command_numbers))
        if command[0] in _FILE_COMMANDS and not self._has_users:
            return RunningCommand(name, self._send(["do", name, *command], streams))
        settings = [self._side, self._user, folder, *map(str, self._limits)]
        assignments = [f"{key}={value}" for key, value in variables.items()]
        request = ["start", name, *settings, str(len(assignments)), *assignments, *command]
        return RunningCommand(name, self._send(request, streams))

    def contain(self, streams: Sequence[int], shares_processes: bool) -> RunningCommand:
        """Start a container within a sandbox's base or outer one. sandbox/inside.py explains the streams."""
        name = str(next(_command_numbers))
        verb = "contain_beside" if shares_processes else "contain"
        return RunningCommand(name, self._send([verb, name], streams))

    async def stop(self, command: RunningCommand, last_spared_pid: int = 0) -> None:
        """Kill a command and its descendants, except its children with ids up to `last_spared_pid`."""
        await self.request("stop", command.name, str(last_spared_pid))
        await asyncio.wait([command.status], timeout=ANSWER_SECONDS)

    async def run(
        self,
        command: Sequence[str],
        *,
        timeout: float | None,
        stdin: bytes = b"",
        folder: str = "/",
        variables: Mapping[str, str] = PLAIN_VARIABLES,
        max_output: int = MAX_OUTPUT,
        keep_reading: bool = False,
    ) -> Completed:
        """Run a command to its end, or stop it at the timeout.

        With `keep_reading` its output pipes stay open, so that what it leaves in the background can print.
        """
        with ExitStack() as own_pipes:
            output_owner = self._open_pipes if keep_reading else own_pipes
            input_pipe = own_pipes.enter_context(closing(InputPipe()))
            stdout = output_owner.enter_context(closing(OutputPipe(max_output)))
            stderr = output_owner.enter_context(closing(OutputPipe(max_output)))
            input_pipe.write(stdin, last=True)
            streams = (input_pipe.read_end, stdout.write_end, stderr.write_end)
            running = self.start(command, streams, variables, folder)
            try:
                await asyncio.wait([running.status], timeout=timeout)
            except asyncio.CancelledError:
                with suppress(Fault):
                    self.tell("stop", running.name, "0")
                raise
            timed_out = not running.status.done()
            if timed_out:
                await self.stop(running)
            return Completed(self._answer_of(running.status), stdout.take(), stderr.take(), timed_out)

    async def run_checked(
        self,
        *command: str,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT,
        variables: Mapping[str, str] | None = None,
    ) -> bytes:
        """Run one of selfgym's own commands and return its output. Raise Fault if it fails."""
        done = await self.run(
            command,
            timeout=TRANSFER_SECONDS,
            stdin=stdin,
            variables=variables or {"PATH": SYSTEM_PATH},
            max_output=max_output,
        )
        if done.status != 0:
            reason = done.stderr.decode(errors="replace")[-500:].strip()
            raise Fault("sandbox", f"{command[0]} failed: {reason or f'exit status {done.status}'}")
        return done.stdout

    async def write_files(self, files: Mapping[str, File]) -> None:
        """Write files, given by their absolute paths. Each replaces whatever is there."""
        if files:
            await self.run_checked("write_files", stdin=pack(files))

    async def is_folder(self, path: str) -> bool:
        return bool(await self.run_checked("find_folder", path))

    async def empty_folders(self, *folders: str) -> None:
        """Remove all that is in these folders, and make those that are absent."""
        await self.run_checked("empty_folders", *folders)

    async def read_first(self, paths: Sequence[str], size: int) -> tuple[str, str]:
        """Return the path of the first of these files that exists, and its first bytes as text."""
        found = await self.run_checked("read_first", str(size), *paths, max_output=2 * size)
        path, _, text = found.decode(errors="replace").partition("\n")
        return path, text

    def failure(self) -> Fault:
        """Return the error to raise when the machine has ended or no longer answers."""
        reason = self._errors.take().decode(errors="replace").strip()
        return Fault("sandbox", reason or "The machine ended or stopped answering.")

    def close(self) -> None:
        for descriptor in list(self._replies):
            self._finish_request(descriptor, None)
        self._control.close()
        self._open_pipes.close()

    def _send(self, words: Sequence[str], streams: Sequence[int]) -> "asyncio.Future[int | None]":
        """Send a request, together with a new pipe on which init.py will answer it."""
        read_end, write_end = os.pipe()
        try:
            self._transmit(words, [write_end, *streams])
        except Fault:
            os.close(read_end)
            raise
        finally:
            os.close(write_end)
        self._replies[read_end] = self._loop.create_future()
        self._loop.add_reader(read_end, self._receive, read_end)
        return self._replies[read_end]

    def _transmit(self, words: Sequence[str], descriptors: Sequence[int]) -> None:
        request = "\0".join([word.replace("\0", "") for word in words]).encode(errors="surrogateescape")
        try:
            socket.send_fds(self._control, [request], descriptors)
        except ConnectionError:
            raise self.failure() from None
        except OSError as error:
            raise Fault("sandbox", str(error)) from None

    def _receive(self, descriptor: int) -> None:
        text = os.read(descriptor, 16)
        self._finish_request(descriptor, int(text) if text.isdigit() else None)

    def _finish_request(self, descriptor: int, answer: int | None) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        self._replies.pop(descriptor).set_result(answer)

    def _answer_of(self, reply: "asyncio.Future[int | None]") -> int:
        answer = reply.result() if reply.done() else None
        if answer is None:
            raise self.failure()
        return answer
