"""Turns the files that people keep for their agents, such as AGENTS.md and skills, into a snapshot."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.plugins import SCRIPT_ENDINGS
from selfgym.core.seeds import digest
from selfgym.core.snapshot import BANK, RETRIEVAL, SKILL_FILES, VOTES, Snapshot
from selfgym.machines.snapshot_tools import TOOLS
from selfgym.skills.imports import find_imports
from selfgym.skills.listing import Listing
from selfgym.store.chains import ChainSnapshot

SKILL_POINTER = "\n\nThis skill's other files are in "
PROSE = (".md", ".markdown", ".mdc", ".txt")
LARGEST_TEXT = 20_000_000
_INSTRUCTIONS = ("system.md", "agents.md", "claude.md", ".claude/claude.md")  # They are joined in this order.
_DEEPEST_IMPORT = 100
_FILE_NAME = re.compile(r"\S+\.[A-Za-z]\w*")
_KEPT_AS_THEY_ARE = ("tools/", "middleware/", "adapter/", RETRIEVAL, BANK, VOTES)
_LEARNERS_NOTES = ("sources/", "state/", "examples/")


@dataclass
class GivenSide:
    """One side of a comparison."""

    name: str
    snapshot: Snapshot = field(default_factory=Snapshot)
    # For each file that was taken, its text if that goes into the prompt, and otherwise its bytes.
    taken: dict[str, str | bytes] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)  # For each other file, why it was left out.
    unused: dict[str, str] = field(default_factory=dict)  # The hash of each script that the agent cannot run.
    prompts: dict[str, str] = field(default_factory=dict)  # The hash of each set of prompts of its own.
    # For a run's snapshot, its place in its chain, and the seed of that experiment.
    origin: ChainSnapshot | None = None
    seed: int | None = None
    learned_from: frozenset[tuple[str, str]] = frozenset()  # Each such task's id and version.


@dataclass
class _Skill:
    folder: str
    text: str
    files: dict[str, str | bytes]  # Its other files, by their paths within it.

    def agrees_with(self, other: "_Skill") -> bool:
        shared = self.files.keys() & other.files.keys()
        return self.text == other.text and all(self.files[path] == other.files[path] for path in shared)


def is_agents_home(paths: Collection[str]) -> bool:
    """Whether the files include any that belong at the top of an agent's folder."""
    return any(
        path.lower() in _INSTRUCTIONS or path.startswith(("memory/", "skills/", *_KEPT_AS_THEY_ARE))
        for path in paths
    )


def read_agent_files(listing: Listing, *, has_terminal: bool, only_skill: str | None = None) -> GivenSide:
    """With `has_terminal`, the agent has a shell, in which it can open and run the other files of a skill.

    All files belong to the folder `only_skill`, if that is given, whatever they are called.
    """
    return _Reader(listing, has_terminal, only_skill).read()


class _Reader:
    def __init__(self, listing: Listing, has_terminal: bool, only_skill: str | None) -> None:
        self._listing = listing
        self._paths = sorted(listing.files)
        self._has_terminal = has_terminal
        self._side = GivenSide(listing.name, left=listing.left)
        self._files: dict[str, str | bytes] = {}
        self._instructions: set[Path] = set()  # Where the files lie that have gone into system.md.
        # A skill is a folder, at any depth, that holds a SKILL.md. This has that file for each such folder.
        self._skills = {
            path.rpartition("/")[0]: path
            for path in self._paths
            if PurePosixPath(path).name.lower() == "skill.md"
            and only_skill in (None, path.rpartition("/")[0])
        }

    def read(self) -> GivenSide:
        self._listing.require_room(filter(self._is_wanted, self._paths))
        self._take_instructions()
        self._take_skills()
        for path in self._paths:
            if not self._is_handled(path):
                self._take_other(path)
        try:
            self._side.snapshot = Snapshot(self._files)
        except UnusableReply as error:
            raise InputError(f"{self._side.name}: {error}") from None
        return self._side

    def _is_wanted(self, path: str) -> bool:
        is_prose = path.lower().endswith(PROSE)
        if self._skill_of(path) is not None:
            return is_prose or self._has_terminal
        is_readme = PurePosixPath(path).stem.lower() in ("readme", "license", "changelog")
        is_loose_text = path.startswith("skills/") and is_prose and not is_readme
        return is_loose_text or path.startswith(("memory/", *_KEPT_AS_THEY_ARE))

    def _skill_of(self, path: str) -> str | None:
        """The folder of the innermost skill around a file."""
        while path:
            path = path.rpartition("/")[0]
            if path in self._skills:
                return path
        return None

    def _is_handled(self, path: str) -> bool:
        return path in self._side.taken or path in self._side.left

    def _take_text(self, path: str, *, may_be_binary: bool = False) -> str:
        """Returns the file's text, or nothing if it is left out."""
        data = self._listing.read(path, LARGEST_TEXT)
        if data is None:
            return ""
        if may_be_binary and b"\0" in data and not path.lower().endswith(PROSE):
            self._side.left[path] = "it is not text"
            return ""
        text = decode_text(data, f"{path} in {self._side.name}").strip()
        if text:
            self._side.taken[path] = text
        else:
            self._side.left[path] = "it is empty"
        return text

    def _take_bytes(self, path: str) -> bytes | None:
        data = self._listing.read(path)
        if data is not None:
            self._side.taken.setdefault(path, data)
        return data

    def _take_instructions(self) -> None:
        paths = [path for wanted in _INSTRUCTIONS for path in self._paths if path.lower() == wanted]
        texts = [text for path in paths for text in self._with_imports(path)]
        # CLAUDE.md is often a copy of AGENTS.md.
        if distinct := list(dict.fromkeys(filter(None, texts))):
            self._files["system.md"] = "\n\n".join(distinct)

    def _with_imports(self, path: str, depth: int = 0) -> list[str]:
        """The text of each imported file follows that of the file itself."""
        if self._listing.files[path] in self._instructions:
            if not self._is_handled(path):
                self._side.left[path] = "it is a link to a file that is taken"
            return []
        if depth > _DEEPEST_IMPORT:
            raise InputError(f"{self._side.name}: imports go more than {_DEEPEST_IMPORT} deep. Use fewer.")
        self._instructions.add(self._listing.files[path])
        text = self._take_text(path, may_be_binary=depth > 0)
        imported, bare_imports = [], set()
        for spellings in find_imports(text):
            found = ((each, target) for each in spellings if (target := self._listing.imported(path, each)))
            written, target = next(found, (spellings[-1], None))
            if target is None and _FILE_NAME.fullmatch(written):
                self._side.left.setdefault(written, "it is imported, but there is no such file")
            elif target in self._listing.files:
                bare_imports.add(f"@{written}")
                imported += self._with_imports(target, depth + 1)
        own_text = "\n".join(line for line in text.splitlines() if line.rstrip() not in bare_imports).strip()
        if path in self._side.taken:
            self._side.taken[path] = own_text
        return [own_text, *imported]

    def _take_skills(self) -> None:
        skills = {folder: _Skill(folder, self._take_text(path), {}) for folder, path in self._skills.items()}
        for path in self._paths:
            folder = self._skill_of(path)
            if folder is None or path == self._skills[folder]:
                continue
            content: str | bytes | None = None
            if self._has_terminal:
                content = self._take_bytes(path)
            elif self._is_handled(path):
                continue
            elif self._is_wanted(path):
                content = self._take_text(path) or None
            else:
                self._side.left[path] = "the agent has no terminal to use it in"
                if path.endswith(SCRIPT_ENDINGS):
                    self._side.unused[path] = digest(self._listing.read(path, LARGEST_TEXT) or b"")
            if content is not None:
                skills[folder].files[path.removeprefix(f"{folder}/")] = content
        for name, skill in _by_name(skills).items():
            self._add_skill(name, skill)

    def _add_skill(self, name: str, skill: _Skill) -> None:
        for path, content in skill.files.items():
            if self._has_terminal:
                self._files[f"tools/{SKILL_FILES}{name}/{path}"] = content
            else:
                # The agent cannot open a reference, so it gets it in the prompt, after the skill itself.
                self._files[f"skills/{name}/_{path.replace('%', '%25').replace('/', '%2F')}"] = content
        pointer = (
            f"{SKILL_POINTER}{TOOLS}/{SKILL_FILES}{name}/." if skill.files and self._has_terminal else ""
        )
        if text := skill.text + pointer:
            self._files[f"skills/{name}/SKILL.md"] = text

    def _take_other(self, path: str) -> None:
        if not self._is_wanted(path):
            is_note = path.startswith(_LEARNERS_NOTES)
            self._side.left[path] = "only a learner reads it" if is_note else "an agent does not read it"
        elif not path.startswith(_KEPT_AS_THEY_ARE):
            if text := self._take_text(path, may_be_binary=True):
                self._files[path] = text
        elif (data := self._take_bytes(path)) is not None:
            self._files[path] = data


def _by_name(skills: Mapping[str, _Skill]) -> dict[str, _Skill]:
    """Copies of a skill count once. Different skills of one name get their parent folder's name in front."""
    namesakes = defaultdict[str, list[_Skill]](list)
    for folder, skill in sorted(skills.items()):
        others = namesakes[folder.rpartition("/")[2] or "skill"]
        if original := next(filter(skill.agrees_with, others), None):
            original.files |= skill.files
        else:
            others.append(skill)
    named = {name: found[0] for name, found in namesakes.items() if len(found) == 1}
    for name, found in namesakes.items():
        for skill in found if len(found) > 1 else ():
            parents = [part.strip(".") for part in skill.folder.split("/")[:-1] if part != "skills"]
            longer = "-".join([*parents[-1:], name])
            while longer in named:
                longer += "-other"
            named[longer] = skill
    return named
