"""Playing one snapshot on some tasks. What the store has already is not played again."""

import asyncio
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from selfgym.agents.registry import with_votes
from selfgym.core.environment import Environment
from selfgym.core.episode import Episode
from selfgym.core.errors import Fault, Unanswerable
from selfgym.core.seeds import derive_seed
from selfgym.core.snapshot import RETRIEVAL, Snapshot
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.calls.rejections import MOST_FAILED_STARTS
from selfgym.engine.context import Context
from selfgym.engine.executors.job import Job
from selfgym.engine.machine_failures import works_for_others
from selfgym.engine.scheduling import cancel
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.moment import Moment
from selfgym.store.history import has_finished_an_episode
from selfgym.store.homes import add_left
from selfgym.store.kept_answers import kept_answer
from selfgym.store.pairs import copy_episode, set_aside, stage_of
from selfgym.store.records import EpisodeResult, Round

# An episode is tried this often after a fault of the sandbox or the verifier. A model has its own retries.
_ATTEMPTS = 3
# A chain waits for these views, so they get a free slot before any evaluation does.
_URGENT_VIEWS = ("train", "rollout", "gate")
NEXT = (-1, 0)  # With this priority, an episode gets the very next slot.
# The progress line leaves these out. Their number is not known in advance, or their copies are counted.
_UNPLANNED_KINDS = ("rollout", "gate", "best", "start")


def all_final(results: Sequence[EpisodeResult]) -> bool:
    return all(result.status != "missing" for result in results)


def mean_score(results: Sequence[EpisodeResult]) -> float | None:
    scores = [result.score for result in results if result.score is not None]
    return round(sum(scores) / len(scores), 12) if scores else None


async def play_round(
    context: Context,
    round: Round,
    suite: Suite,
    tasks: Sequence[str],
    snapshot: Snapshot,
    trained_on: Container[str] | None = None,
    keeps_home: bool = False,
) -> list[EpisodeResult]:
    """Returns a result for each task. A failure leaves its episode missing, and raises nothing.

    The snapshot must be stored already. Each episode notes whether its task is in `trained_on`, if given.
    With `keeps_home`, what the agent leaves in its home is stored with the episode.
    """
    context.progress.raise_if_stopped()
    return await RoundPlayer(context, round, suite, snapshot, trained_on, keeps_home).play(tasks)


class RoundPlayer:
    def __init__(
        self,
        context: Context,
        round: Round,
        suite: Suite,
        snapshot: Snapshot,
        trained_on: Container[str] | None = None,
        keeps_home: bool = False,
        seeded_as: Round | None = None,
    ) -> None:
        self._context = context
        self._round = round
        self._seeded_as = seeded_as or round
        self._suite = suite
        self.snapshot = snapshot
        self._trained_on = trained_on
        self._keeps_home = keeps_home
        self._round_id = context.store.open_round(round)
        self._results: dict[str, EpisodeResult] = {}
        self._watch = context.watch_for(round, snapshot)

    async def play(self, tasks: Sequence[str]) -> list[EpisodeResult]:
        running: set[asyncio.Task[None]] = set()
        try:
            for task in tasks:
                if playing := await self.start(task):
                    running.add(playing)
                    playing.add_done_callback(running.discard)
                elif task not in self._results:
                    break
            if running:
                await asyncio.wait(running)
        finally:
            await cancel(running)
        return [self._results.get(task) or EpisodeResult(0, task, "missing", None) for task in tasks]

    async def start(self, task: str, priority: tuple[int, int] | None = None) -> asyncio.Task[None] | None:
        """Waits for a slot, and begins the episode. Returns None if it is finished or the run stops."""
        context, stored = self._context, self.find(task)
        if stored is not None and stored.status != "missing":
            self._results[task] = stored
            return None
        slots, amount = context.slots_for(self._suite.describe(task))
        priority = priority or (0 if self._round.view in _URGENT_VIEWS else 1, self._round_id)
        await slots.acquire(priority, amount)
        if context.progress.stopped:
            slots.release(amount)
            return None
        return asyncio.create_task(self._play_in_slot(task, stored, partial(slots.release, amount)))

    def find(self, task: str) -> EpisodeResult | None:
        return self._results.get(task) or self._context.store.find_episode(self._round_id, task)

    def has_finished(self, task: str) -> bool:
        stored = self.find(task)
        return stored is not None and stored.status != "missing"

    def stage(self, task: str) -> str:
        """How far the agent has come. One whose only reply is stored has finished, whatever its grading."""
        context, stored = self._context, self.find(task)
        stage = stage_of(context.store, stored)
        if stored is None or stage != "begun" or not self._suite.describe(task).can_regrade:
            return stage
        has_answered = not context.plan.agent.makes_own_requests or kept_answer(context.store, stored.id)
        return "finished" if has_answered else stage

    def set_aside(self, task: str) -> None:
        """Makes way for playing the task anew, if anything of it has been played."""
        store, stored = self._context.store, self.find(task)
        if stored is not None and (stage := stage_of(store, stored)) != "untouched":
            set_aside(store, stored, self._round)
            self._results.pop(task, None)
            self._count(-(stage == "finished"))

    def take_copy(self, original: EpisodeResult) -> None:
        if not self.has_finished(original.task):
            copy_episode(
                self._context.store, original.id, self._episode_id(original.task, self.find(original.task))
            )
            self._count(1)

    def _episode_id(self, task: str, stored: EpisodeResult | None) -> int:
        if stored is not None:
            return stored.id
        seen = None if self._trained_on is None else task in self._trained_on
        return self._context.store.add_episode(self._round_id, task, self._suite.describe(task).version, seen)

    def _count(self, episodes: int) -> None:
        if self._round.kind not in _UNPLANNED_KINDS:
            self._context.progress.finished += episodes

    async def _play_in_slot(
        self, task: str, stored: EpisodeResult | None, release: Callable[[], None]
    ) -> None:
        try:
            await self._play_and_store(task, stored)
        except Exception as error:
            # The episode's own failures are handled below, so here the store itself has failed.
            self._context.failures.stop_run(error, self._round.episode_key(task))
        finally:
            release()

    async def _play_and_store(self, task: str, stored: EpisodeResult | None) -> None:
        context, store = self._context, self._context.store
        episode_id = self._episode_id(task, stored)
        recorder = context.recorder("episode", episode_id, is_new=stored is None)

        started = time.monotonic()
        try:
            await context.try_judge(self._suite.describe(task), recorder)
            episode = context.failures.censored(await self._play_with_retries(task, recorder))
        except Exception as error:
            reason = context.failures.explain(error, self._round.episode_key(task))
            if reason is not None:
                context.add_missing(f"{self._suite.name}: {reason}", task)
                store.fail_episode(episode_id, reason, time.monotonic() - started)
            return
        if self._watch:
            episode = structs.replace(episode, reached=self._watch.reached_in(store, episode_id, episode))
        with store.database.transaction():
            store.finish_episode(
                episode_id, episode, time.monotonic() - started, train=self._round.view == "train"
            )
            if recorder.left is not None:
                add_left(store, episode_id, recorder.left, self.snapshot)
        self._results[task] = EpisodeResult(episode_id, task, episode.status, episode.score)

        if recorder.asked_again:
            context.failures.warn_once(
                f"A resumed episode of {self._suite.name} had other prompts than before, so the model was "
                "asked again. The earlier calls stay in the costs."
            )
        self._count(1)
        context.progress.steps += len(episode.steps)
        context.progress.wasted_steps += sum(not step.is_legal for step in episode.steps)

    async def _play_with_retries(self, task: str, recorder: Recorder) -> Episode:
        is_at_fault = False
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                return await self._play_once(task, recorder)
            except Fault as fault:
                if fault.party not in ("sandbox", "verifier") or not (attempts_left or is_at_fault):
                    raise
                cause = fault.message
                if attempts_left == 1:  # An attempt follows, in case the machine has only just recovered.
                    is_at_fault = await self._is_at_fault(task, fault, recorder)
        starts = recorder.count_failed_start()
        note = f"The machine failed this episode in {starts} starts, but worked without the agent. {cause}"
        return self._given_up(task, self._environment(task), note)

    async def _is_at_fault(self, task: str, fault: Fault, recorder: Recorder) -> bool:
        """Whether the episode has had its last start, and is itself what makes its machine fail."""
        context = self._context
        if not self._suite.describe(task).has_machine or recorder.count_failed_start() < MOST_FAILED_STARTS:
            return False
        # An agent that has never got as far as a reply, on any task, is set up wrongly.
        if stage_of(context.store, self.find(task)) == "untouched" and not has_finished_an_episode(
            context.store
        ):
            return False
        new_environment = partial(self._environment, task)
        return await works_for_others(context, new_environment, fault, self._round.model, recorder)

    def _environment(self, task: str) -> Environment:
        return self._suite.environment(task, self._round.view, Moment.of_round(self._round))

    def _given_up(self, task: str, environment: Environment, cause: str) -> Episode:
        context = self._context
        note = context.failures.censor(cause)
        context.failures.warn_once(context.in_condition(f'The task "{task}" is left ungraded. {note}'))
        return Episode(environment.briefing, (), None, "ungraded", note=note)

    def _is_judged_by_agent(self) -> bool:
        learners, label = self._context.plan.learners, self._round.chain.learner
        return any(each.label == label and each.feedback in ("self", "shuffled") for each in learners)

    async def _play_once(self, task: str, recorder: Recorder) -> Episode:
        context, round = self._context, self._round
        environment, snapshot = self._environment(task), context.plan.agent.as_played(self.snapshot)
        seed = derive_seed(context.plan.experiment.seed, self._seeded_as.episode_key(task))
        agent = with_votes(context.models.agent(round.model, environment), self.snapshot, round.view)
        facts = self._suite.describe(task)
        roles = self._suite.needs.roles
        job = Job(environment, snapshot, agent, round.model, seed, roles, facts.can_regrade, self._keeps_home)
        if RETRIEVAL in self.snapshot:
            room = context.models.room(self._suite)
            retrieve = partial(context.retriever.select, snapshot, recorder.number, room)
            known = environment.first_observation()
            job = replace(job, snapshot=await retrieve(known)) if known else replace(job, retrieve=retrieve)
        if facts.has_tools and round.view in ("train", "rollout") and self._is_judged_by_agent():
            job = replace(job, self_score_room=context.models.roles[round.model].max_input_tokens)
        try:
            return await context.executor.play(job, recorder)
        except Unanswerable as error:
            return self._given_up(task, environment, str(error))
