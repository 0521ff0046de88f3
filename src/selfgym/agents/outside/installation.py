"""Finding an outside agent's program and files on this machine, and what its sandbox must show of them."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from selfgym.agents.outside.config import AgentConfig
from selfgym.agents.outside.presets import PRESETS, Preset
from selfgym.agents.outside.private import LIBRARIES, survey
from selfgym.core.errors import InputError
from selfgym.core.files import find_path
from selfgym.core.seeds import digest, digest_of_file
from selfgym.machines.sandbox.layout import is_system_path
from selfgym.machines.system import SYSTEM_PATH
from selfgym.store.schema import DATABASE

_NOT_CODE = {".git", "__pycache__"}


class Installation:
    def __init__(self, config: AgentConfig, folder: Path, place: str, private: Mapping[Path, str]) -> None:
        """`private` has the real paths that the agent must not read, each with what it holds."""
        self.private = private
        self._config = config
        self._place = place
        self._resolved: dict[tuple[str, ...], list[str]] = {}
        self.folder = Path(os.path.abspath(folder))
        self.own_mounts = [Path(os.path.abspath(find_path(self.folder, name))) for name in config.mounts]

    @cached_property
    def preset_program(self) -> Path | None:
        """A preset's program may be in the mounts, in the project's own node_modules, or on the PATH."""
        if self._config.preset is None or self._config.command is not None:
            return None
        preset = PRESETS[self._config.preset]
        folders = [*self._program_folders(self.own_mounts), self.folder / "node_modules/.bin"]
        found = find_preset_program(preset, folders)
        if found is None:
            raise InputError(
                f'{self._place}: there is no program "{preset.command[0]}". Run: {preset.install}'
            )
        return Path(found).resolve()

    @cached_property
    def helpers(self) -> dict[str, Path]:
        """The other programs that a preset needs, by their names."""
        wanted = PRESETS[self._config.preset or ""].helpers if self.preset_program else {}
        found = {name: shutil.which(name) for name in wanted}
        if absent := [wanted[name] for name, path in found.items() if path is None]:
            raise InputError(
                f"{self._place}: {self._config.preset} needs {' and '.join(absent)}. Run: sudo apt install "
                f"{' '.join(absent)} (or the same with dnf, pacman or brew)."
            )
        return {name: Path(path).resolve() for name, path in found.items() if path}

    @cached_property
    def _programs_mounts(self) -> list[Path]:
        """The user's mounts, and a preset's files."""
        for name, path in zip(self._config.mounts, self.own_mounts, strict=True):
            if not path.exists():
                raise InputError(
                    f'{self._place}: mounts: there is no "{name}". Paths are relative to the experiment file.'
                )
        mounts = list(self.own_mounts)
        if self.preset_program:
            mounts += [*needed_by(self.preset_program), *self.helpers.values()]
        return mounts

    @cached_property
    def pythons(self) -> list[Path]:
        """The installations of Python that are mounted only because a virtual environment needs them."""
        found = [base for mount in self._programs_mounts for base in _python_behind(mount)]
        return [base for base in found if base not in self._programs_mounts]

    @property
    def _all_mounts(self) -> list[Path]:
        return [*self._programs_mounts, *self.pythons]

    @cached_property
    def mounts(self) -> list[Path]:
        """What the sandbox must show beyond the system. None of these lies within another."""
        wanted = {path for path in self._all_mounts if not is_system_path(path)}
        return sorted(path for path in wanted if wanted.isdisjoint(path.parents))

    @cached_property
    def search_path(self) -> str:
        """The start of the agent's PATH. A mounted environment comes first, as if it had been activated."""
        host = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
        if self._config.isolation == "sandbox":
            host = [folder for folder in host if self.holds(folder)]
        return _joined([*self._program_folders(self._all_mounts), *host])

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(mount) for mount in self._all_mounts)

    def resolved(self, words: Sequence[str]) -> list[str]:
        """The command with whole paths, since a terminal task's agent starts in the task's own folder."""
        if tuple(words) not in self._resolved:
            self._resolved[tuple(words)] = self._resolve(words)
        return list(self._resolved[tuple(words)])

    def _resolve(self, words: Sequence[str]) -> list[str]:
        program, *arguments = map(self._whole_path, words)
        if self.preset_program and words == PRESETS[self._config.preset or ""].command:
            return [str(self.preset_program), *arguments]
        searched = _joined(filter(None, [self.search_path, SYSTEM_PATH]))
        found = shutil.which(str(self.folder / program) if os.sep in program else program, path=searched)
        if found is None:
            elsewhere = shutil.which(program)
            fix = (
                f"Add the folder that {elsewhere} is installed in to mounts"
                if elsewhere
                else "Check its path"
            )
            raise InputError(f'{self._place}: the agent has no program "{words[0]}" that can be run. {fix}.')
        self._require_mounted(Path(found), words[0])
        return [found, *arguments]

    def _whole_path(self, word: str) -> str:
        """A word counts as a path if it names a file, and has a slash or a dot as "-m agent" has not."""
        path = Path(os.path.abspath(self.folder / word))
        if not re.search(r"[./]", word) or not os.path.isfile(path):
            return word
        if not os.path.isabs(word):
            self._require_mounted(path, word)
        return str(path)

    def _require_mounted(self, path: Path, word: str) -> None:
        if self._config.isolation == "sandbox" and not (self.holds(path) or is_system_path(path)):
            raise InputError(
                f'{self._place}: the agent could not read "{word}". Add it, or its folder, to mounts.'
            )

    def require_outside(self, private: Iterable[Path], what: str) -> None:
        """Refuses a mount or a first home that lies within one of these paths, and so cannot be hidden."""
        shown = [*self.mounts, *self.own_mounts] if self._config.isolation == "sandbox" else []
        if self._config.home:
            shown.append(find_path(self.folder, self._config.home))
        for secret in map(Path.resolve, private):
            for path in shown:
                if path.resolve().is_relative_to(secret):
                    raise InputError(
                        f"{self._place}: the agent could read {what} in {secret}, since it is given {path}. "
                        "Move one of them, or mount only the agent's own files."
                    )

    def require_no_run(self) -> None:
        runs = [mount for mount in self.own_mounts if (mount / DATABASE).exists()]
        self.require_outside(runs, "an earlier run")

    @cached_property
    def surveyed(self) -> dict[Path, str]:
        """The files in the user's mounts, libraries aside. What is private says what it holds."""
        mounts = map(Path.resolve, self.own_mounts)
        return dict(entry for mount in mounts for entry in survey(mount, self.private, is_mount=True))

    @cached_property
    def hidden(self) -> dict[Path, str]:
        """The real paths to hide in the mounts. A file of credentials that is a mount itself is meant."""
        real = [mount.resolve() for mount in self.mounts]
        found = {Path(os.path.realpath(path)): reason for path, reason in self.surveyed.items() if reason}
        return {
            path: reason
            for path, reason in sorted({**found, **self.private}.items())
            if path not in map(Path.resolve, self.own_mounts) and any(mount in path.parents for mount in real)
        }

    def code_digest(self, but: str = "") -> str:
        """A hash of the mounts, the program and its preset, less what is hidden and the path `but`.

        Of libraries it takes only the size.
        """
        left_out = {*self.hidden, *([(self.folder / but).resolve()] if but else [])}
        roots = list(self.own_mounts)
        roots += [self.preset_program] if self.preset_program else []
        for words in (self._config.command, self._config.reflect):
            named = [self.folder / word for word in words or ()]
            roots += [path for path in named if os.path.isfile(path) and not self.holds(path)]
        lines = [line for root in roots for line in _described(root, left_out)]
        lines += [repr(PRESETS[self._config.preset])] if self._config.preset else []
        return digest("".join(lines).encode(errors="replace"))

    def _program_folders(self, mounts: Iterable[Path]) -> list[Path]:
        folders = (mount / name for mount in mounts for name in ("bin", ".bin", "node_modules/.bin"))
        return [folder for folder in folders if folder.is_dir()]


def find_preset_program(preset: Preset, first_folders: Sequence[Path]) -> str | None:
    return shutil.which(preset.command[0], path=_joined([*first_folders, *os.get_exec_path()]))


def _joined(folders: Iterable[Path | str]) -> str:
    return os.pathsep.join(dict.fromkeys(map(str, folders)))


def needed_by(program: Path) -> list[Path]:
    """The folder that an installed program came in, and Node.js if it is a script of npm's."""
    packages = [folder for folder in program.parents if folder.name == "node_modules"]
    if packages:
        node = shutil.which("node")
        prefix = Path(node).resolve().parents[1] if node else Path("/usr")
        return [packages[-1]] if prefix == Path("/usr") else [packages[-1], prefix]
    environment = program.parent.parent
    is_python = (
        program.name.startswith("python") and program.parent.name == "bin" and not is_system_path(program)
    )
    return [environment if is_python or (environment / "pyvenv.cfg").exists() else program]


def _python_behind(environment: Path) -> list[Path]:
    """The installations that a virtual environment's link to its Python leads through."""
    found: list[Path] = []
    python = environment / "bin/python"
    if (environment / "pyvenv.cfg").exists() and python.exists():
        while python.is_symlink():
            python = Path(os.path.abspath(python.parent / python.readlink()))
            found.append(python.parent.parent)
    return [prefix for prefix in found if prefix not in (Path("/"), Path("/usr"))]


def _described(root: Path, left_out: set[Path]) -> Iterator[str]:
    root = root.resolve()
    if not left_out.isdisjoint([root, *root.parents]):
        return
    if root.is_file():
        yield from _line_of(str(root), ".", not LIBRARIES.isdisjoint(root.parts))
    # Paths are handled as text, since an environment has tens of thousands of files.
    skipped = set(map(str, left_out))
    for parent, folders, names in os.walk(root):
        whole, within = os.path.join(parent, ""), os.path.join(parent, "")[len(os.path.join(root, "")) :]
        folders[:] = [name for name in sorted(set(folders) - _NOT_CODE) if whole + name not in skipped]
        is_library = not LIBRARIES.isdisjoint(parent.split(os.sep))
        for name in sorted(names):
            if whole + name not in skipped:
                yield from _line_of(whole + name, within + name, is_library or name in LIBRARIES)


def _line_of(path: str, name: str, is_library: bool) -> Iterator[str]:
    """What is not a file, or is a link that leads nowhere, has none."""
    try:
        status = os.stat(path)
    except OSError:
        return
    if stat.S_ISREG(status.st_mode):
        is_read = not is_library and os.access(path, os.R_OK)
        yield f"{name} {digest_of_file(Path(path)) if is_read else status.st_size}\n"
