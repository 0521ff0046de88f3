"""Tests that run on a machine of their own, which gets only the task's artifacts from the agent's machine.

This is Harbor's `environment_mode = "separate"`, the default of `harbor init`.
"""

import io
import posixpath
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfgym.core.errors import InputError
from selfgym.core.settings import validate
from selfgym.machines.files import File, files_under, is_plain_path
from selfgym.machines.runner import TRANSFER_SECONDS, Runner
from selfgym.tasks.terminal import dockerfile
from selfgym.tasks.terminal.config import Artifact, CollectCommand, Machine, TaskConfig, is_root
from selfgym.tasks.terminal.image import Image, image_for, needs_of_build
from selfgym.tasks.terminal.packages import lend_packages

TESTS_DOCKERFILE = "tests/Dockerfile"
MAX_ARTIFACT_BYTES = 200_000_000
_ALWAYS_COPIED = "/logs/artifacts"


@dataclass(frozen=True)
class SeparateVerifier:
    machine: Machine
    image: Image
    image_has_tests: bool  # If not, /tests must be copied in, as for an ordinary task.
    # These run on the agent's machine before its artifacts are copied.
    collect_commands: Sequence[CollectCommand]
    artifacts: Sequence[Artifact]


def plan_verifier(config: TaskConfig, files: Mapping[str, File]) -> SeparateVerifier:
    """Work out the tests' machine from a task's files. Raise InputError if the sandbox cannot build it."""
    machine = config.environment
    if config.verifier.environment is not None:
        machine = validate(Machine, config.verifier.environment, "task.toml, [verifier.environment]")
    commands = [validate(CollectCommand, item, "task.toml, collect") for item in config.verifier.collect]
    artifacts = [Artifact(source=_ALWAYS_COPIED)]
    for item in config.artifacts:
        table = {"source": item} if isinstance(item, str) else item
        artifacts.append(validate(Artifact, table, "task.toml, artifacts"))

    has_dockerfile = TESTS_DOCKERFILE in files
    folder = "tests/" if has_dockerfile else "environment/"
    context = files_under(files, folder)
    text = context.get("Dockerfile", File(b"")).data.decode("utf-8-sig", errors="replace")
    build = dockerfile.parse(text.replace("\r\n", "\n"), f"{folder}Dockerfile")

    needs = [*machine.needs(), *needs_of_build(build, context)]
    if not all(is_root(command.user) for command in commands):
        needs.append("a user other than root")
    if not has_dockerfile and "tests/test.sh" not in files:
        needs.append("an image that holds them")
    if needs:
        raise InputError(f"Its tests need {' and '.join(needs)}, which the built-in sandbox does not offer.")
    image = image_for(machine, build, context, folder)
    lend_packages(image)
    return SeparateVerifier(machine, image, has_dockerfile, commands, artifacts)


async def copy_artifact(artifact: Artifact, folder: str, source: Runner, target: Runner) -> str:
    """Copy a file or folder to the same path on the tests' machine. Return a note if it was left out.

    A relative path starts in `folder`. An artifact that the agent did not make is simply absent.
    """
    path = posixpath.normpath(posixpath.join(folder, artifact.source)).lstrip("/")
    excluded = [f"--exclude={pattern}" for pattern in artifact.exclude]
    command = [
        "tar",
        "-C",
        "/",
        "--hard-dereference",
        "--ignore-failed-read",
        *excluded,
        "-cf",
        "-",
        "--",
        path,
    ]
    packed = await source.run(command, timeout=TRANSFER_SECONDS, max_output=MAX_ARTIFACT_BYTES)
    if len(packed.stdout) > MAX_ARTIFACT_BYTES:
        return f"The artifact /{path} is over {MAX_ARTIFACT_BYTES:,} bytes, and the tests did not get it."
    try:
        archive = _without_unsafe_entries(packed.stdout)
    except tarfile.TarError:
        return f"The artifact /{path} could not be read, and the tests did not get it."
    # As in Harbor, it replaces whatever the tests' image has at that path.
    if archive is not None:
        script = 'rm -rf -- "/$1"; tar -C / -xof -'
        await target.run_checked("bash", "-c", script, "bash", path, stdin=archive)
    return ""


def _without_unsafe_entries(data: bytes) -> bytes | None:
    """Keep files, folders and links that lead downwards. Any other link could point at the tests' answers.

    Return None if nothing is left.
    """
    buffer = io.BytesIO()
    kept = 0
    with (
        tarfile.open(fileobj=io.BytesIO(data), mode="r:") as source,
        tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as target,
    ):
        for entry in source:
            is_inner_link = kept > 0 and entry.issym() and is_plain_path(entry.linkname.removeprefix("./"))
            if entry.isfile():
                target.addfile(entry, source.extractfile(entry))
            elif entry.isdir() or is_inner_link:
                target.addfile(entry)
            else:
                continue
            kept += 1
    return buffer.getvalue() if kept else None
