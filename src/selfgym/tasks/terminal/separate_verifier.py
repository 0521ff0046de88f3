"""Tests that run on a machine of their own, which gets only the task's artifacts from the agent's machine.

This is Harbor's `environment_mode = "separate"`, the default of `harbor init`.
"""

import io
import posixpath
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from selfgym.core.settings import validate
from selfgym.machines.files import File, is_plain_path
from selfgym.machines.runner import TRANSFER_SECONDS, Runner
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import Artifact, CollectCommand, MachineTable, StepTable, TaskConfig

MAX_ARTIFACT_BYTES = 200_000_000
_ALWAYS_COPIED = "/logs/artifacts"


@dataclass(frozen=True)
class SeparateVerifier:
    blueprint: Blueprint
    image_has_tests: bool  # If not, /tests must be copied in, as for an ordinary task.
    # These run on the agent's machine before its artifacts are copied.
    collect_commands: Sequence[CollectCommand]
    artifacts: Sequence[Artifact]


def plan_verifier(
    config: TaskConfig, step: StepTable, files: Mapping[str, File], own: Blueprint, place: str
) -> SeparateVerifier:
    """Work out the tests' machine from a task's files, as Harbor does. `own` is the agent's machine."""
    toml = f"{place}/task.toml"
    commands = [
        validate(CollectCommand, item, f"{toml}, collect")
        for item in (*config.verifier.collect, *step.verifier.collect)
    ]
    artifacts = [
        validate(Artifact, {"source": item} if isinstance(item, str) else item, f"{toml}, artifacts")
        for item in (_ALWAYS_COPIED, *config.artifacts, *step.artifacts)
    ]
    tables = {
        folder: None if found is None else validate(MachineTable, found, f"{toml}, [verifier.environment]")
        for folder, found in (
            (f"steps/{step.name}/tests/", step.verifier.environment),
            ("tests/", config.verifier.environment),
        )
    }
    table = next(filter(None, tables.values()), own.table)
    for folder, given in tables.items():
        published = given.docker_image if given else None
        if published or f"{folder}Dockerfile" in files:
            with_image = table.model_copy(update={"docker_image": published})
            return SeparateVerifier(
                Blueprint.read(with_image, files, folder, place), True, commands, artifacts
            )
    with_image = table.model_copy(update={"docker_image": own.table.docker_image})
    return SeparateVerifier(replace(own, table=with_image), False, commands, artifacts)


async def has_gnu_tar(runner: Runner) -> bool:
    """Without it, no artifact could be copied, and every attempt would score 0."""
    return b"GNU tar" in (await runner.run(["tar", "--version"], timeout=TRANSFER_SECONDS)).stdout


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
        archive = _without_unsafe_entries(packed.stdout, path)
    except tarfile.TarError:
        return f"The artifact /{path} could not be read, and the tests did not get it."
    # As in Harbor, it replaces whatever the tests' image has at that path.
    if archive is not None:
        script = 'rm -rf -- "/$1"; tar -C / -xof -'
        await target.run_checked("bash", "-c", script, "bash", path, stdin=archive)
    return ""


def _without_unsafe_entries(data: bytes, path: str) -> bytes | None:
    """Keep files, folders and links that lead downwards. Any other link could point at the tests' answers.

    The agent may have replaced the tar that made the archive, so only what lies within `path` is kept. Return
    None if nothing is left.
    """
    buffer = io.BytesIO()
    kept = 0
    with (
        tarfile.open(fileobj=io.BytesIO(data), mode="r:") as source,
        tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as target,
    ):
        for entry in source:
            is_below = entry.name.startswith(f"{path}/") and is_plain_path(entry.name)
            if not (is_below or entry.name == path) or entry.issparse():
                continue
            is_inner_link = is_below and entry.issym() and is_plain_path(entry.linkname.removeprefix("./"))
            if entry.isfile():
                target.addfile(entry, source.extractfile(entry))
            elif entry.isdir() or is_inner_link:
                target.addfile(entry)
            else:
                continue
            kept += 1
    return buffer.getvalue() if kept else None
