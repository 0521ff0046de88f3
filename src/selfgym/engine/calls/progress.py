"""How far a run is, and whether it must stop."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from selfgym.core.errors import RunStopped
from selfgym.core.model import Model
from selfgym.engine.calls.budget import BudgetTracker
from selfgym.experiment.settings import Budget
from selfgym.store.heartbeat import Heartbeat

RESUME = "Run the same command again to go on."
_MOST_CAUSES_KEPT = 50
_MOST_CAUSES_SHOWN = 5
_MOST_EXAMPLES = 3


class Progress:
    """All the conditions of a run share one. Another thread may read it, to show it."""

    def __init__(self) -> None:
        self.budget = BudgetTracker(Budget())
        # It gives the shell command that started the run, if one did, with these settings changed.
        self.command: Callable[[Mapping[str, float]], str] = lambda _: ""
        self.preparing = ""  # What takes the time before the run starts, if that is known.
        self.started: float | None = None
        # These count episodes.
        self.planned = 0
        self.finished = 0
        self.missing = 0
        self._finished_earlier = 0
        # These count the calls and updates that are under way.
        self.in_flight = 0
        self.updating = 0
        # These count the steps of this start. A step is wasted on a reply that holds no legal action.
        self.steps = 0
        self.wasted_steps = 0

        # For each sequential test, whether it is still open, and how near it is to a verdict, from 0 to 1.
        self.tests: Mapping[Hashable, tuple[bool, float]] = {}

        self.stopped = ""  # Why the run stops. It is empty while the run goes on.
        self.was_refused = False  # Whether that reason is bad input, which has cost nothing.
        self.drained = asyncio.Event()  # This is set once the run has stopped and no call is in flight.
        self._was_interrupted = False
        self._causes = Counter[str]()
        self._examples: dict[str, list[str]] = {}
        self._models: Sequence[Model] = ()

    def start(self, budget: BudgetTracker, models: Sequence[Model], planned: int, finished: int) -> None:
        self.budget = budget
        self._models = models
        self.planned = planned
        self.finished = finished
        self._finished_earlier = finished
        self.started = time.monotonic()
        if minutes := budget.limits.minutes:
            reason = f"The budget of {minutes:g} minutes is spent."
            asyncio.get_running_loop().call_later(60 * minutes, self.interrupt, reason)

    @property
    def tokens(self) -> int:
        return self.budget.tokens

    @property
    def usd(self) -> float:
        """It is 0, and so not shown, if it would lack the cost of some calls."""
        return self.budget.usd if self.budget.knows_usd else 0.0

    @property
    def seconds_left(self) -> float | None:
        finished_now = self.finished - self._finished_earlier
        if self.started is None or finished_now <= 0:
            return None
        seconds_each = (time.monotonic() - self.started) / finished_now
        return seconds_each * max(0, self.planned - self.finished)

    def note_preparing(self, line: str) -> None:
        self.preparing = line

    def note_test(self, key: Hashable, is_open: bool, progress: float) -> None:
        self.tests = {**self.tests, key: (is_open, progress)}  # Another thread may be reading the old one.

    def trouble(self) -> str:
        """Why a model has not been answering for a while, if one has not."""
        for model in self._models:
            if trouble := model.trouble():
                return trouble
        return ""

    def silence(self) -> str:
        return next(filter(None, (model.silence() for model in self._models)), "")

    def heartbeat(self, censor: Callable[[str], str]) -> Heartbeat:
        open_tests = sum(is_open for is_open, _ in self.tests.values())
        # The pace of the episodes does not tell how long an open test or training will take.
        is_foreseeable = not open_tests and not (self.updating and not self.in_flight)
        # The same budget would stop the same command at once.
        raised = {f"budget.{key}": float(f"{2 * used:.2g}") for key, used in self.budget.spent.items()}
        return Heartbeat(
            time=time.time(),
            planned=self.planned,
            finished=self.finished,
            missing=self.missing,
            seconds_left=self.seconds_left if is_foreseeable else None,
            tokens=self.tokens,
            usd=self.usd,
            open_tests=open_tests,
            updating=self.updating,
            trouble=censor(self.trouble()),
            stopped=censor(self.stopped),
            command=censor(self.command(raised)),
            silence=censor(self.silence()),
            raised=raised,
        )

    def stop(self, reason: str) -> None:
        """Stops the run for a cause that the user must deal with. The first reason given is the one kept."""
        if not self.stopped:
            self.stopped = reason
            for model in self._models:
                model.halt()
        if not self.in_flight:
            self.drained.set()

    def interrupt(self, reason: str) -> None:
        """Stops the run for a cause that needs no mending, such as Ctrl-C."""
        if not self.stopped:
            self._was_interrupted = True
        self.stop(reason)

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise RunStopped(self.stopped)

    def stop_if_over_budget(self) -> None:
        if reason := self.budget.reason_to_stop():
            self.stop(reason)

    def begin_call(self) -> None:
        """Raises RunStopped unless another call may be made."""
        self.stop_if_over_budget()
        self.raise_if_stopped()
        self.in_flight += 1

    def end_call(self) -> None:
        self.in_flight -= 1
        if self.in_flight:
            # Some of the other calls may be waiting their turn at a rate limit, and must not be sent.
            self.stop_if_over_budget()
        elif self.stopped:
            self.drained.set()

    def add_missing(self, cause: str, what: str) -> None:
        """Notes an episode or update that is missing, and that the next start will try again."""
        self.missing += 1
        if cause not in self._causes and len(self._causes) >= _MOST_CAUSES_KEPT:
            cause = "other causes"
        self._causes[cause] += 1
        examples = self._examples.setdefault(cause, [])
        if what not in examples and len(examples) < _MOST_EXAMPLES:
            examples.append(what)

    def why_incomplete(self) -> str:
        lines = [self.stopped or "The run is incomplete."]
        if self._causes:
            lines.append("Missing, and not counted as 0:")
        for cause, count in self._causes.most_common(_MOST_CAUSES_SHOWN):
            lines.append(f"  {count:,} × {cause}")
            lines.append(f"    such as {', '.join(self._examples[cause])}")
        if len(self._causes) > _MOST_CAUSES_SHOWN:
            lines.append(f"  and {len(self._causes) - _MOST_CAUSES_SHOWN} other causes")
        advice = "Once that is dealt with, the same command goes on from there."
        if self._was_interrupted:
            advice = RESUME
        lines.append(f"{self.finished:,} of {self.planned:,} episodes are done. {advice}")
        return "\n".join(lines)
