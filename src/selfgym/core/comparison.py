"""Every verdict sets two snapshots against each other. These types say which, how, and what was found."""

from typing import Literal, NamedTuple

from msgspec import Struct

Verdict = Literal["improved", "harmed", "no gain", "no worse"]
# "worth" asks whether B is better, "margin" whether it is not much worse, and "breakage" whether any broke.
Question = Literal["worth", "margin", "breakage"]
# Why playing more would settle nothing.
DeadEnd = Literal["tasks", "noise", "no data", "failing runs", "not reached", "all wrong"]

# To pass the question "breakage", no check may have fallen by the first of these, nor the mean by the second.
CHECK_FALL = 0.8
MEAN_FALL = 0.2
MOST_PAIRS_A_TASK = 30
MOST_PAIRS_FOR_MEAN = (
    600  # The mean of a few noisy tasks needs more than that, and may have this many in all.
)
FIRST_TASKS = 20  # A test on many tasks takes its first look after so many.
FEW_TASKS = 30  # A claim about at most this many tasks is tested by betting, after each whole pass.
FEW_CASES = 20  # Where checks are guarded, each of at most this many tasks is one too, if it names none.


class Side(Struct, frozen=True):
    name: str
    checkpoint: int
    # Only a snapshot that the user has given has these: its id, and its files' texts or hashes.
    snapshot: str | None = None
    files: dict[str, dict[str, str]] = {}


class Rule(Struct, frozen=True):
    """How a sequential test goes on, and what it asks."""

    question: Question
    size: float  # The smallest gain or the largest loss that matters. On games it is on their common scale.
    unit: Literal["runs", "episodes"]
    first_units: int
    cap: int  # The most units that the user allows.
    supply: int | None = None  # The units after which the tasks have run out, if they can.
    family: int = 1  # The error rate of `improved` is divided by this.
    these_tasks: bool = False  # Whether the claim is about these very tasks, or about new ones like them.
    fail_rate: float | None = None  # `improved` waits until a larger share of failing runs is ruled out.
    guards_checks: bool = False  # Under "worth", `improved` also waits for the checks that have fallen.
    alarms: float = 1.0  # Under "breakage", the error rate of `harmed` is divided by this.


class ComparisonKey(NamedTuple):
    suite: str  # Several suites are joined by "+".
    learner: str
    view: str
    purpose: str = ""  # This tells the evaluations of stored snapshots apart. A verdict on a gain has none.

    def covers(self, suite: str, learner: str, view: str) -> bool:
        """Whether the scheduled episodes of this suite, learner and view belong to the comparison."""
        return self[1:] == (learner, view, "") and suite in (self.suite, *self.suite.split("+"))


class Comparison(Struct, frozen=True):
    key: ComparisonKey
    a: Side
    b: Side
    tasks: int | None  # Their number, in each run. It is None if there is no end to them.
    rule: Rule | None = None  # Without one, each task is played once, and the test has a fixed size.

    @property
    def is_given(self) -> bool:
        """Whether the user has given both snapshots, so that nothing was learned between them."""
        return self.b.snapshot is not None


class Goal(Struct, frozen=True):
    size: float  # It is in the units of the score.
    kind: Question = "worth"
    family: int = 1


class Claim(Struct, frozen=True):
    verdict: Verdict | None
    gain_low: float | None
    gain_high: float | None


class TaskCheck(Struct, frozen=True):
    task: str
    check: str | None  # It is None for a task that has only a score.


class Look(Struct, frozen=True, omit_defaults=True):
    """What a sequential test has found in the data so far."""

    goal: Goal
    units: int  # The runs, or the pairs of episodes, that were looked at.
    verdict: Verdict | None = None
    # These four are None if too few episodes had a score. The interval holds wherever the test stops.
    first: float | None = None
    last: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    lacking: int = 0  # The episodes that have no score.
    progress: float = 0.0  # Roughly the share of the data that a verdict needs, from 0 to 1.
    dead_end: DeadEnd | None = None
    other_claim: Claim | None = None  # On new tasks if the verdict is on these ones, and the other way round.
    # These two are for a test over runs.
    runs_gained: int | None = None
    fail_rate_high: float | None = None
    # These three are for the question "breakage", and for a rule that guards checks.
    broken: tuple[TaskCheck, ...] = ()
    unsettled: tuple[TaskCheck, ...] = ()  # They are listed only once the test can go no further.
    open_tasks: tuple[int, ...] = ()  # The positions of the tasks that play another pair.

    @property
    def gain(self) -> float | None:
        return None if self.first is None or self.last is None else self.last - self.first

    @property
    def is_final(self) -> bool:
        return self.verdict is not None or self.dead_end is not None
