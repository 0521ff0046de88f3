"""The loop: play a batch, learn from it, and evaluate on the side."""

import asyncio
from collections.abc import Container, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from selfgym.core.snapshot import Snapshot
from selfgym.engine.compare.pairs import Entrant, Pairing, play_pairs
from selfgym.engine.context import Context
from selfgym.engine.diagnostics.ideal_gains import measure_ideal_gains
from selfgym.engine.diagnostics.memorising import note_memorised
from selfgym.engine.diagnostics.reach import note_reach
from selfgym.engine.learning.home_keeping import play_in_turn
from selfgym.engine.learning.update import Updater
from selfgym.engine.rounds import all_final, mean_score, play_round
from selfgym.engine.scheduling import Work, cancel, side_by_side, stop_on_error
from selfgym.experiment.plan import Plan
from selfgym.experiment.schedule import Chain, PlannedRound, Stage
from selfgym.experiment.suites import Suite
from selfgym.store.records import EpisodeResult, Round

# Training may run this many checkpoints ahead of evaluation. Each one that waits holds a snapshot in memory.
_MOST_WAITING = 16
# More chains run at once than the model has slots, so that no long chain is left to run alone at the end.
_CHAINS_A_SLOT = 4
_FEWEST_CHAINS = 64


class _Validated(NamedTuple):
    score: float
    round: Round


def chains_at_once(plan: Plan) -> int:
    return max(_FEWEST_CHAINS, _CHAINS_A_SLOT * plan.experiment.model.concurrency)


class ChainEnd(NamedTuple):
    chain: Chain
    stage: Stage
    first: Snapshot
    last: Snapshot
    lacking: set[tuple[str, str]]  # The suites and views on which a pair is missing.

    def sides(self, view: str, suite: Suite, _: int = 0) -> tuple[Entrant, Entrant]:
        key, stage = self.chain.key, self.stage
        first = Round(key, suite.name, view, 0, 0, self.first.id)
        last = Round(key, suite.name, view, stage.checkpoint, stage.updates, self.last.id)
        return Entrant(first, self.first), Entrant(last, self.last)


async def run_chains(context: Context, chains: Sequence[Chain], shares_start: bool = False) -> list[ChainEnd]:
    """Once all have learned, their last snapshots play beside the first. Returns those that got so far.

    With `shares_start`, the first snapshot plays once for all of them.
    """
    runners = [_ChainRunner(context, chain, shares_start) for chain in chains]
    try:
        await side_by_side(context, (runner.learn for runner in runners), len(runners))
        pairings = [pairing for runner in runners for pairing in runner.pairings]
        await stop_on_error(context, partial(play_pairs, context, pairings, shares_start))
        await asyncio.gather(*(stop_on_error(context, runner.conclude) for runner in runners))
    finally:
        await cancel(task for runner in runners for task in runner.evaluations)
    return [runner.end for runner in runners if runner.end]


class _ChainRunner:
    def __init__(self, context: Context, chain: Chain, shares_start: bool) -> None:
        self._context = context
        self._chain = chain
        self._waits_for_end = shares_start or not context.is_steady
        self._validated: list[_Validated] = []
        self._unfinished_validations = 0
        self.evaluations: set[asyncio.Task[None]] = set()
        self.pairings: list[Pairing] = []
        self.end: ChainEnd | None = None  # It stays None if something missing holds the chain up.

    async def learn(self) -> None:
        snapshot = self._context.plan.start
        updater = Updater(self._context, self._chain)
        trained_on: set[str] = set()
        waiting: Sequence[PlannedRound] = ()  # The first snapshot plays these at the end.
        early = None
        for stage in self._chain.stages():
            if stage.updates == 0 and stage.batch and self._waits_for_end:
                waiting, early = stage.evaluations, self._start_early_evaluations(stage)
                stage = stage._replace(evaluations=())
            if not stage.batch:
                end = ChainEnd(self._chain, stage, self._context.plan.start, snapshot, set())
                stage = stage._replace(
                    evaluations=tuple(each for each in stage.evaluations if each not in waiting)
                )
            if stage.evaluations:
                await self._start_evaluations(stage, snapshot, frozenset(trained_on))
            if not stage.batch:
                if early is not None:
                    await asyncio.wait([early])
                self.end, self.pairings = end, [_pairing(end, planned, trained_on) for planned in waiting]
                return
            batch = await self._play_batch(stage, snapshot)
            updated = await updater.update(stage, snapshot, batch) if all(map(all_final, batch)) else None
            if updated is None:
                return
            snapshot = updated
            if self._chain.train_tasks:
                trained_on.update(task for planned in stage.batch for task in planned.tasks)

    async def conclude(self) -> None:
        if self.evaluations:
            await asyncio.wait(self.evaluations)
        end = self.end
        if end is None:
            return
        for suite, tasks, *sides in self.pairings:
            for side in sides:
                finished = self._context.store.finished_episodes(side.round)
                if not finished.keys() >= set(tasks):
                    end.lacking.add((suite.name, side.round.view))
                    self._unfinished_validations += side.round.view == "val"
                elif side.round.view == "val":
                    self._note_validation([finished[task] for task in tasks], side.round)
        # A choice among only some of the `val` scores would depend on where the run was stopped.
        if self._validated and not self._unfinished_validations:
            await self._test_best(end.stage)
        await measure_ideal_gains(self._context, self._chain, end.stage.checkpoint)
        note_memorised(self._context, self._chain, end.last)
        note_reach(self._context, self._chain, end.stage.checkpoint, end.last)

    def _start_early_evaluations(self, stage: Stage) -> asyncio.Task[None] | None:
        """Gives the curves a first point while the chain learns. The pairs at the end replace it."""
        context, label = self._context, self._chain.learner.label
        update = context.store.find_update(self._chain.key, 0)
        counts = context.plan.early_episodes
        work = [
            partial(
                self._play,
                stage,
                planned._replace(tasks=planned.tasks[:count]),
                context.plan.start,
                frozenset(),
            )
            for planned in stage.evaluations
            if (count := counts.get((planned.suite.name, label, planned.view)))
        ]
        return self._in_background(work) if work and (update is None or update.snapshot is None) else None

    def _in_background(self, work: Sequence[Work]) -> asyncio.Task[None]:
        task = asyncio.create_task(side_by_side(self._context, work, len(work)))
        self.evaluations.add(task)
        task.add_done_callback(self.evaluations.discard)
        return task

    async def _play_batch(self, stage: Stage, snapshot: Snapshot) -> list[list[EpisodeResult]]:
        if self._chain.learner.traits.keeps_home:
            return await play_in_turn(self._context, self._chain, stage, snapshot)
        return await asyncio.gather(*(self._play(stage, planned, snapshot) for planned in stage.batch))

    async def _start_evaluations(self, stage: Stage, snapshot: Snapshot, trained_on: frozenset[str]) -> None:
        """Evaluates the snapshot in the background, while the chain goes on learning."""
        if len(self.evaluations) >= _MOST_WAITING:
            await asyncio.wait(self.evaluations, return_when=asyncio.FIRST_COMPLETED)
        # A copy builds its long text anew once it is played, which saves memory where many wait.
        waiting = snapshot.edit({}) if len(self.evaluations) >= _MOST_WAITING // 2 else snapshot
        self._unfinished_validations += sum(planned.view == "val" for planned in stage.evaluations)
        self._in_background(
            [partial(self._evaluate, stage, each, waiting, trained_on) for each in stage.evaluations]
        )

    async def _evaluate(
        self, stage: Stage, planned: PlannedRound, snapshot: Snapshot, trained_on: frozenset[str]
    ) -> None:
        results = await self._play(stage, planned, snapshot, trained_on)
        if planned.view == "val" and all_final(results):
            self._unfinished_validations -= 1
            self._note_validation(results, self._round(stage, planned, snapshot))

    def _note_validation(self, results: Sequence[EpisodeResult], round: Round) -> None:
        score = mean_score(results)
        if score is not None:
            self._validated.append(_Validated(score, round))

    async def _test_best(self, last_stage: Stage) -> None:
        """The earliest of the snapshots with the top score on `val` also plays `test` and `ood`."""
        store = self._context.store
        best = min(self._validated, key=lambda entry: (-entry.score, entry.round.checkpoint)).round
        store.set_best(self._chain.key, best.checkpoint)
        if best.checkpoint in (0, last_stage.checkpoint):
            return  # The schedule has tested these two already.
        snapshot = store.snapshots.load(best.snapshot)
        await asyncio.gather(
            *(
                play_round(
                    self._context,
                    replace(best, suite=suite.name, view=view, kind="best"),
                    suite,
                    tasks,
                    snapshot,
                )
                for suite, view, tasks in last_stage.evaluations
                if view in ("test", "ood")
            )
        )

    def _round(self, stage: Stage, planned: PlannedRound, snapshot: Snapshot) -> Round:
        return Round(
            self._chain.key, planned.suite.name, planned.view, stage.checkpoint, stage.updates, snapshot.id
        )

    async def _play(
        self,
        stage: Stage,
        planned: PlannedRound,
        snapshot: Snapshot,
        trained_on: frozenset[str] | None = None,
    ) -> list[EpisodeResult]:
        round, seen = self._round(stage, planned, snapshot), trained_on if planned.view == "replay" else None
        return await play_round(self._context, round, planned.suite, planned.tasks, snapshot, seen)


def _pairing(end: ChainEnd, planned: PlannedRound, trained_on: Container[str]) -> Pairing:
    first, last = end.sides(planned.view, planned.suite)
    if planned.view == "replay":
        first, last = first._replace(trained_on=()), last._replace(trained_on=trained_on)
    return Pairing(planned.suite, planned.tasks, first, last)
