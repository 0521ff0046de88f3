"""A Harbor task folder, held in memory."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.machines.files import File, files_under, is_plain_path, read_file, write_file
from selfgym.tasks.terminal import dockerfile
from selfgym.tasks.terminal.config import TaskConfig, read_config
from selfgym.tasks.terminal.image import Image, image_for, needs_of_build
from selfgym.tasks.terminal.separate_verifier import TESTS_DOCKERFILE, SeparateVerifier, plan_verifier

MAX_FILES = 20_000
MAX_BYTES = 1_000_000_000
MAX_TEXT_BYTES = 2_000_000  # This limits each of task.toml, instruction.md and the Dockerfile.
DOCKERFILE = "environment/Dockerfile"
# These would make a task's hash differ between machines.
_IGNORED_NAMES = (".DS_Store", "__pycache__", "Thumbs.db")
_MAX_DEPTH = 3  # Task folders are looked for, and nested metadata is read, this many levels down.


@dataclass(frozen=True)
class TerminalTask:
    id: str
    name: str  # This is the name of its folder.
    files: Mapping[str, File] = field(repr=False, hash=False)
    config: TaskConfig = field(repr=False, compare=False)
    instruction: str = field(repr=False, compare=False)
    build: Sequence[dockerfile.Instruction] = field(repr=False, compare=False)

    @classmethod
    def from_files(cls, name: str, files: Mapping[str, File], place: str = "") -> "TerminalTask":
        """Paths are relative to the task's folder. Errors name the `place`, or else the name."""
        place = place or name
        _check_paths(files, place)
        _check_size(len(files), sum(len(file.data) for file in files.values()), place)
        files = _cleaned(files, place)
        config = read_config(_required(files, "task.toml", place), f"{place}/task.toml")
        instruction = ""
        if not config.steps and config.environment.os.lower() == "linux":
            instruction = _without_canary(_required(files, "instruction.md", place))
            if not instruction:
                raise InputError(f"{place}/instruction.md is empty. Say there what the agent should do.")
            has_tests_dockerfile = config.verifier.is_separate and TESTS_DOCKERFILE in files
            if config.verifier.environment is None and not has_tests_dockerfile:
                _required(files, "tests/test.sh", place)
        dockerfile_text = files[DOCKERFILE].data.decode() if DOCKERFILE in files else ""
        build = dockerfile.parse(dockerfile_text, f"{place}/{DOCKERFILE}")
        return cls(config.task.name.strip() or name, name, files, config, instruction, build)

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str]) -> "TerminalTask":
        folder = Path(path).resolve()
        found: dict[str, Path] = {}
        size = 0
        try:
            for file in _walk(folder, folder, ()):
                found[file.relative_to(folder).as_posix()] = file
                size += file.stat().st_size
                _check_size(len(found), size, str(path))
            files = {name: read_file(file) for name, file in found.items()}
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
        return cls.from_files(Path(os.path.abspath(path)).name, files, str(path))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Writes the task's files into the folder."""
        Path(folder, "environment").mkdir(parents=True, exist_ok=True)
        for name, file in self.files.items():
            write_file(Path(folder, name), file)

    def under(self, folder: str) -> dict[str, File]:
        """The files in a folder such as "tests/", by their path within it."""
        return files_under(self.files, folder)

    @cached_property
    def attributes(self) -> Mapping[str, str | tuple[str, ...]]:
        return dict(_attributes(self.config.metadata, ""))

    @cached_property
    def digest(self) -> str:
        lines = (f"{path}\0{file.executable}\0{digest(file.data)}\n" for path, file in self.files.items())
        return digest("".join(lines).encode(errors="surrogateescape"))

    @property
    def has_solution(self) -> bool:
        return "solution/solve.sh" in self.files

    @cached_property
    def image(self) -> Image:
        """How the built-in sandbox sets the machine up."""
        return image_for(self.config.environment, self.build, self.under("environment/"), "environment/")

    @cached_property
    def separate_verifier(self) -> SeparateVerifier | None:
        """How the built-in sandbox sets up the tests' own machine, if they have one."""
        return plan_verifier(self.config, self.files) if self.config.verifier.is_separate else None

    @cached_property
    def unsupported(self) -> str | None:
        """Why the built-in sandbox cannot run the task, or None if it can."""
        test_script = self.files.get("tests/test.sh")
        if test_script and not test_script.data.strip() and not self.config.verifier.is_separate:
            return f"The task {self.id} has an empty tests/test.sh, which gives no reward. Write its tests."
        needs = [*self.config.needs(), *needs_of_build(self.build, self.under("environment/"))]
        fix = "Run it through Harbor, with a [tasks.harbor] table, or leave it out."
        if needs:
            lacking = " and ".join(dict.fromkeys(needs))
            return f"The task {self.id} needs {lacking}, which the built-in sandbox does not offer. {fix}"
        try:
            _ = self.image, self.separate_verifier  # Planning them raises if they cannot be built.
        except InputError as error:
            return f"The task {self.id} cannot be built. {error} {fix}"
        return None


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


def _walk(folder: Path, top: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    """Every file below the folder. A link must stay inside `top`, and must not lead back to `parents`."""
    parents = (*parents, folder.resolve())
    for path in folder.iterdir():
        if path.name in _IGNORED_NAMES or (folder == top and path.name == ".git"):
            continue
        if path.is_symlink():
            target = Path(os.path.realpath(path))
            if not target.is_relative_to(top) or not os.path.exists(target) or target in parents:
                raise InputError(f"{path} is not a link to a file of the task. Put the file itself there.")
        if path.is_dir():
            yield from _walk(path, top, parents)
        elif path.is_file():
            yield path


def _check_size(count: int, size: int, place: str) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            f"{place}: a task holds at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes. Make it smaller."
        )


def _check_paths(files: Mapping[str, File], place: str) -> None:
    for path in files:
        if not is_plain_path(path) or any(str(parent) in files for parent in PurePosixPath(path).parents):
            raise InputError(f"{place}: {path[:80]!r} is not a plain relative path, such as tests/test.sh.")


def _required(files: Mapping[str, File], path: str, place: str) -> str:
    if path not in files:
        raise InputError(f"{place} has no {path}. Every task folder needs one.")
    return files[path].data.decode(errors="replace")


def _cleaned(files: Mapping[str, File], place: str) -> dict[str, File]:
    """The files in order, with the text and scripts among them as Linux tools expect them."""
    # A task may be about repairing Windows line ends, so scripts in environment/ are converted only if the
    # Dockerfile has such line ends too, which suggests that the whole task was saved on Windows.
    from_windows = DOCKERFILE in files and b"\r\n" in files[DOCKERFILE].data
    folders = ("tests/", "solution/", "environment/") if from_windows else ("tests/", "solution/")
    cleaned = {}
    for path, file in sorted(files.items()):
        data = file.data
        if path in ("task.toml", "instruction.md", DOCKERFILE):
            if len(data) > MAX_TEXT_BYTES:
                raise InputError(f"{place}/{path} is over {MAX_TEXT_BYTES:,} bytes. Make it smaller.")
            data = decode_text(data, f"{place}/{path}").encode()
        elif path.startswith(folders):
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


def _without_canary(text: str) -> str:
    """Removes, as Harbor does, the opening comment by which a benchmark can be spotted in training data."""
    lines = text.split("\n")
    for index, line in enumerate(map(str.strip, lines)):
        is_comment = line.startswith("#") or (line.startswith("<!--") and line.endswith("-->"))
        if not (is_comment and "canary" in line.lower()):
            return "\n".join(lines[index:]).strip()
    return ""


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
