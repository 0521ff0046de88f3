"""Runs the user's own program on the host as usual, except that some files and folders appear empty."""

import os
from collections.abc import Iterable
from pathlib import Path

from selfgym.machines.sandbox import bubblewrap


def covering(hidden: Iterable[Path], scratch: Path) -> list[str]:
    """The words to put before a command. It keeps its user, its network and all other files.

    It sees no other process, since their open files could be read through /proc.
    """
    empty = scratch / "empty"
    empty.touch()
    words = [bubblewrap.program(), "--dev-bind", "/", "/", "--unshare-user", "--cap-drop", "ALL"]
    words += ["--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    real = {path.resolve() for path in hidden if os.path.exists(path)}
    for path in sorted(path for path in real if real.isdisjoint(path.parents)):
        if path.is_dir():
            words += ["--tmpfs", str(path), "--remount-ro", str(path)]
        else:
            words += ["--ro-bind", str(empty), str(path)]
    return [*words, "--"]
