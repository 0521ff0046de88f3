"""`[decide]`: adding runs, or held-out episodes, to the comparisons that have no verdict yet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from selfgym.core.comparison import ComparisonKey
from selfgym.engine.chain import ChainEnd, chains_at_once, run_chains
from selfgym.engine.compare.sequential import RunningTest, open_tests, play_until_settled
from selfgym.engine.context import Context
from selfgym.engine.diagnostics.ideal_gains import measure_ideal_gains
from selfgym.engine.reference_scores import measure_reference_scores
from selfgym.engine.scheduling import side_by_side
from selfgym.experiment.schedule import Chain, PlannedRound, Stage


async def decide(context: Context, adds_runs: bool) -> None:
    await measure_reference_scores(context, many_seeds=True)
    await _Decider(context, adds_runs).run()


def _by_suites(chains: Iterable[Chain]) -> list[list[Chain]]:
    """Chains that play the same suite keep in step, so that they can share the first snapshot's episodes."""
    groups: list[list[Chain]] = []
    for chain in chains:
        related = [group for group in groups if any(set(other.plays) & set(chain.plays) for other in group)]
        groups = [group for group in groups if group not in related]
        groups.append([*(other for group in related for other in group), chain])
    return groups


class _Decider:
    def __init__(self, context: Context, adds_runs: bool) -> None:
        self._context = context
        self._plan = context.plan
        self._adds_runs = adds_runs
        self._tests = open_tests(context)
        self._planned_episodes = self._plan.episodes
        self._record_plan()

    async def run(self) -> None:
        follow = self._add_runs if self._adds_runs else self._add_episodes
        work = [partial(follow, chains) for chains in _by_suites(self._plan.chains(runs=1))]
        await side_by_side(self._context, work, len(work))

    def _tests_of(self, chain: Chain) -> list[RunningTest]:
        suites = [suite.name for suite in chain.plays]
        return [
            test
            for key, test in self._tests.items()
            if key.learner == chain.learner.label and key.suite in suites
        ]

    # With several runs, the units are runs.

    async def _add_runs(self, chains: Sequence[Chain]) -> None:
        played = dict.fromkeys((chain.key for chain in chains), 0)
        while chains and not self._context.progress.stopped:
            wanted = [(chain, range(played[chain.key], self._runs_of_chain(chain))) for chain in chains]
            groups = (
                [self._wanted_part(chain, run) for chain, runs in wanted if run in runs]
                for run in sorted({run for _, runs in wanted for run in runs})
            )
            work = (partial(run_chains, self._context, group, shares_start=True) for group in groups)
            await side_by_side(self._context, work, max(1, chains_at_once(self._plan) // len(chains)))
            for chain, runs in wanted:
                # A comparison that is behind the others needs more of the runs that were just played.
                open_units = (test.units for test in self._tests_of(chain) if test.is_open)
                played[chain.key] = min(open_units, default=runs.stop)
            chains = [
                chain for chain in chains if not self._context.progress.stopped and self._look_at(chain)
            ]
            self._record_plan()

    def _look_at(self, chain: Chain) -> bool:
        """Takes a look at each of the chain's open tests. Returns whether there is more to play."""
        tests = self._tests_of(chain)
        has_looked = [test.take_look() for test in tests if test.is_open]
        return all(has_looked) and any(test.is_open for test in tests)

    def _runs_of_chain(self, chain: Chain) -> int:
        return max((test.units for test in self._tests_of(chain)), default=self._plan.experiment.runs)

    def _wanted_part(self, first_chain: Chain, run: int) -> Chain:
        """The chain in this run, without the evaluations that serve only tests which have ended before it."""
        chains = self._plan.curriculum.chains(run, first_chain.learner)
        chain = next(chain for chain in chains if chain.key.suites == first_chain.key.suites)

        def is_wanted(planned: PlannedRound) -> bool:
            return run < self._runs_of(planned.suite.name, chain.learner.label, planned.view)

        def stages() -> Iterator[Stage]:
            for stage in chain.stages():
                yield stage._replace(evaluations=tuple(filter(is_wanted, stage.evaluations)))

        return replace(chain, stages=stages)

    def _runs_of(self, suite: str, learner: str, view: str) -> int:
        """A view without a verdict, such as `val`, is played as long as `test` or `ood` is."""
        keys = [ComparisonKey(suite, learner, each) for each in ("test", "ood")]
        units = {key.view: self._tests[key].units for key in keys if key in self._tests}
        return units.get(view) or max(units.values(), default=self._plan.experiment.runs)

    # With one run, the units are pairs of the first and the last snapshot's held-out episodes.

    async def _add_episodes(self, chains: Sequence[Chain]) -> None:
        ends = await run_chains(self._context, chains, shares_start=True)
        tests = {
            test: partial(ChainEnd.sides, end, test.comparison.key.view)
            for end in ends
            for test in self._tests_of(end.chain)
        }
        # A block with a missing episode has been tried in this start already.
        tests = {test: sides for test, sides in tests.items() if not self._is_held_up(test, ends)}
        await play_until_settled(self._context, tests, self._record_plan, across_learners=True)
        for end in ends:
            await measure_ideal_gains(self._context, end.chain, end.stage.checkpoint)

    def _is_held_up(self, test: RunningTest, ends: Sequence[ChainEnd]) -> bool:
        key = test.comparison.key
        return any(
            (key.suite, key.view) in end.lacking for end in ends if end.chain.key.learner == key.learner
        )

    # Keeping the stored plan, and the count on the progress line, in step with the decisions.

    def _record_plan(self) -> None:
        rows = list(self._planned_rows())
        self._context.store.set_planned(row for row in rows if row[3] != "train")
        episodes = sum(row[-1] for row in rows)
        self._context.progress.planned += episodes - self._planned_episodes
        self._planned_episodes = episodes

    def _planned_rows(self) -> Iterator[tuple[int, str, str, str, int, int]]:
        for (suite, learner, view, checkpoint), count in self._plan.one_run.items():
            test = self._tests.get(ComparisonKey(suite, learner, view))
            if self._adds_runs:
                for run in range(self._runs_of(suite, learner, view)):
                    yield run, suite, learner, view, checkpoint, count
            elif test and checkpoint in (0, test.comparison.b.checkpoint):
                yield 0, suite, learner, view, checkpoint, test.units
            else:
                yield 0, suite, learner, view, checkpoint, count
