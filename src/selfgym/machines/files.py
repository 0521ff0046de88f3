"""Files that go into or out of a sandbox. They travel as tar archives, so the host follows no link in it."""

import io
import stat
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

MODIFIED = 1_700_000_000  # Every file gets this time, so that listings are the same on every run.


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


def is_plain_path(path: str) -> bool:
    """Return whether the path stays inside the folder that it is joined to."""
    parts = path.split("/")
    return len(path) < 4000 and "\0" not in path and all(part not in ("", ".", "..") for part in parts)


def files_under(files: Mapping[str, File], folder: str) -> dict[str, File]:
    """Return the files in a folder such as "tests/", by their paths within it."""
    return {path.removeprefix(folder): file for path, file in files.items() if path.startswith(folder)}


def pack(files: Mapping[str, File]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(file.data)
            entry.mode = file.mode
            entry.mtime = MODIFIED
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, File]:
    """Return only the regular files of an archive. It was made in the sandbox, so it is not trusted."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for entry in archive:
            path = entry.name.removeprefix("./")
            if entry.isfile() and not entry.issparse() and is_plain_path(path):
                content = data[entry.offset_data : entry.offset_data + entry.size]
                files[path] = File(content, bool(entry.mode & stat.S_IXUSR))
    return files


def read_file(path: Path) -> File:
    return File(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))


def write_file(path: Path, file: File) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file.data)
    path.chmod(file.mode)
