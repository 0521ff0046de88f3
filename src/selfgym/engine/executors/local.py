"""Playing episodes on this machine."""

from contextlib import ExitStack

from selfgym.agents.base import Calls
from selfgym.core.episode import Episode
from selfgym.core.messages import Reply, Request
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.executors.job import Job, play_job
from selfgym.machines.resources import Resources
from selfgym.store.records import model_of


class Executor:
    resources: Resources | None = None  # What other machines lend, if any do.

    async def play(self, job: Job, recorder: Recorder) -> Episode:
        with ExitStack() as until_episode_ends:
            return await play_job(job, _RecordedCalls(job, recorder, until_episode_ends))

    async def close(self) -> None:
        pass


class _RecordedCalls(Calls):
    def __init__(self, job: Job, recorder: Recorder, until_episode_ends: ExitStack) -> None:
        super().__init__(job.seed)
        self._job = job
        self._recorder = recorder
        self._until_episode_ends = until_episode_ends

    async def ask(self, key: str, request: Request, role: str = "agent") -> Reply:
        return await self._recorder.call(model_of(role, self._job.model), role, key, request)

    async def begin_direct_calls(self) -> None:
        self._until_episode_ends.enter_context(self._recorder.call_in_flight())

    def store_direct_reply(self, key: str, reply: Reply) -> None:
        self._recorder.keep(self._job.model, "agent", key, reply)
