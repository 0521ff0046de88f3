"""`[decide]`: adding runs, or held-out episodes, to the comparisons that have no verdict yet."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from selfgym.core.looks import Goal
from selfgym.core.snapshot import Snapshot
from selfgym.engine.chain import chains_at_once, run_chain
from selfgym.engine.context import Context
from selfgym.engine.deciding.comparison import Comparison, cluster_numbers
from selfgym.engine.deciding.shared_start import SharedStart
from selfgym.engine.diagnostics.ideal_gains import measure_ideal_gains
from selfgym.engine.reference_scores import measure_reference_scores, score_scale
from selfgym.engine.rounds import play_round
from selfgym.engine.scheduling import side_by_side
from selfgym.experiment.decide import FIRST_TASKS, Deciding
from selfgym.experiment.schedule import Chain, PlannedRound, Stage
from selfgym.stats.sequential.evidence import Pairs, weigh_pairs
from selfgym.stats.sequential.rule import SequentialRule
from selfgym.store.looks import ComparisonKey, stored_looks
from selfgym.store.records import Round


async def decide(context: Context, deciding: Deciding, family: int) -> None:
    """`family` is the number of comparisons in the whole folder."""
    await measure_reference_scores(context, many_seeds=True)
    await _Decider(context, deciding, family).run()


def look_again(context: Context, deciding: Deciding, family: int) -> bool:
    """Takes each look that the stored episodes allow, and plays nothing. Returns whether all have ended."""
    return _Decider(context, deciding, family).look_once()


class _Decider:
    def __init__(self, context: Context, deciding: Deciding, family: int) -> None:
        self._context = context
        self._plan = context.plan
        self._deciding = deciding
        self._start = SharedStart(context)
        stored = stored_looks(context.store)
        self._comparisons: dict[ComparisonKey, Comparison] = {}
        for key in deciding.comparisons:
            goal = Goal(deciding.worth * self._scale(key), family=family)
            all_tasks = (
                None if deciding.adds_runs else self._plan.suites[key.suite].supply.held_out_count(key.view)
            )
            first_units = self._plan.experiment.runs
            if not deciding.adds_runs:
                first_units = max(FIRST_TASKS, deciding.tasks_a_run(key))
            rule = SequentialRule(goal, deciding.adds_runs, all_tasks)
            self._comparisons[key] = Comparison(
                context, key, rule, stored.get(key, ()), first_units, deciding.cap(key)
            )
        self._planned_episodes = self._plan.episodes
        self._record_plan()

    def _scale(self, key: ComparisonKey) -> float:
        return score_scale(self._context.store, key.suite, key.view)

    async def run(self) -> None:
        """Each learner's chains on one suite go at their own pace, so that none waits for another's look."""
        follow = self._add_runs if self._deciding.adds_runs else self._add_episodes
        work = [partial(follow, chain) for chain in self._plan.chains(runs=1)]
        await side_by_side(self._context, work, len(work))

    def look_once(self) -> bool:
        for chain in self._plan.chains(runs=1):
            self._look_at(self._comparisons_of(chain), chain)
        return not any(comparison.is_open for comparison in self._comparisons.values())

    def _comparisons_of(self, chain: Chain) -> list[Comparison]:
        suites = [suite.name for suite in chain.plays]
        return [
            comparison
            for key, comparison in self._comparisons.items()
            if key.learner == chain.learner.label and key.suite in suites
        ]

    # With several runs, the units are runs.

    async def _add_runs(self, first_chain: Chain) -> None:
        comparisons = self._comparisons_of(first_chain)
        played = 0
        while True:
            runs = max((comparison.units for comparison in comparisons), default=self._plan.experiment.runs)
            chains = (self._wanted_part(self._in_run(first_chain, run)) for run in range(played, runs))
            work = (partial(run_chain, self._context, chain, self._start) for chain in chains)
            await side_by_side(self._context, work, chains_at_once(self._plan))
            # A comparison that is behind the others needs more of the runs that were just played.
            played = min((each.units for each in comparisons if each.is_open), default=runs)
            if not self._look_at(comparisons, first_chain):
                return

    def _in_run(self, first_chain: Chain, run: int) -> Chain:
        chains = self._plan.curriculum.chains(run, first_chain.learner)
        return next(chain for chain in chains if chain.key.suites == first_chain.key.suites)

    def _wanted_part(self, chain: Chain) -> Chain:
        """The chain without the evaluations that serve only comparisons which ended before its run."""

        def is_wanted(planned: PlannedRound) -> bool:
            return chain.key.run < self._runs_of(planned.suite.name, chain.learner.label, planned.view)

        def stages() -> Iterator[Stage]:
            for stage in chain.stages():
                yield stage._replace(evaluations=tuple(filter(is_wanted, stage.evaluations)))

        return replace(chain, stages=stages)

    def _runs_of(self, suite: str, learner: str, view: str) -> int:
        """A view without a verdict, such as `val`, is played as long as `test` or `ood` is."""
        keys = [ComparisonKey(suite, learner, each) for each in ("test", "ood")]
        units = {key.view: self._comparisons[key].units for key in keys if key in self._comparisons}
        return units.get(view) or max(units.values(), default=self._plan.experiment.runs)

    # With one run, the units are the held-out episodes of the first and of the last snapshot.

    async def _add_episodes(self, chain: Chain) -> None:
        last_snapshot = await run_chain(self._context, chain, self._start)
        if last_snapshot is None:
            return
        *_, last_stage = chain.stages()

        async def follow(comparison: Comparison) -> None:
            played = 0
            while True:
                tasks = self._tasks(comparison, run=0)
                await self._play_both_ends(comparison.key, chain, last_stage, last_snapshot, tasks[played:])
                played = len(tasks)
                if not self._look_at([comparison], chain):
                    return

        work = [partial(follow, comparison) for comparison in self._comparisons_of(chain)]
        await side_by_side(self._context, work, len(work))
        await measure_ideal_gains(self._context, chain, last_stage.checkpoint)

    async def _play_both_ends(
        self, key: ComparisonKey, chain: Chain, last_stage: Stage, snapshot: Snapshot, tasks: Sequence[str]
    ) -> None:
        suite = self._plan.suites[key.suite]
        first = Round(chain.key, key.suite, key.view, 0, 0, self._plan.start.id)
        last = Round(chain.key, key.suite, key.view, last_stage.checkpoint, last_stage.updates, snapshot.id)
        await asyncio.gather(
            self._start.play(first, suite, tasks), play_round(self._context, last, suite, tasks, snapshot)
        )

    # Looking.

    def _look_at(self, comparisons: Sequence[Comparison], first_chain: Chain) -> bool:
        """Takes a look at each open comparison. Returns whether there is more to play."""
        if self._context.progress.stopped:
            return False
        is_held_up = False
        for comparison in comparisons:
            if comparison.is_open:
                pairs = self._pairs(comparison, first_chain)
                if pairs is None:
                    is_held_up = True
                else:
                    comparison.take_look(weigh_pairs(pairs))
        self._record_plan()
        return not is_held_up and any(comparison.is_open for comparison in comparisons)

    def _tasks(self, comparison: Comparison, run: int) -> Sequence[str]:
        key = comparison.key
        count = self._deciding.tasks_a_run(key) if self._deciding.adds_runs else comparison.units
        return self._plan.suites[key.suite].supply.held_out_tasks(run, key.view, count)

    def _pairs(self, comparison: Comparison, first_chain: Chain) -> Pairs | None:
        """Returns None while an episode is missing. Those that finish first are not a fair sample."""
        key = comparison.key
        last_checkpoint = self._deciding.last_checkpoint(key)
        runs, tasks, before, after = [], [], [], []
        for run in range(comparison.units if self._deciding.adds_runs else 1):
            chain_key = self._in_run(first_chain, run).key
            first, last = (
                self._context.store.scheduled_scores(chain_key, key.suite, key.view, checkpoint)
                for checkpoint in (0, last_checkpoint)
            )
            for task in self._tasks(comparison, run):
                if task not in first or task not in last:
                    return None
                runs.append(run)
                tasks.append(task)
                before.append(first[task])
                after.append(last[task])
        clusters = cluster_numbers(tasks, self._plan.suites[key.suite].supply.clusters)
        scores = np.array([before, after], dtype=np.float64)  # An ungraded episode's None becomes NaN.
        return Pairs(np.array(runs), clusters, scores[0, :, None], scores[1, :, None], self._scale(key))

    # Keeping the stored plan, and the count on the progress line, in step with the decisions.

    def _record_plan(self) -> None:
        rows = list(self._planned_rows())
        self._context.store.set_planned(row for row in rows if row[3] != "train")
        episodes = sum(row[-1] for row in rows)
        self._context.progress.planned += episodes - self._planned_episodes
        self._planned_episodes = episodes

    def _planned_rows(self) -> Iterator[tuple[int, str, str, str, int, int]]:
        comparisons: Mapping[ComparisonKey, Comparison] = self._comparisons
        for (suite, learner, view, checkpoint), count in self._plan.one_run.items():
            key = ComparisonKey(suite, learner, view)
            if self._deciding.adds_runs:
                for run in range(self._runs_of(*key)):
                    yield run, suite, learner, view, checkpoint, count
            elif key in comparisons and checkpoint in (0, self._deciding.last_checkpoint(key)):
                yield 0, suite, learner, view, checkpoint, comparisons[key].units
            else:
                yield 0, suite, learner, view, checkpoint, count
