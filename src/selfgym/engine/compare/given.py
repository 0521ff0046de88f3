"""Comparing two snapshots that the user has given. All is checked before a call is paid for.

Each such comparison is a condition of its folder. A is stored as checkpoint 0 and B as checkpoint 1, with a
run for each pass over the tasks, so that reports and exports read it like any other.
"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from selfgym.core.comparison import Comparison
from selfgym.core.text import printable
from selfgym.engine.calls.models import Models
from selfgym.engine.calls.progress import Progress
from selfgym.engine.compare.pairs import Entrant
from selfgym.engine.compare.sequential import RunningTest, open_tests, play_until_settled
from selfgym.engine.context import Context, Prepared
from selfgym.engine.grading.regrader import may_have_new_grader, regrade_if_outdated
from selfgym.engine.reference_scores import measure_reference_scores
from selfgym.engine.resume.earlier_comparisons import require_not_bought_before
from selfgym.engine.resume.manifest import record_models, record_plan
from selfgym.engine.session import Session
from selfgym.experiment.given import GivenPlan
from selfgym.experiment.plan import Plan
from selfgym.experiment.suites import Suite
from selfgym.store.comparisons import find_by_key, given_comparison, save_comparisons
from selfgym.store.folder import RunFolder
from selfgym.store.records import ChainKey, Round
from selfgym.store.writer import Store

_LONGEST_NAME = 60


async def compare_given(given: GivenPlan, out: Path, progress: Progress) -> None:
    """Raises InputError before any model call, or RunStopped if the comparison can be resumed."""
    async with Session(out, progress) as session:
        await compare_in(session, given)


async def compare_in(session: Session, given: GivenPlan, also_paid: Sequence[Store] = ()) -> None:
    """What the conditions in `also_paid` have spent counts toward the budget too."""
    await play_admitted(session, [await admit(session, given, list(session.stores().values()))], also_paid)


@dataclass
class Admitted:
    """A comparison that has passed all checks. It is not `prepared` if nothing is left to play."""

    given: GivenPlan
    comparison: Comparison
    models: Models
    prepared: Prepared | None
    store: Store | None

    def open(self, folder: RunFolder) -> Store:
        self.store = self.store or _add_comparison(folder, self.given)
        return self.store


async def admit(session: Session, given: GivenPlan, rivals: Sequence[Store]) -> Admitted:
    """It shares its error rate with the candidates among `rivals`, and may be one of them."""
    store = find_by_key(rivals, given.key, given.addresses)
    if store is None:
        require_not_bought_before(given, rivals)
    comparison = _with_share_of_error(given.comparison, store, rivals)
    models = session.models(given.plan)
    is_finished = store is not None and store.manifest.complete and given_comparison(store) == comparison
    if store is not None and is_finished and not may_have_new_grader(store, given.plan):
        record_models(store, models, models.roles)  # A price may have changed.
        return Admitted(given, comparison, models, None, store)
    sides = {side.name: side.snapshot for side in (given.a, given.b)}
    return Admitted(given, comparison, models, await session.prepare(given.plan, models, store, sides), store)


async def play_admitted(
    session: Session, admitted: Sequence[Admitted], also_paid: Sequence[Store] = ()
) -> None:
    unfinished = [(each, each.prepared) for each in admitted if each.prepared]
    folder, now = session.open_to_write(), time.time()
    with folder.database.transaction():
        for each in admitted:
            each.open(folder).manifest.asked_at = now
        stores = [each.open(folder) for each, _ in unfinished]
        for (each, _), store in zip(unfinished, stores, strict=True):
            record_models(store, each.models, each.models.roles)
            save_comparisons(store, [each.comparison])
            store.manifest.addresses = each.given.addresses
            store.manifest.complete = False
    if not unfinished:
        return
    contexts = session.contexts([prepared for _, prepared in unfinished], stores)
    planned = {store.condition_id: store.count_scheduled() for store in stores}
    work = [
        partial(_compare, context, each.given, planned)
        for context, (each, _) in zip(contexts, unfinished, strict=True)
    ]
    finished = sum(planned.values())
    # A folder may serve one candidate after another, so the budget is for these comparisons alone.
    covered = [*(each.open(folder) for each in admitted), *also_paid]
    await session.run(contexts, work, finished, finished, budget_covers=covered)


def _with_share_of_error(comparison: Comparison, own: Store | None, stores: Iterable[Store]) -> Comparison:
    """The k-th candidate of a folder may pass by luck with a chance of 5% / k(k + 1), which sums to 5%."""
    rule, stored = comparison.rule, own and given_comparison(own)
    assert rule is not None
    if stored and stored.rule:
        return replace(comparison, rule=replace(rule, family=stored.rule.family, alarms=stored.rule.alarms))
    if rule.question != "worth":
        return comparison
    earlier = map(given_comparison, stores)
    number = 1 + sum(bool(each and each.rule and each.rule.question == "worth") for each in earlier)
    return replace(comparison, rule=replace(rule, family=rule.family * number * (number + 1) // 2))


def add_condition(folder: RunFolder, plan: Plan, key: str, title: str) -> Store:
    """Adds one that is found again by its key, and that has no schedule of its own."""
    names = folder.stores()
    number = 1 + max(
        (int(name.partition(":")[0]) for name, store in names.items() if store.manifest.key), default=0
    )
    name = printable(f"{number}: {title}")
    folder.add_condition(name)
    store = folder.store(name)
    record_plan(store, plan)
    store.manifest.key = key
    store.set_planned(())
    return store


def _add_comparison(folder: RunFolder, given: GivenPlan) -> Store:
    title = f"{given.b.name[-_LONGEST_NAME:]} against {given.a.name[-_LONGEST_NAME:]}"
    store = add_condition(folder, given.plan, given.key, title)
    store.manifest.learners = []
    store.snapshots.save(given.a.snapshot)
    store.snapshots.save(given.b.snapshot, given.a.snapshot)
    return store


async def _compare(context: Context, given: GivenPlan, planned: dict[int, int]) -> None:
    """`planned` has the episodes of each condition that is being played."""
    await measure_reference_scores(context, many_seeds=True)
    if not await regrade_if_outdated(context):
        return
    key = given.comparison.key
    test = open_tests(context)[key]

    def sides(suite: Suite, number: int) -> tuple[Entrant, Entrant]:
        chain = ChainKey(number, suite.name, key.learner)
        a, b = (
            Entrant(Round(chain, suite.name, key.view, checkpoint, checkpoint, snapshot.id), snapshot)
            for checkpoint, snapshot in enumerate((given.a.snapshot, given.b.snapshot))
        )
        return a, b

    await play_until_settled(context, {test: sides}, partial(_record_plan, context, test, planned))
    context.finish()


def _record_plan(context: Context, test: RunningTest, planned: dict[int, int]) -> None:
    key = test.comparison.key
    counts = Counter((run, suite.name) for suite, _, runs in test.rows() for run in runs)
    context.store.set_planned(
        (run, suite, key.learner, key.view, checkpoint, count)
        for (run, suite), count in counts.items()
        for checkpoint in (0, 1)
    )
    planned[context.store.condition_id] = 2 * counts.total()
    context.progress.planned = max(context.progress.finished, sum(planned.values()))
