"""Showing selfgym's own Python, with its packages, or another program of the host's to a sandbox."""

import atexit
import os
import sys
import sysconfig
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from selfgym.machines.sandbox import layout
from selfgym.machines.sandbox.sharing import reachable
from selfgym.machines.scratch import scratch_folder

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_NEEDLESS = ("torch", "nvidia", "transformers", "ray")  # These are large, and no sandboxed script uses them.


class ShownPython(NamedTuple):
    program: str
    mounts: list[str]  # These are arguments for bubblewrap.
    libraries: str  # This is the sandbox's PYTHONPATH.


@cache
def show_program(program: Path, target: str) -> list[str]:
    """The arguments for bubblewrap. The program must need no more than the system's libraries."""
    return ["--ro-bind", str(reachable(program, _scratch())), target]


@cache
def _scratch() -> Path:
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(scratch_folder())


@cache
def show_python() -> ShownPython:
    mounts, scratch = [], _scratch()
    python = Path(sys.executable).resolve()
    if not layout.is_system_path(python):
        # A prefix such as /usr/local may hold much else, so only what Python needs is shown.
        library = Path(sysconfig.get_path("stdlib"))
        shared = [path for path in library.parent.glob("*.so*") if path.is_file()]
        for path in (python, library, *shared):
            mounts += ["--ro-bind", str(reachable(path, scratch, (*_LIBRARY_FOLDERS, "test"))), str(path)]
    libraries = [
        Path(entry) for entry in sys.path if Path(entry).name in _LIBRARY_FOLDERS and os.path.isdir(entry)
    ]
    shown = [f"/libraries/{number}" for number in range(len(libraries))]
    for path, target in zip(libraries, shown, strict=True):
        mounts += ["--ro-bind", str(reachable(path, scratch, _NEEDLESS)), target]
    return ShownPython(str(python), mounts, ":".join(shown))
