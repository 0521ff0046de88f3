"""Starting a worker's process, and talking to it."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, TypeVar

from selfgym.core.errors import Fault

T = TypeVar("T")
START_SECONDS = 180
# On a busy machine, work may take this many times as long as the processor time that it is allowed.
WAITING_FACTOR = 5
# Work that takes this many times as long again, and has not been stopped, has hardly had a processor.
OVERLOAD_FACTOR = 20
VARIABLES = {
    "PYTHONHASHSEED": "0",  # Some results depend on the order of a set.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPLBACKEND": "agg",
}
_MOST_RESULT_BYTES = 200_000_000
_GLANCE_SECONDS = 0.1
_SECONDS_TO_END = 5
_SERVER = "selfgym.machines.workers.server"
_OWN_IMPORT = re.compile(r"^from (selfgym\.[\w.]+) import", re.M)
_BOOT = """
import json, os, socket, sys
sys.path[:] = filter(None, sys.path)
sources, settings = json.loads(sys.stdin.readline())
control, nothing = socket.socket(fileno=os.dup(0)), os.open(os.devnull, os.O_RDWR)
os.dup2(nothing, 0), os.dup2(nothing, 1), os.close(nothing)  # Libraries print and read as they like.
for name, source in sources.items():
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(module))
sys.modules["selfgym.machines.workers.server"].main(control, **settings)
"""


class TooSlow(Exception):
    """A request has used up its time or its memory."""


class Overloaded(TooSlow):
    """It has not, but it has hardly had a processor."""


class Ended(Exception):
    """The process of a request has ended without an answer."""


class Raised(Fault):
    """The script has raised an error."""


class Launch(NamedTuple):
    """How to start a worker. Once it is ready, it writes a line."""

    command: Sequence[str]
    variables: Mapping[str, str]
    folder: str | None = None
    first_input: bytes = b""


def script_launch(python: Launch, modules: Sequence[str], **settings: Any) -> Launch:
    """`python` starts an interpreter, and `settings` are the arguments of the server's `main`."""
    sources = {name: source for each in (*modules, _SERVER) for name, source in _sources(each)}
    command, variables = [*python.command, "-c", _BOOT], {**python.variables, **VARIABLES}
    return Launch(command, variables, python.folder, line([sources, settings]))


def host_python() -> Launch:
    """With -P, no file of the user's can stand in for a library."""
    return Launch([sys.executable, "-P"], os.environ)


def _sources(name: str) -> Iterator[tuple[str, str]]:
    """A module comes after those that it imports."""
    source = Path(__file__).parents[3].joinpath(f"{name.replace('.', '/')}.py").read_text("utf-8")
    for imported in _OWN_IMPORT.findall(source):
        yield from _sources(imported)
    yield name, source


class Process:
    """Its standard input and output are the socket `control`. It must end by itself once that is closed."""

    def __init__(self, launch: Launch, given_up: Event) -> None:
        self._owner = os.getpid()
        self.control, theirs = socket.socketpair()
        with ExitStack() as cleanup, tempfile.TemporaryFile() as errors:
            cleanup.enter_context(self.control)
            start = partial(
                subprocess.Popen,
                launch.command,
                env=launch.variables,
                cwd=launch.folder,
                start_new_session=True,
            )
            with theirs:  # A sandbox ends with the thread that has started it, and this one lasts.
                starting = threads("starting", 1).submit(start, stdin=theirs, stdout=theirs, stderr=errors)
                self._process = cleanup.enter_context(starting.result())
            cleanup.callback(self._process.kill)
            with suppress(TimeoutError):
                if exchange(self.control, launch.first_input, START_SECONDS, given_up, b"\n"):
                    self.close = weakref.finalize(self, cleanup.pop_all().close)
                    return
            errors.seek(0)
            said = errors.read()[-500:].decode(errors="replace").strip()
        raise Fault("grader", f"The process that grades did not start. {said}".strip())

    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def was_killed(self) -> bool:
        """Whether something else than its work has ended it. Bubblewrap adds 128 to a signal's number."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(_SECONDS_TO_END)
            return any(status in (-number, 128 + number) for number in (signal.SIGKILL, signal.SIGTERM))
        return False


def line(value: Any) -> bytes:
    return f"{json.dumps(value)}\n".encode()


def exchange(
    channel: socket.socket, sent: bytes, seconds: float, given_up: Event, ending: bytes | None = None
) -> bytearray:
    """Returns what comes back until the `ending`, or until the other side closes. Raises TimeoutError."""
    received, deadline = bytearray(), time.monotonic() + seconds
    with suppress(ConnectionError):  # The other side may have answered and closed already.
        channel.settimeout(seconds)
        channel.sendall(sent)
    with suppress(ConnectionError):
        channel.settimeout(_GLANCE_SECONDS)
        while len(received) < _MOST_RESULT_BYTES and not (ending and received.endswith(ending)):
            if given_up.is_set() or time.monotonic() > deadline:
                raise TimeoutError
            with suppress(TimeoutError):
                if not (piece := channel.recv(1 << 16)):
                    break
                received += piece
    return received


def value_in(result: bytes | bytearray) -> Any:
    """Raises TooSlow, Ended or Raised."""
    try:
        kind, value = json.loads(result)
    except (ValueError, TypeError):
        raise Ended from None
    if kind == "slow":
        raise TooSlow
    if kind == "error":
        raise Raised("grader", str(value))
    return value


async def in_thread(work: Callable[[Event], T], pool: ThreadPoolExecutor | None = None) -> T:
    """The event tells the work that nobody waits for it any more."""
    # With more at once than there are cores, each would only take longer.
    pool, given_up = pool or threads("any work", os.cpu_count() or 1), Event()
    try:
        return await asyncio.wrap_future(pool.submit(work, given_up))
    finally:
        given_up.set()


@cache
def threads(purpose: object, count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=threads.cache_clear)
