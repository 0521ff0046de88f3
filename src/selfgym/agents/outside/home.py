"""An outside agent's home, as a snapshot holds it.

Its files are under home/. A snapshot has only plain files, so links, empty folders and the marks of
programs and of private paths are listed in state/home.json. Times are not kept.
"""

import json
import os
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

import msgspec

from selfgym.agents.outside.read_home import is_private
from selfgym.core.blob import Blob
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.snapshot import HOME, HOME_DETAILS, MAX_BYTES, MAX_FILES, Snapshot, blobs_of
from selfgym.machines.files import can_be_linked_to, is_plain_path

# A snapshot's paths cannot hold these, so they are written as in an address.
_ESCAPED = re.compile(r"[\x00-\x1f\x7f\\:\udc80-\udcff]|%(?=[0-9A-Fa-f]{2})")


class _Details(msgspec.Struct):
    programs: set[str] = set()
    links: dict[str, str] = {}
    folders: set[str] = set()
    private: set[str] = set()


@dataclass
class Home:
    files: dict[str, Blob] = field(default_factory=dict)
    programs: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)  # These files and folders are for their owner alone.

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Home":
        """An exported snapshot may have been edited, so a path that could lead out is dropped."""
        found = blobs_of(snapshot, HOME).items()
        files = {unquote(path.removeprefix(HOME), errors="surrogateescape"): blob for path, blob in found}
        try:
            details = msgspec.convert(json.loads(snapshot.read(HOME_DETAILS, "{}")), _Details)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{HOME_DETAILS} is damaged: {error!s:.200}. Mend or remove it.") from None
        return cls(files, details.programs, details.links, details.folders, details.private).writable()

    @classmethod
    def from_folder(cls, folder: Path, left_out: Container[Path]) -> "Home":
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}. Paths are relative to the experiment file.")
        home, size = cls(), 0
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if Path(parent, name) not in left_out]
            for whole in (Path(parent, name) for name in (*folders, *names)):
                if whole in left_out:
                    continue
                path = whole.relative_to(folder).as_posix()
                if is_private(whole.lstat()):
                    home.private.add(path)
                if whole.is_symlink():
                    home.links[path] = os.readlink(whole)
                elif whole.is_dir() and not any(whole.iterdir()):
                    home.folders.add(path)
                elif whole.is_file():
                    size += whole.stat().st_size
                    if size > MAX_BYTES or len(home.files) >= MAX_FILES:
                        raise InputError(
                            f"{folder} has more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes. Mount the "
                            "rest."
                        )
                    home.files[path] = Blob(whole.read_bytes())
                    if whole.stat().st_mode & 0o100:
                        home.programs.add(path)
        return home

    @property
    def size(self) -> int:
        return sum(len(blob.data) for blob in self.files.values())

    def mode_of(self, path: str) -> int:
        mode = 0o644 if path in self.files and path not in self.programs else 0o755
        return mode & 0o700 if path in self.private else mode

    def only(self, is_wanted: Callable[[str], bool]) -> "Home":
        wanted = set(
            filter(is_wanted, {*self.files, *self.programs, *self.links, *self.folders, *self.private})
        )
        return Home(
            {path: blob for path, blob in self.files.items() if path in wanted},
            self.programs & wanted,
            {path: target for path, target in self.links.items() if path in wanted},
            self.folders & wanted,
            self.private & wanted,
        )

    def writable(self) -> "Home":
        """Without what could lead out of its folder, or could not be written there."""
        links = {path: target for path, target in self.links.items() if can_be_linked_to(target)}
        return replace(self, links=links).only(is_plain_path)

    def rewritten(self, rewrite: Callable[[Blob], Blob]) -> "Home":
        return replace(self, files={path: rewrite(blob) for path, blob in self.files.items()})

    def updated(self, other: "Home") -> "Home":
        """This home with the other's entries. A file or link gives way to whatever lies below its path."""
        replaced = other.files.keys() | other.links.keys() | other.folders
        rest = self.only(lambda path: path not in replaced)
        both = Home(
            rest.files | other.files,
            rest.programs | other.programs,
            rest.links | other.links,
            rest.folders | other.folders,
        )
        holders = {path.rpartition("/")[0] for path in (*both.files, *both.links, *both.folders)}
        parents = {
            str(parent) for path in holders for parent in (PurePosixPath(path), *PurePosixPath(path).parents)
        }
        both = both.only(lambda path: path not in parents)
        present = both.files.keys() | both.folders | parents
        return replace(both, private=(rest.private | other.private) & present)

    def into(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot with this home in place of its own. Raises UnusableReply if it cannot hold it."""
        files = {
            path: blob
            for path, blob in blobs_of(snapshot).items()
            if not path.startswith((HOME, HOME_DETAILS))
        }
        for path, blob in self.files.items():
            files[HOME + _ESCAPED.sub(lambda found: quote(found[0], errors="surrogateescape"), path)] = blob
        if self.programs or self.links or self.folders or self.private:
            details = {
                "programs": sorted(self.programs),
                "links": self.links,
                "folders": sorted(self.folders),
            } | ({"private": sorted(self.private)} if self.private else {})
            files[HOME_DETAILS] = Blob(json.dumps(details, sort_keys=True).encode())
        return Snapshot(files)


def parse_listing(output: bytes, before: Home) -> Home:
    """Reads what read_home.py printed. The agent could have meddled with that, so it is not trusted."""
    line, _, contents = output.partition(b"\n")
    home, position = Home(), 0
    try:
        entries, private = json.loads(line)
        home.private = set(private)
        for path, kind, detail in entries:
            if kind == "link":
                home.links[path] = str(detail)
            elif kind == "folder":
                home.folders.add(path)
            elif detail is None:
                home.files[path] = before.files[path]
            else:
                home.files[path] = Blob(contents[position : position + detail])
                position += detail
            if kind == "program":
                home.programs.add(path)
        return home.writable()
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise UnusableReply("Its list of files could not be read.") from None
