"""What a terminal task needs that the built-in sandbox lacks, or that only Harbor offers."""

import re
from collections.abc import Iterator, Mapping

from selfgym.core.errors import InputError
from selfgym.core.text import printable
from selfgym.machines.files import File
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import is_root, required_host_variables
from selfgym.tasks.terminal.dockerfile import Instruction
from selfgym.tasks.terminal.task import TerminalTask

_COMPOSE = re.compile(r"(docker-)?compose\.ya?ml")
_PLAIN_IMAGE = re.compile(r"(?:docker\.io/)?(?:library/)?(?:debian|ubuntu|python)(?:[:@](?!.*alpine).+)?")
_REMOTE_ADDRESS = r"https?://(?!localhost\b|127\.|0\.0\.0\.0|\[::1\]|\$)"
_DOWNLOAD = re.compile(
    r"\b(?:apt|apt-get|dnf|yum|apk|conda|mamba|gem|cargo)\s+(?:-\S+\s+)*(?:install|update|add)\b"
    r"|\bpip3?\s+install\b(?!.*--no-index)"
    r"|\buvx\b|\buv\s+(?:add|sync|tool\s+install)\b"
    r"|\b(?:npm|pnpm|yarn)\s+(?:install|ci|add)\b"
    r"|\bgo\s+(?:get|install|mod\s+download)\b"
    rf"|\b(?:curl|wget|git\s+clone)\b.{{0,200}}?{_REMOTE_ADDRESS}"
)
_MOST_SHOWN = 80


def needs_of_harbor(task: TerminalTask) -> Iterator[str]:
    """Name what neither the sandbox nor selfgym's containers offer."""
    for blueprint in task.blueprints:
        table = blueprint.table
        if any(_COMPOSE.fullmatch(path) for path in blueprint.context):
            yield "Docker Compose"
        if table.gpus or table.tpu:
            yield "a GPU or TPU"
        if table.os.lower() != "linux":
            yield f"the operating system {table.os}"
        if not all(server.is_program or server.is_plain_http for server in table.mcp_servers):
            yield "an MCP server with SSE or HTTPS"
        yield from required_host_variables(table.env)
    for stage in task.stages:
        yield from required_host_variables(stage.verifier.env)


def network_needs_of_harbor(task: TerminalTask) -> Iterator[str]:
    """A container's network is either open or absent, for as long as it runs."""
    modes = [set(task.network_modes(blueprint)) for blueprint in task.blueprints]
    if any("allowlist" in found for found in modes):
        yield "a list of allowed hosts"
    elif any(len(found) > 1 for found in modes):
        yield "a network that changes between the agent and the tests"


def needs_of_container(task: TerminalTask) -> Iterator[str]:
    """Quote each line that the sandbox cannot follow, as far as that shows without trying."""
    for blueprint in task.blueprints:
        yield from _needs_of_image(blueprint)
    for stage in task.stages:
        collecting = stage.separate_verifier.collect_commands if stage.separate_verifier else ()
        for user in (stage.agent.user, stage.verifier.user, *(command.user for command in collecting)):
            if not is_root(user):
                yield _says("task.toml", f"user = '{user}'")


def needs_of_network(task: TerminalTask) -> Iterator[str]:
    """Quote each line by which an episode seems to need the network."""
    for stage in task.stages:
        yield from downloads(stage.tests, "tests/")
        yield from downloads(stage.solution, "solution/")
    tables = [blueprint.table for blueprint in task.blueprints]
    phases = [table for stage in task.stages for table in (stage.agent, stage.verifier)]
    for table in (*tables, *phases):
        if table.network_mode in ("public", "allowlist"):
            yield _says("task.toml", f"network_mode = '{table.network_mode}'")
    if any(table.allow_internet and not table.network_mode for table in tables):
        yield _says("task.toml", "allow_internet = true")


def downloads(files: Mapping[str, File], folder: str) -> Iterator[str]:
    """Quote each command in these shell scripts that downloads something."""
    for path, file in files.items():
        if path.endswith(".sh"):
            for line in file.data.decode(errors="replace").replace("\\\n", " ").splitlines():
                if not line.lstrip().startswith("#") and _DOWNLOAD.search(line):
                    yield _says(folder + path, line)


def downloads_of_build(blueprint: Blueprint) -> Iterator[str]:
    for step in blueprint.instructions:
        if step.keyword == "RUN" and _DOWNLOAD.search(step.text):
            yield _quoted(blueprint, step)


def _needs_of_image(blueprint: Blueprint) -> Iterator[str]:
    published = blueprint.table.docker_image
    if published and (blueprint.instructions or not _PLAIN_IMAGE.fullmatch(published)):
        yield _says("task.toml", f"docker_image = '{published}'")
    for step, name, _ in blueprint.named_images():
        if step.keyword != "FROM" or not _PLAIN_IMAGE.fullmatch(name):
            yield _quoted(blueprint, step)
    first_stage = next((step for step in blueprint.instructions if step.keyword == "FROM"), None)
    for step in blueprint.instructions:
        is_another_stage = step.keyword == "FROM" and (step is not first_stage or step.text == "scratch")
        if is_another_stage or (step.keyword == "USER" and not is_root(step.text)):
            yield _quoted(blueprint, step)
    try:
        _ = blueprint.stand_in
    except InputError as error:
        yield str(error).rstrip(".")


def _quoted(blueprint: Blueprint, step: Instruction) -> str:
    flags = [f"--{name}={value}" for name, value in step.flags.items()]
    return _says(
        f"line {step.line} of {blueprint.folder}Dockerfile", " ".join([step.keyword, *flags, step.text])
    )


def _says(place: str, line: str) -> str:
    return printable(f'{place} says "{" ".join(line.split())[:_MOST_SHOWN]}"')
