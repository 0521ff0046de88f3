"""Process 1 of the base container: init.py, with the verb `contain`, which forks a new container.

A fork takes a tenth of the time that bubblewrap and a new Python would. The child gets namespaces of its own,
follows a plan whose steps are the functions in `STEPS`, and then serves as that container's init.py. It runs
commands only once it has given up its rights. The base reads no plan but its own, so a fork holds nothing of
another episode.
"""

import _signal  # type: ignore[import-not-found]
import gc
import marshal
import os
import stat
import sys

import init  # type: ignore[import-not-found]
import kernel  # type: ignore[import-not-found]
from kernel import MS_BIND, MS_RDONLY, MS_REC, call, mount

FILES_ONLY = kernel.MS_NOSUID | kernel.MS_NODEV
PLAN = 3  # This descriptor holds the steps, and then the files for `write_files`.


def folders(*paths: str) -> None:
    for path in paths:
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        except FileNotFoundError:
            os.makedirs(path)


def link(target: str, path: str) -> None:
    os.symlink(target, path)


def bind(source: str, target: str) -> None:
    """Show a path of the container around this one, with the mounts in it. What is read-only stays so."""
    source = f".{source}"  # See `begin_root`.
    if os.path.isdir(source):
        folders(target)
    elif not os.path.exists(target):
        folders(os.path.dirname(target))
        os.mknod(target, stat.S_IFREG | 0o444)
    mount(source, target, "", MS_BIND | MS_REC)


def memory(path: str, size: int) -> None:
    folders(path)
    mount("tmpfs", path, "tmpfs", FILES_ONLY, f"mode=755,size={size}")


def cover(path: str) -> None:
    mount("tmpfs", path, "tmpfs", FILES_ONLY | MS_RDONLY, "mode=755")


def overlay(first: str, changes: str, work: str, path: str) -> None:
    folders(path)
    options = f"lowerdir=.{first},upperdir=.{changes},workdir=.{work},userxattr"
    mount("overlay", path, "overlay", FILES_ONLY, options)


def begin_episode() -> None:
    """Give up what is still shared with other episodes, but for the network and the files."""
    call("unshare", kernel.CLONE_NEWIPC | kernel.CLONE_NEWUTS)
    kernel.own_processes()
    # If the host runs out of memory, the sandbox goes first.
    init.try_to_write("/proc/self/oom_score_adj", "1000")


def copy(source: str, target: str) -> None:
    """Copy what a folder holds, with modes and times. It has only files, folders and links."""
    for name in os.listdir(source):
        original, path = f"{source}/{name}", f"{target}/{name}"
        status = os.lstat(original)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(original), path)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(path, stat.S_IMODE(status.st_mode))
            copy(original, path)
        else:
            reading = os.open(original, os.O_RDONLY)
            writing = os.open(path, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(status.st_mode))
            while os.sendfile(writing, reading, None, 1 << 30):
                pass
            os.close(reading)
            os.close(writing)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def share(folder: str, most: int, longest_link: int, left_out: "list[str]", also: "list[str]") -> None:
    """Show a folder's oldest entries in the root, and then those of the paths `also` that are folders."""
    entries = []
    for name in os.listdir(f".{folder}"):
        status = os.lstat(f".{folder}/{name}")
        target = os.readlink(f".{folder}/{name}") if stat.S_ISLNK(status.st_mode) else ""
        if len(target) < longest_link and name not in left_out:
            entries.append((status.st_mtime_ns, name, target))
    entries = sorted(entries)[:most] + [(0, path, "") for path in also if is_own_folder(f".{folder}/{path}")]
    for _, name, target in entries:
        if target:
            link(target, f"/{name}")
        else:
            bind(f"{folder}/{name}", f"/{name}")


def is_own_folder(path: str) -> bool:
    """A link on the way could lead to the outer container, where nothing of the mounts is hidden."""
    if path == ".":
        return True
    return is_own_folder(os.path.dirname(path)) and os.path.isdir(path) and not os.path.islink(path)


def begin_root(path: str) -> None:
    """Until `finish_root`, absolute paths lead into this folder, and relative ones start at the old root."""
    mount(path, path, "", MS_BIND)
    os.chdir("/")
    os.chroot(path)


def finish_root(path: str) -> None:
    """Remove the old root, with every mount in it, from this container."""
    os.chroot(".")
    os.chdir(path)
    call("pivot_root", b".", b".")
    call("umount2", b".", kernel.MNT_DETACH)
    os.chdir("/")


def freeze(modified: int) -> None:
    """Make the root read-only. Its entries get one time, so that listings are the same on every run."""
    device, waiting = os.stat("/").st_dev, ["/"]
    while waiting:
        status = os.lstat(path := waiting.pop())
        if status.st_dev == device:
            if stat.S_ISDIR(status.st_mode):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
            os.utime(path, (modified, modified), follow_symlinks=False)
    mount("", "/", "", kernel.MS_REMOUNT | MS_BIND | MS_RDONLY | FILES_ONLY)


def give_up_rights(user: int, capabilities: "tuple[int, ...]") -> None:
    kernel.give_up_rights(user, capabilities)
    kernel.forbid_tracing()
    init.starters = COMMANDS


STEPS = {
    step.__name__: step
    for step in (
        *(folders, link, bind, memory, cover, overlay, copy, share, begin_root, finish_root, freeze),
        *(kernel.own_processes, kernel.own_terminals, kernel.own_network, begin_episode, give_up_rights),
    )
}


def follow_plan() -> None:
    with open(PLAN, "rb") as plan:
        for name, *arguments in marshal.loads(plan.read(int(plan.readline()))):
            if name == "write_files":
                init.write_files(plan)
            else:
                STEPS[name](*arguments)


def become_container(_: "list[bytes]", streams: "list[int]") -> None:
    """The streams are the socket for requests, a pipe for errors, and the plan."""
    os.setsid()
    _signal.set_wakeup_fd(-1)
    control, errors, plan = streams
    for number, stream in enumerate((control, errors, errors, plan)):
        os.dup2(stream, number)
    # The other descriptors belong to other containers.
    os.closerange(PLAN + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    init.forget_commands()
    call("unshare", kernel.CLONE_NEWNS)
    follow_plan()
    init.serve()
    os._exit(0)


COMMANDS = init.starters
CONTAINERS = {
    b"contain": (kernel.fork_first_process, become_container),
    b"contain_beside": (os.fork, become_container),  # This container shares its parent's processes.
}


def main() -> None:
    os.umask(0o022)
    del sys.path[0]  # An agent could make a folder of that name in its own root.
    control, plan = map(int, sys.argv[1:])
    # In a further user namespace the kernel locks bubblewrap's mounts, so not even this process can undo one.
    kernel.own_users(0, kernel.CLONE_NEWNS | kernel.CLONE_NEWPID)
    if os.fork():
        os.close(control)
        os.wait()
        return
    os.dup2(control, 0)
    os.dup2(plan, PLAN)
    mount("", "/", "", MS_REC | kernel.MS_PRIVATE)
    kernel.own_processes()
    follow_plan()
    for name in ("capget", "capset", "ioctl", "pivot_root", "setns", "umount2"):
        getattr(kernel.libc, name)  # Each fork would otherwise look these up again.
    gc.freeze()  # A collection would make each fork copy most of its pages.
    init.starters = CONTAINERS
    os.write(0, b"ready")
    init.serve()


if __name__ == "__main__":
    main()
    os._exit(0)
