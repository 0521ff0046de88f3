"""The tables that every figure is computed from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, get_args

import polars as pl

from selfgym.analysis.sequential import SequentialTest
from selfgym.core.comparison import Comparison, ComparisonKey
from selfgym.store.records import RoundKind

PolarsDataType = pl.DataType | type[pl.DataType]
T = TypeVar("T")

# These are the kinds of stored rounds, and one for SEAGym's extra evaluations, which no figure uses.
KIND: PolarsDataType = pl.Enum([*get_args(RoundKind), "other"])

EPISODES = pl.Schema(
    {
        "id": pl.Int64,  # The table of steps refers to this.
        "run": pl.Int32,
        "suite": pl.String,
        "learner": pl.String,
        # The held-out views are val, test, ood and lenient. The views of train tasks are train, replay,
        # batch (the latest batch, played again by the updated snapshot) and rollout (asked for by a learner).
        # The others are gate, tip and transfer.
        "view": pl.String,
        # Why the episode was played. It is "scheduled" for the episodes of the experiment's own plan.
        "kind": KIND,
        "snapshot": pl.String,  # The first 12 characters of its id.
        # These four are explained at `store.records.Round`.
        "left_out": pl.String,
        "source": pl.String,
        "other_model": pl.String,
        "beside": pl.String,
        "checkpoint": pl.Float64,
        "update": pl.Int32,
        "task": pl.String,
        "version": pl.String,  # The game's version, or a hash of the task's content.
        "score": pl.Float64,
        "status": pl.String,  # Only ok, timeout and crashed come with a score.
        "steps": pl.Int32,
        # These four count the replies that gave no legal action.
        "unreadable": pl.Int32,
        "illegal": pl.Int32,
        "cut_off": pl.Int32,
        "refused": pl.Int32,
        # What the agent's calls took. An episode that was shared has the figures of its original.
        "tokens": pl.Int64,
        "usd": pl.Float64,
    }
)

IS_SCHEDULED = pl.col("kind") == "scheduled"

# The steps of train episodes, in order within each episode.
STEPS = pl.Schema(
    {
        "id": pl.Int64,
        "self_score": pl.Float64,
        "reward": pl.Float64,
        "valid": pl.Boolean,
        "state": pl.UInt32,  # This is a hash of the observation, and the next one of the action.
        "action": pl.UInt32,
    }
)

UPDATES = pl.Schema(
    {
        "run": pl.Int32,
        "suite": pl.String,  # It is "a+b" where one chain trains on several suites.
        "learner": pl.String,
        "update": pl.Int32,  # The number of updates before this one.
        "checkpoint": pl.Float64,  # The checkpoint of the snapshot that it made.
        "status": pl.String,  # One of changed, unchanged, failed and rejected.
    }
)

# Each row sums what some calls cost. A null means unknown, not zero.
COSTS = pl.Schema(
    {
        "run": pl.Int32,
        "suite": pl.String,
        "learner": pl.String,
        # One of rollout (train tasks and gates), update (a learner's own calls) and evaluation.
        "kind": pl.String,
        "checkpoint": pl.Float64,  # The checkpoint of the snapshot that played or was being updated.
        "calls": pl.Int64,
        "tool_calls": pl.Int64,
        "input_tokens": pl.Int64,
        "cached_tokens": pl.Int64,  # These are also counted in input_tokens.
        "output_tokens": pl.Int64,
        "seconds": pl.Float64,
        "price": pl.Float64,
    }
)

_CHAIN: dict[str, pl.DataType | type[pl.DataType]] = {
    "run": pl.Int32,
    "suite": pl.String,
    "learner": pl.String,
}

# The scheduled evaluations, played or not. Score tables and SEAGym's folders have none.
PLANNED = pl.Schema({**_CHAIN, "view": pl.String, "checkpoint": pl.Float64, "episodes": pl.Int32})

# The checkpoint chosen on `val`. Its test and ood episodes have the kind "best", unless they were scheduled.
BEST = pl.Schema({**_CHAIN, "checkpoint": pl.Float64})

LEARNERS = pl.Schema(
    {
        "learner": pl.String,  # The label.
        "method": pl.String,  # The name, such as "history".
        "feedback": pl.String,
        "control": pl.Boolean,  # True for frozen and placebo.
        "uses_verifier": pl.Boolean,  # True if its feedback or its gate uses true scores.
    }
)

# Questions and terminal tasks. Games have no rows here.
TASKS = pl.Schema({"suite": pl.String, "task": pl.String, "domain": pl.String, "threshold": pl.Float64})

# The scripted players' mean scores on a game's held-out seeds.
LEVELS = pl.Schema({"suite": pl.String, "view": pl.String, "random": pl.Float64, "reference": pl.Float64})

# What a world's ideal learner gained on each held-out task.
IDEAL_GAINS = pl.Schema({**_CHAIN, "task": pl.String, "learnable": pl.Float64, "exposed": pl.Float64})

# What the tip test left out: each item's path, and the start of its text.
TIPS = pl.Schema({**_CHAIN, "checkpoint": pl.Float64, "tip": pl.String, "text": pl.String})


@dataclass(frozen=True)
class Results:
    """The results of one condition."""

    episodes: pl.DataFrame
    steps: pl.DataFrame = field(default_factory=STEPS.to_frame)
    updates: pl.DataFrame = field(default_factory=UPDATES.to_frame)
    costs: pl.DataFrame = field(default_factory=COSTS.to_frame)
    planned: pl.DataFrame = field(default_factory=PLANNED.to_frame)
    best: pl.DataFrame = field(default_factory=BEST.to_frame)
    learners: pl.DataFrame = field(default_factory=LEARNERS.to_frame)
    tasks: pl.DataFrame = field(default_factory=TASKS.to_frame)
    levels: pl.DataFrame = field(default_factory=LEVELS.to_frame)
    tips: pl.DataFrame = field(default_factory=TIPS.to_frame)
    ideal_gains: pl.DataFrame = field(default_factory=IDEAL_GAINS.to_frame)
    # For a learner without true scores, the learner that differs from it only in having them.
    verifier_twins: Mapping[str, str] = field(default_factory=dict)
    # An example of each problem: "ungraded", "crashed", "reply" (an unusable one) and "failed/<learner>".
    examples: Mapping[str, str] = field(default_factory=dict)
    looks: tuple[int, ...] = ()  # The number of runs at the start, and after each time that runs were added.
    # The number of looks at each of "eval", "tip" and "transfer".
    later_looks: Mapping[str, int] = field(default_factory=dict)
    # The learners whose one snapshot plays every suite, each with its chain's name.
    shared_chains: Mapping[str, str] = field(default_factory=dict)
    clusters: Mapping[str, str] = field(default_factory=dict)  # The cluster of each task that is in one.
    # The comparisons that a sequential test decides, by their suite, learner and view.
    sequential: Mapping[tuple[str, str, str], SequentialTest] = field(default_factory=dict)
    comparisons: Mapping[ComparisonKey, Comparison] = field(default_factory=dict)
    # For each learner that plays in another condition of the sweep, that condition.
    lenders: Mapping[str, "Results"] = field(default_factory=dict)
    order: tuple[str, ...] = ()  # The labels of its own learners and those, as the experiment lists them.
    path: Path | None = None  # The folder or file that the results were read from.
    condition: str | None = None  # It is None unless other conditions were read too.
    model: str = ""  # The model's name.
    model_label: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # The value of each key of [sweep].
    # How many answers had no `Answer:` line, by suite, learner, view and checkpoint.
    inferred: Mapping[tuple[object, ...], int] = field(default_factory=dict)
    # For each chain of such an agent, the share of held-out episodes that sent each file to the model.
    reached: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    complete: bool = True
    is_running: bool = False  # Whether it is incomplete, and a process is playing in its folder.
    warnings: tuple[str, ...] = ()  # These say what happened during the run that bears on the figures.
    notes: tuple[str, ...] = ()  # These say how the tasks were read.
    _computed: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def kinds(self) -> set[str]:
        """The kinds of episode that have been played."""
        return set(self.episodes["kind"].unique())

    @cached_property
    def controls(self) -> list[str]:
        return self.all_learners.filter("control")["learner"].to_list()

    @cached_property
    def all_learners(self) -> pl.DataFrame:
        """Its own, and those that it borrows."""
        borrowed = (lender.learners.filter(learner=label) for label, lender in self.lenders.items())
        return pl.concat([self.learners, *borrowed])

    def holding(self, learner: str) -> "Results":
        """The condition in which this learner has played."""
        return self.lenders.get(learner, self)

    def labels_of(self, method: str) -> list[str]:
        return [label for label, own, *_ in self.all_learners.iter_rows() if own == method]

    @property
    def given(self) -> Comparison | None:
        """The comparison of two snapshots that the user has given, if this condition is one."""
        return next((each for each in self.comparisons.values() if each.is_given), None)

    @property
    def stopped_sequentially(self) -> bool:
        """Whether the amount played depended on the scores. Any further test then counts as a second look."""
        return any(test.looks > 1 for test in self.sequential.values())

    @property
    def scaled_suites(self) -> set[str]:
        """Those whose points are put on a scale by scripted players."""
        return set(self.levels["suite"])

    @property
    def scripted(self) -> bool:
        return self.model.startswith("scripted/")


def computed_once(compute: Callable[[Results], T]) -> Callable[[Results], T]:
    """The results keep what this function makes of them, so no caller may change that."""

    @wraps(compute)
    def kept(results: Results) -> T:
        if compute not in results._computed:
            results._computed[compute] = compute(results)
        found: T = results._computed[compute]
        return found

    return kept
