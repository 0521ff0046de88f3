"""What an episode needs of its machine, whether that is the built-in sandbox or a container."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Self

from selfgym.machines.files import File
from selfgym.machines.runner import Limits, Runner


class Machine(ABC):
    """It holds nothing of the host that it was not given, and it ends with selfgym, however that ends.

    The agent works through `runner`. The tests get a runner of their own, from which they see the agent's
    files, processes and servers. Nothing that the agent has started can reach /tests or /logs/verifier there.
    Any method may raise Fault.
    """

    runner: Runner

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._stack = AsyncExitStack()
        self._paused: int | None = None  # While the machine is paused, this counts its processes.

    async def __aenter__(self) -> Self:
        try:
            await self.start()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @abstractmethod
    async def start(self) -> None: ...

    async def close(self) -> None:
        """End every process, and drop every file."""
        await self._stack.aclose()

    async def pause(self) -> None:
        """Stop every process, once those that are busy have had a moment to go idle."""
        if self._paused is None:
            self._paused = await self._first_process.request("pause")

    async def resume(self) -> None:
        paused, self._paused = self._paused, None
        if paused is not None and paused > 1:
            await self._first_process.request("resume")
        elif paused is not None:  # A shell that is alone cannot find another process still stopped.
            self._first_process.tell("resume")

    async def notes_on_limits(self) -> list[str]:
        """Say which processes were killed to keep within the limits. Raise Fault if the host's were met."""
        kills, limit = await self._first_process.request("count_memory_kills"), self.limits.memory >> 20
        return [f"Processes killed for using more than {limit:,} MB together: {kills}."] if kills else []

    @abstractmethod
    async def verifier(self, files: Mapping[str, File]) -> Runner:
        """Return the tests' runner, which has the `files` and nothing that earlier tests had or wrote."""

    def as_only_verifier(self) -> Runner:
        """Return the tests' runner on a machine that has no agent. It sees the image's own /tests."""
        return self.runner.as_verifier()

    def verifier_variables(self, variables: Mapping[str, str]) -> Mapping[str, str]:
        """Return the tests' variables, given the agent's."""
        return variables

    async def require_room(self, output: bytes) -> None:
        """Raise Fault if the host's disk, and not the agent, may have failed the command with this output."""

    @property
    def _first_process(self) -> Runner:
        """The runner whose init.py sees every process of the machine."""
        return self.runner
