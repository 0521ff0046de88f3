"""What sandboxed code can see.

Bubblewrap makes the base container, which lasts, and shows only the host's system folders, read-only. Each
episode's outer container is made within that, and adds the episode's files, in memory. The agent's and the
verifier's containers are built inside it from those alone, so no link that an agent plants can lead to the
host or to another episode. All but the base are given as steps of inside.py.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from selfgym.machines.files import MODIFIED, File
from selfgym.machines.system import USUAL_PATH

PYTHON = "/usr/bin/python3"
STAND_INS = "/usr/local/lib/stand-ins"  # It is read-only, and has the command `python`.
VARIABLES: Mapping[str, str] = {
    "PATH": f"{USUAL_PATH}:{STAND_INS}",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "TAR_OPTIONS": "--no-same-owner",  # Root is the only user.
}

# These are the root folders of the two inner containers, as the outer one sees them.
AGENT_ROOT = "/store/root"
VERIFIER_ROOT = "/private"

# These come from the host. The first three groups are mounted read-only.
_SYSTEM_IN_ROOT = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
_SYSTEM_IN_USR = (*_SYSTEM_IN_ROOT, "libexec", "include", "share")
_MOUNTED_FROM_ETC = ("alternatives", "ld.so.cache", "python3*", "java-*")
_COPIED_FROM_ETC = ("os-release", "protocols", "services", "mime.types", "ssl/openssl.cnf")

# The agent can write to these system folders, and the verifier sees what it wrote. They are kept in /store.
_WRITABLE_MOUNT_POINTS = ("/etc", "/usr/local", "/usr/src")
_WRITABLE_SYSTEM = (*_WRITABLE_MOUNT_POINTS, "/dev/shm")
# These exceptions are read-only, and are kept in /fixed. Through them the loader, OpenSSL, Python and Perl
# would load the agent's code into the verifier's tools.
FIXED_FOLDERS = ("/usr/local/lib", "/usr/local/share", "/etc/perl", "/etc/ssl")
_FIXED_FILES = ("/etc/ld.so.preload", "/etc/nsswitch.conf")

_EMPTY_FOLDERS = ("root", "home", "opt", "mnt", "srv", "run", "var/log", "var/lib", "var/tmp", "tmp")
AGENT_LOGS = ("logs/agent", "logs/artifacts")
# The verifier does not take these names from the agent's root folder.
NOT_SHARED = frozenset({*_SYSTEM_IN_ROOT, "usr", "etc", "dev", "proc", "tests", "logs", ".tmp"})
_MOST_SHARED = 100  # Each is a mount in the verifier's container.
_LONGEST_LINK = 500

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS_IN_DEV = {"fd": "/proc/self/fd", "core": "/proc/kcore", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
# With CAP_DAC_OVERRIDE and CAP_FOWNER root passes permission checks, as it does in Docker.
_CAPABILITIES = (1, 3)
_PYTHON = File(f'#!/bin/sh\nexec {PYTHON} "$@"\n'.encode(), executable=True)

Step = tuple[Any, ...]  # It holds the name of a step of inside.py, and its arguments.

_hidden: set[str] = set()


def hide(folder: str | os.PathLike[str]) -> None:
    """Keep a folder out of every later sandbox of this process, even if it lies in a system folder."""
    _hidden.add(os.path.realpath(folder))


def is_system_path(path: Path) -> bool:
    """Whether every sandbox shows this path of the host."""
    folders = [*(f"/usr/{name}" for name in _SYSTEM_IN_USR), *(f"/{name}" for name in _SYSTEM_IN_ROOT)]
    return any(path.is_relative_to(folder) for folder in folders)


def host_system(size_option: list[str]) -> list[str]:
    """Return bubblewrap's arguments for a container with the host's system. `size_option` limits its root."""
    arguments = ["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--hostname", "sandbox"]
    arguments += ["--new-session", "--as-pid-1", *size_option, "--tmpfs", "/", "--dir", "/usr"]
    for path in _system():
        arguments += ("--symlink", link, path) if (link := _link_at(path)) else ("--ro-bind", path, path)
    for folder in private_system_folders(_system()):
        arguments += ["--tmpfs", folder, "--remount-ro", folder]
    return [*arguments, "--proc", "/proc"]


def outer_container(size_option: list[str]) -> list[str]:
    """The same, with what a program expects."""
    return [*host_system(size_option), "--dev", "/dev", "--dir", "/tmp", "--dir", "/root"]


def base_arguments() -> list[str]:
    # With this capability it can map root into a further user namespace.
    arguments = [*host_system([]), "--cap-add", "CAP_SETFCAP", "--dir", "/dev"]
    for name in _DEVICES:
        arguments += ["--dev-bind", f"/dev/{name}", f"/dev/{name}"]
    return arguments


def base_steps() -> list[Step]:
    folders = ["/store", VERIFIER_ROOT, "/dev/pts", *_WRITABLE_SYSTEM]
    return [
        ("folders", *folders, *(f"/fixed{path}" for path in FIXED_FOLDERS)),
        *(("link", target, f"/dev/{name}") for name, target in _LINKS_IN_DEV.items()),
        ("write_files",),
        ("freeze", MODIFIED),
    ]


def base_files() -> dict[str, File]:
    return etc_files("/fixed/etc") | {f"/fixed{STAND_INS}/python": _PYTHON}


def outer_steps(size: int, has_network: bool) -> list[Step]:
    folders = [
        AGENT_ROOT,
        *(f"{AGENT_ROOT}/{name}" for name in ("var", "logs", *_EMPTY_FOLDERS, *AGENT_LOGS)),
    ]
    folders += [f"{AGENT_ROOT}/logs/verifier", "/store/usr", "/store/dev"]
    folders += [f"/store{path}" for path in (*_WRITABLE_SYSTEM, "/usr/local/bin", "/usr/local/sbin")]
    return [
        ("begin_episode",),
        *([] if has_network else [("own_network",)]),
        ("memory", "/store", size),
        ("folders", *folders),
        ("write_files",),
    ]


def agent_steps(extra: Sequence[Step] = (), user: int = 0) -> list[Step]:
    steps = [*_inner_system(), ("folders", "/proc"), ("own_processes",), *extra]
    return [*_with_root(AGENT_ROOT, steps), ("give_up_rights", user, _CAPABILITIES)]


def verifier_steps(size: int) -> list[Step]:
    """This container sees the agent's files and processes, but has its own root."""
    steps = [
        ("folders", "/logs", "/logs/verifier", "/.tmp"),
        ("write_files",),
        *_inner_system(),
        ("bind", "/proc", "/proc"),
        ("share", AGENT_ROOT, _MOST_SHARED, _LONGEST_LINK, sorted(NOT_SHARED), AGENT_LOGS),
    ]
    root = ("memory", VERIFIER_ROOT, size)
    return [root, *_with_root(VERIFIER_ROOT, steps), ("give_up_rights", 0, _CAPABILITIES)]


def single_steps(size: int) -> list[Step]:
    """A container directly within the base, for one command. It has no capabilities."""
    steps = [("folders", "/tmp", "/root", "/usr"), *map(_shown, _system()), ("bind", "/proc", "/proc")]
    steps += [("bind", "/dev", "/dev"), ("own_terminals",), ("memory", "/dev/shm", size), ("write_files",)]
    own = [("begin_episode",), ("own_network",), ("memory", "/store", size)]
    return [*own, *_with_root("/store", steps), ("give_up_rights", 0, ())]


def etc_files(folder: str) -> dict[str, File]:
    """Return the files of the sandbox's /etc, by their paths in `folder`."""
    return {f"{folder}/{name}": file for name, file in _etc_contents().items()}


def _with_root(root: str, steps: Sequence[Step]) -> list[Step]:
    return [("begin_root", root), *steps, ("finish_root", root)]


@cache
def _inner_system() -> tuple[Step, ...]:
    return (
        ("bind", "/usr", "/usr"),
        *(_shown(path) for path in _system() if path.count("/") == 1),
        ("bind", "/dev", "/dev"),
        ("own_terminals",),
        *(("bind", f"/store{path}", path) for path in _WRITABLE_SYSTEM),
        *(_shown(path) for path in _system() if path.startswith("/etc/")),
        *(("bind", f"/fixed{path}", path) for path in (*FIXED_FOLDERS, *_FIXED_FILES)),
    )


def _shown(path: str) -> Step:
    return ("link", link, path) if (link := _link_at(path)) else ("bind", path, path)


@cache
def _link_at(path: str) -> str:
    """The target if the path is shown as a link, and else "". Links in /etc may lead to what is not shown."""
    return os.readlink(path) if os.path.islink(path) and not path.startswith("/etc/") else ""


@cache
def _system() -> tuple[str, ...]:
    """The host's paths that every sandbox shows, read-only."""
    in_etc = sorted(str(path) for pattern in _MOUNTED_FROM_ETC for path in Path("/etc").glob(pattern))
    paths = [*(f"/usr/{name}" for name in _SYSTEM_IN_USR), *in_etc, *(f"/{name}" for name in _SYSTEM_IN_ROOT)]
    return tuple(path for path in paths if os.path.exists(path))


def private_system_folders(system: Iterable[str]) -> list[str]:
    """Return those of the home, working and hidden folders that the system's mounts would expose."""
    mounted = tuple(f"{path}/" for path in system if not _link_at(path))
    private = [*_hidden, os.path.realpath(os.path.expanduser("~"))]
    with suppress(FileNotFoundError):
        private.append(os.getcwd())
    exposed = {Path(path) for path in private if path.startswith(mounted) and os.path.isdir(path)}
    # Covering a folder also covers those inside it.
    return sorted(str(path) for path in exposed if exposed.isdisjoint(path.parents))


@cache
def _etc_contents() -> dict[str, File]:
    texts = {
        "passwd": "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534:nobody:/:/bin/false\n",
        "group": "root:x:0:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        "hostname": "sandbox\n",
        "ld.so.preload": "",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    files = {name: File(text.encode()) for name, text in texts.items()}
    for name in _COPIED_FROM_ETC:
        if os.access(f"/etc/{name}", os.R_OK):
            files[name] = File(Path("/etc", name).read_bytes())
    return files
