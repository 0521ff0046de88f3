"""`selfgym ab`: A and B play the same tasks, block by block, until there is a verdict.

Each comparison is a condition of the folder. It is stored as a learner whose checkpoint 0 is A and whose
checkpoint 1 is B, with a run for each pass over the tasks, so that reports and exports read it like any run.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from selfgym.core.looks import Goal
from selfgym.engine.context import Context
from selfgym.engine.deciding.baseline import RECHECK_EVERY, Baseline, BaselineState, estimate_shift
from selfgym.engine.deciding.comparison import Comparison, cluster_numbers
from selfgym.engine.grading.earlier_commands import ran_several_blocks
from selfgym.engine.grading.regrader import Regrader, grading_of, regrade_if_outdated
from selfgym.engine.reference_scores import measure_reference_scores, score_origin, score_scale
from selfgym.engine.rounds import all_final, play_round
from selfgym.experiment.ab.plan import AbPlan, SuiteTask
from selfgym.experiment.decide import FIRST_TASKS
from selfgym.experiment.load import CANDIDATE
from selfgym.experiment.suites import Suite
from selfgym.stats.exact import Floats
from selfgym.stats.sequential.evidence import Pairs, weigh_pairs
from selfgym.stats.sequential.rule import SequentialRule
from selfgym.store.baselines import forget_baseline
from selfgym.store.grades import conditions_of, graded_episode_of
from selfgym.store.looks import ComparisonKey, copy_episode, stored_looks
from selfgym.store.records import ChainKey, Round, start_round


def comparison_key(ab: AbPlan) -> ComparisonKey:
    return ComparisonKey("+".join(suite.name for suite in ab.suites), CANDIDATE, ab.view)


async def compare_sides(context: Context, ab: AbPlan) -> None:
    await measure_reference_scores(context, many_seeds=True)
    if not (await _check_borrowed_grades(context, ab) and await regrade_if_outdated(context)):
        return
    sides = _Sides(context, ab)
    await sides.run()
    context.store.manifest.warnings = list(sides.notes_for_readers())
    if not context.progress.stopped and not context.has_missing:
        context.store.manifest.complete = True


async def _check_borrowed_grades(context: Context, ab: AbPlan) -> bool:
    """A's episodes from earlier comparisons stay in use only if today's grader agrees with their grades.

    Returns False if it could not grade them.
    """
    store = context.store
    state = msgspec.convert(store.get("baseline"), BaselineState)
    if not state.stored or not ab.plan.graders:
        return True
    lenders = conditions_of(store, (number for numbers in state.stored.values() for number in numbers))
    grading = grading_of(ab.plan)
    is_same = all(store.database.get_meta(lender, "grading", None) == grading for lender in lenders)
    if is_same and not grading["code"]:
        return True
    regrader = Regrader(context)
    borrowed = [graded_episode_of(store, number) for numbers in state.stored.values() for number in numbers]
    if not await regrader.grade_if_needed(regrader.regradable(borrowed), is_same):
        return False
    if regrader.changed_scores or ran_several_blocks(store, ab.plan, borrowed):
        state.stored = {}
        state.drift = "The grader has changed since A's stored episodes, and gives them other scores."
        with store.database.transaction():
            forget_baseline(store)
            store.set("baseline", msgspec.to_builtins(state))
    return True


class _Sides:
    def __init__(self, context: Context, ab: AbPlan) -> None:
        self._context = context
        self._store = context.store
        self._ab = ab
        self._baseline = Baseline(self._store, msgspec.convert(self._store.get("baseline"), BaselineState))
        self._scores_of_b: dict[str, dict[int, float | None]] = defaultdict(dict)  # By task and pass.
        # One suite is judged in its own points. Several games are put on their common scale.
        self._scales = {suite.name: score_scale(self._store, suite.name, ab.view) for suite in ab.suites}
        self._origins = {suite.name: score_origin(self._store, suite.name, ab.view) for suite in ab.suites}
        self._span = 1.0
        if len(ab.suites) == 1:
            [self._span] = self._scales.values()
            self._scales = dict.fromkeys(self._scales, 1.0)
            self._origins = dict.fromkeys(self._origins, 0.0)
        self._rule = SequentialRule(Goal(ab.size * self._span, ab.kind), all_tasks=ab.all_tasks)
        self._comparison = self._load_comparison()

    def _load_comparison(self) -> Comparison:
        key = comparison_key(self._ab)
        first_units = min(FIRST_TASKS, self._ab.all_tasks or FIRST_TASKS)
        looks = stored_looks(self._store).get(key, ())
        return Comparison(self._context, key, self._rule, looks, first_units, self._ab.cap)

    async def run(self) -> None:
        while self._comparison.is_open:
            units = self._comparison.units
            tasks = self._ab.tasks(min(units, self._ab.all_tasks or units))
            repeats = units // len(tasks)
            if not await self._play(tasks, repeats):
                return
            self._look(tasks, repeats)

    def notes_for_readers(self) -> Iterator[str]:
        """`stats` and the report read the folder like any run, so they are told what is different here."""
        look = self._comparison.look
        if len(self._ab.suites) > 1 and look is not None and look.gain is not None:
            yield (
                f"The verdict is on all the games together: {look.verdict or 'inconclusive'}, with a gain of "
                f"{look.gain:+.3f} ({look.gain_low:+.3f} to {look.gain_high:+.3f}) on their common scale. "
                "The rows below take each game alone."
            )
        if self._ab.fixed_tasks:
            yield "The verdict and its interval are on these very tasks, and say nothing of others."

    async def _play(self, tasks: Sequence[SuiteTask], repeats: int) -> bool:
        """Returns whether the block is complete. Episodes that are stored already cost nothing."""
        self._record_plan(tasks, repeats)
        of_a: dict[tuple[Suite, int], list[str]] = defaultdict(list)
        of_b: dict[tuple[Suite, int], list[str]] = defaultdict(list)
        for position, (suite, task) in enumerate(tasks):
            for number in range(self._baseline.new_needed(position, task, repeats)):
                if number not in self._baseline.new.get(task, {}):
                    of_a[suite, number].append(task)
            for number in range(repeats):
                if number not in self._scores_of_b[task]:
                    of_b[suite, number].append(task)
        finished = await asyncio.gather(
            *(self._play_a(suite, number, ids) for (suite, number), ids in of_a.items()),
            *(self._play_b(suite, number, ids) for (suite, number), ids in of_b.items()),
        )
        self._copy_a(tasks, repeats)
        return all(finished) and not self._context.progress.stopped

    async def _play_a(self, suite: Suite, number: int, tasks: Sequence[str]) -> bool:
        snapshot = self._ab.a.snapshot
        round = start_round(self._baseline.state.first_run + number, suite.name, self._ab.view, snapshot.id)
        results = await play_round(self._context, round, suite, tasks, snapshot)
        for result in results:
            if result.status != "missing":
                self._baseline.new.setdefault(result.task, {})[number] = result
        return all_final(results)

    async def _play_b(self, suite: Suite, number: int, tasks: Sequence[str]) -> bool:
        snapshot = self._ab.b.snapshot
        round = Round(ChainKey(number, suite.name, CANDIDATE), suite.name, self._ab.view, 1, 1, snapshot.id)
        results = await play_round(self._context, round, suite, tasks, snapshot)
        for result in results:
            self._scores_of_b[result.task][number] = result.score
        return all_final(results)

    def _copy_a(self, tasks: Sequence[SuiteTask], repeats: int) -> None:
        """Sets one of A's episodes beside each of B's, as checkpoint 0."""
        store, ab = self._store, self._ab
        with store.database.transaction():
            for number in range(repeats):
                round_ids = {}
                for suite in ab.suites:
                    chain = ChainKey(number, suite.name, CANDIDATE)
                    round_ids[suite] = store.open_round(
                        Round(chain, suite.name, ab.view, 0, 0, ab.a.snapshot.id)
                    )
                for suite, task in tasks:
                    originals = self._baseline.episodes(task)
                    if number < len(originals) and store.find_episode(round_ids[suite], task) is None:
                        copy_episode(store, originals[number], round_ids[suite])
                        self._context.progress.finished += 1

    def _look(self, tasks: Sequence[SuiteTask], repeats: int) -> None:
        """Takes the look, unless A's stored episodes are in doubt. The next block then deals with that."""
        baseline, comparison = self._baseline, self._comparison
        ids = [task for _, task in tasks]
        scales = [self._scales[suite.name] for suite, _ in tasks]
        shifts = baseline.shifts(ids, scales)
        if drift := baseline.find_drift(shifts):
            self._start_over(drift)
            return

        of_a = [baseline.scores(task) for task in ids]
        of_b = [[self._scores_of_b[task][number] for number in range(repeats)] for task in ids]
        pairs = Pairs(
            run=np.zeros(len(ids), dtype=np.int64),
            cluster=cluster_numbers(ids, self._ab.suites[0].supply.clusters),
            before=self._table(of_a, tasks),
            after=self._table(of_b, tasks),
            least_span=self._span,
            plays_before=np.array([len(scores) for scores in of_a]),
        )
        evidence = weigh_pairs(pairs, fixed_tasks=self._ab.fixed_tasks)
        look = comparison.judge(evidence)
        gains = pairs.after[:, 0] - pairs.before[:, 0]
        if look.verdict and baseline.could_explain(look, shifts, gains[~np.isnan(gains)].tolist()):
            baseline.state.rechecks = min(RECHECK_EVERY, 2 * baseline.state.rechecks)
            self._store.set("baseline", msgspec.to_builtins(baseline.state))
            return

        shift = estimate_shift(shifts)
        other_claim = comparison.judge(weigh_pairs(pairs, fixed_tasks=not self._ab.fixed_tasks))
        details = {
            "reused": sum(len(baseline.state.stored.get(task, ())) for task in ids),
            "rechecked": len(shifts),
            "shift": [shift.mean, shift.low, shift.high],
            # With one pass, the claim on these very tasks is no narrower than that on tasks like them.
            "other claim": msgspec.to_builtins(other_claim) if repeats > 1 else None,
        }
        with self._store.database.transaction():
            self._store.set("ab look", details)
            comparison.take_look(evidence)

    def _start_over(self, drift: str) -> None:
        """B's episodes are new, so they still count. Only A is played anew."""
        state = self._baseline.state
        state.stored = {}
        state.drift = drift
        with self._store.database.transaction():
            forget_baseline(self._store)
            self._store.set("baseline", msgspec.to_builtins(state))
        self._context.failures.warn_once(f"{drift} A's stored episodes are set aside, and A is played anew.")
        self._baseline = Baseline(self._store, state)
        self._scores_of_b.clear()
        self._comparison = self._load_comparison()
        self._context.progress.finished = self._store.count_scheduled()

    def _record_plan(self, tasks: Sequence[SuiteTask], repeats: int) -> None:
        counts = Counter(suite.name for suite, _ in tasks)
        self._store.set_planned(
            (number, suite, CANDIDATE, self._ab.view, checkpoint, count)
            for number in range(repeats)
            for suite, count in counts.items()
            for checkpoint in (0, 1)
        )
        progress = self._context.progress
        progress.planned = max(progress.finished, 2 * repeats * len(tasks))

    def _table(self, rows: Sequence[Sequence[float | None]], tasks: Sequence[SuiteTask]) -> Floats:
        """The scores with a row for each task. NaN fills up short rows, and stands for a lacking grade."""
        width = max(map(len, rows))
        table = np.full((len(rows), width), np.nan)
        for index, (row, (suite, _)) in enumerate(zip(rows, tasks, strict=True)):
            scores = np.array(row, dtype=np.float64)
            table[index, : len(row)] = (scores - self._origins[suite.name]) / self._scales[suite.name]
        return table
