"""What a case's working folder holds at first."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from selfgym.core.answer_keys import is_evals_file
from selfgym.core.censor import Censor
from selfgym.core.credentials import is_credential_file, secrets_in_environment
from selfgym.core.files import repository_of
from selfgym.core.git import git
from selfgym.core.snapshot import Snapshot
from selfgym.machines.files import File, is_plain_path, read_file
from selfgym.tasks.questions.cells import BadCell

MAX_BYTES = 100_000_000
MAX_FILES = 5_000


@dataclass
class Fixtures:
    files: dict[str, File] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # The target of each.
    commands: list[str] = field(default_factory=list)
    of_skill: dict[str, str] = field(default_factory=dict)  # For a file of the skill's own, "NAME/path".
    origins: set[Path] = field(default_factory=set)  # Where the files were read from.

    def as_in(self, snapshot: Snapshot) -> "Fixtures":
        """Each side gets its own version of the skill's files, if it has one."""
        files = dict(self.files)
        for target, own in self.of_skill.items():
            if path := next((path for path in snapshot if path.endswith(f"skills/{own}")), None):
                files[target] = File(snapshot[path], files[target].executable)
        return replace(self, files=files)


class FixtureReader:
    """Files are looked for in the skill and around its evals, and may lie nowhere else."""

    def __init__(self, evals: Path, skill: Path | None, skill_name: str = "") -> None:
        self._skill, self._skill_name = skill and skill.resolve(), skill_name
        self._censor = Censor(secrets_in_environment())
        self._folder = folder = evals.parent.resolve()
        self._starts = [*([skill.resolve()] if skill else []), project_around(folder), folder]

    def read(self, listed: Sequence[Any], setup: Any) -> Fixtures:
        """Raises BadCell."""
        if isinstance(setup, str | list):
            setup = {"commands": setup}
        if not isinstance(setup, Mapping) or setup.keys() - {"files", "commands", "copy_test_files"}:
            raise BadCell('its setup may have only "files", "commands" and "copy_test_files". Fix it')
        fixtures = Fixtures(commands=[str(each) for each in as_list(setup.get("commands"))])
        if setup.get("copy_test_files"):
            self._add(fixtures, "", self._folder)
        for entry in (*listed, *as_list(setup.get("files"))):
            self._add_entry(fixtures, entry)
        # A prompt may name a file by its path, or as if it lay at the top.
        if written := [posixpath.normpath(each) for each in listed if isinstance(each, str)]:
            shared = posixpath.commonpath([posixpath.dirname(path) for path in written])
            tops = {path.partition("/")[0] for path in fixtures.files}
            names = {posixpath.relpath(path, shared or ".").partition("/")[0] for path in written}
            fixtures.links = {name: f"{shared}/{name}" for name in sorted(names - tops) if shared}
        for path in fixtures.files:
            if not fixtures.files.keys().isdisjoint(map(str, Path(path).parents)):
                raise BadCell(f'"{path:.200}" lies below another of its files. Rename one')
        return fixtures

    def find(self, written: str) -> Path:
        places = [
            Path(os.path.realpath(start / written.replace("\\", "/").replace("\0", "?")))
            for start in self._starts
        ]
        inside = [place for place in places if self._is_inside(place)]
        found = next(filter(os.path.exists, inside), None)
        if found is None and (not inside or any(map(os.path.exists, places))):
            raise BadCell(f'"{written:.200}" leads out of the skill. Put the file in the skill\'s evals')
        if found is None:
            raise BadCell(f'there is no file "{written:.200}". Add it, with its path from the skill\'s root')
        return found

    def _is_inside(self, place: Path) -> bool:
        return any(map(place.is_relative_to, self._starts))

    def _add_entry(self, fixtures: Fixtures, entry: Any) -> None:
        entry = {"path": entry} if isinstance(entry, str) else entry
        target = entry.get("path", entry.get("name")) if isinstance(entry, Mapping) else None
        if not isinstance(target, str) or "\0" in f"{target}{entry.get('source')}":
            raise BadCell('a file must be a path, or have a "path" and a "source" or "content". Fix it')
        path = posixpath.normpath(target.replace("\\", "/"))
        if not is_plain_path(path):
            raise BadCell(f'"{target:.200}" leads out of the skill. Put the file in the skill\'s evals')
        if entry.get("content") is not None:
            fixtures.files[path] = File(str(entry["content"]).encode(errors="replace"))
        else:
            self._add(fixtures, path, self.find(str(entry.get("source") or target)))

    def _add(self, fixtures: Fixtures, target: str, place: Path) -> None:
        room = MAX_BYTES - sum(len(file.data) for file in fixtures.files.values())
        for path, source in self._files_of(target, place):
            if not self._is_inside(source) or ".git" in source.parts:
                raise BadCell(f'"{path:.200}" leads out of the skill. Put the file in the skill\'s evals')
            if self._holds_real_keys(source):
                raise BadCell(f'"{path:.200}" is a file of credentials. Put a made-up one in the evals')
            room -= source.stat().st_size
            if room < 0 or len(fixtures.files) >= MAX_FILES:
                raise BadCell(f"its files pass {MAX_FILES:,}, or {MAX_BYTES:,} bytes. Use fewer")
            file = read_file(source)
            fixtures.files[path] = File(self._censor.in_file(file.data), file.executable)
            fixtures.origins.add(source)
            if self._skill and source.is_relative_to(self._skill):
                fixtures.of_skill[path] = f"{self._skill_name}/{source.relative_to(self._skill).as_posix()}"

    def _holds_real_keys(self, file: Path) -> bool:
        """The evals may well hold made-up keys. Those are in a folder of their own, and in git."""
        if not is_credential_file(file):
            return False
        if not file.is_relative_to(self._folder) or self._folder == self._skill:
            return True
        return (
            bool(repository_of(file))
            and git(file.parent, "check-ignore", "--quiet", "--", file.name) is not None
        )

    def _files_of(self, target: str, place: Path) -> Iterator[tuple[str, Path]]:
        if place.is_file():
            if is_evals_file(place) and place.parent == self._folder:
                raise BadCell(f'"{target:.200}" holds the checks, which the agent must not see. Remove it')
            yield target, place
            return
        for inner in sorted(place.rglob("*")):
            holds_checks = is_evals_file(inner) and inner.parent == self._folder
            is_skill = inner.name == "SKILL.md" and inner.parent == self._skill
            is_withheld = holds_checks or is_skill or ".git" in inner.relative_to(place).parts
            if inner.is_file() and not is_withheld and not self._holds_real_keys(inner):
                yield posixpath.join(target, inner.relative_to(place).as_posix()), inner.resolve()


def project_around(folder: Path) -> Path:
    """The folder above belongs to the project only if this one is named for its evals."""
    return (
        folder.parent if folder.name.lower().lstrip(".").startswith(("eval", "test", "benchmark")) else folder
    )


def as_list(value: Any) -> list[Any]:
    return [] if value in (None, "") else value if isinstance(value, list) else [value]
