"""Experiments on stored snapshots: the tip test, the transfer matrix, and later evaluations."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from selfgym.core.errors import InputError, suggestion
from selfgym.core.snapshot import Snapshot, adapter_of, code_of
from selfgym.engine.calls.models import Models, OpenModels
from selfgym.engine.calls.progress import Progress
from selfgym.engine.context import Context, make_contexts
from selfgym.engine.grading.regrader import regrade_if_outdated
from selfgym.engine.prepare import prepare
from selfgym.engine.resume.admission import require_same_experiment
from selfgym.engine.resume.manifest import record_models
from selfgym.engine.resume.plugin_changes import record_evaluated_code
from selfgym.engine.rounds import play_round
from selfgym.engine.scheduling import run_to_end, side_by_side
from selfgym.experiment.fingerprint import changes, model_identity
from selfgym.experiment.plan import MAX_EPISODES, Plan
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.players import require_player
from selfgym.machines.sandbox import require_sandbox
from selfgym.models.config import ModelConfig
from selfgym.store.chains import ChainSnapshot
from selfgym.store.folder import RunFolder
from selfgym.store.history import has_used_model
from selfgym.store.reader import Reader
from selfgym.store.records import AGENT, ChainKey, Round, RoundKind, other_model_key
from selfgym.store.writer import Store

_ROUNDS_AT_ONCE = 64


@dataclass(frozen=True)
class SnapshotRound:
    """A round that one of these experiments wants played."""

    round: Round
    suite: Suite
    tasks: Sequence[str]
    snapshot: Snapshot  # A stored snapshot.
    is_baseline: bool = False  # Several snapshots may share a baseline.

    @property
    def played(self) -> Snapshot:
        return _without(self.snapshot, self.round.left_out)


def _without(snapshot: Snapshot, path: str | None) -> Snapshot:
    return snapshot.edit({path: None} if path else {})


def distinct(rounds: Iterable[SnapshotRound]) -> list[SnapshotRound]:
    """A baseline that several snapshots share is played once."""
    return list({wanted.round: wanted for wanted in rounds}.values())


@dataclass(frozen=True)
class SnapshotEvaluator:
    plan: Plan
    condition: str | None = None
    episodes: int | None = None  # Without this, each suite chooses how many.
    games: Sequence[str] = ()  # These are played in place of the experiment's own.
    model: ModelConfig | None = None  # This plays in place of the experiment's own.

    def tip_test(self, reader: Reader, chosen: Sequence[ChainSnapshot]) -> Iterator[SnapshotRound]:
        """Each snapshot plays once whole, and once without each of its learned items."""
        for entry in chosen:
            if entry.snapshot == entry.rejected:
                raise InputError("A gate rejected that snapshot. Test one that was kept.")
            snapshot = reader.snapshots.load(entry.snapshot)
            if not snapshot.learned:
                continue
            for suite in self._own_suites(entry):
                tasks = self._tasks(suite, "test", entry)
                for path in ("", *snapshot.learned):
                    round = self._round(entry, suite, "tip", "tip")
                    round = replace(round, snapshot=_without(snapshot, path).id, left_out=path)
                    yield SnapshotRound(round, suite, tasks, snapshot)

    def transfer(self, reader: Reader, chosen: Sequence[ChainSnapshot]) -> Iterator[SnapshotRound]:
        targets = self._named_games() or list(self.plan.suites.values())
        for entry in chosen:
            snapshot = self._playable(reader, entry)
            source = f"{entry.chain.suites} at {entry.asked}" if entry.asked else entry.chain.suites
            for suite in targets:
                round = replace(self._round(entry, suite, "transfer", "transfer"), source=source)
                wanted = SnapshotRound(round, suite, self._tasks(suite, "test", entry), snapshot)
                yield self._baseline(wanted)
                yield wanted

    def evaluation(
        self, reader: Reader, chosen: Sequence[ChainSnapshot], view: str
    ) -> Iterator[SnapshotRound]:
        """A game gets seeds that no other command plays, so that having chosen the snapshot is no bias."""
        games = self._named_games()
        for entry in chosen:
            snapshot = self._playable(reader, entry)
            for suite in games or self._own_suites(entry):
                tasks = self._tasks(suite, view, entry, fresh=True)
                wanted = SnapshotRound(self._round(entry, suite, view, "eval"), suite, tasks, snapshot)
                yield self._baseline(wanted)
                yield wanted

    async def play(self, path: Path, rounds: Sequence[SnapshotRound], progress: Progress) -> None:
        episodes = sum(len(wanted.tasks) for wanted in rounds)
        if episodes > MAX_EPISODES:
            raise InputError(f"That is more than {MAX_EPISODES:,} episodes. Lower --episodes.")
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(RunFolder(path))
            store = folder.store(self.condition)
            require_same_experiment(store, self.plan)
            if any(code_of(wanted.snapshot) for wanted in rounds):
                require_sandbox()
            self._admit_model(store)
            record_evaluated_code(store, self._plugins(), self.plan)

            opened = OpenModels()
            stack.push_async_callback(opened.close)
            models = Models(self.plan, opened, (self._model_key, self.model or self.plan.experiment.model))
            prepared = await prepare(stack, self.plan, models, store, path, progress)
            # A price given for these episodes does not correct the experiment's own calls.
            record_models(store, models, [self._model_key] if self.model else [])
            _expect(store, rounds)

            [context] = make_contexts([prepared], [store], progress)
            finished = sum(len(store.finished_episodes(each.round).keys() & each.tasks) for each in rounds)
            await run_to_end(folder, [context], [partial(_play_all, context, rounds)], episodes, finished)

    @property
    def _model_key(self) -> str:
        return other_model_key(self.model.name) if self.model else AGENT

    def _round(self, entry: ChainSnapshot, suite: Suite, view: str, kind: RoundKind) -> Round:
        place = (entry.chain, suite.name, view, entry.checkpoint, entry.updates)
        return Round(*place, entry.snapshot, kind, other_model=self.model.name if self.model else None)

    def _baseline(self, wanted: SnapshotRound) -> SnapshotRound:
        """The same tasks, played by the snapshot that every chain starts from."""
        chain, start = wanted.round.chain, self.plan.start
        round = replace(
            wanted.round,
            chain=ChainKey(chain.run, wanted.suite.name, chain.learner),
            checkpoint=0,
            updates=0,
            snapshot=start.id,
            source="" if wanted.round.kind == "transfer" else None,
        )
        return SnapshotRound(round, wanted.suite, wanted.tasks, start, is_baseline=True)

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
        games = [suite.traits.plugin for suite in self.plan.suites.values() if suite.traits.plugin] + list(
            self.games
        )
        return [
            *games,
            *(grader.name for grader in self.plan.graders),
            *(model.name for model in (self.model or experiment.model, experiment.judge) if model),
        ]

    def _playable(self, reader: Reader, entry: ChainSnapshot) -> Snapshot:
        snapshot = reader.snapshots.load(entry.snapshot)
        if self.model and (adapter_of(snapshot) or adapter_of(self.plan.start)):
            raise InputError(f"{entry.name} holds weights, which fit no other model. Leave --model out.")
        return snapshot

    def _own_suites(self, entry: ChainSnapshot) -> list[Suite]:
        chain, suites = entry.chain.suites, self.plan.suites
        return [suites[name] for name in ([chain] if chain in suites else chain.split("+"))]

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


def _expect(store: Store, rounds: Sequence[SnapshotRound]) -> None:
    """Stores the wanted episodes as missing, so that a stop shows. Asking for more counts as another look."""
    changed_kinds = set()
    with store.database.transaction():
        for wanted in rounds:
            store.snapshots.save(wanted.played, wanted.snapshot)
            versions = {task: wanted.suite.describe(task).version for task in wanted.tasks}
            is_own = not wanted.is_baseline
            has_changed = store.expect_episodes(store.open_round(wanted.round), versions, drop_others=is_own)
            if has_changed and is_own:
                changed_kinds.add(wanted.round.kind)
        looks = store.manifest.later_looks
        store.manifest.later_looks = looks | {kind: looks.get(kind, 1) + 1 for kind in changed_kinds}


async def _play_all(context: Context, rounds: Sequence[SnapshotRound]) -> None:
    if await regrade_if_outdated(context):
        await side_by_side(context, (partial(_play, context, wanted) for wanted in rounds), _ROUNDS_AT_ONCE)


async def _play(context: Context, wanted: SnapshotRound) -> None:
    await play_round(context, wanted.round, wanted.suite, wanted.tasks, wanted.played)
