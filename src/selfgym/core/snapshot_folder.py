"""A snapshot as a plain folder."""

import os
import stat
from pathlib import Path

from selfgym.core.errors import UnusableReply
from selfgym.core.snapshot import MAX_BYTES, MAX_FILES, Snapshot

_LITTER = {".DS_Store", "Thumbs.db", ".git", "__pycache__"}


def write_folder(snapshot: Snapshot, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in snapshot.items():
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        if path.startswith(("tools/", "middleware/")):
            target.chmod(0o755)


def read_folder(folder: Path) -> Snapshot:
    """Raises UnusableReply for a link, a special file, or more than a snapshot can hold."""
    files: dict[str, bytes] = {}
    size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _LITTER
        for name in {*folders, *names} - _LITTER:
            path = Path(parent, name)
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                continue
            if not stat.S_ISREG(status.st_mode):
                raise UnusableReply(
                    f"{path.relative_to(folder)} is a link or a special file. Use a plain file."
                )
            size += status.st_size
            if size > MAX_BYTES or len(files) == MAX_FILES:
                raise UnusableReply(f"A snapshot holds at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes.")
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return Snapshot(files)
