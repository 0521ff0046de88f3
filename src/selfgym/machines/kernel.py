"""Namespaces, mounts and capabilities, for a machine's first process. It needs the standard library alone."""

import _socket
import ctypes
import errno
import os

# These numbers are from Linux's headers.
CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC = 0x20000, 0x4000000, 0x8000000
CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT = 1, 2, 4, 8, 32
MS_BIND, MS_MOVE, MS_REC, MS_PRIVATE = 1 << 12, 1 << 13, 1 << 14, 1 << 18
MNT_DETACH = 2
PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 4, 24, 47, 2
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
CAPABILITY_VERSION = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)
libc.prctl.argtypes = [ctypes.c_ulong] * 2 + [ctypes.c_void_p] * 3
CapabilityHeader, CapabilitySets = ctypes.c_uint32 * 2, ctypes.c_uint32 * 6


def call(name: str, *arguments: object) -> None:
    if getattr(libc, name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    if libc.mount(*paths, kind.encode(), ctypes.c_ulong(flags), options.encode()):
        number = ctypes.get_errno()
        raise OSError(number, f"mount: {os.strerror(number)}", target)


def write_setting(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def fork_first_process() -> int:
    """The child is process 1 of a new namespace. Later children are in this process's own again."""
    own = os.open("/proc/self/ns/pid", os.O_RDONLY)
    child = -1
    try:
        call("unshare", CLONE_NEWPID)
        child = os.fork()
    finally:
        if child:
            call("setns", own, CLONE_NEWPID)
        os.close(own)
    return child


def own_processes(path: str = "/proc") -> None:
    mount("proc", path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC)


def own_terminals(path: str = "/dev/pts") -> None:
    mount("devpts", path, "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")


def own_network() -> None:
    """It has only a loopback, on which a server may listen on any port."""
    call("unshare", CLONE_NEWNET)
    handle = _socket.socket()
    request = b"lo".ljust(16, b"\0") + bytes(ctypes.c_short(IFF_UP))
    call("ioctl", handle.fileno(), ctypes.c_ulong(SIOCSIFFLAGS), request.ljust(40, b"\0"))
    handle.close()
    write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")


def own_users(user: int, more_namespaces: int = 0) -> None:
    """Move from a user namespace's root into a new one, whose one user has the id `user`."""
    call("unshare", CLONE_NEWUSER | more_namespaces)
    write_setting("/proc/self/setgroups", "deny")
    write_setting("/proc/self/uid_map", f"{user} 0 1")
    write_setting("/proc/self/gid_map", f"{user} 0 1")


def give_up_rights(user: int = 0, capabilities: "tuple[int, ...]" = ()) -> None:
    """Move into a user namespace that owns none of the other namespaces, and in which no more can be made.

    This process and its programs keep only the `capabilities`, which hold only for the user's own files.
    """
    own_users(user)
    write_setting("/proc/sys/user/max_user_namespaces", "0")
    for number in range(64):
        if number not in capabilities and libc.prctl(PR_CAPBSET_DROP, number, 0, 0, 0):
            if ctypes.get_errno() == errno.EINVAL:  # The kernel has no more.
                break
            raise OSError(ctypes.get_errno(), "A capability cannot be dropped.")
    kept = sum(1 << number for number in capabilities)
    set_capabilities(kept, kept)
    for number in capabilities:
        pass_on(number)


def set_capabilities(kept: int, inherited: int = 0) -> None:
    """Drop every capability that is not in the mask `kept`."""
    header, sets = CapabilityHeader(CAPABILITY_VERSION, 0), CapabilitySets()
    call("capget", header, sets)
    permitted = sets[1] & kept
    call("capset", header, CapabilitySets(permitted, permitted, inherited))


def pass_on(capability: int) -> None:
    """Make an inherited capability ambient, so that the programs of a user who is not root have it too."""
    call("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)


def forbid_tracing() -> None:
    """No command may then read or write this process's memory or descriptors."""
    call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)
