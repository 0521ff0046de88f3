"""A snapshot as a plain folder."""

import os
import re
import stat
from codecs import BOM_UTF8
from pathlib import Path

from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.snapshot import MAX_BYTES, MAX_FILES, Snapshot, code_of

_LITTER = {".DS_Store", "Thumbs.db", ".git", "__pycache__", "desktop.ini"}
_SYSTEM = "system.md"
_READ = (_SYSTEM, "memory", "skills", "tools", "middleware", "adapter")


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


def read_users_folder(folder: Path) -> Snapshot:
    """One that was exported, or written by hand in any editor. Raises InputError."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Paths are relative to the experiment file.")
    try:
        snapshot = read_folder(folder)
    except (UnusableReply, OSError) as error:
        raise InputError(f"{folder}: {error}") from None
    for path in snapshot:
        top = path.partition("/")[0]
        meant = _SYSTEM if re.fullmatch(r"system(\.md)?(\.txt)?", top.lower()) else top.lower()
        if meant != top and meant in _READ:
            raise InputError(f"the agent would not read {folder / top}. Rename it to {meant}.")
    scripts = [path for path in code_of(snapshot) if snapshot[path].removeprefix(BOM_UTF8).startswith(b"#!")]
    saved = [path for path in (*snapshot.learned, *scripts) if not _is_plain(snapshot[path])]
    return snapshot.edit({path: decode_text(snapshot[path], str(folder / path)) for path in saved})


def _is_plain(data: bytes) -> bool:
    """As selfgym writes text. That stays byte for byte, so that an exported snapshot keeps its id."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return False
    is_wide, is_windows = "\0" in text[:2], 0 < text.count("\r\n") == text.count("\n")
    return not (text.startswith("\ufeff") or is_wide or is_windows)
