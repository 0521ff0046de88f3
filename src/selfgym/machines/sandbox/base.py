"""The base container, which bubblewrap starts once, and the containers that are forked within it."""

import asyncio
import marshal
import os
import select
import socket
import subprocess
import weakref
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from selfgym.core.errors import Fault
from selfgym.machines.extras import Extras
from selfgym.machines.files import File, pack
from selfgym.machines.pipes import OutputPipe
from selfgym.machines.runner import ANSWER_SECONDS, Limits, ProcessLimits, Runner, RunningCommand
from selfgym.machines.sandbox import bubblewrap, extra_layout, layout

_SCRIPTS = [Path(__file__).parents[1] / name for name in ("init.py", "kernel.py", "sandbox/inside.py")]
_MOST_BASES = 8
_SECONDS_TO_END = 2


class Plan(NamedTuple):
    steps: Sequence[layout.Step]
    files: Mapping[str, File]  # The step `write_files` writes these.

    def packed(self) -> bytes:
        steps = marshal.dumps(list(self.steps), 4)  # The system's Python may be older than this one.
        return b"%d\n%b%b" % (len(steps), steps, pack(self.files))


class _Base:
    """Any thread and event loop may use it. It ends, with all that it holds, once its socket is closed."""

    def __init__(self, arguments: Sequence[str], files: Mapping[str, File]) -> None:
        self.control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ExitStack() as opened:
            plan = opened.enter_context(_in_memory(Plan(layout.base_steps(), files).packed())).fileno()
            errors = opened.enter_context(_in_memory(b""))
            scripts = {
                opened.enter_context(_in_memory(path.read_bytes())).fileno(): path for path in _SCRIPTS
            }
            command = [*bubblewrap.unprivileged(), bubblewrap.program(), *arguments]
            for descriptor, path in scripts.items():
                command += ["--file", str(descriptor), f"/base/{path.name}"]
            streams = [theirs.fileno(), plan]  # Bubblewrap would keep a copy of a standard stream.
            with theirs:
                process = subprocess.Popen(
                    [*command, "--chdir", "/", layout.PYTHON, "-BS", "/base/inside.py", *map(str, streams)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    pass_fds=[*streams, *scripts],
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            weakref.finalize(self, _end, self.control, process)
            self.control.settimeout(ANSWER_SECONDS)
            if not self.control.recv(16):
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip()
                raise Fault("sandbox", said.rpartition("\n")[2] or "Its first process has ended.")

    @property
    def has_ended(self) -> bool:
        hanging_up = select.poll()
        hanging_up.register(self.control, select.POLLHUP)
        return bool(hanging_up.poll(0))


def _end(control: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    control.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_END)


def _in_memory(data: bytes) -> IO[bytes]:
    file = open(os.memfd_create("selfgym"), "w+b")  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


@lru_cache(_MOST_BASES)
def _base_with(arguments: tuple[str, ...], files: tuple[tuple[str, File], ...]) -> _Base:
    return _Base(arguments, layout.base_files() | dict(files))


def release_bases() -> None:
    """Each then ends with its last sandbox, and lets go of the host's folders that it shows."""
    _base_with.cache_clear()


if hasattr(os, "register_at_fork"):  # A fork of selfgym must not keep its parent's sandboxes alive.
    os.register_at_fork(after_in_child=release_bases)


def _base_for(extras: Extras | None) -> _Base:
    bubblewrap.program()
    arguments = (*layout.base_arguments(), *(extra_layout.base_arguments(extras) if extras else ()))
    files = tuple(extra_layout.base_files(extras).items()) if extras else ()
    if _base_with(arguments, files).has_ended:
        release_bases()
    return _base_with(arguments, files)


@asynccontextmanager
async def open_in_base(
    plan: Plan, limits: Limits | None, extras: Extras | None = None
) -> AsyncIterator[Runner]:
    """Start a container within the base. Once it has closed, none of its processes is left."""
    try:
        base = _base_for(extras)  # This keeps it alive, even if the cache drops it.
        with (
            closing(OutputPipe(2_000)) as errors,
            closing(Runner(base.control.dup(), errors, ProcessLimits())) as parent,
        ):
            runner, first_process = _contain(parent, plan, errors, limits, shares_processes=False)
            try:
                with closing(runner):
                    await runner.request("ping")
                    yield runner
            finally:
                # It ends by itself once its socket is closed.
                if not (await asyncio.wait([first_process.status], timeout=_SECONDS_TO_END))[0]:
                    await parent.stop(first_process)
    except OSError as error:
        raise Fault("sandbox", str(error)) from error


@asynccontextmanager
async def open_within(
    outer: Runner, plan: Plan, limits: Limits, shares_processes: bool = False
) -> AsyncIterator[Runner]:
    """Start a container within an outer one, with which it ends."""
    with closing(OutputPipe(2_000)) as errors:
        runner, _ = _contain(outer, plan, errors, limits, shares_processes)
        with closing(runner):
            await runner.request("ping")
            yield runner


def _contain(
    parent: Runner, plan: Plan, errors: OutputPipe, limits: Limits | None, shares_processes: bool
) -> tuple[Runner, RunningCommand]:
    each = ProcessLimits(limits.memory, limits.processes, limits.file_size) if limits else ProcessLimits()
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs, _in_memory(plan.packed()) as packed:
        first_process = parent.contain((theirs.fileno(), errors.write_end, packed.fileno()), shares_processes)
        return Runner(ours.dup(), errors, each), first_process
