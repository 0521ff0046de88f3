"""Writing homes to the host's disk, where sandboxes can start from them without copying."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from selfgym.agents.outside.home import Home
from selfgym.machines.files import MODIFIED
from selfgym.machines.sandbox.sharing import give_to_sandbox, new_shared_folder

_MOST_UNUSED = 4

Content = tuple[str, int]  # A blob's id, and the file's mode.


def write_home(home: Home, folder: Path, existing: Mapping[Content, str] | None = None) -> dict[Content, str]:
    """Returns where each content lies now. With `existing`, it is for a sandbox, and reuses those files.

    Links are made last, and nothing lies below one, so none is ever followed.
    """
    home = Home().updated(home)
    written = {}
    for path in sorted({*home.folders, *(os.path.dirname(path) for path in (*home.files, *home.links))}):
        (folder / path).mkdir(parents=True, exist_ok=True)
    made = [Path(parent) for parent, _, _ in os.walk(folder)]
    for inner in made[1:]:
        inner.chmod(home.mode_of(inner.relative_to(folder).as_posix()))
    for path, blob in home.files.items():
        target, content = f"{folder}/{path}", (blob.id, home.mode_of(path))
        if existing and content in existing and blob.data:
            os.link(existing[content], target)
        else:
            made.append(new := Path(target))
            new.write_bytes(blob.data)
            new.chmod(home.mode_of(path))
        written[content] = target
    for path, target_text in home.links.items():
        if path not in home.files:
            (folder / path).symlink_to(target_text)
            made.append(folder / path)
    for entry in made:
        os.utime(entry, (MODIFIED, MODIFIED), follow_symlinks=False)
        if existing is not None:
            give_to_sandbox(entry)
    return written


class HomeFolders:
    """Keeps each home on disk while it is in use, and the latest few after that."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folders: dict[str, tuple[Path, dict[Content, str]]] = {}  # The most recently used is the last.
        self._users = Counter[str]()

    @contextmanager
    def using(self, name: str, home: Home) -> Iterator[Path]:
        """`name` must differ for homes that differ."""
        self._folders[name] = self._folders.pop(name) if name in self._folders else self._write(home)
        self._users[name] += 1
        try:
            yield self._folders[name][0]
        finally:
            self._users[name] -= 1
            for unused in [each for each in self._folders if not self._users[each]][:-_MOST_UNUSED]:
                shutil.rmtree(self._folders.pop(unused)[0], ignore_errors=True)
                del self._users[unused]

    def _write(self, home: Home) -> tuple[Path, dict[Content, str]]:
        existing: dict[Content, str] = {}
        for _, contents in self._folders.values():
            existing |= contents
        folder = new_shared_folder(self._scratch)
        return folder, write_home(home, folder, existing)
