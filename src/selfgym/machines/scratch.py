"""Temporary folders on the host. The sandbox needs none, but Harbor and command learners do."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "selfgym-scratch-"
_MARK = "locked"  # This file is made once the lock is held, so that a brand-new folder is never removed.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a private folder, lock it while it is in use, and remove it afterwards."""
    folder, owner = Path(tempfile.mkdtemp(prefix=_PREFIX)), os.getpid()
    try:
        with _locked(folder):
            (folder / _MARK).touch()
            yield folder
    finally:
        if os.getpid() == owner:  # A fork that ends runs its parent's handlers too.
            shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers() -> None:
    """Remove the scratch folders that this user's dead selfgym processes have left."""
    if sys.platform == "win32":
        return
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Locking fails if the folder's process is still alive.
            if folder.lstat().st_uid == os.geteuid() and (folder / _MARK).exists():
                with _locked(folder):
                    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder. The kernel frees the lock when its holder dies, which is surer than a process id."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
