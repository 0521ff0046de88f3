"""Starting or resuming one comparison of `selfgym ab`. All is checked before a call is paid for."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.core.snapshot import code_of
from selfgym.core.text import printable
from selfgym.engine.calls.models import Models, OpenModels
from selfgym.engine.calls.progress import Progress
from selfgym.engine.context import make_contexts
from selfgym.engine.deciding.ab import compare_sides, comparison_key
from selfgym.engine.deciding.baseline import RECHECK_EVERY, BaselineState
from selfgym.engine.grading.regrader import has_new_grader
from selfgym.engine.prepare import prepare
from selfgym.engine.resume.manifest import record_models, record_plan
from selfgym.engine.resume.opening import create_folder, open_existing_folder
from selfgym.engine.scheduling import run_to_end
from selfgym.experiment.ab.agent_files import AbSide
from selfgym.experiment.ab.plan import AbPlan
from selfgym.experiment.load import CANDIDATE
from selfgym.machines.sandbox import require_sandbox
from selfgym.store import baselines
from selfgym.store.folder import RunFolder
from selfgym.store.manifest import StoredLearner
from selfgym.store.records import ChainKey, Round
from selfgym.store.writer import Store

_LONGEST_NAME = 60


async def run_ab(ab: AbPlan, out: Path, progress: Progress) -> None:
    """Raises InputError before any model call, or RunStopped if the comparison can be resumed."""
    async with AsyncExitStack() as stack:
        opened = OpenModels()
        stack.push_async_callback(opened.close)
        folder = open_existing_folder(stack, out)
        store = _find_comparison(folder, ab) if folder else None
        models = Models(ab.plan, opened)
        for side in (ab.a, ab.b):
            models.require_adapter_support(side.snapshot, side.name)

        is_complete = store is not None and store.manifest.complete and store.get("decide") == _described(ab)
        if store is not None and is_complete and not has_new_grader(store, ab.plan):
            # Nothing is left to play, but a price may have changed.
            record_models(store, models, models.roles)
            return

        if code_of(ab.a.snapshot) or code_of(ab.b.snapshot):
            require_sandbox()
        prepared = await prepare(stack, ab.plan, models, store, out, progress)
        for side in (ab.a, ab.b):
            models.check_room(side.snapshot, side.name)

        folder = folder or create_folder(stack, out)
        with folder.database.transaction():
            store = store or _add_comparison(folder, ab, models)
            record_models(store, models, models.roles)
            store.set("decide", _described(ab))
            store.manifest.complete = False
        [context] = make_contexts([prepared], [store], progress)
        finished = store.count_scheduled()
        work = [partial(compare_sides, context, ab)]
        # A folder may serve one candidate after another, so the budget is for each comparison.
        await run_to_end(folder, [context], work, finished, finished, budget_covers=[store])


def _find_comparison(folder: RunFolder, ab: AbPlan) -> Store | None:
    stores = folder.stores().values()
    if not all(store.get("ab") for store in stores):
        raise InputError(f"{folder.path} holds an experiment of `selfgym run`. Choose another --out.")
    key = ab.comparison_key()
    return next((store for store in stores if store.get("ab")["key"] == key), None)


def _described(ab: AbPlan) -> dict[str, Any]:
    return {
        "unit": "episodes",
        "cap": ab.max_episodes,
        "supplies": [ab.supply],
        "family": 1,
        "comparisons": [list(comparison_key(ab))],
    }


def _add_comparison(folder: RunFolder, ab: AbPlan, models: Models) -> Store:
    earlier = list(folder.stores().values())
    number = max((store.get("ab")["number"] for store in earlier), default=0) + 1
    name = printable(f"{number}: {ab.b.name[-_LONGEST_NAME:]} against {ab.a.name[-_LONGEST_NAME:]}")
    folder.add_condition(name)
    store = folder.store(name)
    record_plan(store, ab.plan)
    store.set_planned(())
    store.manifest.learners = [StoredLearner(CANDIDATE, "ab", "none", control=False, uses_verifier=False)]
    sides = {"a": _side_record(ab.a), "b": _side_record(ab.b)}
    store.set("ab", {"key": ab.comparison_key(), "number": number, "fixed tasks": ab.fixed_tasks, **sides})
    store.set("baseline", msgspec.to_builtins(_stored_baseline(store, earlier, ab, models)))

    a, b = ab.a.snapshot, ab.b.snapshot
    store.snapshots.save(a)
    store.snapshots.save(b, a)
    for suite in ab.suites:
        chain = ChainKey(0, suite.name, CANDIDATE)
        store.open_round(Round(chain, suite.name, ab.view, 0, 0, a.id))
        update = store.add_update(chain, 0, (0, 1), a.id)
        update.status = "unchanged" if a.id == b.id else "changed"
        update.proposed = update.snapshot = b.id
        store.save_update(update)
    return store


def _side_record(side: AbSide) -> dict[str, Any]:
    files = {
        path: {"text": content} if isinstance(content, str) else {"hash": digest(content)}
        for path, content in side.taken.items()
    }
    return {"name": side.name, "snapshot": side.snapshot.id, "files": files}


def _stored_baseline(store: Store, earlier: Sequence[Store], ab: AbPlan, models: Models) -> BaselineState:
    """Only what a snapshot played as side A counts. A candidate's episodes are biased by its having won."""
    key = ab.baseline_key(models.described())
    usable: list[Store] = []
    for other in earlier:
        state = other.get("baseline")
        if state["key"] == key:
            # After a drift, all that came before it is out of date.
            usable = [other] if state["drift"] else [*usable, other]
    by_version = baselines.finished_episodes(usable)
    # A game's seeds have no end, but its version is part of the key.
    current = {(task, suite.describe(task).version) for suite, task in ab.tasks(ab.all_tasks or 0)}
    stored = {
        task: ids for (task, version), ids in by_version.items() if not current or (task, version) in current
    }
    return BaselineState(key, stored, baselines.next_unused_run(store), len(earlier) % RECHECK_EVERY)
