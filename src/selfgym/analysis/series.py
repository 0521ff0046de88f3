"""A series is the scheduled evaluations of one suite, learner and view, whether or not they were played."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.results import IS_SCHEDULED, Results, computed_once
from selfgym.stats.intervals import Cells
from selfgym.stats.paired import Contrast, contrast_of

# The columns that identify a series, and those that identify a learner's chain on one suite.
SERIES = ["suite", "learner", "view"]
CHAIN = ["run", "suite", "learner"]
SeriesKey = tuple[str, str, str]

# These views are not evaluations at checkpoints, so they have no learning curve.
UNSCHEDULED_VIEWS = ("train", "batch", "rollout", "gate", "tip", "transfer", "replaced")
_VIEW_ORDER = ("test", "ood", "val", "lenient", "replay")


@dataclass(frozen=True)
class Series:
    suite: str
    learner: str
    view: str
    episodes: pl.DataFrame  # The columns are run, checkpoint, task, version, score, steps, tokens and usd.
    planned: pl.DataFrame  # The columns are run, checkpoint and episodes.
    clusters: Mapping[str, str] = field(default_factory=dict)
    is_scaled: bool = False
    is_task_set: bool = False  # A score table's suite is neither.

    @property
    def key(self) -> SeriesKey:
        return self.suite, self.learner, self.view

    @cached_property
    def checkpoints(self) -> list[float]:
        """The plan's checkpoints, reached or not. Without a plan, those that appear in the data."""
        frame = self.planned if self.planned.height else self.episodes
        return frame["checkpoint"].unique().sort().to_list()

    @property
    def score_range(self) -> tuple[float | None, float | None]:
        scores: Any = self.episodes["score"]
        return scores.min(), scores.max()

    @property
    def is_bounded(self) -> bool:
        """Whether scores lie between 0 and 1 by their nature, as far as that can be told."""
        scores = self.episodes["score"].drop_nulls()
        if self.is_task_set:
            return bool(scores.is_between(0, 1).all())
        return not self.is_scaled and bool(scores.is_in([0.0, 1.0]).all())

    def first_runs(self, runs: int) -> "Series":
        is_kept = pl.col("run") < runs
        return replace(self, episodes=self.episodes.filter(is_kept), planned=self.planned.filter(is_kept))

    def measuring(self, column: str) -> "Series":
        """The series with this column in place of each score, such as the tokens of each scored episode."""
        measured = pl.when(pl.col("score").is_not_null()).then(pl.col(column).cast(pl.Float64))
        return replace(self, episodes=self.episodes.with_columns(score=measured))

    def at(self, checkpoint: float) -> pl.DataFrame:
        return self.episodes.filter(pl.col("checkpoint") == checkpoint)

    def planned_at(self, *checkpoints: float) -> dict[int, list[int]]:
        """For each run that is to play all of these checkpoints, its number of episodes at each."""
        return {
            run: [sizes[checkpoint] for checkpoint in checkpoints]
            for run, sizes in self._planned_sizes.items()
            if all(checkpoint in sizes for checkpoint in checkpoints)
        }

    @cached_property
    def _planned_sizes(self) -> dict[int, dict[float, int]]:
        sizes: dict[int, dict[float, int]] = {}
        for run, checkpoint, count in sorted(self.planned.rows()):
            sizes.setdefault(run, {})[checkpoint] = count
        return sizes

    def change(self, start: float, end: float) -> Contrast:
        """The scores at one checkpoint minus those at an earlier one."""
        contrast = contrast_of(
            self.at(start), self.at(end), paired=self.planned.height > 0, clusters=self.clusters
        )
        return contrast.completed(self.planned_at(start, end))

    @cached_property
    def gain(self) -> Contrast:
        """The last checkpoint minus the first. It is empty when there is only one checkpoint."""
        checkpoints = self.checkpoints
        if len(checkpoints) < 2:
            return contrast_of(self.episodes.clear(), self.episodes.clear())
        return self.change(checkpoints[0], checkpoints[-1])


def ends_of(change: Contrast) -> tuple[float | None, float | None]:
    """The mean before and the mean after, over the pairs that have both. Every run weighs alike."""
    run, task, (before, after) = change.term_means
    if not run.size:
        return None, None
    return Cells.of(run, task, before).mean, Cells.of(run, task, after).mean


def scheduled_evaluations(results: Results) -> pl.LazyFrame:
    """The episodes that belong to some series."""
    return results.episodes.lazy().filter(IS_SCHEDULED, ~pl.col("view").is_in(UNSCHEDULED_VIEWS))


def all_series(results: Results, view: str | None = None) -> list[Series]:
    """Lists suites and learners in the experiment's order, each with its headline views first."""
    return [series for series in _every_series(results) if view in (None, series.view)]


@computed_once
def _every_series(results: Results) -> list[Series]:
    episodes = (
        scheduled_evaluations(results)
        .select(*SERIES, "run", "checkpoint", "task", "version", "score", "steps", "tokens", "usd")
        .collect(engine=IN_MEMORY)
    )
    planned = results.planned.filter(~pl.col("view").is_in(UNSCHEDULED_VIEWS), pl.col("episodes") > 0)
    planned = planned.select(*SERIES, "run", "checkpoint", "episodes")
    episodes_by_key = episodes.partition_by(SERIES, as_dict=True, include_key=False)
    planned_by_key = planned.partition_by(SERIES, as_dict=True, include_key=False)
    no_episodes = episodes.clear().drop(SERIES)
    no_plan = planned.clear().drop(SERIES)

    scaled, task_sets = results.scaled_suites, set(results.tasks["suite"].unique())
    everything = []
    for key in dict.fromkeys([*planned_by_key, *episodes_by_key]):
        suite, learner, view_name = key
        everything.append(
            Series(
                suite,
                learner,
                view_name,
                episodes_by_key.get(key, no_episodes),
                planned_by_key.get(key, no_plan),
                results.clusters,
                suite in scaled,
                suite in task_sets,
            )
        )
    suites = _ranks([series.suite for series in everything])
    learners = _ranks([*results.learners["learner"], *(series.learner for series in everything)])
    views = _ranks([*_VIEW_ORDER, *(series.view for series in everything)])
    everything.sort(key=lambda series: (suites[series.suite], learners[series.learner], views[series.view]))
    return everything


def _ranks(names: list[str]) -> dict[str, int]:
    """Numbers the names in the order in which they first appear."""
    return {name: rank for rank, name in enumerate(dict.fromkeys(names))}
