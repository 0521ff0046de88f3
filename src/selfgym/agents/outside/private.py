"""What lies within an outside agent's mounts or first home, and must not reach it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from selfgym.core.credentials import is_credential_file, small_content
from selfgym.store.schema import DATABASE

CREDENTIALS = "credentials"
LIBRARIES = frozenset({"site-packages", "node_modules"})


def survey(root: Path, known: Mapping[Path, str], is_mount: bool) -> Iterator[tuple[Path, str]]:
    """Gives each private file or folder with what it holds, and each other file with "".

    `root` and the `known` private paths are real paths. A mount's libraries are passed over, and its
    history is private, since it may hold all that is hidden. A home may keep its memory in git.
    """
    for parent, folders, names in os.walk(root):
        for name in sorted(folders):
            reason = known.get(Path(parent, name)) or _why_folder_is_private(Path(parent, name))
            if is_mount and name == ".git":
                reason = "the history of its files"
            if reason:
                yield Path(parent, name), reason
            if reason or (is_mount and name in (*LIBRARIES, "__pycache__")):
                folders.remove(name)
        folders.sort()
        for path in (Path(parent, name) for name in sorted(names)):
            is_secret = is_credential_file(path.relative_to(root.parent), small_content(path))
            yield path, known.get(path) or (CREDENTIALS if is_secret else "")


def _why_folder_is_private(folder: Path) -> str:
    if os.path.exists(folder / DATABASE):
        return "a run"
    if folder.name == "evals" and os.path.exists(folder.parent / "SKILL.md"):
        return "a skill's evals"
    return ""
