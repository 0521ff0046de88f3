"""Plays episodes whose requests the agent makes itself. All wait for the first, which tests its set-up."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from selfgym.agents.relayed_calls import Embedder, RelayedCalls
from selfgym.core.episode import Episode
from selfgym.core.errors import BadSetup, Fault
from selfgym.core.messages import Reply, Request
from selfgym.core.model import Ask, Model
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.calls.rejections import require_working_server
from selfgym.engine.executors.job import Job, play_job
from selfgym.engine.executors.kept_answers import AnswerKeeper
from selfgym.engine.executors.local import Executor
from selfgym.store.history import has_finished_an_episode
from selfgym.store.records import EMBEDDINGS, model_of

_MOST_WARNINGS = 10


class RelayingExecutor(Executor):
    def __init__(self) -> None:
        self._trial = asyncio.Lock()
        self._has_passed = False
        self._failure: BadSetup | None = None

    async def play(self, job: Job, recorder: Recorder) -> Episode:
        if not self._has_passed:
            async with self._trial:
                if self._failure:
                    raise self._failure
                if not self._has_passed and not has_finished_an_episode(recorder.store):
                    try:
                        episode = await _play(job, recorder, is_trial=True)
                    except BadSetup as failure:
                        self._failure = failure
                        raise
                    self._has_passed = True
                    return episode
                self._has_passed = True
        return await _play(job, recorder, is_trial=False)


async def _play(job: Job, recorder: Recorder, is_trial: bool) -> Episode:
    recorder.raise_if_stopped()
    calls = RecordedRelay(recorder, job.model, "agent", job.seed, is_trial)
    calls.keeps_home = job.keeps_home
    keeper = AnswerKeeper(job.agent, recorder.store, recorder.number)
    try:
        episode = await play_job(replace(job, agent=keeper), calls)
    except BaseException:
        keeper.keep(job.can_regrade)
        raise
    recorder.left = calls.left
    return episode


class RecordedRelay(RelayedCalls):
    """`model` is the key of the model that answers, and `role` is "agent", or "learner" for `reflect`."""

    def __init__(self, recorder: Recorder, model: str, role: str, seed: int, is_trial: bool = False) -> None:
        super().__init__(seed)
        self._recorder = recorder
        self._model = model
        self._role = role
        self._is_trial = is_trial

    @property
    def model(self) -> Model:
        return self._recorder.model(self._model)

    @property
    def embedder(self) -> Embedder:
        return Embedder(self._recorder.model(EMBEDDINGS), not self._recorder.is_borrowed(EMBEDDINGS))

    async def ask(self, key: str, request: Request, role: str = "agent") -> Reply:
        return await self._recorder.call(model_of(role, self._model), role, key, request)

    async def begin_direct_calls(self) -> None:
        raise NotImplementedError("all of this agent's calls are relayed")

    def store_direct_reply(self, key: str, reply: Reply) -> None:
        raise NotImplementedError("all of this agent's calls are relayed")

    def start_over(self) -> None:
        self._recorder.set_all_aside()

    async def relay(self, key: str, request: Request, complete: Ask) -> Reply:
        return await self._recorder.send(self._model, self._role, key, complete, request, is_relayed=True)

    async def relay_embedding(self, number: int, request: Request, complete: Ask) -> Reply:
        name = f"{EMBEDDINGS}.{number}"
        return await self._recorder.send(EMBEDDINGS, EMBEDDINGS, name, complete, request, is_relayed=True)

    async def give_up(self, reason: str, request: Request) -> None:
        await self._recorder.after_failure(self._model, self._role, "", request, Fault("provider", reason))

    async def require_working_server(self, rejection: str) -> None:
        send_test = partial(self._recorder.send_test, self._model, self._role)
        await require_working_server(rejection, self.seed, send_test)

    def warn(self, warning: str) -> None:
        store = self._recorder.store
        warnings = store.manifest.agent_warnings
        if warning not in warnings and len(warnings) < _MOST_WARNINGS:
            store.manifest.agent_warnings = [*warnings, warning]
            logging.getLogger("selfgym").warning("%s", warning)

    def suspect_setup(self, problem: str, was_answered: bool) -> None:
        """An agent that has reached its model may have failed on this task alone, so it is stopped once."""
        store = self._recorder.store
        if not self._is_trial or (was_answered and store.manifest.has_crashed_trial):
            return
        message = f"The trial episode failed, so no other was played. {problem}"
        if was_answered:
            store.manifest.has_crashed_trial = True
            message += "\nIf the agent is sound, run the same command again, and its crashes will be scored."
        raise BadSetup(message, was_paid_for=was_answered)
