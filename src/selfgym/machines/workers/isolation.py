"""Gives each fork of a sandboxed worker a sandbox of its own, laid out as the worker's is.

It has its own processes, files, network and user, and no capabilities. This is what bubblewrap would make,
but that can only start a new program, and then Python and its libraries would have to load again.
"""

from __future__ import annotations

import math
import os
import resource
import select
import signal
import socket
from collections.abc import Iterator, Mapping

from selfgym.machines.init import MemoryGuard, lower_limit, try_to_write
from selfgym.machines.kernel import (
    CLONE_NEWIPC,
    CLONE_NEWNS,
    CLONE_NEWUTS,
    MS_BIND,
    MS_MOVE,
    MS_NODEV,
    MS_NOSUID,
    MS_PRIVATE,
    MS_REC,
    PR_SET_DUMPABLE,
    call,
    forbid_tracing,
    fork_first_process,
    give_up_rights,
    mount,
    own_network,
    own_processes,
    own_terminals,
)
from selfgym.machines.workers.patience import wait_for, was_stopped
from selfgym.machines.workers.server import STOPPED, silence

_NEW_ROOT = "/.root"
_MOUNTED_ANEW = {"/proc": own_processes, "/dev/pts": own_terminals}


class Sandboxes:
    """`files` are added to each, by their paths. Any folder that is mounted writable stays shared."""

    def __init__(self, files: Mapping[str, str], limits: Mapping[str, int]) -> None:
        self._files = {path: text.encode("latin-1") for path, text in files.items()}
        self._limits = limits
        self._entries = list(_entries("/", {os.stat("/").st_dev, os.stat("/dev").st_dev}))
        os.mkdir(_NEW_ROOT)

    def fork(self) -> int:
        return fork_first_process()

    def enter(self, channel: socket.socket, seconds: float, waiting: float) -> None:
        """Returns in a further fork, which does the work. This process keeps it within its limits."""
        os.setsid()
        call("unshare", CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS)
        self._change_root()
        own_network()
        try_to_write("/proc/self/oom_score_adj", "1000")  # If the host runs out of memory, this goes first.
        give_up_rights()
        silence(0, 1, 2)
        forbid_tracing()
        if worker := os.fork():
            try:
                self._watch(worker, channel, waiting)
            finally:
                os._exit(0)  # The kernel then ends all the others.
        call("prctl", PR_SET_DUMPABLE, 1, 0, 0, 0)
        os.setsid()
        lower_limit(resource.RLIMIT_CPU, math.ceil(seconds))
        lower_limit(resource.RLIMIT_DATA, self._limits["memory"])
        lower_limit(resource.RLIMIT_NPROC, self._limits["processes"])
        lower_limit(resource.RLIMIT_FSIZE, self._limits["file_size"])
        lower_limit(resource.RLIMIT_CORE, 0)

    def _change_root(self) -> None:
        mount("", "/", "", MS_REC | MS_PRIVATE)
        mount("tmpfs", _NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, f"mode=755,size={self._limits['storage']}")
        for path, kind, target in self._entries:
            new = _NEW_ROOT + path
            if kind == "link":
                os.symlink(target, new)
                continue
            (os.mknod if kind == "mounted file" else os.mkdir)(new)
            if path in _MOUNTED_ANEW:
                _MOUNTED_ANEW[path](new)
            elif kind != "folder":
                mount(path, new, "", MS_BIND | MS_REC)
        os.chdir(_NEW_ROOT)
        mount(".", "/", "", MS_MOVE)
        os.chroot(".")
        os.chdir("/tmp")
        for path, data in self._files.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb", buffering=0) as file:
                file.write(data)

    def _watch(self, worker: int, channel: socket.socket, waiting: float) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        memory, closing = MemoryGuard(), select.poll()
        memory.limit = self._limits["memory"]
        closing.register(channel, select.POLLHUP)

        def look() -> None:
            memory.check_if_due()
            if closing.poll(0):
                os._exit(0)

        if was_stopped(wait_for(worker, waiting, look)):
            channel.send(STOPPED, socket.MSG_DONTWAIT)


def _entries(folder: str, own_devices: set[int]) -> Iterator[tuple[str, str, str]]:
    """The path of each folder, link and mount, its kind, and its target if it is a link."""
    for entry in os.scandir(folder):
        if entry.is_symlink():
            yield entry.path, "link", os.readlink(entry)
        elif entry.stat().st_dev not in own_devices:
            yield entry.path, "mounted folder" if entry.is_dir() else "mounted file", ""
        elif entry.is_dir():
            yield entry.path, "folder", ""
            yield from _entries(entry.path, own_devices)
