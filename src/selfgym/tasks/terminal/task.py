"""A Harbor task folder, held in memory."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.machines.files import File, digest_of, is_plain_path, read_file, write_file
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import TaskConfig, read_config
from selfgym.tasks.terminal.stages import Stage, read_stages

MAX_FILES = 20_000
MAX_BYTES = 1_000_000_000
MAX_TEXT_BYTES = 2_000_000  # This limits each of task.toml, instruction.md and the Dockerfile.
DOCKERFILE = "environment/Dockerfile"
# These would make a task's hash differ between machines.
_IGNORED_NAMES = (".DS_Store", "__pycache__", "Thumbs.db")
_IN_STEP = re.compile(r"^steps/[^/]+/")
_MAX_DEPTH = 3  # Task folders are looked for, and nested metadata is read, this many levels down.


@dataclass(frozen=True)
class TerminalTask:
    id: str
    name: str  # This is the name of its folder.
    files: Mapping[str, File] = field(repr=False, hash=False)
    config: TaskConfig = field(repr=False, compare=False)
    environment: Blueprint = field(repr=False, compare=False)  # This describes the agent's machine.
    stages: Sequence[Stage] = field(repr=False, compare=False)  # A task that is not for Linux has none.

    @classmethod
    def from_files(cls, name: str, files: Mapping[str, File], place: str = "") -> "TerminalTask":
        """Paths are relative to the task's folder. Errors name the `place`, or else the name."""
        place = place or name
        _check_paths(files, place)
        _check_size(len(files), sum(len(file.data) for file in files.values()), place)
        files = _cleaned(files, place)
        if "task.toml" not in files:
            raise InputError(f"{place} has no task.toml. Every task folder needs one.")
        config = read_config(files["task.toml"].data.decode(), f"{place}/task.toml")
        environment = Blueprint.read(config.environment, files, "environment/", place)
        is_for_linux = config.environment.os.lower() == "linux"
        stages = read_stages(config, files, environment, place) if is_for_linux else []
        return cls(config.task.name.strip() or name, name, files, config, environment, stages)

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str]) -> "TerminalTask":
        top = os.path.realpath(path)
        found: dict[str, os.DirEntry[str]] = {}
        size = 0
        try:
            for entry in _walk(top, top, ()):
                found[entry.path[len(top) + 1 :].replace(os.sep, "/")] = entry
                size += entry.stat().st_size
                _check_size(len(found), size, str(path))
            files = {name: read_file(entry) for name, entry in found.items()}
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
        return cls.from_files(Path(os.path.abspath(path)).name, files, str(path))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Writes the task's files into the folder."""
        Path(folder, "environment").mkdir(parents=True, exist_ok=True)
        for name, file in self.files.items():
            write_file(Path(folder, name), file)

    @cached_property
    def attributes(self) -> Mapping[str, str | tuple[str, ...]]:
        return dict(_attributes(self.config.metadata, ""))

    @cached_property
    def digest(self) -> str:
        return digest_of(self.files)

    @property
    def instruction(self) -> str:
        """What the agent is told first."""
        return self.stages[0].instruction if self.stages else ""

    @property
    def blueprints(self) -> list[Blueprint]:
        """The agent's machine, and those of any tests that have their own."""
        verifiers = filter(None, (stage.separate_verifier for stage in self.stages))
        return [self.environment, *(verifier.blueprint for verifier in verifiers)]

    @property
    def has_solution(self) -> bool:
        return all("solve.sh" in stage.solution for stage in self.stages)

    def tested_on(self, stage: Stage) -> Blueprint:
        return stage.separate_verifier.blueprint if stage.separate_verifier else self.environment

    def network_modes(self, blueprint: Blueprint) -> Iterator[str]:
        """Yield the network that each phase on this machine asks for."""
        for stage in self.stages:
            if blueprint is self.environment:
                yield stage.agent.network_mode or blueprint.table.network
            if blueprint is self.tested_on(stage):
                yield stage.verifier.network_mode or blueprint.table.network

    def has_network(self, blueprint: Blueprint) -> bool:
        return set(self.network_modes(blueprint)) == {"public"}


def find_tasks(path: str | os.PathLike[str]) -> list[TerminalTask]:
    """The task in a folder, or else the tasks in the folders below it, in order of their paths."""
    if not Path(path).is_dir():
        raise InputError(f"{path} is not a folder. Name a task folder, or a folder of them.")
    try:
        folders = list(_task_folders(Path(path), _MAX_DEPTH))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    if not folders:
        raise InputError(f"{path} holds no task. A task folder has task.toml, instruction.md and tests/.")
    tasks = [TerminalTask.from_folder(folder) for folder in folders]
    seen: dict[str, Path] = {}
    for task, folder in zip(tasks, folders, strict=True):
        if seen.setdefault(task.id, folder) != folder:
            raise InputError(f'{seen[task.id]} and {folder} both have the id "{task.id}". Rename one.')
    return tasks


def _task_folders(folder: Path, depth: int) -> Iterator[Path]:
    # A folder that lacks only its task.toml is a broken task. It is refused, not silently skipped.
    if any((folder / name).is_file() for name in ("task.toml", "instruction.md", "tests/test.sh")):
        yield folder
    elif depth:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith("."):
                yield from _task_folders(child, depth - 1)


def _walk(folder: str, top: str, parents: tuple[str, ...]) -> Iterator[os.DirEntry[str]]:
    """Every file below the folder. A link must stay inside `top`, and must not lead back to `parents`."""
    parents = (*parents, folder)
    for entry in list(os.scandir(folder)):
        if entry.name in _IGNORED_NAMES or (folder == top and entry.name == ".git"):
            continue
        if entry.is_symlink():
            target = os.path.realpath(entry)
            leads_back = target in map(os.path.realpath, parents)
            if not Path(target).is_relative_to(top) or not os.path.exists(target) or leads_back:
                raise InputError(
                    f"{entry.path} is not a link to a file of the task. Put the file itself there."
                )
        if entry.is_dir():
            yield from _walk(entry.path, top, parents)
        elif entry.is_file():
            yield entry


def _check_size(count: int, size: int, place: str) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            f"{place}: a task holds at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes. Make it smaller."
        )


def _check_paths(files: Mapping[str, File], place: str) -> None:
    for path in files:
        parents = (path[: slash.start()] for slash in re.finditer("/", path))
        if not is_plain_path(path) or not files.keys().isdisjoint(parents):
            raise InputError(f"{place}: {path[:80]!r} is not a plain relative path, such as tests/test.sh.")


def _cleaned(files: Mapping[str, File], place: str) -> dict[str, File]:
    """The files in order, with the text and scripts among them as Linux tools expect them."""
    # A task may be about repairing Windows line ends, so scripts in environment/ are converted only if the
    # Dockerfile has such line ends too, which suggests that the whole task was saved on Windows.
    from_windows = DOCKERFILE in files and b"\r\n" in files[DOCKERFILE].data
    folders = ("tests/", "solution/", *(["environment/"] if from_windows else []))
    cleaned = {}
    for path, file in sorted(files.items()):
        data = file.data
        inner = _IN_STEP.sub("", path)
        if inner in ("task.toml", "instruction.md", DOCKERFILE):
            if len(data) > MAX_TEXT_BYTES:
                raise InputError(f"{place}/{path} is over {MAX_TEXT_BYTES:,} bytes. Make it smaller.")
            data = decode_text(data, f"{place}/{path}").encode()
        elif inner.startswith(folders) or (inner != path and inner == "workdir/setup.sh"):
            data = _as_script(data, f"{place}/{path}")
        cleaned[path] = File(data, file.executable)
    return cleaned


def _as_script(data: bytes, name: str) -> bytes:
    """Gives a script Unix line ends and no byte-order mark. Any other file is returned as it is."""
    script = data.removeprefix(BOM_UTF8)
    if not (name.endswith(".sh") or script.startswith(b"#!")):
        return data
    if script.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # PowerShell writes UTF-16.
        return decode_text(script, name).encode()
    # Only the first line's kind of ending is replaced, since a script may hold a carriage return on purpose.
    ending = re.search(rb"\r\n?|\n", script)
    return script.replace(ending[0], b"\n") if ending else script


def _attributes(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str | tuple[str, ...]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            if prefix.count(".") < _MAX_DEPTH:
                yield from _attributes(value, f"{prefix}{key}.")
        else:
            yield (
                prefix + key,
                tuple(map(_attribute_text, value)) if isinstance(value, list) else _attribute_text(value),
            )


def _attribute_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
