"""The files that a promptfoo configuration names, as they are on disk or as they were."""

import glob
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from selfgym.core.credentials import is_credential_file
from selfgym.core.decoding import decode_text
from selfgym.core.files import read_bytes, repository_of
from selfgym.graders.checks.scripts import Language, Script, ScriptFiles
from selfgym.tasks.evals.documents import parse_document
from selfgym.tasks.questions.cells import BadCell

FILE = "file://"
_LANGUAGES: dict[str, Language] = {
    ".js": "javascript",
    ".cjs": "javascript",
    ".mjs": "javascript",
    ".py": "python",
}
_FOR_SCRIPTS = (*_LANGUAGES, ".json", ".yaml", ".yml", ".md", ".txt", ".j2", ".csv")
_NOT_SEARCHED = {".git", "node_modules", "__pycache__", "site-packages"}
_LARGEST = 10_000_000
_LARGEST_FOR_SCRIPTS = 500_000
_MOST_FOR_SCRIPTS = 40_000_000
Earlier = Mapping[Path, Callable[[], bytes | None]]


class ConfigFiles:
    """Each of the `earlier` files has the content that its function gives, or is absent if that is None."""

    def __init__(self, config: Path, earlier: Earlier | None = None) -> None:
        self.config = config.resolve()
        self.root = repository_of(self.config.parent) or self.config.parent
        self._earlier = earlier or {}
        self.named: set[Path] = set()  # Every file that has been asked for, whether or not it is there.
        self._texts: dict[str, str] = {}
        self._data: dict[str, Any] = {}
        self._script_paths: dict[str, str] = {}

    def _within_repository(self, written: str) -> Path:
        place = Path(os.path.realpath(self.config.parent / written.removeprefix(FILE).replace("\0", "")))
        if not place.is_relative_to(self.root) or ".git" in place.relative_to(self.root).parts:
            raise BadCell(f'"{written:.200}" leads out of the repository. Move the file into it')
        return place

    def place(self, written: str) -> Path:
        place = self._within_repository(written)
        if is_credential_file(place):
            raise BadCell(f'"{written:.200}" is a file of credentials. Remove it')
        self.named.add(place)
        return place

    def matching(self, written: str) -> list[str]:
        """The files that a glob stands for."""
        pattern = written.removeprefix(FILE)
        if "*" not in pattern or "\0" in pattern:
            return [written]
        self._within_repository(
            pattern.replace("**/", "")
        )  # The search might otherwise cover the whole disk.
        found = sorted(glob.glob(pattern, root_dir=self.config.parent, recursive=True))
        return [FILE + path for path in found] or [written]

    def text(self, written: str) -> str:
        if written not in self._texts:
            data = self._bytes(self.place(written))
            if data is None:
                raise BadCell(
                    f'there is no file "{written:.200}". Add it, with its path from {self.config.name}'
                )
            self._texts[written] = decode_text(data, written.removeprefix(FILE))
        return self._texts[written]

    def data(self, written: str) -> Any:
        if written not in self._data:
            self._data[written] = self._parsed(written)
        return self._data[written]

    def _parsed(self, written: str) -> Any:
        """The value of a file of JSON or YAML, or else its text."""
        text, name = self.text(written), written.removeprefix(FILE)
        if name.endswith(".jsonl"):
            return [
                parse_document(line, name, is_json=True, first_line=number)
                for number, line in enumerate(text.split("\n"), 1)
                if line.strip()
            ]
        if name.endswith((".yaml", ".yml", ".json")):
            return parse_document(text, name, is_json=name.endswith(".json"))
        return text.strip()

    def script(self, written: str, python_name: str = "") -> Script | None:
        """The function that `file://check.js:name` stands for. It is None for any other kind of file."""
        path, _, function = written.removeprefix(FILE).partition(":")
        language = _LANGUAGES.get(Path(path).suffix)
        if language is None:
            return None
        if path not in self._script_paths:
            self.text(path)
            self._script_paths[path] = self.place(path).relative_to(self.root).as_posix()
        return Script(
            language, self._script_paths[path], function or (python_name if language == "python" else "")
        )

    @property
    def has_run_functions(self) -> bool:
        """These may have read any file."""
        return "for_scripts" in vars(self)

    @cached_property
    def for_scripts(self) -> ScriptFiles:
        places = set(self._earlier)
        for parent, folders, names in os.walk(self.root):
            folders[:] = set(folders) - _NOT_SEARCHED
            places.update(path for name in names if not (path := Path(parent, name)).is_symlink())
        texts, room = {}, _MOST_FOR_SCRIPTS
        for place in sorted(places):
            if (
                place.suffix not in _FOR_SCRIPTS
                or is_credential_file(place)
                or not place.is_relative_to(self.root)
            ):
                continue
            if place.is_file() and place.stat().st_size > _LARGEST_FOR_SCRIPTS:
                continue
            if (data := self._bytes(place)) is not None:
                texts[place.relative_to(self.root).as_posix()] = data.decode(errors="replace")
                room -= len(data)
            if room < 0:
                raise BadCell(
                    f"its functions can be given only {_MOST_FOR_SCRIPTS:,} bytes of the repository's text"
                )
        return ScriptFiles(texts)

    def _bytes(self, place: Path) -> bytes | None:
        if place in self._earlier:
            return self._earlier[place]()
        return read_bytes(place, _LARGEST) if os.path.isfile(place) else None
