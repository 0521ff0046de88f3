"""A worker that answers each request in a fork of its own, so that nothing of one reaches another."""

import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from selfgym.core.errors import Fault
from selfgym.machines.runner import Limits
from selfgym.machines.sandbox import layout
from selfgym.machines.workers.process import (
    OVERLOAD_FACTOR,
    START_SECONDS,
    WAITING_FACTOR,
    Ended,
    Launch,
    Overloaded,
    Process,
    Raised,
    TooSlow,
    exchange,
    host_python,
    in_thread,
    line,
    script_launch,
    value_in,
)
from selfgym.machines.workers.server import FORK, PING, PREPARE, STARTED, STOPPED

_HAS_ENDED = "The process that grades has ended or stopped answering."
_ISOLATION = "selfgym.machines.workers.isolation"


class ForkingWorker:
    """`sandboxed_python` starts a Python in a sandbox, within which each fork then gets one of its own.

    Without it, the forks run on the host. The script may define `prepare(needs)`, for work that all forks
    share. The process that forks never reads a request or an answer, so no fork finds another's in memory.
    """

    def __init__(self, script: str, sandboxed_python: Callable[[], Launch] | None = None) -> None:
        self._script = script
        self._sandboxed_python = sandboxed_python
        self._python: Launch | None = None
        self._process: Process | None = None
        self._prepared: set[str] = set()
        self._lock = threading.Lock()

    async def ask(
        self, request: Any, seconds: float, needs: Mapping[str, Any] = {}, waiting: float | None = None
    ) -> Any:
        return await in_thread(partial(self.ask_now, request, seconds, needs, waiting))

    def ask_now(
        self,
        request: Any,
        seconds: float,
        needs: Mapping[str, Any] = {},
        waiting: float | None = None,
        given_up: threading.Event | None = None,
    ) -> Any:
        """Raises TooSlow, Ended or Raised, or Fault if the work could not begin.

        `seconds` is processor time, and `waiting` includes sleep. `prepare` gets each of the `needs` once,
        as told by its key.
        """
        given_up, waiting = given_up or threading.Event(), waiting or seconds * WAITING_FACTOR
        # Only an answer begins with this, so what the work writes to the channel does not pass for one.
        mark = secrets.token_hex(16)
        sent = line({"request": request, "seconds": seconds, "waiting": waiting, "mark": mark})
        try:
            with self._lock:
                process = self._ready_process(needs, given_up)
            longest = max(waiting, WAITING_FACTOR) * OVERLOAD_FACTOR
            received = _ask(process, FORK, sent, longest, given_up)
            result, is_whole, _ = received.partition(mark.encode())[2].partition(b"\n")
            if not is_whole and not _ask(process, PING, b"", START_SECONDS, given_up):
                raise Fault("grader", _HAS_ENDED)  # That has ended the fork, through no fault of its work.
        except TimeoutError:
            raise Overloaded from None
        if not received.startswith(STARTED):
            raise Fault("sandbox", f"The grading did not start. {received[-300:].decode(errors='replace')}")
        if is_whole:
            return value_in(result)
        raise TooSlow if received.endswith(STOPPED) else Ended

    def _ready_process(self, needs: Mapping[str, Any], given_up: threading.Event) -> Process:
        # The command changes once there is another folder to hide.
        python = self._sandboxed_python() if self._sandboxed_python else None
        if self._process is None or not self._process.is_usable() or python != self._python:
            self._process = Process(self._launch(python), given_up)
            self._python, self._prepared = python, set()
        for key in needs.keys() - self._prepared:
            try:
                value_in(_ask(self._process, PREPARE, line({"request": needs[key]}), START_SECONDS, given_up))
            except Raised as error:
                raise Fault("grader", error.message) from None
            except (TimeoutError, TooSlow, Ended):
                self._process = None  # It ends once the requests that it still works on have.
                raise Fault("grader", _HAS_ENDED) from None
            self._prepared.add(key)
        return self._process

    def _launch(self, python: Launch | None) -> Launch:
        if python is None:
            return script_launch(host_python(), [self._script], script=self._script)
        files = {path: file.data.decode("latin-1") for path, file in layout.etc_files("/etc").items()}
        sandbox = {"module": _ISOLATION, "files": files, "limits": vars(Limits())}
        return script_launch(python, [_ISOLATION, self._script], script=self._script, sandbox=sandbox)


def _ask(process: Process, verb: bytes, sent: bytes, seconds: float, given_up: threading.Event) -> bytearray:
    """Each request has a channel of its own. A fork's sandbox ends once that is closed."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            try:
                socket.send_fds(process.control, [verb], [theirs.fileno()])
            except OSError as error:
                raise Fault("grader", f"{_HAS_ENDED} {error}") from None
        return exchange(ours, sent, seconds, given_up)
