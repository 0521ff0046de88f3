"""Writing a snapshot to an ordinary folder, and reading one back."""

import logging
import os
import re
import stat
from pathlib import Path

from selfgym.core.answer_keys import TASKS, AnswerKeys
from selfgym.core.credentials import is_credential_file
from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.snapshot import MAX_BYTES, MAX_FILES, Snapshot, code_of

CREDENTIALS = "it holds credentials"
_IGNORED_NAMES = {".DS_Store", "Thumbs.db", ".git", "__pycache__", "desktop.ini"}
_NAMES_THE_AGENT_READS = ("system.md", "memory", "skills", "tools", "middleware", "adapter")
# The "#!" that opens a script, in each encoding that an editor or PowerShell may have saved it in.
_SCRIPT_STARTS = (b"#!", *("\ufeff#!".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")))

_log = logging.getLogger("selfgym")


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
        folders[:] = set(folders) - _IGNORED_NAMES  # This keeps os.walk out of them.
        for name in {*folders, *names} - _IGNORED_NAMES:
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


def withheld_from(snapshot: Snapshot, keys: AnswerKeys) -> dict[str, str]:
    """The files that hold credentials or give answers away, each with the reason."""
    copies = {path: TASKS for path, data in snapshot.items() if keys.is_copy(data)}
    secret = {path: CREDENTIALS for path, data in snapshot.items() if is_credential_file(path, data)}
    return dict(sorted((copies | keys.among(snapshot) | secret).items()))


def read_users_folder(folder: Path, keys: AnswerKeys | None = None) -> Snapshot:
    """Reads a folder that a user exported, or wrote by hand in any editor. Raises InputError."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Paths are relative to the experiment file.")
    try:
        snapshot = read_folder(folder)
    except (UnusableReply, OSError) as error:
        raise InputError(f"{folder}: {error}") from None
    withheld = withheld_from(snapshot, keys or AnswerKeys())
    for path, reason in withheld.items():
        _log.warning("%s is left out, as %s.", folder / path, reason)
    snapshot = snapshot.edit(dict.fromkeys(withheld))
    for path in snapshot:
        _refuse_misnamed(folder, path.partition("/")[0])
    scripts = [path for path in code_of(snapshot) if snapshot[path].startswith(_SCRIPT_STARTS)]
    converted = {}
    for path in (*snapshot.learned, *scripts):
        # Text that selfgym could have written stays byte for byte, so an exported snapshot keeps its id.
        if not _is_plain_utf8(snapshot[path]):
            converted[path] = decode_text(snapshot[path], str(folder / path))
    for path in scripts:
        # With the line ends of old Macs, Linux would take the whole script for its first line.
        if b"\r" in snapshot[path] and b"\n" not in snapshot[path]:
            converted[path] = decode_text(snapshot[path], str(folder / path))
    snapshot = snapshot.edit(converted)
    for path in snapshot.learned:
        if not snapshot.read(path).strip():
            _log.warning("%s is empty, so it tells the agent nothing.", folder / path)
    return snapshot


def _refuse_misnamed(folder: Path, name: str) -> None:
    """Catches a name such as "Memory" or "AGENTS.md", which the agent would silently ignore."""
    intended = name.lower()
    if re.fullmatch(r"system(\.md)?(\.txt)?|(agents|claude)\.md", intended):
        intended = "system.md"
    if intended != name and intended in _NAMES_THE_AGENT_READS:
        raise InputError(f"the agent would not read {folder / name}. Rename it to {intended}.")


def _is_plain_utf8(data: bytes) -> bool:
    """Whether it is UTF-8 with no byte order mark, and does not end every line as Windows does."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return False
    has_byte_order_mark = text.startswith("\ufeff")
    looks_like_utf16 = "\0" in text[:2]
    has_windows_line_ends = "\r\n" in text and text.count("\r\n") == text.count("\n")
    return not (has_byte_order_mark or looks_like_utf16 or has_windows_line_ends)
