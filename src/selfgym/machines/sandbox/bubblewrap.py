"""Find bubblewrap, and which options this machine's version has."""

import os
import shutil
import subprocess
import sys
from functools import cache

from selfgym.core.errors import InputError
from selfgym.machines.sandbox import layout
from selfgym.machines.system import BASH, SYSTEM_PATH

NOBODY = 65534


def program() -> str:
    """Return the path of bwrap. Raise InputError if this machine lacks anything that a sandbox needs."""
    if not sys.platform.startswith("linux"):
        raise InputError("The sandbox needs Linux. Use a Linux machine or virtual machine, or WSL 2.")
    return _found_on(os.environ.get("PATH"))


@cache
def _found_on(search_path: str | None) -> str:
    found = shutil.which("bwrap", path=search_path)
    needed = {
        "bubblewrap": found,
        "bash": BASH,
        "python3": layout.PYTHON,
        "tar": shutil.which("tar", path=SYSTEM_PATH),
        "findutils": shutil.which("find", path=SYSTEM_PATH),
    }
    if os.geteuid() == 0:
        needed["util-linux"] = shutil.which("setpriv", path=SYSTEM_PATH)
    absent = " ".join(package for package, path in needed.items() if not (path and os.path.exists(path)))
    if absent or not found:
        raise InputError(
            f"The sandbox needs system packages that this machine lacks. Run: sudo apt install {absent} "
            "(or the same with dnf or pacman). Model-written code is never run outside the sandbox."
        )
    return found


@cache
def unprivileged() -> tuple[str, ...]:
    """The words before a command that must not run as root.

    Root is exempt from the limit on processes, and owns the devices and system files. With Popen's own
    option `user`, each start would copy this whole process.
    """
    if os.geteuid() != 0:
        return ()
    setpriv = shutil.which("setpriv", path=SYSTEM_PATH) or "setpriv"
    return (setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")


@cache
def _supported_options(path: str) -> frozenset[str]:
    return frozenset(subprocess.run([path, "--help"], capture_output=True, text=True).stdout.split())


def size_option(size: int) -> list[str]:
    return ["--size", str(size)] if "--size" in _supported_options(program()) else []


def no_namespaces_option() -> list[str]:
    return ["--disable-userns"] if "--disable-userns" in _supported_options(program()) else []
