"""The MCP servers of `[tasks] mcp`. Each runs in a sandbox of its own, as an outside agent does."""

import shutil
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from selfgym.agents.base import Agent, Attempt, Calls
from selfgym.agents.outside.config import AgentConfig
from selfgym.agents.outside.installation import needed_by
from selfgym.agents.outside.places import Places
from selfgym.agents.outside.setup import AgentSetup
from selfgym.core.environment import Environment, Opening
from selfgym.core.errors import Fault, InputError, missing_extra
from selfgym.core.plugins import is_installed
from selfgym.core.snapshot import Snapshot
from selfgym.core.tools import Toolbox, owners_of
from selfgym.machines.sandbox import layout
from selfgym.tasks.config import McpServer

PrivatePaths = Callable[[AgentConfig], Mapping[Path, str]]


class McpServers:
    def __init__(self, configs: Sequence[McpServer], folder: Path, place: str, private: PrivatePaths) -> None:
        self._place = f"{place}, tasks.mcp"
        self._servers = [_SandboxedServer(config, folder, self._place, private) for config in configs]

    def require_programs(self) -> None:
        if not is_installed("mcp"):
            raise missing_extra("mcp", f"{self._place}: an MCP server")
        for server in self._servers:
            server.setup.require_programs()

    async def open(self, stack: AsyncExitStack, out: Path) -> None:
        """Starts each server once, so that one that does not work costs nothing."""
        for server in self._servers:
            stack.callback(server.places.close)
            await server.places.open(out)
        try:
            async with self.started() as toolboxes:
                owners_of(toolboxes)
        except Fault as fault:
            fix = "It has no network, and sees only its program, the files in its command and its mounts."
            raise InputError(f"{self._place}: {fault.message}\n{fix}") from None

    @asynccontextmanager
    async def started(self) -> AsyncIterator[list[Toolbox]]:
        async with AsyncExitStack() as stack:
            yield [await stack.enter_async_context(server.started()) for server in self._servers]

    def lent_to(self, agent: Agent) -> Agent:
        return _WithServers(agent, self)


class _SandboxedServer:
    def __init__(self, config: McpServer, folder: Path, place: str, private: PrivatePaths) -> None:
        self._config = config
        mounts = (
            *config.mounts,
            *(str(path) for path in _named_by(config.command, folder) if not layout.is_system_path(path)),
        )
        program = AgentConfig(command=config.command, mounts=mounts, env=config.env, network=config.network)
        self.setup = AgentSetup(program, folder, place, private(program))
        self.places = Places(self.setup)

    @asynccontextmanager
    async def started(self) -> AsyncIterator[Toolbox]:
        from selfgym.tasks.mcp.client import Server, open_toolbox
        from selfgym.tasks.mcp.programs import ServerProgram

        config, installation = self._config, self.setup.installation
        async with self.places.new(Snapshot()) as place:
            path = ":".join(filter(None, [installation.search_path, layout.VARIABLES["PATH"]]))
            variables = {**layout.VARIABLES, "PATH": path, "HOME": place.machine.home, **config.env}
            command = installation.resolved(config.command)
            program = ServerProgram(
                partial(place.machine.start, command, folder=place.folder, variables=variables)
            )
            name = self.setup.censor(" ".join(config.command))[:80]
            server = Server(name, program.connect, config.timeout, program.last_words, self.setup.censor)
            async with open_toolbox(server) as toolbox:
                yield toolbox


def _named_by(command: Sequence[str], folder: Path) -> list[Path]:
    """What the program was installed with, and the files among its arguments."""
    name, *arguments = command
    files = [folder / word for word in arguments if len(word) < 255 and (folder / word).is_file()]
    found = shutil.which(str(folder / name) if "/" in name else name)
    if found is None:
        return files
    program = Path(found).absolute()
    is_in_environment = (program.parent.parent / "pyvenv.cfg").exists()
    return [*needed_by(program if is_in_environment else program.resolve()), *files]


@dataclass(frozen=True)
class _WithServers(Agent):
    agent: Agent
    servers: McpServers

    def preparing(self, environment: Environment, snapshot: Snapshot) -> AbstractContextManager[None]:
        return self.agent.preparing(environment, snapshot)

    async def play(
        self, environment: Environment, opening: Opening, snapshot: Snapshot, calls: Calls
    ) -> Attempt:
        async with self.servers.started() as toolboxes:
            opening = replace(opening, lent=(*opening.lent, *toolboxes))
            return await self.agent.play(environment, opening, snapshot, calls)
