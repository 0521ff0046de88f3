"""One sequential test as the engine runs it: what must be played next, and what has been decided."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from selfgym.core.comparison import Comparison, ComparisonKey, Look
from selfgym.engine.compare.pairs import Entrant, Pairing, play_pairs
from selfgym.engine.compare.scores import PairedScores, Row
from selfgym.engine.context import Context
from selfgym.experiment.comparisons import held_out_in_turn
from selfgym.experiment.suites import Suite
from selfgym.stats.sequential.choosing import stop_rule
from selfgym.store import comparisons as stored
from selfgym.store.changed_files import has_tested_nothing

# For a suite and a pass over its tasks, this gives the two sides.
Sides = Callable[[Suite, int], tuple[Entrant, Entrant]]


class RunningTest:
    """Every decision is stored before it is acted on, so a resumed run plays the same episodes."""

    def __init__(self, context: Context, comparison: Comparison, looks: Sequence[stored.StoredLook]) -> None:
        assert comparison.rule is not None
        self.comparison = comparison
        self._context = context
        self._scores = PairedScores(context, comparison)
        self._rule = stop_rule(comparison.rule, comparison.tasks, self._scores.scale)
        self._looks = [entry.look for entry in looks]
        self.units = self._rule.first_units  # This many must be played before the next look.
        self.is_open = True  # Whether there will be a next look.
        if looks:
            self._resume(*looks[-1])
        self._show()

    @property
    def latest(self) -> Look | None:
        return self._looks[-1] if self._looks else None

    def _resume(self, look: Look, next_units: int) -> None:
        if look.is_final:
            self.units = look.units
            # If comparisons have been added, more share the error rate, so a difference is proved again.
            claims_difference = look.verdict in ("improved", "harmed")
            self.is_open = claims_difference and look.goal.family < self._rule.goal.family
            return
        self.units = next_units
        if not look.units < self.units <= self._rule.cap:
            self.units = self._rule.next_units(look)
            stored.set_next_units(self._context.store, self.comparison.key, self.units)
        self.is_open = self.units > look.units

    def rows(self) -> list[Row]:
        """The tasks that the look at `units` rests on, each with the runs or passes in which it is played."""
        suites, view = self._scores.suites, self.comparison.key.view
        if self._rule.rule.unit == "runs":
            count = self.comparison.tasks or 0
            in_runs = ((run, held_out_in_turn(suites, run, view, count)) for run in range(self.units))
            return [Row(*entry, range(run, run + 1)) for run, entries in in_runs for entry in entries]
        plays = self._rule.plays(self.units, self._earlier())
        entries = held_out_in_turn(suites, 0, view, len(plays))
        return [Row(*entry, range(count)) for entry, count in zip(entries, plays, strict=True)]

    def _earlier(self) -> list[Look]:
        return [look for look in self._looks if look.units < self.units]

    def pairings(self, sides: Sides) -> Iterator[Pairing]:
        """What is lacking for the next look."""
        tasks = defaultdict(list)
        for suite, task, run in self._scores.unplayed(self.rows()):
            tasks[suite, run].append(task)
        return (Pairing(suite, ids, *sides(suite, run)) for (suite, run), ids in tasks.items())

    def take_look(self) -> bool:
        """Returns False while an episode is missing. Those that finish first are not a fair sample."""
        pairs = self._scores.pairs(self.rows())
        if pairs is None:
            return False
        store = self._context.store
        look = self._rule.look(pairs, self.units, self._earlier())
        if look.verdict in ("improved", "no worse") and has_tested_nothing(store, self.comparison):
            look = replace(look, verdict=None, dead_end="not reached", other_claim=None)
        elif look.verdict == "no worse" and pairs.are_all_zero:  # Nothing could have fallen.
            look = replace(look, verdict=None, dead_end="all wrong", other_claim=None)
        self._looks.append(look)
        if not look.is_final:
            self.units = self._rule.next_units(look)
        self.is_open = self.units > look.units
        stored.add_look(store, self.comparison.key, look, self.units)
        self._show()
        return True

    def _show(self) -> None:
        name = (self._context.store.condition_id, *self.comparison.key)
        self._context.progress.note_test(name, self.is_open, self.latest.progress if self.latest else 0.0)


def open_tests(context: Context) -> dict[ComparisonKey, RunningTest]:
    """The condition's sequential tests, as far as they have come."""
    looks = stored.stored_looks(context.store)
    return {
        key: RunningTest(context, comparison, looks.get(key, ()))
        for key, comparison in stored.stored_comparisons(context.store).items()
        if comparison.rule
    }


def look_again(context: Context) -> bool:
    """Takes each look that the stored episodes allow, and plays nothing. Returns whether all have ended."""
    tests = open_tests(context).values()
    for test in tests:
        if test.is_open:
            test.take_look()
    return not any(test.is_open for test in tests)


async def play_until_settled(
    context: Context,
    tests: Mapping[RunningTest, Sides],
    record_plan: Callable[[], None],
    across_learners: bool = False,
) -> None:
    """Adds pairs of episodes, block by block. A test that lacks one stays behind, and the others go on."""
    active = [test for test in tests if test.is_open]
    while active:
        record_plan()
        pairings = [pairing for test in active for pairing in test.pairings(tests[test])]
        await play_pairs(context, pairings, across_learners)
        if context.progress.stopped:
            return
        active = [test for test in active if test.take_look() and test.is_open]
