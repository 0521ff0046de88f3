"""The files that a side is read from: those on disk, or those of a git revision.

Both kinds name a file by its whole path in the working tree, so that one piece of code reads them alike.
"""

import os
import unicodedata
from pathlib import Path, PurePath
from typing import Literal, NamedTuple, Protocol

from selfgym.core.errors import InputError
from selfgym.core.files import read_bytes
from selfgym.experiment.ab.git import git, repository_of, require_git

Kind = Literal["file", "folder", "link"]
_KINDS: dict[str, Kind] = {"040000": "folder", "160000": "folder", "120000": "link"}
_MOST_LINKS = 40


class Tree(Protocol):
    def kind(self, place: PurePath) -> Kind | None: ...

    def names(self, folder: Path) -> list[str]: ...

    def size(self, file: Path) -> int: ...

    def read(self, file: Path, limit: int) -> bytes:
        """Raises InputError for a file that is larger than the limit."""

    def target(self, link: Path) -> str: ...

    def is_ignored(self, place: Path) -> bool: ...


def resolved(tree: Tree, place: Path) -> Path | None:
    """The path with no link in it. It is None if the links go round in a circle."""
    done, waiting, links = Path(place.anchor), list(place.parts[1:]), 0
    while waiting and links <= _MOST_LINKS:
        part = waiting.pop(0)
        if part == "..":
            done = done.parent
        elif tree.kind(done / part) == "link":
            waiting[:0] = Path(tree.target(done / part)).parts
            links += 1
        else:
            done /= part
    return done if links <= _MOST_LINKS else None


class WorkingTree:
    """The files on disk. Git says which of them it ignores."""

    def __init__(self, side: Path) -> None:
        self._listed: dict[tuple[Path, Path], set[str]] = {}  # By repository, and the place that was listed.
        self._tracked_leaves: set[str] = set()
        # A side that is ignored as a whole has no revision to be like. It was asked for, so it is read.
        repository = repository_of(side)
        is_ignored = repository and git(repository, "check-ignore", "--quiet", "--", str(side)) is not None
        self._exempt = (repository, side) if is_ignored or not side.is_dir() else None
        if repository and not self._exempt:
            self._listed[repository, side] = self._not_ignored(side, ".")

    def kind(self, place: PurePath) -> Kind | None:
        if os.path.islink(place):
            return "link"
        return "folder" if os.path.isdir(place) else "file" if os.path.isfile(place) else None

    def names(self, folder: Path) -> list[str]:
        try:
            names = os.listdir(folder)
        except OSError as error:
            raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
        if not names and _spelling(folder) in self._tracked_leaves:
            raise _missing_submodule(folder)
        return names

    def size(self, file: Path) -> int:
        return file.stat().st_size

    def read(self, file: Path, limit: int) -> bytes:
        return read_bytes(file, limit)

    def target(self, link: Path) -> str:
        return os.readlink(link)

    def is_ignored(self, place: Path) -> bool:
        repository = repository_of(place.parent)
        if repository is None:
            return False
        if self._exempt and self._exempt[0] == repository and place.is_relative_to(self._exempt[1]):
            return False
        starts = (start for start in (place, *place.parents) if (repository, start) in self._listed)
        start = next(starts, place)
        if (repository, start) not in self._listed:
            self._listed[repository, start] = self._not_ignored(start.parent, start.name)
        # Git does not list an empty folder either.
        return _spelling(place) not in self._listed[repository, start] and not _is_empty_folder(place)

    def _not_ignored(self, folder: Path, name: str) -> set[str]:
        """What git tracks or would add, and the folders above that."""
        arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", name)
        output = require_git(folder, "--literal-pathspecs", *arguments)
        leaves = [folder / os.fsdecode(path) for path in output.split(b"\0") if path]
        self._tracked_leaves.update(map(_spelling, leaves))
        return set(map(_spelling, {each for leaf in leaves for each in (leaf, *leaf.parents)}))


class _Entry(NamedTuple):
    kind: Kind
    id: str
    size: int
    repository: Path  # Below a submodule, this is the submodule.


class Revision:
    """The files that a checkout of this commit would have, with its submodules and through git's filters."""

    def __init__(self, repository: Path, commit: str) -> None:
        self._root = repository
        self._top = _Entry("folder", commit, 0, repository)
        self._folders: dict[PurePath, dict[str, _Entry]] = {}

    def kind(self, place: PurePath) -> Kind | None:
        entry = self._find(place)
        return entry.kind if entry else None

    def names(self, folder: Path) -> list[str]:
        return list(self._children(folder))

    def size(self, file: Path) -> int:
        return self._entry(file).size

    def read(self, file: Path, limit: int) -> bytes:
        entry = self._entry(file)
        path = file.relative_to(entry.repository).as_posix()
        # A filter may drop what it cannot restore, such as a notebook's output, or may need the network.
        # So a file that git finds unchanged is read where it lies.
        is_there = os.path.isfile(file) and file.stat().st_size <= limit
        if (
            is_there
            and (git(entry.repository, "hash-object", "--", path) or b"").strip() == entry.id.encode()
        ):
            return read_bytes(file, limit)
        data = require_git(entry.repository, "cat-file", "--filters", f"--path={path}", entry.id, limit=limit)
        if len(data) > limit:
            raise InputError(f"{file} is larger than the limit of {limit:,} bytes. Use a smaller file.")
        return data

    def target(self, link: Path) -> str:
        entry = self._entry(link)
        return os.fsdecode(require_git(entry.repository, "cat-file", "blob", entry.id))

    def is_ignored(self, place: Path) -> bool:
        return False

    def _find(self, place: PurePath) -> _Entry | None:
        if not place.parent.is_relative_to(self._root):
            return self._top if place == self._root else None
        return self._children(place.parent).get(place.name)

    def _entry(self, place: Path) -> _Entry:
        return self._children(place.parent)[place.name]

    def _children(self, folder: PurePath) -> dict[str, _Entry]:
        if folder not in self._folders:
            entry = self._find(folder)
            self._folders[folder] = self._list(folder, entry) if entry and entry.kind == "folder" else {}
        return self._folders[folder]

    def _list(self, folder: PurePath, entry: _Entry) -> dict[str, _Entry]:
        repository = entry.repository
        is_submodule = folder == repository != self._root
        if is_submodule and (
            repository_of(repository) != repository or git(repository, "cat-file", "-e", entry.id) is None
        ):
            raise _missing_submodule(repository, entry.id)
        children = {}
        for line in require_git(repository, "ls-tree", "-z", "--long", entry.id).split(b"\0")[:-1]:
            details, _, name = os.fsdecode(line).partition("\t")
            mode, kind, object_id, size = details.split()
            owner = Path(folder, name) if kind == "commit" else repository
            children[name] = _Entry(
                _KINDS.get(mode, "file"), object_id, int(size) if size.isdigit() else 0, owner
            )
        return children


def _missing_submodule(folder: Path, commit: str = "") -> InputError:
    state = f"whose commit {commit:.12} is not here" if commit else "that is not checked out"
    return InputError(
        f"{folder} is a submodule {state}. Run `git submodule update --init --recursive`, and `git fetch` "
        "inside it."
    )


def _is_empty_folder(place: Path) -> bool:
    return os.path.isdir(place) and os.access(place, os.R_OK) and not any(place.iterdir())


def _spelling(place: Path) -> str:
    """Git and the file system may store accents differently."""
    return unicodedata.normalize("NFC", str(place))
