"""Lists a home and prints what has changed in it. It runs beside the agent, and follows no link.

Its input is JSON with the home, the patterns, the limits, and a file that is older than every change. It
prints a line of JSON with the entries and the private paths, and then the content of each changed file. It
needs the standard library alone.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

TOO_LARGE = 3  # The exit status for a home that is past a limit.


def matches(path: str, patterns: Sequence[str]) -> bool:
    """As in .gitignore, a pattern covers all below it, and one with no slash matches at any depth."""
    parts = path.split("/")
    for pattern in patterns:
        if "/" in pattern:
            if starts_with(parts, pattern.removeprefix("/").split("/")):
                return True
        elif filter_names(parts, pattern):
            return True
    return False


def starts_with(parts: Sequence[str], wanted: Sequence[str]) -> bool:
    if not wanted:
        return True
    if wanted[0] == "**":
        return any(starts_with(parts[skipped:], wanted[1:]) for skipped in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], wanted[0]) and starts_with(parts[1:], wanted[1:])


def is_kept(path: str, state: Sequence[str], ignore: Sequence[str]) -> bool:
    return not matches(path, ignore) and (not state or matches(path, state))


def is_private(status: os.stat_result) -> bool:
    return not status.st_mode & stat.S_IRWXO


def walk(home: str, ignore: Sequence[str]) -> Iterator[tuple[str, os.stat_result]]:
    folders = [""]
    while folders:
        folder = folders.pop()
        for name in sorted(os.listdir(os.path.join(home, folder))):
            path = folder + name
            status = os.lstat(os.path.join(home, path))
            if stat.S_ISDIR(status.st_mode) and not matches(path, ignore):
                folders.append(f"{path}/")
            yield path, status


def main() -> None:
    with open(0, "rb") as given:
        job = json.load(given)
    home = job["home"]
    began = os.stat(job["older"]).st_ctime_ns if job["older"] else 0
    space = os.statvfs(home)
    if space.f_bavail * space.f_frsize < job["max_bytes"] // 100:
        sys.exit(TOO_LARGE)  # Its files may be cut short, and no later episode could write to it.
    entries: list[tuple[str, str, object]] = []
    contents, private = [], []
    size = 0
    for path, status in walk(home, job["ignore"]):
        whole = os.path.join(home, path)
        if not is_kept(path, job["state"], job["ignore"]):
            continue
        if stat.S_ISREG(status.st_mode):
            size += status.st_size
        if size > job["max_bytes"] or len(entries) >= job["max_files"]:
            sys.exit(TOO_LARGE)
        if is_private(status):
            private.append(path)
        if stat.S_ISLNK(status.st_mode):
            entries.append((path, "link", os.readlink(whole)))
        elif stat.S_ISDIR(status.st_mode) and not os.listdir(whole):
            entries.append((path, "folder", None))
        elif stat.S_ISREG(status.st_mode):
            length = None  # This stands for a file that is as it was.
            if status.st_ctime_ns >= began:
                with open(os.open(whole, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    contents.append(file.read(status.st_size))
                length = len(contents[-1])
            entries.append((path, "program" if status.st_mode & stat.S_IXUSR else "file", length))
    with open(1, "wb") as output:
        output.writelines([json.dumps([entries, private]).encode(), b"\n", *contents])


if __name__ == "__main__":
    main()
