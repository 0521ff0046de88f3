"""Making the host's files readable for a sandbox. If selfgym runs as root, its sandboxes run as nobody."""

import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from selfgym.machines.sandbox.bubblewrap import NOBODY


def new_shared_folder(scratch: Path) -> Path:
    """A new folder in `scratch` that the sandbox can reach. Other users can neither list nor guess it."""
    if os.geteuid() == 0:
        scratch.chmod(0o711)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    give_to_sandbox(folder)
    return folder


def give_to_sandbox(path: Path) -> None:
    if os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)


def reachable(path: Path, scratch: Path, needless: Sequence[str] = ()) -> Path:
    """The path itself, or else a copy in `scratch`, made of hard links and without the `needless` names."""
    path = path.resolve()
    folders = [*path.parents, path] if path.is_dir() else path.parents
    is_open = all(folder.stat().st_mode & stat.S_IXOTH for folder in folders)
    if os.geteuid() != 0 or (is_open and path.stat().st_mode & stat.S_IROTH):
        return path
    copy = new_shared_folder(scratch) / path.name
    if not path.is_dir():
        _link_or_copy(str(path), str(copy))
        return copy
    shutil.copytree(
        path, copy, symlinks=True, ignore=shutil.ignore_patterns(*needless), copy_function=_link_or_copy
    )
    for folder, _, _ in os.walk(copy):
        give_to_sandbox(Path(folder))
    return copy


def _link_or_copy(source: str, target: str) -> None:
    status = os.stat(source)
    if not stat.S_ISREG(status.st_mode):
        return
    if status.st_mode & stat.S_IROTH and status.st_dev == os.stat(os.path.dirname(target)).st_dev:
        with suppress(OSError):  # Two mounts of one device cannot share a file.
            os.link(source, target)
            return
    shutil.copy2(source, target)
    give_to_sandbox(Path(target))
