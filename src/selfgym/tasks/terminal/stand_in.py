"""Turns a task's Dockerfile into a plan for the sandbox: files to write, commands to run and variables."""

import io
import posixpath
import tarfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from selfgym.core.errors import InputError
from selfgym.machines.files import File
from selfgym.machines.sandbox.layout import VARIABLES
from selfgym.tasks.terminal.config import MachineTable, with_defaults
from selfgym.tasks.terminal.dockerfile import (
    MAX_VALUE,
    Instruction,
    assignments,
    expand,
    expand_heredoc,
    split,
    split_first_word,
)

# The host's folders are read-only in the sandbox. Each list after the first has exceptions to the one before.
_READ_ONLY = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/proc/", "/dev/", "/etc/ssl/")
_WRITABLE = ("/usr/src/", "/usr/local/")
_READ_ONLY_AGAIN = ("/usr/local/lib/", "/usr/local/share/")


@dataclass(frozen=True)
class CopyStep:
    line: int
    target: str
    files: Mapping[str, File]  # The keys are paths below the target.
    single: bool = False  # If so, the one file takes the target's name, unless the target is a folder.


@dataclass(frozen=True)
class RunStep:
    line: int
    command: Sequence[str]
    folder: str
    variables: Mapping[str, str]
    stdin: bytes = b""


@dataclass
class StandIn:
    """The host's system stands in for the base image, and these steps make the rest."""

    base: str = ""
    folder: str = "/"
    variables: dict[str, str] = field(default_factory=lambda: dict(VARIABLES))
    steps: list[CopyStep | RunStep] = field(default_factory=list)
    entrypoint: Sequence[str] = ()


def plan_stand_in(
    machine: MachineTable, instructions: Sequence[Instruction], context: Mapping[str, File], folder: str
) -> StandIn:
    """Plan a machine's set-up. Raise InputError for an instruction that the sandbox cannot follow.

    `context` holds the files of `folder`, which is the one with the Dockerfile, such as "environment/".
    """
    planner = _Planner(_not_ignored(context), folder)
    for instruction in instructions:
        try:
            planner.follow(instruction)
            if sum(len(name) + len(value) for name, value in planner.variables.items()) > MAX_VALUE:
                raise InputError(f"the variables grow to more than {MAX_VALUE:,} characters.")
        except InputError as error:
            raise InputError(f"in line {instruction.line} of {folder}Dockerfile, {error}") from None
    image = planner.image
    image.base = machine.docker_image or image.base
    image.variables |= with_defaults(machine.env)
    if machine.workdir and machine.workdir != image.folder:
        image.folder = _writable(machine.workdir)
        image.steps.append(RunStep(0, ["make_folders", image.folder], "/", image.variables))
    return image


class _Planner:
    def __init__(self, context: Mapping[str, File], context_folder: str) -> None:
        self.context = context
        self.context_folder = context_folder
        self.image = StandIn()
        self.arguments: dict[str, str] = {}
        self.shell = ["/bin/sh", "-c"]

    @property
    def variables(self) -> dict[str, str]:
        """Everything that ARG and ENV have set so far."""
        return self.arguments | self.image.variables

    def follow(self, step: Instruction) -> None:
        match step.keyword:
            case "FROM":
                self.image.base = expand(split(step.text)[0], self.variables)
            case "ARG":
                self.arguments |= assignments(step.text, self.variables)
            case "ENV":
                name, value = split_first_word(step.text)
                pairs = (
                    assignments(step.text, self.variables)
                    if "=" in name
                    else {name: expand(value, self.variables)}
                )
                self.image.variables |= pairs
            case "WORKDIR":
                self.image.folder = _writable(self.absolute(expand(step.text, self.variables)))
                self.run(step, ["make_folders", self.image.folder])
            case "SHELL":
                self.shell = step.exec_form or self.shell
            case "ENTRYPOINT":
                self.image.entrypoint = step.exec_form or [*self.shell, step.text]
            case "RUN":
                self.run(step, step.exec_form or self.script(step))
            case "COPY" | "ADD":
                self.copy(step)

    def absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.image.folder, path)).lstrip("/")

    def run(self, step: Instruction, command: Sequence[str], stdin: bytes = b"") -> None:
        self.image.steps.append(RunStep(step.line, command, self.image.folder, self.variables, stdin))

    def script(self, step: Instruction) -> list[str]:
        """The command for a RUN that is written as shell text, perhaps with here-documents."""
        if step.heredocs and step.text == step.heredocs[0].marker:
            body = step.heredocs[0].body
            if not body.startswith("#!"):
                return [*self.shell, body]
            # A here-document that names its own interpreter has to be run as a file.
            as_file = 'f=$(mktemp); printf %s "$1" >"$f"; chmod +x "$f"; "$f"; s=$?; rm "$f"; exit $s'
            return ["/bin/sh", "-c", as_file, "sh", body]
        return [*self.shell, step.text + "\n" + "".join(f"{doc.body}{doc.name}\n" for doc in step.heredocs)]

    def copy(self, step: Instruction) -> None:
        *sources, written = step.exec_form or split(step.text)
        written = expand(written, self.variables)
        target = _writable(self.absolute(written))
        if not sources:
            raise InputError(f"{step.keyword} needs a source and a target.")
        if "from" in step.flags or any("://" in source for source in sources):
            raise InputError(f"{step.keyword} takes files from outside the task.")
        for source in sources:
            files, is_file = self.select(step, source)
            if mode := step.flags.get("chmod"):
                owner_digit = mode[-3:-2]
                executable = "x" in mode or owner_digit in ("1", "3", "5", "7")
                files = {path: File(file.data, executable) for path, file in files.items()}
            first = next(iter(files.values())).data
            if step.keyword == "ADD" and is_file and (option := _tar_option(first)):
                unpack = ["/bin/sh", "-c", f'mkdir -p "$1" && tar -x{option}f - -C "$1"', "sh", target]
                self.run(step, unpack, first)
            else:
                names_a_folder = written.endswith(("/", "/.")) or written == "."
                single = is_file and len(sources) == 1 and not names_a_folder
                self.image.steps.append(CopyStep(step.line, target, files, single))

    def select(self, step: Instruction, source: str) -> tuple[dict[str, File], bool]:
        """What a source puts below the target, and whether it names just one file."""
        for heredoc in step.heredocs:
            if heredoc.marker == source:
                return {heredoc.name: File(expand_heredoc(heredoc, self.variables).encode())}, True
        pattern = _parts(expand(source, self.variables))
        files = {}
        in_folder = False
        for path, file in self.context.items():
            parts = path.split("/")
            if len(parts) >= len(pattern) and all(map(fnmatchcase, parts, pattern)):
                below_match = parts[len(pattern) :]
                if below_match:  # The source is a folder, whose contents are copied without its own name.
                    in_folder = True
                    files["/".join(below_match)] = file
                else:
                    files[parts[-1]] = file
        if not files:
            raise InputError(f"there is no file {source[:200]} in {self.context_folder}.")
        return files, len(files) == 1 and not in_folder


def _writable(path: str) -> str:
    folder = f"{path}/"
    if folder.startswith(_READ_ONLY_AGAIN) or (
        folder.startswith(_READ_ONLY) and not folder.startswith(_WRITABLE)
    ):
        raise InputError(f"{path[:200]} is read-only in the built-in sandbox.")
    return path


def _parts(path: str) -> list[str]:
    return [part for part in posixpath.normpath(f"/{path}").split("/") if part]


def _tar_option(data: bytes) -> str | None:
    """The option of tar for an archive's compression, or a harmless "p". None if it is not an archive."""
    try:
        if not tarfile.is_tarfile(io.BytesIO(data)):
            return None
    except (EOFError, zlib.error):  # It is compressed, and damaged.
        return None
    return {b"\x1f\x8b": "z", b"BZ": "j", b"\xfd7": "J"}.get(data[:2], "p")


def _not_ignored(context: Mapping[str, File]) -> dict[str, File]:
    """The files that .dockerignore does not leave out. The last rule that matches a file decides."""
    lines = context.get(".dockerignore", File(b"")).data.decode("utf-8-sig", errors="replace").splitlines()
    patterns = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    rules = [(pattern.startswith("!"), _parts(pattern.lstrip("!"))) for pattern in patterns]

    def is_kept(path: str) -> bool:
        return next((kept for kept, rule in reversed(rules) if _covers(rule, path.split("/"))), True)

    return {path: file for path, file in context.items() if is_kept(path)}


def _covers(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the pattern, in which ** is any number of folders, matches the path or a folder above it."""
    reached = {0}  # Each is a number of the path's parts that the pattern so far can have matched.
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)}
        if not reached:
            return False
    return bool(pattern)
