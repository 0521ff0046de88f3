"""Gives each fork of a sandboxed worker a sandbox of its own, laid out as the worker's is.

It has its own processes, files, network and user, and no capabilities. This is what bubblewrap would make,
but that can only start a new program, and then Python and its libraries would have to load again.
"""

from __future__ import annotations

import ctypes
import fcntl
import math
import os
import resource
import select
import signal
import socket
import struct
from collections.abc import Iterator, Mapping

from selfgym.machines.init import MemoryGuard, lower_limit, try_to_write
from selfgym.machines.workers.patience import wait_for, was_stopped
from selfgym.machines.workers.server import STOPPED, silence

# These numbers are from Linux's headers.
CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC = 0x20000, 0x4000000, 0x8000000
CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
MS_NOSUID, MS_NODEV, MS_NOEXEC = 2, 4, 8
MS_BIND, MS_MOVE, MS_REC, MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
PR_SET_DUMPABLE, PR_CAPBSET_DROP = 4, 24
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
CAPABILITY_VERSION = 0x20080522

_NEW_ROOT = "/.root"
_MOUNTED_ANEW = {
    "/proc": ("proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, ""),
    "/dev/pts": ("devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620"),
}
_libc = ctypes.CDLL(None, use_errno=True)


class Sandboxes:
    """`files` are added to each, by their paths. Any folder that is mounted writable stays shared."""

    def __init__(self, files: Mapping[str, str], limits: Mapping[str, int]) -> None:
        self._files = {path: text.encode("latin-1") for path, text in files.items()}
        self._limits = limits
        self._entries = list(_entries("/", {os.stat("/").st_dev, os.stat("/dev").st_dev}))
        self._own_processes = os.open("/proc/self/ns/pid", os.O_RDONLY)
        os.mkdir(_NEW_ROOT)

    def fork(self) -> int:
        """The child is process 1 among its own."""
        _call("unshare", CLONE_NEWPID)
        if child := os.fork():
            _call("setns", self._own_processes, CLONE_NEWPID)
        else:
            os.close(self._own_processes)
        return child

    def enter(self, channel: socket.socket, seconds: float, waiting: float) -> None:
        """Returns in a further fork, which does the work. This process keeps it within its limits."""
        os.setsid()
        self._change_root()
        _give_up_rights()
        silence(0, 1, 2)
        _call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)  # The work can then neither read nor change this process.
        if worker := os.fork():
            try:
                self._watch(worker, channel, waiting)
            finally:
                os._exit(0)  # The kernel then ends all the others.
        _call("prctl", PR_SET_DUMPABLE, 1, 0, 0, 0)
        os.setsid()
        lower_limit(resource.RLIMIT_CPU, math.ceil(seconds))
        lower_limit(resource.RLIMIT_DATA, self._limits["memory"])
        lower_limit(resource.RLIMIT_NPROC, self._limits["processes"])
        lower_limit(resource.RLIMIT_FSIZE, self._limits["file_size"])
        lower_limit(resource.RLIMIT_CORE, 0)

    def _change_root(self) -> None:
        _call("unshare", CLONE_NEWNS)
        _mount("", "/", flags=MS_REC | MS_PRIVATE)
        _mount("tmpfs", _NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, f"mode=755,size={self._limits['storage']}")
        for path, kind, target in self._entries:
            new = _NEW_ROOT + path
            if kind == "link":
                os.symlink(target, new)
                continue
            (os.mknod if kind == "mounted file" else os.mkdir)(new)
            if path in _MOUNTED_ANEW:
                _mount(_MOUNTED_ANEW[path][0], new, *_MOUNTED_ANEW[path])
            elif kind != "folder":
                _mount(path, new, flags=MS_BIND | MS_REC)
        os.chdir(_NEW_ROOT)
        _mount(".", "/", flags=MS_MOVE)
        os.chroot(".")
        os.chdir("/tmp")
        for path, data in self._files.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write(path, data, os.O_CREAT)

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


def _give_up_rights() -> None:
    """The mounts belong to the worker's user namespace, so nothing in the new one can change them."""
    _call("unshare", CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
    _write("/proc/self/setgroups", b"deny")
    _write("/proc/self/uid_map", b"0 0 1")
    _write("/proc/self/gid_map", b"0 0 1")
    try_to_write("/proc/sys/user/max_user_namespaces", "0")
    try_to_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    try_to_write("/proc/self/oom_score_adj", "1000")  # If the host runs out of memory, this goes first.
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    capability = 0
    while _libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION, 0))
    _call("capset", header, bytes(24))


def _write(path: str, data: bytes, flags: int = 0) -> None:
    descriptor = os.open(path, os.O_WRONLY | flags, 0o644)
    os.write(descriptor, data)
    os.close(descriptor)


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode())


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")
