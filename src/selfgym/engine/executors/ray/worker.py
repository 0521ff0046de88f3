"""What runs on each node. An episode stops at every reply until the driver has stored it."""

import asyncio
import pickle
import traceback
from collections import OrderedDict
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from selfgym.agents.base import Calls
from selfgym.core.episode import Episode
from selfgym.core.errors import Fault, InputError, SelfgymError
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.snapshot import Adapter, Snapshot
from selfgym.core.training import Example, Recipe, Trainable
from selfgym.engine.executors.job import play_job
from selfgym.machines.sandbox import require_sandbox
from selfgym.models.config import ModelConfig
from selfgym.models.registry import open_model
from selfgym.tasks.terminal.images import NeededImage, prepare_images

T = TypeVar("T")
_KEPT_SNAPSHOTS = 32


@dataclass
class Asked:
    """A call for the driver to answer or pass back. The long first message travels only if it is new."""

    role: str
    name: str
    first: Message | None
    request: Request


class BeginsDirectCalls:
    """The agent is about to call the model itself, and waits for the driver to allow that."""


@dataclass
class Retrieves:
    """The episode waits to be told what the agent is shown of the snapshot."""

    observation: str


@dataclass
class Ended:
    result: Episode | SelfgymError
    direct_replies: list[tuple[str, Reply]]  # The driver stores these under their keys.


Event = Asked | BeginsDirectCalls | Retrieves | Ended


@dataclass
class _Running:
    events: asyncio.Queue[Event] = field(default_factory=asyncio.Queue)
    replies: asyncio.Queue[Reply | Snapshot | None] = field(default_factory=asyncio.Queue)
    task: asyncio.Task[None] | None = None
    request: Request | None = None  # The call that the episode is waiting on.
    direct_replies: list[tuple[str, Reply]] = field(default_factory=list)


class _CallsThroughDriver(Calls):
    def __init__(self, seed: int, running: _Running) -> None:
        super().__init__(seed)
        self._running = running
        self._first: Message | None = None  # The first message that the driver was last sent.

    async def ask(self, key: str, request: Request, role: str = "agent") -> Reply:
        first, *rest = request.messages
        brief = Request(tuple(rest), request.tools, request.seed, request.shape)
        self._running.events.put_nowait(Asked(role, key, None if first is self._first else first, brief))
        self._first = first
        self._running.request = request
        reply = await self._running.replies.get()
        assert isinstance(reply, Reply)
        return reply

    async def retrieve(self, observation: str) -> Snapshot:
        self._running.events.put_nowait(Retrieves(observation))
        shown = await self._running.replies.get()
        assert isinstance(shown, Snapshot)
        return shown

    async def begin_direct_calls(self) -> None:
        self._running.events.put_nowait(BeginsDirectCalls())
        await self._running.replies.get()

    def store_direct_reply(self, key: str, reply: Reply) -> None:
        self._running.direct_replies.append((key, reply))


class NodeWorker:
    def __init__(self, config: ModelConfig, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._running: dict[int, _Running] = {}
        self._snapshots: OrderedDict[str, Snapshot] = OrderedDict()

    async def prepare(self, release: str, needs_sandbox: bool) -> int | SelfgymError | None:
        """Returns the context window of the model that runs here, if it has one."""

        async def check() -> int | None:
            if version("selfgym") != release:
                raise InputError(f"It has selfgym {version('selfgym')}. Install {release} there.")
            if needs_sandbox:
                require_sandbox()
            self._model = None
            if self._config.is_local or self._config.is_scripted:
                self._model = open_model(self._config, self._folder, "[model]")
                return await self._model.check()
            return None

        return await _caught(check())

    async def prepare_images(self, images: Sequence[NeededImage]) -> SelfgymError | None:
        return await _caught(prepare_images(images))

    async def start(self, ticket: int, job: bytes, name: str, snapshot: Snapshot | None) -> Event | None:
        """None if the snapshot has to be sent."""
        if name not in self._snapshots:
            if snapshot is None:
                return None
            self._snapshots[name] = snapshot
        self._snapshots.move_to_end(name)
        if len(self._snapshots) > _KEPT_SNAPSHOTS:
            self._snapshots.popitem(last=False)
        self._running[ticket] = running = _Running()
        running.task = asyncio.create_task(self._play(job, self._snapshots[name], running))
        return await self._next(ticket)

    async def resume(self, ticket: int, reply: Reply | Snapshot | None) -> Event:
        """Lets an episode go on to its next event, with what the last one has asked for."""
        self._running[ticket].replies.put_nowait(reply)
        return await self._next(ticket)

    async def drop(self, ticket: int) -> None:
        if (running := self._running.pop(ticket, None)) and running.task:
            running.task.cancel()
            await asyncio.wait([running.task])

    async def complete(self, request: Request) -> Reply | SelfgymError:
        assert self._model is not None
        return await _caught(self._model.complete(request))

    async def complete_waiting(self, ticket: int) -> Reply | SelfgymError:
        """Answers the call that an episode is waiting on, so that its prompt and adapter need not travel."""
        request = self._running[ticket].request
        assert request is not None
        return await self.complete(request)

    async def train(
        self, start: Adapter | None, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes] | SelfgymError:
        assert isinstance(self._model, Trainable)
        return await _caught(self._model.train(start, examples, recipe))

    async def _next(self, ticket: int) -> Event:
        event = await self._running[ticket].events.get()
        if isinstance(event, Ended):
            self._running.pop(ticket, None)
        return event

    async def _play(self, packed: bytes, snapshot: Snapshot, running: _Running) -> None:
        async def run() -> Episode:
            job, retrieves = pickle.loads(packed)
            calls = _CallsThroughDriver(job.seed, running)
            return await play_job(
                replace(job, snapshot=snapshot, retrieve=calls.retrieve if retrieves else None), calls
            )

        running.events.put_nowait(Ended(await _caught(run()), running.direct_replies))


async def _caught(work: Awaitable[T]) -> T | SelfgymError:
    """Errors travel as values, so that whatever Ray raises means that the node was lost."""
    try:
        return await work
    except SelfgymError as error:
        return error
    except Exception as error:
        return Fault("cluster", "".join(traceback.format_exception(error, limit=-3)).strip())
