"""The other end of a worker. It may run on the system's Python, which can be as old as 3.9."""

from __future__ import annotations

import gc
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from json import dumps, loads  # The work may replace these in their module.
from typing import Any

# A forking worker gets one of these bytes with each channel.
PREPARE = b"p"
FORK = b"f"
PING = b"?"
# A fork writes the first before any work. The second ends the output of one that has met a limit.
STARTED = b"started\n"
STOPPED = b"\nstopped"
_MEMORY_BYTES = 4 << 30
_GROWN_BYTES = 1 << 30


def result_of(function: Callable[[Any], Any], request: Any) -> bytes:
    try:
        return dumps(["value", function(request)]).encode()
    except MemoryError:
        return b'["slow", null]'
    except BaseException as error:
        return dumps(["error", f"{type(error).__name__}: {error!s:.500}"]).encode()


def read_message(channel: socket.socket) -> Any:
    with channel.makefile("rb") as file:
        return loads(file.readline() or "null")


def limit_on_host(seconds: float) -> None:
    """A signal ends the process when its time is up, since libraries catch exceptions."""
    import resource

    signal.setitimer(signal.ITIMER_PROF, max(seconds, 1))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def serve_in_turn(control: socket.socket, script: Any) -> None:
    """A space after a result asks for a new process, so that no request lacks memory through earlier ones."""
    while message := read_message(control):
        limit_on_host(message["seconds"])
        result = result_of(script.answer, message["request"])
        signal.setitimer(signal.ITIMER_PROF, 0)
        control.sendall(result + (b" \n" if has_grown() else b"\n"))


def has_grown() -> bool:
    with suppress(FileNotFoundError), open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[5]) * os.sysconf("SC_PAGE_SIZE") > _GROWN_BYTES
    return False


def serve_in_forks(control: socket.socket, script: Any, sandboxes: Any) -> None:
    signal.signal(signal.SIGCHLD, collect_ended)
    while True:
        gc.freeze()  # Otherwise a fork's collector would copy every page that holds an object.
        verb, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not verb:
            return
        with socket.socket(fileno=descriptors[0]) as channel, suppress(ConnectionError):  # Nobody may wait.
            channel.set_inheritable(False)
            if verb == PING:
                channel.sendall(PING)
            elif verb == PREPARE:
                channel.sendall(result_of(script.prepare, read_message(channel)["request"]))
            elif (sandboxes.fork if sandboxes else os.fork)() == 0:
                try:
                    control.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    answer_in_fork(channel, script, sandboxes)
                finally:
                    os._exit(0)


def answer_in_fork(channel: socket.socket, script: Any, sandboxes: Any) -> None:
    message = read_message(channel)
    try:
        if sandboxes:
            sandboxes.enter(channel, message["seconds"], message["waiting"])
        else:
            limit_on_host(message["seconds"])
    except Exception as error:
        channel.sendall(repr(error).encode())
        return
    channel.sendall(STARTED)
    channel.sendall(b"%s%s\n" % (message["mark"].encode(), result_of(script.answer, message["request"])))


def collect_ended(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def silence(*descriptors: int) -> None:
    with open(os.devnull, "r+b", buffering=0) as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor)


def main(
    control: socket.socket, script: str, forks: bool = True, sandbox: dict[str, Any] | None = None
) -> None:
    sandboxes = sandbox and sys.modules[sandbox.pop("module")].Sandboxes(**sandbox)
    silence(2)
    control.sendall(b"\n")
    if forks:
        serve_in_forks(control, sys.modules[script], sandboxes)
    else:
        serve_in_turn(control, sys.modules[script])
    os._exit(0)  # There is nothing to tidy up.
