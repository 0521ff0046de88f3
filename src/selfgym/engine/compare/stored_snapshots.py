"""Comparisons of stored snapshots: the tip test, the transfer matrix, and later evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from selfgym.core.comparison import Comparison, ComparisonKey, Side
from selfgym.core.errors import InputError, suggestion
from selfgym.core.snapshot import Snapshot, adapter_of, code_of
from selfgym.engine.calls.progress import Progress
from selfgym.engine.compare.pairs import Entrant, Pairing, play_pairs
from selfgym.engine.context import Context
from selfgym.engine.grading.regrader import regrade_if_outdated
from selfgym.engine.resume.admission import require_same_experiment
from selfgym.engine.resume.manifest import record_models
from selfgym.engine.resume.plugin_changes import record_evaluated_code
from selfgym.engine.session import Session
from selfgym.experiment.fingerprint import changes, model_identity
from selfgym.experiment.plan import MAX_EPISODES, Plan
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.players import require_player
from selfgym.machines.sandbox import require_sandbox
from selfgym.models.config import ModelConfig
from selfgym.store.chains import ChainSnapshot
from selfgym.store.comparisons import save_comparisons
from selfgym.store.history import has_used_model
from selfgym.store.reader import Reader
from selfgym.store.records import AGENT, ChainKey, Round, RoundKind, other_model_key
from selfgym.store.writer import Store


class Wanted(NamedTuple):
    comparison: Comparison
    pairing: Pairing


def count_episodes(wanted: Sequence[Wanted]) -> int:
    """A side that several comparisons have in common is played once."""
    rounds = {
        replace(side.round, beside=None): len(pairing.tasks)
        for _, pairing in wanted
        for side in (pairing.common, pairing.other)
    }
    return sum(rounds.values())


@dataclass(frozen=True)
class SnapshotEvaluator:
    plan: Plan
    condition: str | None = None
    episodes: int | None = None  # Without this, each suite chooses how many.
    games: Sequence[str] = ()  # These are played in place of the experiment's own.
    model: ModelConfig | None = None  # This plays in place of the experiment's own.

    def tip_test(self, reader: Reader, chosen: Sequence[ChainSnapshot]) -> Iterator[Wanted]:
        """Each snapshot plays once whole, and once without each of its learned items."""
        for entry in chosen:
            if entry.snapshot == entry.rejected:
                raise InputError("A gate rejected that snapshot. Test one that was kept.")
            snapshot = reader.snapshots.load(entry.snapshot)
            for suite in self.plan.suites_named(entry.chain.suites) if snapshot.learned else ():
                tasks = self._tasks(suite, "test", entry)
                whole = Entrant(replace(self._round(entry, suite, "tip", "tip"), left_out=""), snapshot)
                for path in snapshot.learned:
                    rest = snapshot.edit({path: None})
                    without = Entrant(replace(whole.round, snapshot=rest.id, left_out=path), rest)
                    a = Side(f"{entry.name} without {path}", entry.checkpoint)
                    comparison = _comparison(without.round, a, entry, tasks)
                    yield Wanted(comparison, Pairing(suite, tasks, whole, without))

    def transfer(self, reader: Reader, chosen: Sequence[ChainSnapshot]) -> Iterator[Wanted]:
        targets = self._named_games() or list(self.plan.suites.values())
        for entry in chosen:
            snapshot = self._playable(reader, entry)
            source = f"{entry.chain.suites} at {entry.asked}" if entry.asked else entry.chain.suites
            for suite in targets:
                round = replace(self._round(entry, suite, "transfer", "transfer"), source=source)
                tasks = self._tasks(suite, "test", entry)
                yield self._against_first(entry, suite, tasks, Entrant(round, snapshot), source)

    def evaluation(self, reader: Reader, chosen: Sequence[ChainSnapshot], view: str) -> Iterator[Wanted]:
        """A game gets seeds that no other command plays, so that having chosen the snapshot is no bias."""
        games = self._named_games()
        for entry in chosen:
            snapshot = self._playable(reader, entry)
            for suite in games or self.plan.suites_named(entry.chain.suites):
                tasks = self._tasks(suite, view, entry, fresh=True)
                entrant = Entrant(self._round(entry, suite, view, "eval"), snapshot)
                yield self._against_first(
                    entry, suite, tasks, entrant, f"{entry.checkpoint}.{snapshot.id[:12]}"
                )

    async def play(self, path: Path, wanted: Sequence[Wanted], progress: Progress) -> None:
        if count_episodes(wanted) > MAX_EPISODES:
            raise InputError(f"That is more than {MAX_EPISODES:,} episodes. Lower --episodes.")
        pairings = [pairing for _, pairing in wanted]
        rounds = {side.round: tasks for _, tasks, *sides in pairings for side in sides}
        async with Session(path, progress) as session:
            store = session.open_to_write().store(self.condition)
            require_same_experiment(store, self.plan)
            if any(code_of(side.snapshot) for _, _, *sides in pairings for side in sides):
                require_sandbox()
            self._admit_model(store)
            record_evaluated_code(store, self._plugins(), self.plan)

            models = session.models(self.plan, (self._model_key, self.model or self.plan.experiment.model))
            prepared = await session.prepare(self.plan, models, store)
            # A price given for these episodes does not correct the experiment's own calls.
            record_models(store, models, [self._model_key] if self.model else [])
            _expect(store, wanted)

            [context] = session.contexts([prepared], [store])
            finished = sum(
                len(store.finished_episodes(round).keys() & tasks) for round, tasks in rounds.items()
            )
            planned = sum(map(len, rounds.values()))
            await session.run([context], [partial(_play, context, pairings)], planned, finished)

    @property
    def _model_key(self) -> str:
        return other_model_key(self.model.name) if self.model else AGENT

    def _round(self, entry: ChainSnapshot, suite: Suite, view: str, kind: RoundKind) -> Round:
        place = (entry.chain, suite.name, view, entry.checkpoint, entry.updates)
        return Round(*place, entry.snapshot, kind, other_model=self.model.name if self.model else None)

    def _against_first(
        self, entry: ChainSnapshot, suite: Suite, tasks: Sequence[str], entrant: Entrant, name: str
    ) -> Wanted:
        """The first snapshot's episodes serve later commands too only if the model cannot have changed."""
        start, own = self.plan.start, entrant.round
        is_steady = self.plan.is_steady and (self.model is None or self.model.is_steady)
        is_itself = own.kind == "eval" and not own.updates
        first = replace(
            own,
            chain=ChainKey(own.chain.run, suite.name, own.chain.learner),
            checkpoint=0,
            updates=0,
            snapshot=start.id,
            source="" if own.kind == "transfer" else None,
            beside=None if is_steady or is_itself else name,
        )
        comparison = _comparison(own, Side("checkpoint 0", 0), entry, tasks)
        return Wanted(comparison, Pairing(suite, tasks, Entrant(first, start), entrant))

    def _admit_model(self, store: Store) -> None:
        """Another model's stored episodes are found by its name, so its settings must stay."""
        models = store.manifest.models
        if not self.model or self._model_key not in models:
            return
        if not has_used_model(store, self._model_key):
            # Nothing came of the earlier settings, as when the server rejected one of them.
            del models[self._model_key]
            store.manifest.models = models
        elif changed := changes(models[self._model_key]["settings"], model_identity(self.model)):
            raise InputError(
                f"{store.folder} has episodes of {self.model.name} with other settings: {changed[0]}. "
                "Undo that, or work on a copy of the folder from before them."
            )

    def _plugins(self) -> list[str]:
        experiment = self.plan.experiment
        games = [*(name for suite in self.plan.suites.values() for name in suite.traits.code), *self.games]
        return [
            *games,
            *(grader.name for grader in self.plan.graders),
            *(model.name for model in (self.model or experiment.model, *experiment.role_models.values())),
        ]

    def _playable(self, reader: Reader, entry: ChainSnapshot) -> Snapshot:
        snapshot = reader.snapshots.load(entry.snapshot)
        if self.model and (adapter_of(snapshot) or adapter_of(self.plan.start)):
            raise InputError(f"{entry.name} holds weights, which fit no other model. Leave --model out.")
        return snapshot

    def _named_games(self) -> list[Suite]:
        games = [self.plan.find_suite(name, "--game") for name in self.games]
        for game in games:
            require_player(game, self.model or self.plan.experiment.model, "--game")
        return games

    def _tasks(self, suite: Suite, view: str, entry: ChainSnapshot, fresh: bool = False) -> Sequence[str]:
        views = suite.supply.held_out_views(entry.chain.run, self.episodes, fresh=fresh)
        if view not in views:
            raise InputError(f'{suite.name} has no view "{view}". {suggestion(view, views)}')
        return views[view]


def _comparison(round: Round, a: Side, entry: ChainSnapshot, tasks: Sequence[str]) -> Comparison:
    key = ComparisonKey(
        round.suite, round.chain.learner, round.view, f"{round.kind} {entry.name} {round.variant}"
    )
    return Comparison(key, a, Side(entry.name, entry.checkpoint), len(tasks))


def _expect(store: Store, wanted: Sequence[Wanted]) -> None:
    """Stores the wanted episodes as missing, so that a stop shows. Asking for more counts as another look."""
    changed_kinds = set()
    with store.database.transaction():
        save_comparisons(store, (comparison for comparison, _ in wanted))
        for _, (suite, tasks, common, other) in wanted:
            versions = {task: suite.describe(task).version for task in tasks}
            store.snapshots.save(other.snapshot, common.snapshot)
            if store.expect_episodes(store.open_round(other.round), versions, drop_others=True):
                changed_kinds.add(other.round.kind)
            is_own = common.round.kind == "tip" or common.round.beside is not None
            store.expect_episodes(store.open_round(common.round), versions, drop_others=is_own)
        looks = store.manifest.later_looks
        store.manifest.later_looks = looks | {kind: looks.get(kind, 1) + 1 for kind in changed_kinds}


async def _play(context: Context, pairings: Sequence[Pairing]) -> None:
    if await regrade_if_outdated(context):
        await play_pairs(context, pairings)
