"""Files that go into or out of a machine. They travel through pipes, so the host follows no link in it."""

import io
import os
import stat
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from selfgym.core.seeds import digest

MODIFIED = 1_700_000_000  # Every file gets this time, so that listings are the same on every run.
_LONGEST_PATH = 3_800  # Linux allows 4,096 bytes, with the folder that it is joined to.
_DEEPEST = 200
_NOT_NAMES = frozenset({b"", b".", b".."})


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


def is_plain_path(path: str) -> bool:
    """Return whether the path stays inside the folder that it is joined to, and can be written there."""
    if not can_be_linked_to(path):
        return False
    parts = os.fsencode(path).split(b"/")
    return len(parts) <= _DEEPEST and max(map(len, parts)) <= 255 and _NOT_NAMES.isdisjoint(parts)


def can_be_linked_to(path: str) -> bool:
    try:
        return 0 < len(os.fsencode(path)) < _LONGEST_PATH and "\0" not in path
    except UnicodeEncodeError:
        return False


def files_under(files: Mapping[str, File], folder: str) -> dict[str, File]:
    """Return the files in a folder such as "tests/", by their paths within it."""
    return {path.removeprefix(folder): file for path, file in files.items() if path.startswith(folder)}


def with_script(files: Mapping[str, File], name: str) -> dict[str, File]:
    """Return the files, with the one of this name made executable."""
    return {path: File(file.data, file.executable or path == name) for path, file in files.items()}


def digest_of(files: Mapping[str, File]) -> str:
    lines = (f"{path}\0{file.executable}\0{digest(file.data)}\n" for path, file in files.items())
    return digest("".join(lines).encode(errors="surrogateescape"))


def pack(files: Mapping[str, File]) -> bytes:
    """Return the files as init.py reads them."""
    parts = []
    for name, file in files.items():
        path = os.fsencode(name)
        parts += [b"%d %d %d %d\n" % (file.mode, MODIFIED, len(path), len(file.data)), path, file.data]
    return b"".join(parts)


def unpack(data: bytes) -> dict[str, File]:
    """Return only the regular files of a tar archive. It was made in the sandbox, so it is not trusted."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for entry in archive:
            path = entry.name.removeprefix("./")
            if entry.isfile() and not entry.issparse() and is_plain_path(path):
                content = data[entry.offset_data : entry.offset_data + entry.size]
                files[path] = File(content, bool(entry.mode & stat.S_IXUSR))
    return files


def read_file(path: os.PathLike[str]) -> File:
    with open(path, "rb", buffering=0) as file:
        return File(file.read(), bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR))


def write_file(path: Path, file: File) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file.data)
    path.chmod(file.mode)
