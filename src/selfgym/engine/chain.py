"""The loop: play a batch, learn from it, and evaluate on the side."""

import asyncio
from functools import partial
from typing import NamedTuple

from selfgym.core.snapshot import Snapshot
from selfgym.engine.context import Context
from selfgym.engine.deciding.shared_start import SharedStart
from selfgym.engine.diagnostics.ideal_gains import measure_ideal_gains
from selfgym.engine.diagnostics.memorising import note_memorised
from selfgym.engine.diagnostics.reach import note_reach
from selfgym.engine.learning.home_keeping import play_in_turn
from selfgym.engine.learning.update import Updater
from selfgym.engine.rounds import all_final, mean_score, play_round
from selfgym.engine.scheduling import cancel, side_by_side
from selfgym.experiment.plan import Plan
from selfgym.experiment.schedule import Chain, PlannedRound, Stage
from selfgym.store.records import EpisodeResult, Round, RoundKind

# Training may run this many checkpoints ahead of evaluation. Each one that waits holds a snapshot in memory.
_MOST_WAITING = 16
# More chains run at once than the model has slots, so that no long chain is left to run alone at the end.
_CHAINS_A_SLOT = 4
_FEWEST_CHAINS = 64


class _Validated(NamedTuple):
    score: float
    stage: Stage
    snapshot_id: str


def chains_at_once(plan: Plan) -> int:
    return max(_FEWEST_CHAINS, _CHAINS_A_SLOT * plan.experiment.model.concurrency)


async def run_chain(context: Context, chain: Chain, start: SharedStart | None = None) -> Snapshot | None:
    """Returns the last snapshot, or None if something missing holds the chain up.

    With `start`, the first snapshot's evaluations are shared with the run's other learners.
    """
    return await _ChainRunner(context, chain, start).run()


class _ChainRunner:
    def __init__(self, context: Context, chain: Chain, start: SharedStart | None) -> None:
        self._context = context
        self._chain = chain
        self._start = start
        self._evaluations: set[asyncio.Task[None]] = set()
        self._validated: list[_Validated] = []
        self._unfinished_validations = 0

    async def run(self) -> Snapshot | None:
        learned = None
        try:
            try:
                learned = await self._learn()
            except Exception as error:  # The evaluations' calls in flight are paid for, and must be stored.
                self._context.failures.stop_run(error, f"the chain {self._chain.key}")
            if self._evaluations:
                await asyncio.wait(self._evaluations)
        finally:
            await cancel(self._evaluations)
        if learned is None:
            return None
        last_stage, snapshot = learned
        # A choice among only some of the `val` scores would depend on where the run was stopped.
        if self._validated and not self._unfinished_validations:
            await self._test_best(last_stage)
        await measure_ideal_gains(self._context, self._chain, last_stage.checkpoint)
        note_memorised(self._context, self._chain, snapshot)
        note_reach(self._context, self._chain, last_stage.checkpoint, snapshot)
        return snapshot

    async def _learn(self) -> tuple[Stage, Snapshot] | None:
        """Returns the last stage and its snapshot, or None if something missing holds the chain up."""
        snapshot = self._context.plan.start
        updater = Updater(self._context, self._chain)
        trained_on: set[str] = set()
        for stage in self._chain.stages():
            if stage.evaluations:
                await self._start_evaluations(stage, snapshot, frozenset(trained_on))
            if not stage.batch:
                return stage, snapshot
            batch = await self._play_batch(stage, snapshot)
            if not all(map(all_final, batch)):
                return None
            updated = await updater.update(stage, snapshot, batch)
            if updated is None:
                return None
            snapshot = updated
            if self._chain.train_tasks:
                trained_on.update(task for planned in stage.batch for task in planned.tasks)
        return None

    async def _play_batch(self, stage: Stage, snapshot: Snapshot) -> list[list[EpisodeResult]]:
        if self._chain.learner.traits.keeps_home:
            return await play_in_turn(self._context, self._chain, stage, snapshot)
        return await asyncio.gather(*(self._play(stage, planned, snapshot) for planned in stage.batch))

    async def _start_evaluations(self, stage: Stage, snapshot: Snapshot, trained_on: frozenset[str]) -> None:
        """Evaluates the snapshot in the background, while the chain goes on learning."""
        if len(self._evaluations) >= _MOST_WAITING:
            await asyncio.wait(self._evaluations, return_when=asyncio.FIRST_COMPLETED)
        # A copy builds its long text only once it is played, which saves memory while it waits.
        waiting = snapshot.edit({})
        self._unfinished_validations += sum(planned.view == "val" for planned in stage.evaluations)
        work = [partial(self._evaluate, stage, planned, waiting, trained_on) for planned in stage.evaluations]
        task = asyncio.create_task(side_by_side(self._context, work, len(work)))
        self._evaluations.add(task)
        task.add_done_callback(self._evaluations.discard)

    async def _evaluate(
        self, stage: Stage, planned: PlannedRound, snapshot: Snapshot, trained_on: frozenset[str]
    ) -> None:
        is_replay = planned.view == "replay"
        results = await self._play(stage, planned, snapshot, trained_on=trained_on if is_replay else None)
        if planned.view == "val" and all_final(results):
            self._unfinished_validations -= 1
            score = mean_score(results)
            if score is not None:
                self._validated.append(_Validated(score, stage, snapshot.id))

    async def _test_best(self, last_stage: Stage) -> None:
        """The earliest of the snapshots with the top score on `val` also plays `test` and `ood`."""
        store = self._context.store
        best = min(self._validated, key=lambda entry: (-entry.score, entry.stage.checkpoint))
        store.set_best(self._chain.key, best.stage.checkpoint)
        if best.stage.checkpoint in (0, last_stage.checkpoint):
            return  # The schedule has tested these two already.
        snapshot = store.snapshots.load(best.snapshot_id)
        held_out = [planned for planned in last_stage.evaluations if planned.view in ("test", "ood")]
        await asyncio.gather(*(self._play(best.stage, planned, snapshot, "best") for planned in held_out))

    async def _play(
        self,
        stage: Stage,
        planned: PlannedRound,
        snapshot: Snapshot,
        kind: RoundKind = "scheduled",
        trained_on: frozenset[str] | None = None,
    ) -> list[EpisodeResult]:
        suite, view, tasks = planned
        round = Round(self._chain.key, suite.name, view, stage.checkpoint, stage.updates, snapshot.id, kind)
        if self._start is not None and stage.updates == 0 and view != "train":
            return await self._start.play(round, suite, tasks)
        return await play_round(self._context, round, suite, tasks, snapshot, trained_on)
