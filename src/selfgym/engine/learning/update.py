"""One update: the learner proposes a snapshot, and a gate may turn it down."""

import time
from collections import deque
from collections.abc import Sequence

from selfgym.core.errors import Fault, InputError, RunStopped, UnusableReply
from selfgym.core.learning import Experience, Learner
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.core.snapshot_secrets import censored
from selfgym.core.text import clip
from selfgym.engine.context import Context
from selfgym.engine.learning.feedback import ScoreShuffler, trajectories
from selfgym.engine.learning.gate import run_gate
from selfgym.engine.learning.lab import UpdateLab
from selfgym.experiment.schedule import Chain, Stage
from selfgym.learners.calling import call_update, own_state
from selfgym.store.learning import set_learner_version
from selfgym.store.records import EpisodeResult, Round, Update

_LONGEST_NOTE = 8_000
# Shuffled feedback can draw its scores from this many of the chain's latest train episodes.
_RECENT_EPISODES = 50

# The results of each round of a stage's batch.
Batch = Sequence[Sequence[EpisodeResult]]


class Updater:
    """Makes the updates of one chain. Call it for every stage in order, also for those that are stored."""

    def __init__(self, context: Context, chain: Chain) -> None:
        self._context = context
        self._chain = chain
        self._learner: Learner | None = None
        self._recent: deque[EpisodeResult] = deque(maxlen=_RECENT_EPISODES)

    async def update(self, stage: Stage, parent: Snapshot, batch: Batch) -> Snapshot | None:
        """Returns the snapshot that the chain goes on with, or None while the update is missing."""
        self._remember(batch)
        store = self._context.store
        record = store.find_update(self._chain.key, stage.updates)
        if record is None:
            checkpoints = (stage.checkpoint, stage.checkpoint + stage.batch_size)
            record = store.add_update(self._chain.key, stage.updates, checkpoints, parent.id)
        if record.snapshot is not None:
            return store.snapshots.load(record.snapshot, parent)

        proposed: Snapshot | None
        if record.proposed is not None:
            proposed = store.snapshots.load(record.proposed, parent)
        else:
            proposed = await self._propose(stage, parent, batch, record)
        if proposed is None:
            return None
        if record.status != "failed":
            record.status = "unchanged" if proposed.id == parent.id else "changed"
        if record.status == "unchanged" and self._chain.learner.traits.keeps_home and not stage.updates:
            self._context.failures.warn_once(
                "The agent's first batch has left its home as it was. Only what it writes under $HOME, and "
                "within `state`, is kept. If its memory lies elsewhere, stop now and move it there."
            )

        if record.status == "changed" and self._chain.learner.config.gate:
            # The proposal is stored first, so that a stop during the gate does not lose it.
            store.save_update(Update(record.id, "missing", proposed.id, None, record.note, record.seconds))
            gate = await run_gate(self._context, self._chain, stage, parent, proposed)
            if gate is None:
                return None
            record.gate_parent = gate.parent_score
            record.gate_candidate = gate.candidate_score
            if not gate.passed:
                record.status = "rejected"
        kept = proposed if record.status == "changed" else parent
        record.snapshot = kept.id
        store.save_update(record)
        return kept

    async def repeats_alike(self, stage: Stage, parent: Snapshot, batch: Batch, record: Update) -> bool:
        """Whether the learner proposes the stored snapshot again, from stored calls and rollouts alone."""
        self._remember(batch)
        lab = self._lab(stage, parent, record, stored_only=True)
        result = await self._run_learner(stage, parent, batch, lab)
        if isinstance(result, UnusableReply):
            return record.status == "failed"
        return isinstance(result, Snapshot) and result.id == record.proposed

    def _remember(self, batch: Batch) -> None:
        for results in batch:
            self._recent.extend(results)

    def _lab(self, stage: Stage, parent: Snapshot, record: Update, stored_only: bool = False) -> UpdateLab:
        shuffler = ScoreShuffler(self._context.store, tuple(self._recent))
        return UpdateLab(self._context, self._chain, stage, parent, record.id, shuffler, stored_only)

    async def _propose(self, stage: Stage, parent: Snapshot, batch: Batch, record: Update) -> Snapshot | None:
        """Stores the learner's proposal and notes it in the record. Returns None if the update is missing."""
        context = self._context
        started = time.monotonic()
        lab = self._lab(stage, parent, record)
        result = await self._run_learner(stage, parent, batch, lab)
        record.seconds += time.monotonic() - started - lab.rollout_time.seconds()
        if isinstance(result, UnusableReply):
            record.status = "failed"
            lab.notes.append(str(result))
            result = parent
        if not isinstance(result, Snapshot):
            self._leave_missing(stage, record, result)
            return None
        context.store.snapshots.save(result, parent)
        set_learner_version(context.store, record.id, self._chain.learner.traits.version)
        record.proposed = result.id
        record.note = clip(context.failures.censor("\n".join(lab.notes)), _LONGEST_NOTE)
        return result

    async def _run_learner(
        self, stage: Stage, parent: Snapshot, batch: Batch, lab: UpdateLab
    ) -> Snapshot | BaseException:
        """Returns the learner's snapshot, or the error that kept it from making one."""
        experience = self._experience(stage, parent, batch, lab.shuffler)
        result: Snapshot | BaseException
        self._context.progress.updating += 1
        try:
            try:
                result = await self._learn(parent, experience, lab)
            except (Exception, SystemExit) as error:
                result = _unwrapped(error)
            await lab.close()
        finally:
            self._context.progress.updating -= 1
            await lab.abandon()
        return lab.failure or result

    def _experience(
        self, stage: Stage, parent: Snapshot, batch: Batch, shuffler: ScoreShuffler
    ) -> Experience:
        key, feedback = self._chain.key, self._chain.learner.feedback
        rng = Rng(self._context.plan.experiment.seed, key, "shuffle", stage.updates)
        seen = []
        for planned, results in zip(stage.batch, batch, strict=True):
            round = Round(key, planned.suite.name, "train", stage.checkpoint, stage.updates, parent.id)
            found = trajectories(self._context.store, round, planned.suite, results, self._chain.learner)
            seen += shuffler.shuffle_batch(found, rng) if feedback == "shuffled" else found
        return Experience(tuple(seen), feedback, stage.updates)

    async def _learn(self, parent: Snapshot, experience: Experience, lab: UpdateLab) -> Snapshot:
        if not experience.trajectories:
            lab.note("No episode of the batch could be graded.")
            return parent
        if self._learner is None:
            self._learner = self._chain.learner.build()
        state_before = own_state(self._learner)
        proposed = await call_update(self._learner, parent, experience, lab)
        proposed = censored(proposed, self._context.failures.censor, parent)
        for name, _ in own_state(self._learner) - state_before:
            self._context.failures.warn_once(
                f'The learner "{self._chain.learner.label}" changes self.{name}, '
                "which a resumed run would lose. Keep it in the snapshot, under state/."
            )
        if (tokens := self._context.plan.agent.in_prompt(proposed).tokens) > lab.room:
            raise UnusableReply(f"The new snapshot has {tokens:,} tokens, and {lab.room:,} fit.")
        if proposed.id == parent.id:
            return parent
        return self._chain.learner.as_played(proposed, self._context.plan.start)

    def _leave_missing(self, stage: Stage, record: Update, error: BaseException) -> None:
        """Whatever a learner raises holds up its own chain alone."""
        if isinstance(error, InputError):
            error = Fault("learner", str(error))
        what = f"update {stage.updates} of {self._chain.key}"
        reason = self._context.failures.explain(error, what)
        if reason is not None:
            self._context.add_missing(f'an update of "{self._chain.learner.label}": {reason}', what)
            record.note = reason
            self._context.store.save_update(record)


def _unwrapped(error: BaseException) -> BaseException:
    """A learner's task group wraps what its calls raise. A stop of the run counts before any other error."""
    while isinstance(error, BaseExceptionGroup):
        stops = [inner for inner in error.exceptions if isinstance(inner, RunStopped)]
        error = stops[0] if stops else error.exceptions[0]
    return error
