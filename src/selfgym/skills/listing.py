"""Lists a side's files, and is the one place that decides which of them may be read at all."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from selfgym.core.answer_keys import TASKS, AnswerKeys
from selfgym.core.credentials import is_credential_file
from selfgym.core.errors import InputError
from selfgym.core.snapshot import MAX_BYTES, MAX_FILES
from selfgym.core.snapshot_folder import CREDENTIALS
from selfgym.skills.trees import Tree, resolved

_SKIPPED = {".git", "__pycache__", "node_modules", ".venv", ".DS_Store", "Thumbs.db", "desktop.ini"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Listing:
    """The file or folder `root`. Links and imports are followed as far as they stay within `boundary`."""

    def __init__(self, name: str, tree: Tree, root: Path, boundary: Path, keys: AnswerKeys) -> None:
        self.name = name
        self.is_file = tree.kind(root) == "file"
        self.files: dict[str, Path] = {}  # For each path within the side, where its content lies.
        self.left: dict[str, str] = {}  # For each other file or folder, why it was left out.
        self._tree = tree
        self._root = root
        self._boundary = boundary
        self._keys = keys
        self._entries = 0
        self._bytes_read = 0
        if reason := self._why_withheld(root) if self.is_file else None:
            raise InputError(f"{name} cannot be a side, as {reason}. Give the agent's instructions.")
        if self.is_file:
            self.files[root.name] = root
        else:
            self._add_folder(root, "", (root,))

    def move_into(self, folder: str) -> None:
        self.files = {f"{folder}/{path}": place for path, place in self.files.items()}
        self.left = {f"{folder}/{path}": reason for path, reason in self.left.items()}

    def require_room(self, paths: Iterable[str]) -> None:
        """Refuses files that no snapshot could hold, before any of them is read."""
        sizes = {path: self._tree.size(self.files[path]) for path in paths}
        if sum(sizes.values()) > MAX_BYTES:
            raise InputError(
                f"{self.name} has {sum(sizes.values()):,} bytes, and the limit is {MAX_BYTES:,}. Remove its "
                f"largest files, such as {max(sizes, key=sizes.__getitem__)}."
            )

    def read(self, path: str, limit: int = MAX_BYTES) -> bytes | None:
        """Returns None, and notes why, if the content shows that the file must be left out."""
        data = self._tree.read(self.files[path], limit)
        self._bytes_read += len(data)
        if self._bytes_read > MAX_BYTES:  # Git knows only the size that a file has before its filters.
            raise InputError(f"{self.name} has more than {MAX_BYTES:,} bytes. Remove its largest files.")
        if data.startswith(_LFS_POINTER):
            raise InputError(
                f"{path} in {self.name} is only a Git LFS pointer. Install Git LFS, and run: git lfs pull"
            )
        if is_credential_file("", data) or self._keys.is_copy(data):
            self.left[path] = CREDENTIALS if is_credential_file("", data) else TASKS
            return None
        return data

    def imported(self, importer: str, written: str) -> str | None:
        """The path of the file that another one names, or None if there is none. It may be among `left`."""
        named = self.files[importer].parent / written
        place = resolved(self._tree, named)
        if place is None or self._tree.kind(place) != "file":
            return None
        known = (path for path, other in self.files.items() if other == place)
        outside = Path(os.path.relpath(place, self._root.parent if self.is_file else self._root)).as_posix()
        path = next(known, outside)
        if path not in self.files and (reason := self._why_unreachable(place)):
            self.left[path] = reason
        else:
            self.files[path] = place
        return path

    def _add_folder(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> None:
        for name in sorted(set(self._tree.names(folder)) - _SKIPPED):
            self._entries += 1
            if len(self.files) > MAX_FILES or self._entries > 10 * MAX_FILES:
                raise InputError(
                    f"{self.name} has more than {MAX_FILES:,} files. Give the folder of the agent's own."
                )
            path, place = prefix + name, folder / name
            reason = self._why_withheld(place)
            if not reason and self._tree.kind(place) == "link":
                place, reason = self._follow(place, above)
            if reason:
                self.left[path] = reason
            elif self._tree.kind(place) == "folder":
                self._add_folder(place, f"{path}/", (*above, place))
            elif self._tree.kind(place) == "file":
                self.files[path] = place

    def _follow(self, link: Path, above: tuple[Path, ...]) -> tuple[Path, str | None]:
        place = resolved(self._tree, link)
        if place is None or (place.is_relative_to(self._boundary) and not self._tree.kind(place)):
            return link, "it is a link to nothing"
        reason = self._why_unreachable(place)
        if not reason and any(folder.is_relative_to(place) for folder in above):
            reason = "it is a link to a folder above it"
        return place, reason

    def _why_unreachable(self, place: Path) -> str | None:
        """For a place that a link or an import leads to, the folders on the way there count too."""
        if not place.is_relative_to(self._boundary):
            return f"it leads out of {self._boundary}"
        way = [each for each in (place, *place.parents) if not self._root.is_relative_to(each)]
        if any(each.name == ".git" for each in way):
            return "it belongs to git"
        return next(filter(None, map(self._why_withheld, way)), None)

    def _why_withheld(self, place: Path) -> str | None:
        if self._tree.kind(place) != "folder" and is_credential_file(
            str(place).removeprefix(str(self._boundary))
        ):
            return CREDENTIALS
        if reason := self._keys.why_withheld(place, self._exists):
            return reason
        return "git ignores it" if self._tree.is_ignored(place) else None

    def _exists(self, place: PurePath) -> bool:
        return self._tree.kind(place) is not None
