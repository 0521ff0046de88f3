"""What the engine asks of a sequential test: what has been shown, and what must be played next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from selfgym.core.comparison import Goal, Look, Rule
from selfgym.stats.sequential.evidence import Pairs


class StopRule(ABC):
    def __init__(self, rule: Rule, tasks: int | None, scale: float = 1.0) -> None:
        """`scale` is the number of points that are 1 on the scale of the rule's size."""
        self.rule = rule
        self.tasks = tasks
        self.goal = Goal(rule.size * scale, rule.question, rule.family)
        self.cap = min(rule.cap, rule.supply or rule.cap)
        self.first_units = min(rule.first_units, self.cap)

    def look(self, pairs: Pairs, units: int, earlier: Sequence[Look]) -> Look:
        """Judges the first `units` units. `earlier` has the looks before, in order."""
        return self.describe(self.decide(pairs, units, earlier), pairs)

    @abstractmethod
    def decide(self, pairs: Pairs, units: int, earlier: Sequence[Look]) -> Look:
        """The part of a look that says whether to go on."""

    @abstractmethod
    def describe(self, look: Look, pairs: Pairs) -> Look:
        """Adds what is only for readers, such as the interval. A simulation needs that only at its end."""

    @abstractmethod
    def next_units(self, look: Look) -> int:
        """How many units the next look has in all. They are this look's if the cap allows no more."""

    def plays(self, units: int, earlier: Sequence[Look]) -> list[int]:
        """How often each task has been played by the look at `units` pairs, in the tasks' order."""
        count = min(units, self.tasks or units)
        return [units // count] * count


def with_interval(look: Look, low: float, high: float) -> Look:
    """Quotes a 95% interval. Where it would leave open what the verdict has shown, the test's limit stays."""
    shown_above = {"improved": 0.0, "no worse": -look.goal.size}.get(look.verdict or "")
    shown_below = {"harmed": 0.0, "no gain": look.goal.size}.get(look.verdict or "")
    if shown_above is not None and look.gain_low is not None and low <= shown_above:
        low = max(low, look.gain_low)
    if shown_below is not None and look.gain_high is not None and high >= shown_below:
        high = min(high, look.gain_high)
    return replace(look, gain_low=low, gain_high=high)
