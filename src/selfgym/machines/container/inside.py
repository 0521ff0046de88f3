"""Process 1 of a container: init.py, with users, and with the agent kept apart from the tests.

It alone holds CAP_SYS_ADMIN, with which it makes two views of the files. In the agent's view, /tests and
/logs/verifier are covered. The tests hold one harmless capability that the agent lacks, and so the kernel
lets none of the agent's processes trace them or look through their entries in /proc.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import os
import time

import init  # type: ignore[import-not-found]
import kernel  # type: ignore[import-not-found]
from kernel import CLONE_NEWNS, MS_BIND, MS_RDONLY, MS_REC, PR_CAPBSET_DROP, call, mount, set_capabilities

RUNTIME = "/dev/.selfgym"
SOCKET = "/dev/.selfgym-socket"
PRELOAD = "/etc/ld.so.preload"
PRIVATE_FOLDERS = ("/tests", "/logs/verifier")
OPEN_FOLDERS = ("/logs/verifier", "/logs/agent", "/logs/artifacts")
CGROUP = "/sys/fs/cgroup"
SECONDS_TO_DIE = 20
LEAST_FREE_MB = 4

CAP_SYS_ADMIN, CAP_LEASE = 21, 28
PR_SET_KEEPCAPS, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 8, 22, 2

views: "dict[bytes, int]" = {}  # The tests' mount namespace is kept here, as a descriptor.
lent_paths: "list[str]" = []  # An outside agent's own files are mounted at these.
clearings = 0  # All processes have been killed this often, since they were at their limit.


def cover(path: str) -> None:
    if os.path.isdir(path):
        mount("tmpfs", path, "tmpfs", MS_RDONLY)
    else:
        mount(f"{RUNTIME}/empty", path, "", MS_BIND)


def isolate(hidden: "list[bytes]") -> int:
    """Cover the hidden paths for everyone, and then move into the agent's view."""
    for path in hidden:
        cover(os.fsdecode(path))
    for folder in (*PRIVATE_FOLDERS, *OPEN_FOLDERS):
        os.makedirs(folder, exist_ok=True)
    for folder in OPEN_FOLDERS:
        os.chmod(folder, 0o777)
    views[b"verifier"] = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    call("unshare", CLONE_NEWNS)
    mount("", "/", "", MS_REC | kernel.MS_PRIVATE)
    mount("/logs", "/logs", "", MS_BIND | MS_REC)  # A mount point cannot be renamed.
    for folder in PRIVATE_FOLDERS:
        mount("tmpfs", folder, "tmpfs", 0, "size=64m,mode=777")
    return 0


def table(path: str) -> "list[list[bytes]]":
    """Read /etc/passwd or /etc/group. The C library would load the image's code to do that."""
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        rows = [line.split(b":") for line in file.read(10_000_000).splitlines()]
    return [row + [b""] * 4 for row in rows if len(row) >= 3 and row[2].isdigit()]


def account(user: bytes) -> "tuple[int, int, list[int], bytes]":
    """Return the ids, the other groups and the home for a name or number, with an optional ":GROUP"."""
    name, _, group = (user or b"0").partition(b":")
    name = b"0" if name == b"root" else name
    row = next((row for row in table("/etc/passwd") if name in (row[0], row[2])), None)
    if row is None and not name.isdigit():
        raise LookupError(f"The image has no user {name.decode()}.")
    row = row or [b"", b"", name, b"0", b"", b"/"]
    groups = table("/etc/group")
    group_id = next((found[2] for found in groups if found[0] == group), group or row[3])
    if not group_id.isdigit():
        raise LookupError(f"The image has no group {group_id.decode()}.")
    others = [int(found[2]) for found in groups if row[0] and not group and row[0] in found[3].split(b",")]
    return int(row[2]), int(group_id), others, row[5] or b"/"


def note_lent_paths(paths: "list[bytes]") -> int:
    lent_paths.extend(sorted(map(os.fsdecode, paths)))
    return 0


def closed_folder_above(path: str, user_id: int, groups: "list[int]") -> str:
    """Return the first folder on the way to the path that the user may not pass, or else ""."""
    folder = ""
    for name in path.split("/")[1:-1]:
        if not os.path.isdir(folder := f"{folder}/{name}"):  # The agent has moved it.
            break
        status = os.stat(folder)
        shift = 6 if status.st_uid == user_id else 3 if status.st_gid in groups else 0
        if not status.st_mode >> shift & 1:
            return folder
    return ""


def open_way(folder: str) -> None:
    """Let this process and its children reach the lent paths in a folder, such as /root, and nothing else.

    A read-only folder takes its place. That has links to all the other entries, which only root can follow.
    """
    draft, original = PRIVATE_FOLDERS[0], ".closed/original"
    call("unshare", CLONE_NEWNS)
    mount("tmpfs", draft, "tmpfs", 0, "mode=755")
    for path in lent_paths:
        place = draft + path[len(folder) :]
        if path.startswith(f"{folder}/") and not os.path.lexists(place):
            os.makedirs(os.path.dirname(place), exist_ok=True)
            (os.mkdir if os.path.isdir(path) else os.mknod)(place)
            mount(path, place, "", MS_BIND | MS_REC)
    os.mkdir(f"{draft}/.closed", 0o700)
    os.mkdir(f"{draft}/{original}")
    mount(folder, f"{draft}/{original}", "", MS_BIND | MS_REC)
    for name in set(os.listdir(folder)) - set(os.listdir(draft)):
        os.symlink(f"{original}/{name}", f"{draft}/{name}")
    os.chmod(draft, 0o711)
    mount("", draft, "", kernel.MS_REMOUNT | MS_BIND | MS_RDONLY)
    mount(draft, folder, "", kernel.MS_MOVE)


def become(side: bytes, user: bytes, variables: "dict[bytes, bytes]") -> None:
    """Give a new command its view of the files, its user and its capabilities."""
    # If memory runs out, the kernel must kill a command, and not the container's first process.
    init.try_to_write("/proc/self/oom_score_adj", "1000")
    user_id, group_id, other_groups, home = account(user)
    variables.setdefault(b"HOME", home)
    marker = 1 << CAP_LEASE if side in views else 0
    if marker:
        call("setns", views[side], CLONE_NEWNS)
    else:
        call("prctl", PR_CAPBSET_DROP, CAP_LEASE, 0, 0, 0)
        for path in lent_paths if user_id else ():
            is_outermost = not any(path.startswith(f"{other}/") for other in lent_paths)
            if is_outermost and (folder := closed_folder_above(path, user_id, [group_id, *other_groups])):
                open_way(folder)
    call("prctl", PR_SET_KEEPCAPS, 1, 0, 0, 0)
    os.setgroups([group_id, *other_groups])
    os.setgid(group_id)
    os.setuid(user_id)
    set_capabilities(marker if user_id else marker | ~(1 << CAP_SYS_ADMIN | 1 << CAP_LEASE), marker)
    if marker:
        kernel.pass_on(CAP_LEASE)


def cgroup_number(*places: str) -> int:
    """Add up the numbers in these places, each of which is a file and perhaps the name of a line in it.

    The two versions of cgroups have different files, so one that is absent counts as 0.
    """
    total = 0
    for path, *name in map(str.split, places):
        if os.path.exists(f"{CGROUP}/{path}"):
            with open(f"{CGROUP}/{path}") as file:
                total += sum(int(n) for *key, n in map(str.split, file) if key == name and n.isdigit())
    return total


def kills_by_kernel() -> int:
    return cgroup_number("memory.events oom_kill", "memory/memory.oom_control oom_kill")


def count_memory_kills(_: "list[bytes]") -> int:
    return int(init.memory_guard.kills) + kills_by_kernel()


def has_host_killed(_: "list[bytes]") -> bool:
    """Whether the kernel has killed a process for lack of memory, though the limit was never reached."""
    if not kills_by_kernel():
        return False
    if limit := cgroup_number("memory/memory.limit_in_bytes"):
        # Version 1 of cgroups has counters of failures too, but newer kernels leave that of memsw at 0.
        peak = max(cgroup_number(f"memory/{name}.max_usage_in_bytes") for name in ("memory", "memory.memsw"))
        return peak < limit - (1 << 20)
    return not cgroup_number("memory.events oom")


def fork() -> int:
    """If the processes are at their limit, kill them all. The tests could otherwise never start."""
    global clearings
    try:
        return os.fork()
    except BlockingIOError:
        limit = cgroup_number("pids.max", "pids/pids.max")
        if not 0 < limit <= cgroup_number("pids.current", "pids/pids.current"):
            raise  # The host's own limit is the cause.
    clearings += 1
    init.send(init.EVERY_PROCESS, _signal.SIGKILL)
    deadline = time.monotonic() + SECONDS_TO_DIE
    while init.processes() and time.monotonic() < deadline:
        time.sleep(0.01)
        init.report_exits()
    return os.fork()


def free_megabytes(_: "list[bytes]") -> int:
    space = os.statvfs("/")
    return space.f_bavail * space.f_frsize >> 20 if space.f_favail or not space.f_files else 0


def make_room(since: float) -> None:
    """Remove the container's new files. On a full disk, the engine could not even remove the container."""
    init.send(init.EVERY_PROCESS, _signal.SIGKILL)
    for parent, folders, names in os.walk("/"):
        if parent == "/":
            folders[:] = set(folders) - {"dev", "proc", "sys"}
        for path in (os.path.join(parent, name) for name in names):
            try:
                if os.lstat(path).st_ctime >= since:
                    os.unlink(path)
            except OSError:
                continue


def filter_system_calls() -> None:
    with open(f"{RUNTIME}/system-call-filter", "rb") as file:
        program = file.read()

    class Filter(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))

    call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(Filter(len(program) // 8, program)), 0, 0)


def main() -> None:
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    control.connect(SOCKET)
    os.dup2(control.fileno(), 0)
    control.close()
    kernel.forbid_tracing()
    # The list of libraries to preload was covered, so that the image's code is not in this process.
    for path in (SOCKET, PRELOAD):
        call("umount2", path.encode(), kernel.MNT_DETACH)
        if not os.path.getsize(path):
            os.unlink(path)
    filter_system_calls()
    call("prctl", PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0)
    set_capabilities(-1)
    os.umask(0o022)
    init.become = become
    init.starters[b"start"] = (fork, init.exec_command)
    init.questions |= {
        b"isolate": isolate,
        b"note_lent_paths": note_lent_paths,
        b"count_memory_kills": count_memory_kills,
        b"has_host_killed": has_host_killed,
        b"count_clearings": lambda _: clearings,
        b"free_megabytes": free_megabytes,
    }
    began = time.time() - 1
    init.serve()
    if free_megabytes([]) < LEAST_FREE_MB:
        make_room(began)
