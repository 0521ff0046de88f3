"""Building or pulling an image, once for each content."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from textwrap import indent

from filelock import AsyncFileLock

from selfgym.core.errors import Fault, InputError
from selfgym.core.files import read_tail
from selfgym.core.text import printable
from selfgym.machines.container import build_guard
from selfgym.machines.container.engine import Engine, last_words
from selfgym.machines.container.runtime import cache_folder
from selfgym.machines.files import File, digest_of, write_file
from selfgym.machines.scratch import scratch_folder

REPOSITORY = "localhost/selfgym-task"
_PULL_SECONDS = 3_600
_LOG_BYTES = 1_500
_known: dict[tuple[Engine, str], "Image"] = {}


class MissingImage(InputError):
    """The engine lacks a published image, and may not or cannot pull it."""


@dataclass(frozen=True)
class ImageSource:
    """Either a published image, or a folder with a Dockerfile."""

    published: str = ""
    context: Mapping[str, File] = field(default_factory=dict)
    bases: Sequence[tuple[str, str]] = ()  # These are the images that the Dockerfile names, with platforms.
    frontend: str = ""  # Docker runs this image, which a `# syntax=` line names, to read the Dockerfile.
    build_seconds: float = 600

    @cached_property
    def name(self) -> str:
        return self.published or f"{REPOSITORY}:{digest_of(self.context)[:32]}"


@dataclass(frozen=True)
class Image:
    id: str
    folder: str
    user: str
    variables: Mapping[str, str]
    entrypoint: Sequence[str]


async def provide_image(
    engine: Engine, source: ImageSource, *, pull: bool, look_again: bool = False
) -> Image:
    """Return the image, and build or pull it if the engine lacks it. Raise InputError if that fails."""
    key = (engine, source.name)
    if look_again or key not in _known:
        if source.published:
            _known[key] = await _pulled(engine, source.published, "", pull)
        else:
            _known[key] = await _inspect(engine, source.name) or await _built(engine, source, pull)
    return _known[key]


async def _inspect(engine: Engine, name: str) -> Image | None:
    done = await engine.run("image", "inspect", "--", name)
    if done.status:
        said = last_words(done.stderr)
        if any(
            words in said.lower() for words in ("no such image", "image not known", "failed to find image")
        ):
            return None
        raise Fault("sandbox", f"{engine.name} cannot look the image {printable(name)} up: {said}")
    [found, *_] = json.loads(done.stdout)
    config = found.get("Config") or {}
    assignments = (text.partition("=") for text in config.get("Env") or ())
    return Image(
        found["Id"],
        config.get("WorkingDir") or "/",
        config.get("User") or "",
        {name: value for name, _, value in assignments if name},
        config.get("Entrypoint") or (),
    )


async def _pulled(engine: Engine, name: str, platform: str, may_pull: bool) -> Image:
    if image := await _inspect(engine, name):
        return image
    whole = with_registry(name)
    if not may_pull:
        raise MissingImage(
            f"{engine.name} does not have the image {printable(name)}, and tasks.pull is false. "
            f'Get it with "{engine.name} pull {printable(whole)}", or set pull = true.'
        )
    options = [f"--platform={platform}"] if platform else []
    done = await engine.run("pull", "--quiet", *options, "--", whole, timeout=_PULL_SECONDS)
    if done.status == 0 and (image := await _inspect(engine, name)):
        return image
    raise MissingImage(f"{engine.name} cannot pull the image {printable(name)}: {last_words(done.stderr)}")


def with_registry(name: str) -> str:
    """Name the registry that Docker assumes, since Podman would ask for it or refuse."""
    first, slash, _ = name.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return name
    return f"docker.io/{name}" if slash else f"docker.io/library/{name}"


async def _built(engine: Engine, source: ImageSource, may_pull: bool) -> Image:
    # Another episode, or another run, may be building the same image.
    async with AsyncFileLock(cache_folder() / f"build-{source.name[-32:]}.lock", run_in_executor=False):
        if image := await _inspect(engine, source.name):
            return image
        for name, platform in source.bases:
            await _pulled(engine, name, platform, may_pull)
        if source.frontend and not engine.is_podman:
            await _pulled(engine, source.frontend, "", may_pull)
        with scratch_folder() as scratch:
            await asyncio.to_thread(_write_context, scratch / "context", source.context)
            status = await _build(engine, source, scratch / "context", scratch / "log")
            if status == 0 and (image := await _inspect(engine, source.name)):
                return image
            what = "failed" if status else f"took more than its build_timeout_sec of {source.build_seconds:g}"
            log = printable(read_tail(scratch / "log", _LOG_BYTES)).strip()
            raise InputError(f"Building its image {what}. The log ends:\n{indent(log, '    ')}")


def _write_context(folder: Path, files: Mapping[str, File]) -> None:
    for path, file in files.items():
        write_file(folder / path, file)
    for parent, _, _ in os.walk(folder):  # The image must not depend on this user's umask.
        os.chmod(parent, 0o755)


async def _build(engine: Engine, source: ImageSource, context: Path, log: Path) -> int | None:
    """Return the exit status, or None if time ran out."""
    # Docker's format keeps SHELL and HEALTHCHECK, which Podman's own drops.
    options = ["--format=docker", "--layers", "--pull-never"] if engine.is_podman else []
    command = [engine.program, "build", "--force-rm", *options, f"--tag={source.name}", str(context)]
    watched, held = os.pipe()
    guard = [sys.executable, "-I", "-S", build_guard.__file__, str(watched), str(int(engine.is_podman))]
    with open(watched, "rb"), open(held, "wb") as lifeline, log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *guard,
            *command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[watched],
            start_new_session=True,
        )
        try:
            return await asyncio.wait_for(process.wait(), source.build_seconds)
        except TimeoutError:
            return None
        finally:
            lifeline.close()
            await process.wait()
