"""Sends episodes and training to the workers on a cluster's nodes, and moves them if a node is lost."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import count
from typing import Any, TypeVar

import msgspec
import ray
from ray import cloudpickle
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from selfgym.core.episode import Episode
from selfgym.core.errors import Fault, InputError, RunStopped, SelfgymError
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.model import Model
from selfgym.core.plugins import MODULE_PREFIX
from selfgym.core.snapshot import Adapter, Snapshot, adapter_of
from selfgym.core.training import Example, Recipe
from selfgym.engine.calls.models import Models
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.executors.job import Job
from selfgym.engine.executors.local import Executor
from selfgym.engine.executors.ray.worker import BeginsDirectCalls, Ended, Event, NodeWorker, Retrieves
from selfgym.experiment.plan import Plan
from selfgym.machines.resources import Resources
from selfgym.models.address import effective_base_url
from selfgym.store.records import AGENT, model_of
from selfgym.tasks.terminal.images import NeededImage

T = TypeVar("T")
_ATTEMPTS = 5
_REFRESH_SECONDS = 30
_START_SECONDS = 900  # A node may have to download the model.
# Only learners read these parts of a snapshot, so they are not sent to the nodes.
_NOT_PLAYED_WITH = ("state/", "sources/", "examples/")


@dataclass(eq=False)
class _StartedWorker:
    actor: Any
    place: tuple[str, int]  # The node's id, and the number of one of its GPUs.
    busy: int = 0


class Cluster(Executor):
    def __init__(self, plan: Plan, models: Models) -> None:
        self._plan = plan
        config = models.roles[AGENT].config
        # An address from this machine's environment must hold on the workers too.
        self._config = config.model_copy(update={"base_url": effective_base_url(config)})
        self._workers: list[_StartedWorker] = []
        self._episode_numbers = count()
        self._connected = False
        self._starting_workers: asyncio.Task[list[str]] | None = None
        self._nodes_checked_at = 0.0
        self.window: int | None = None  # The local model's context window, as the nodes report it.

    async def join(self, address: str) -> None:
        if not ray.is_initialized():
            self._connected = True
            try:
                await asyncio.to_thread(ray.init, address, logging_level=logging.ERROR, log_to_driver=False)
            except Exception as error:
                raise InputError(f"--ray: joining {address} failed. {error}") from None
        for name, module in list(sys.modules.items()):
            if name.startswith(MODULE_PREFIX):  # A user's file.py is not on the nodes.
                cloudpickle.register_pickle_by_value(module)
        problems = await self._start_workers()
        if problems:
            raise InputError(f"--ray: {problems[0]}")
        if not self._workers:
            raise InputError("--ray: the cluster has no node with a CPU.")

    async def prepare_images(self, images: Sequence[NeededImage]) -> None:
        """Each node builds its own. One that joins later builds an image when it first needs it."""
        if not images:
            return
        nodes = {worker.place[0]: worker for worker in self._workers}
        shared = ray.put(list(images))
        try:
            for built in asyncio.as_completed(
                [each.actor.prepare_images.remote(shared) for each in nodes.values()]
            ):
                _value(await built)
        except (SelfgymError, RayError) as error:
            raise InputError(f"--ray: on one of the nodes: {error}") from None

    async def play(self, job: Job, recorder: Recorder) -> Episode:
        return await self._on_any_worker(lambda worker: self._play_on(worker, job, recorder))

    async def complete(self, request: Request) -> Reply:
        """Asks the local model on any node."""
        portable = Request(request.messages, request.tools, request.seed, request.shape, request.adapter)
        reply: Reply = _value(
            await self._on_any_worker(lambda worker: worker.actor.complete.remote(portable))
        )
        return reply

    async def train(
        self, start: Adapter | None, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes]:
        return dict(
            _value(
                await self._on_any_worker(lambda worker: worker.actor.train.remote(start, examples, recipe))
            )
        )

    async def close(self) -> None:
        if self._starting_workers is not None:
            self._starting_workers.cancel()
        for worker in self._workers:
            ray.kill(worker.actor)
        if self._connected:
            await asyncio.to_thread(ray.shutdown)

    async def _play_on(self, worker: _StartedWorker, job: Job, recorder: Recorder) -> Episode:
        number = next(self._episode_numbers)
        snapshot = job.snapshot
        portable = replace(job, snapshot=Snapshot(), retrieve=None)
        opening = (number, cloudpickle.dumps((portable, job.retrieve is not None)), snapshot.id)
        first: Message | None = None
        event: Event | None = None
        until_episode_ends = ExitStack()
        runs_on_node = self._config.is_local or self._config.is_scripted

        async def complete_on_node(_: Request) -> Reply:
            reply: Reply = _value(await worker.actor.complete_waiting.remote(number))
            return reply

        try:
            event = await worker.actor.start.remote(*opening, None)
            if event is None:  # The worker does not have this snapshot yet.
                event = await worker.actor.start.remote(*opening, _as_played(snapshot))
            while not isinstance(event, Ended):
                if isinstance(event, BeginsDirectCalls):
                    until_episode_ends.enter_context(recorder.call_in_flight())
                    event = await worker.actor.resume.remote(number, None)
                    continue
                if isinstance(event, Retrieves):
                    assert job.retrieve is not None
                    shown = _as_played(await job.retrieve(event.observation))
                    event = await worker.actor.resume.remote(number, shown)
                    continue
                first = event.first or first  # The long first message is sent only when it changes.
                is_agent = event.role == "agent"
                request = msgspec.structs.replace(
                    event.request,
                    messages=(first, *event.request.messages),
                    adapter=adapter_of(snapshot) if is_agent else None,
                )
                complete = complete_on_node if is_agent and runs_on_node else None
                reply = await recorder.call(
                    model_of(event.role, job.model), event.role, event.name, request, complete
                )
                event = await worker.actor.resume.remote(number, reply)
            for key, reply in event.direct_replies:
                recorder.keep(job.model, "agent", key, reply)
        finally:
            until_episode_ends.close()
            if not isinstance(event, Ended) and worker in self._workers:
                worker.actor.drop.remote(number)
        if isinstance(event.result, SelfgymError):
            raise event.result
        return event.result

    async def _on_any_worker(self, work: Callable[[_StartedWorker], Awaitable[T]]) -> T:
        for _ in range(_ATTEMPTS):
            worker = await self._least_busy()
            worker.busy += 1
            try:
                return await work(worker)
            except RayError as error:
                cause = type(error).__name__
                if worker in self._workers:
                    self._workers.remove(worker)
                    ray.kill(worker.actor)
            finally:
                worker.busy -= 1
        raise Fault("cluster", f"{_ATTEMPTS} nodes in a row were lost over this work ({cause}).")

    async def _least_busy(self) -> _StartedWorker:
        """Also starts workers, in the background, on nodes that have joined the cluster since."""
        is_due = not self._workers or time.monotonic() > self._nodes_checked_at + _REFRESH_SECONDS
        if is_due and (self._starting_workers is None or self._starting_workers.done()):
            self._starting_workers = asyncio.create_task(self._start_workers())
        if not self._workers and self._starting_workers is not None:
            problems = await asyncio.shield(self._starting_workers)
            if not self._workers:
                raise RunStopped(f"The Ray cluster has no node left. {' '.join(problems[:1])}".strip())
        return min(self._workers, key=lambda worker: worker.busy)

    async def _start_workers(self) -> list[str]:
        """Starts a worker wherever there is none, and says what went wrong."""
        self._nodes_checked_at = time.monotonic()
        try:
            nodes = await _living_nodes()
            cores, memory = (
                int(sum(node["Resources"].get(key, 0) for node in nodes)) for key in ("CPU", "memory")
            )
            self.resources = Resources(cores, memory) if cores and memory else None
            taken = {worker.place for worker in self._workers}
            wanted = [where for where in self._places(nodes) if where[0] not in taken]
            problems = await asyncio.gather(*(self._start(*where) for where in wanted))
            # Ray takes a while to notice that a node has gone. Such a node is no mistake of the user's.
            alive = {node["NodeID"] for node in await _living_nodes()}
        except Exception as error:
            return [f"Its head does not answer ({type(error).__name__})."]
        outcomes = zip(wanted, problems, strict=True)
        return [problem for ((node, _), *_), problem in outcomes if problem and node in alive]

    def _places(self, nodes: list[Any]) -> Iterator[tuple[tuple[str, int], str, int]]:
        """Yields the place, the node's address and the number of GPUs of each worker to start.

        Each node gets one worker. For a local model on a cluster with GPUs, each GPU gets one instead.
        """
        on_gpus = self._config.is_local and any(node["Resources"].get("GPU") for node in nodes)
        for node in nodes:
            resources = node["Resources"]
            if on_gpus:
                for gpu in range(int(resources.get("GPU", 0))):
                    yield (node["NodeID"], gpu), node["NodeManagerAddress"], 1
            elif resources.get("CPU"):
                yield (node["NodeID"], 0), node["NodeManagerAddress"], 0

    async def _start(self, place: tuple[str, int], address: str, gpus: int) -> str:
        actor_class: Any = ray.remote(NodeWorker)
        actor = actor_class.options(
            num_cpus=0,
            num_gpus=gpus,
            max_concurrency=2 * self._config.concurrency + 1_000,
            scheduling_strategy=NodeAffinitySchedulingStrategy(place[0], soft=False),
        ).remote(self._config, self._plan.loaded.folder)
        try:
            needs_sandbox = self._plan.needs_sandbox and self._plan.is_portable
            ready = actor.prepare.remote(version("selfgym"), needs_sandbox)
            self.window = _value(await asyncio.wait_for(ready, _START_SECONDS))
            problem = ""
        except SelfgymError as error:
            problem = str(error)
        except (RayError, TimeoutError) as error:
            problem = f"No worker started. Is selfgym installed there? ({str(error).strip()[-300:]})"
        if problem:
            ray.kill(actor)
            return f"the node {address}: {problem}"
        self._workers.append(_StartedWorker(actor, place))
        return ""


class ModelOnCluster(Model):
    """A local model that only the nodes load. Learners' and judges' calls to it go to any of them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def check(self) -> int | None:
        return self._cluster.window

    async def complete(self, request: Request) -> Reply:
        return await self._cluster.complete(request)

    async def train(
        self, start: Adapter | None, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes]:
        return await self._cluster.train(start, examples, recipe)


def _as_played(snapshot: Snapshot) -> Snapshot:
    return Snapshot({path: data for path, data in snapshot.items() if not path.startswith(_NOT_PLAYED_WITH)})


def _value(result: T | SelfgymError) -> T:
    """A worker returns its errors as values. This raises them."""
    if isinstance(result, SelfgymError):
        raise result
    return result


async def _living_nodes() -> list[Any]:
    return [node for node in await asyncio.to_thread(ray.nodes) if node["Alive"]]
