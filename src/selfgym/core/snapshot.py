"""All that an agent has learned, as an immutable set of files.

system.md, memory/, skills/   text that the agent reads; one file is one learned item
tools/, middleware/           executables, run only in the sandbox
adapter/                      LoRA weights in peft's format
sources/<path>                the episodes that the file at <path> came from, one key a line
home/                         an outside agent's home
mount/                        another revision of an outside agent's own files, in `selfgym ab`
examples/                     what the adapter was trained on, as chat JSON Lines
state/                        the learner's own notes, and what retrieval and voting need
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import chain, compress, filterfalse, groupby, starmap
from operator import attrgetter, is_not
from typing import Any, TypeVar

from selfgym.core.adapter import Adapter as Adapter
from selfgym.core.blob import Blob as Blob
from selfgym.core.errors import UnusableReply
from selfgym.core.seeds import digest
from selfgym.core.text import count_tokens, well_formed

T = TypeVar("T")
MAX_FILES = 20_000
MAX_BYTES = 1_000_000_000
HOME = "home/"
HOME_DETAILS = "state/home.json"
MOUNT = "mount/"
MOUNT_NAME = "state/mount"  # This file says which of the agent's paths those files stand in for.
RETRIEVAL = "state/retrieval.json"  # With this file, the agent is shown only the items that fit its task.
BANK = "state/bank/"  # These are further such items.
VOTES = "state/votes"  # With this file, the agent takes the majority of that many replies.
# This folder of tools/ holds the scripts of skills. They are on a terminal task's machine, but in no prompt.
SKILL_FILES = ".skills/"
# It finds control characters, backslashes, colons, lone surrogates, and parts that are empty, "." or "..".
_BAD_PATH = re.compile(r"[\x00-\x1f\x7f\\:\ud800-\udfff]|(^|/)\.{0,2}(/|$)")
_MAX_PATH_BYTES = 250
_READ_FOLDERS = ("memory/", "skills/")
_ORDERING_PREFIX = re.compile(r"^\d+-")  # A folder such as "1-retain" is numbered only to be read first.


class Snapshot(Mapping[str, bytes]):
    """A read-only mapping from path to content. `edit` and `remember` return new snapshots."""

    # A history of a thousand files gains one at each update, so an edit works only on what it changes.

    def __init__(self, files: Mapping[str, bytes | str | Blob] | None = None) -> None:
        self._blobs: dict[str, Blob] = {}
        self._paths: list[str] = []  # In order.
        self._lines: list[str] = []  # What each path adds to the id, or "" until that is needed.
        self._unhashed: frozenset[str] = frozenset()
        self._size = 0
        self._item_tokens: int | None = None
        self._write(files or {})

    def __getitem__(self, path: str) -> bytes:
        return self._blobs[path].data

    def __contains__(self, path: object) -> bool:
        return path in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._blobs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_made"}

    def read(self, path: str, default: str = "") -> str:
        """A file's text, or the default if there is no such file."""
        return self._blobs[path].text if path in self._blobs else default

    def edit(self, changes: Mapping[str, bytes | str | Blob | None]) -> "Snapshot":
        """Returns a copy with these files written. None removes a file, and its list of sources too."""
        removed_sources = {f"sources/{path}": None for path, content in changes.items() if content is None}
        edited = Snapshot()
        edited._unhashed, edited._size, edited._item_tokens = self._unhashed, self._size, self._item_tokens
        edited._blobs, edited._paths, edited._lines = self._blobs.copy(), self._paths[:], self._lines[:]
        edited._write({**removed_sources, **changes})
        return edited

    def _write(self, changes: Mapping[str, bytes | str | Blob | None]) -> None:
        """Raises UnusableReply unless the files can safely be written to a folder."""
        written = {path: _blob(content) for path, content in sorted(changes.items()) if content is not None}
        for path in changes.keys() & self._blobs.keys():
            place = bisect_left(self._paths, path)
            del self._paths[place], self._lines[place]
            self._count(path, self._blobs.pop(path), -1)
        size = self._size + sum(len(blob.data) for blob in written.values())
        if len(self._blobs) + len(written) > MAX_FILES or size > MAX_BYTES:
            raise UnusableReply(f"A snapshot holds at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes.")
        for path, blob in written.items():
            place = bisect_left(self._paths, path)
            self._paths.insert(place, path)
            self._lines.insert(place, "")
            self._blobs[path] = blob
            self._check_path(path)
            self._count(path, blob, 1)
        self._unhashed = self._unhashed.difference(changes).union(written)

    def _count(self, path: str, blob: Blob, sign: int) -> None:
        self._size += sign * len(blob.data)
        if self._item_tokens is not None and (path == "system.md" or path.startswith(_READ_FOLDERS)):
            self._item_tokens += sign * blob.tokens

    def _check_path(self, path: str) -> None:
        if len(path.encode(errors="replace")) > _MAX_PATH_BYTES or _BAD_PATH.search(path):
            raise UnusableReply(f"{path[:80]!r} is not a plain relative path, such as memory/tip.md.")
        place = path if self._under(f"{path}/") else path.rpartition("/")[0]
        while place:
            if place in self._blobs:
                raise UnusableReply(f"{place!r} cannot be both a file and a folder.")
            place = place.rpartition("/")[0]

    def _under(self, start: str) -> list[str]:
        """The paths that begin like this, in order."""
        first = bisect_left(self._paths, start)
        return self._paths[
            first : bisect_left(self._paths, True, first, key=lambda each: not each.startswith(start))
        ]

    def _blobs_at(self, paths: Iterable[str]) -> Iterator[Blob]:
        return map(self._blobs.__getitem__, paths)

    def remember(self, path: str, text: str, sources: Iterable[str]) -> "Snapshot":
        """Returns a copy with one learned item written, together with the episodes that it came from."""
        return self.edit({path: text, f"sources/{path}": "\n".join(dict.fromkeys(sources))})

    def sources(self, path: str) -> list[str]:
        """The episodes that the item at this path came from."""
        return self.read(f"sources/{path}").splitlines()

    @cached_property
    def id(self) -> str:
        for path in self._unhashed:
            self._lines[bisect_left(self._paths, path)] = _line_of_id(path, self._blobs[path].id)
        self._unhashed = frozenset()
        return digest("".join(self._lines).encode())

    @cached_property
    def _adapter(self) -> Adapter | None:
        files = {path.removeprefix("adapter/"): blob for path, blob in blobs_of(self, "adapter/").items()}
        return Adapter(Snapshot(files).id, files) if files else None

    @cached_property
    def learned(self) -> tuple[str, ...]:
        """The paths of the items that the agent reads, in the order that it reads them."""
        first = ["system.md"] if "system.md" in self._blobs else []
        return (*first, *chain(*map(self._under, _READ_FOLDERS)))

    @cached_property
    def text(self) -> str:
        """The learned items as the agent reads them, each folder under a heading."""
        parts: list[str] = []
        for heading, paths in groupby(self.learned, _heading):
            if heading or parts:
                parts.append(f"## {heading}")
            parts += map(attrgetter("stripped_text"), self._blobs_at(paths))
        return "\n\n".join(parts)

    @cached_property
    def tokens(self) -> int:
        """The size of `text`. It adds up each file's count, so it may slightly exceed `count_tokens`."""
        headings = set(map(_heading, self.learned)) - {""}
        # The blank line after each item and each heading is one more token.
        if self._item_tokens is None:
            self._item_tokens = sum(blob.tokens for blob in self._blobs_at(self.learned))
        item_tokens = self._item_tokens + len(self.learned)
        heading_tokens = sum(count_tokens(f"## {heading}") + 1 for heading in headings)
        return item_tokens + heading_tokens


# What follows are functions rather than methods, since Snapshot's methods are part of the public interface.


def per_snapshot(make: Callable[[Snapshot], T]) -> Callable[[Snapshot], T]:
    """Keeps what the function makes of a snapshot for as long as that snapshot lives."""

    def cached(snapshot: Snapshot) -> T:
        made: dict[object, T] = vars(snapshot).setdefault("_made", {})
        if cached not in made:
            made[cached] = make(snapshot)
        return made[cached]

    return cached


def titled(text: str) -> str:
    """A snapshot's text under the title that it has in a prompt. Empty text gets no title."""
    if not text:
        return ""
    return f"# From your earlier experience\n\n{text}"


def blobs_of(snapshot: Snapshot, folder: str = "") -> dict[str, Blob]:
    """The files under a folder such as "tools/", by their whole path, in order."""
    paths = snapshot._under(folder)
    return dict(zip(paths, snapshot._blobs_at(paths), strict=True))


def changes_between(old: Snapshot, new: Snapshot) -> dict[str, Blob | None]:
    """The files that are new or differ, and None for each that is gone."""
    before, after = old._blobs, new._blobs
    unshared = compress(after, map(is_not, after.values(), map(before.get, after)))
    written = {path: after[path] for path in sorted(unshared) if after[path] != before.get(path)}
    return {**dict.fromkeys(filterfalse(after.__contains__, old._paths)), **written}


def adapter_of(snapshot: Snapshot) -> Adapter | None:
    return snapshot._adapter


def code_of(snapshot: Snapshot) -> dict[str, Blob]:
    return blobs_of(snapshot, "tools/") | blobs_of(snapshot, "middleware/")


def affects_play(snapshot: Snapshot) -> bool:
    """Whether the snapshot affects how the agent plays: whether it has text, weights, code or a home."""
    has_settings = RETRIEVAL in snapshot or VOTES in snapshot
    return bool(
        snapshot.learned
        or adapter_of(snapshot)
        or code_of(snapshot)
        or is_for_outside_agent(snapshot)
        or has_settings
    )


def is_for_outside_agent(snapshot: Snapshot) -> bool:
    return bool(snapshot._under(HOME) or snapshot._under(MOUNT))


def snapshot_id(files: Mapping[str, str]) -> str:
    """Computes a snapshot's id from the hash of the file at each path."""
    return digest("".join(starmap(_line_of_id, sorted(files.items()))).encode())


def _line_of_id(path: str, blob: str) -> str:
    return f"{path}\0{blob}\n"


@lru_cache(maxsize=MAX_FILES)
def _heading(path: str) -> str:
    """The heading is made from the file's folder: "memory/3-try-next/a.md" goes under "Try next"."""
    parent = path.rpartition("/")[0]
    folder = parent.rpartition("/")[2]
    return _ORDERING_PREFIX.sub("", folder).replace("-", " ").replace("_", " ").capitalize()


def _blob(content: bytes | str | Blob) -> Blob:
    if isinstance(content, Blob):
        return content
    if isinstance(content, str):
        return Blob(well_formed(content).encode())
    return Blob(bytes(content))
