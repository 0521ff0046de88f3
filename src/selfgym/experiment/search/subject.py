"""The prompt or skill that is to be improved, and the way from a learner's snapshot back to its files.

A learner works on a *draft*. In it a prompt is system.md, and a skill's text lies under skills/NAME/.
Whatever else the learner writes for the agent to read joins the end of the prompt, or of SKILL.md.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from selfgym.core.credentials import issued_keys
from selfgym.core.documents import parse_yaml
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.front_matter import body_of, front_matter_of, read_front_matter
from selfgym.core.snapshot import BANK, RETRIEVAL, SKILL_FILES, VOTES, Snapshot, blobs_of
from selfgym.core.text import clip
from selfgym.experiment.search.keeping import lost_part
from selfgym.experiment.search.patch import Files
from selfgym.learners.proposals import DOCUMENT
from selfgym.skills.agent_files import PROSE, GivenSide
from selfgym.skills.listing import Listing
from selfgym.skills.sides import ListedSide

_LARGEST_FILE = 1_000_000
_LONGEST_DESCRIPTION = 1_024  # By the Agent Skills specification.
_BOM = "\ufeff"
_NOT_TEXT = ("tools/", "middleware/", "adapter/", RETRIEVAL, BANK, VOTES)


def subject_path(written: str) -> str:
    """A SKILL.md stands for its skill. Raises InputError for what is neither a skill nor a file."""
    path = Path(written)
    if path.is_file():
        return str(path.parent) if path.name.lower() == "skill.md" else written
    if not path.is_dir():
        raise InputError(
            f'There is no file or folder "{written}". Give a text file, or the folder of a skill.'
        )
    if not any(name.lower() == "skill.md" for name in os.listdir(path)):
        inner = next(iter(sorted(path.glob("*/SKILL.md"))), None)
        example = f", such as {inner.parent}" if inner else ""
        raise InputError(f"{written} has no SKILL.md. Give the folder of one skill{example}, or a text file.")
    return written


def main_file(listing: Listing) -> str:
    return next(path for path in listing.files if listing.is_file or path.lower() == "skill.md")


class Subject:
    def __init__(
        self,
        side: ListedSide,
        original: GivenSide,
        censored: Callable[[Snapshot], Snapshot],
        is_input: Callable[[str, bytes], bool],
    ) -> None:
        """A learner is shown the files that an agent gets of the `original`, less the inputs of cases."""
        listing = side.listing
        self.name = listing.name
        self.place = side.place.resolve()
        self.is_skill = not listing.is_file
        self._folder = f"skills/{side.place.name}/" if self.is_skill else ""
        self._places: dict[str, Path] = {}  # Where each file lies that may change, by its path in a draft.
        self.files: dict[Path, bytes] = {}  # Those files, as they were read.
        self.inputs: list[Path] = []
        main = main_file(listing)
        self._main = f"{self._folder}SKILL.md" if self.is_skill else "system.md"
        draft: dict[str, str | bytes] = {DOCUMENT: self._main} if self.is_skill else {}
        for path, place in listing.files.items():
            if path != main and not holds([*original.taken, *original.unused], path):
                continue
            data = listing.read(path) if place.stat().st_size <= _LARGEST_FILE else None
            if data is None or not _fits_snapshot(f"tools/{SKILL_FILES}{self._folder}{path}", path == main):
                continue
            if path != main and is_input(path, data):
                self.inputs.append(place)
                continue
            text = _text(data) if path == main or path.lower().endswith(PROSE) else None
            if text is None or place in self.files:
                draft[f"tools/{SKILL_FILES}{side.place.name}/{path}"] = data  # It is there to be read.
            else:
                name = self._main if path == main else self._folder + path
                draft[name], self._places[name], self.files[place] = text, place, data
        if self._main not in draft:
            raise InputError(f"{listing.files[main]} must be UTF-8 text of at most 1 MB. Save it as that.")
        self.draft = censored(Snapshot(draft))
        # A file with a secret can only be read, or else the patch would write the mark in the secret's place.
        for name in [name for name in self._places if self.draft.read(name) != draft[name]]:
            if name == self._main:
                raise InputError(
                    f"{listing.files[main]} holds a secret, which the learner would be sent. Take it out."
                )
            del self.files[self._places.pop(name)]
            read_only = f"tools/{SKILL_FILES}{name.removeprefix('skills/')}"
            self.draft = self.draft.edit({name: None, read_only: self.draft[name]})

    def files_of(self, draft: Snapshot) -> Files:
        """Raises UnusableReply if the draft is more than a change of text."""
        for path in sorted({*draft, *self.draft}):
            if path.startswith(_NOT_TEXT) and draft.get(path) != self.draft.get(path):
                raise UnusableReply(
                    f"It changes {path.rpartition('/')[2]}, and only Markdown or text may change."
                )
        files = {}
        for path, text in self._texts(draft).items():
            if set(issued_keys(text)) - set(issued_keys(self.draft.read(path))):
                # It would play with a mark in that place, and so not as the patch has it.
                raise UnusableReply("It holds what looks like a key. Write a placeholder, such as YOUR_KEY.")
            place = self._places.get(path) or self._new_place(path.removeprefix(self._folder))
            is_same = path in self._places and text.strip() == self.draft.read(path).strip()
            files[place] = self.files[place] if is_same else _written_like(self.files.get(place, b""), text)
        return files

    def _texts(self, draft: Snapshot) -> dict[str, str]:
        own = [self._main, *blobs_of(draft, self._folder)] if self.is_skill else []
        texts = dict.fromkeys([self._main, *self._places], "") | {path: draft.read(path) for path in own}
        texts = {path: text for path, text in texts.items() if path in self._places or text.strip()}
        rest = draft.edit(dict.fromkeys(own)).text
        texts[self._main] = "\n\n".join(filter(None, [texts[self._main].strip(), rest.strip()]))
        if not texts[self._main] or "\0" in "".join(texts.values()):
            raise UnusableReply("It is empty, or is not text.")
        return texts

    def _new_place(self, path: str) -> Path:
        place = self.place / path
        is_prose = path.lower().endswith(PROSE) and place.name.lower() != "skill.md"
        is_free = not os.path.lexists(place) and not any(map(os.path.isfile, place.parents))
        if not (is_prose and is_free and place.resolve() == place) or "/." in f"/{path}":
            raise UnusableReply(
                f"It writes {path}. A new file must be Markdown or text, in a place that is free."
            )
        return place

    def require_sound(self, draft: Snapshot, parent: Snapshot, exercised: set[str]) -> None:
        """Raises UnusableReply unless a skill stays valid, and keeps its name and what no task exercises."""
        if not self.is_skill:
            return
        before, after = self._texts(parent), self._texts(draft)
        _require_front_matter(self.draft.read(self._main), after[self._main])
        for path in self._places:
            name = path.removeprefix(self._folder)
            if before[path].strip() and not after[path].strip():
                raise UnusableReply(f"It deletes {name}.")
            texts = (self.draft.read(path), before[path], after[path])
            first, old, new = map(_prose_of, texts)
            if part := lost_part(first, old, new, exercised):
                raise UnusableReply(
                    f'It deletes text from {name} that no task exercised: "{clip(part, 120)}"'
                )


def holds(paths: Iterable[str], name: str) -> bool:
    """Whether a side has this file of the skill. Its paths may have the skill's name in front."""
    return any(name in (path, path.partition("/")[2]) for path in paths)


def _require_front_matter(original: str, text: str) -> None:
    """Only the description may change. Other keys, such as allowed-tools, grant what no task tests."""
    old, new = (each.removesuffix(body_of(each)).strip() for each in (original, text))
    if old == new:
        return
    try:
        description = read_front_matter(text, "SKILL.md").description
    except InputError as error:
        raise UnusableReply(f"It is not a valid skill. {error}") from None
    if len(description) > _LONGEST_DESCRIPTION:
        raise UnusableReply(
            f"It is not a valid skill. Its description is longer than {_LONGEST_DESCRIPTION:,} characters."
        )
    before, after = _fields(old), _fields(new)
    for key in before | after:
        if key != "description" and before.get(key) != after.get(key):
            raise UnusableReply(
                f'It changes "{key}" in the front matter, where only the description may change.'
            )


def _fields(head: str) -> dict[str, object]:
    fields = parse_yaml(head[3:-3], "SKILL.md") if front_matter_of(head) else None
    return fields if isinstance(fields, dict) else {}


def _prose_of(text: str) -> str:
    head = front_matter_of(text)
    return f"{head.description if head else ''}\n\n{body_of(text)}"


def _fits_snapshot(path: str, is_renamed: bool) -> bool:
    with suppress(UnusableReply):
        return is_renamed or bool(Snapshot({path: b""}))
    return False


def _text(data: bytes) -> str | None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text.removeprefix(_BOM).replace("\r\n", "\n")


def _written_like(original: bytes, text: str) -> bytes:
    """The text with the original's byte-order mark, line ends and last line break."""
    old = _text(original) or ""
    text = text.strip().replace("\r\n", "\n") + (old[len(old.rstrip()) :] if old.strip() else "\n")
    if 2 * original.count(b"\r\n") > original.count(b"\n"):
        text = text.replace("\n", "\r\n")
    return (_BOM + text if original.startswith(_BOM.encode()) else text).encode()
