"""Lines up episodes by run and task, so that their scores can be subtracted and gaps can be filled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from selfgym.stats.exact import Floats
from selfgym.stats.intervals import Cells, Estimate, Ints, estimate_gain, numbered, widened_to_t_interval
from selfgym.stats.unpaired import estimate_unpaired

GAIN = (-1, 1)  # The signs for the second term minus the first.

# For each run, the number of tasks that it is planned to play in each term.
PlannedTasks = Mapping[int, Sequence[int]]
_Slots = tuple[Ints, Ints, Ints]  # The run, task and term of some episodes.


@dataclass(frozen=True)
class Contrast:
    """A signed sum of terms, such as the last checkpoint minus the first. A term is a group of episodes.

    The arrays have one entry for each episode.
    """

    run: Ints
    task: Ints
    term: Ints  # An index into `signs`.
    score: Floats  # NaN when the episode is missing.
    signs: tuple[int, ...] = GAIN
    paired: bool = True
    # The cluster of each task number, if tasks are related. A run's tasks of one cluster make one cell.
    cluster_of_task: Ints | None = None

    @classmethod
    def of(
        cls,
        episodes: pl.DataFrame,
        signs: tuple[int, ...] = GAIN,
        paired: bool = False,
        clusters: Mapping[str, str] | None = None,
    ) -> "Contrast":
        """Builds one from the columns run, task, term and score.

        It is unpaired if tasks have no names, or if the terms have no task in common. Pass `paired` when a
        plan says that they will have, so that tasks that are not yet played count as missing.
        """
        run = episodes["run"].cast(pl.Int64).to_numpy()
        task_numbers = episodes.select(pl.col("task").rank("dense")).to_series()
        contrast = cls(
            run=run,
            task=task_numbers.cast(pl.Int64).fill_null(0).to_numpy(),
            term=episodes["term"].cast(pl.Int64).to_numpy(),
            score=episodes["score"].cast(pl.Float64).to_numpy(),
            signs=signs,
        )
        if task_numbers.null_count() or (not paired and contrast._terms_share_no_task()):
            return replace(contrast, task=run, paired=False)  # Each run's episodes then form one cell.
        if clusters:
            cluster_numbers = episodes["task"].replace(clusters).rank("dense").to_numpy()
            cluster_of_task = np.zeros(contrast.task.max(initial=0) + 1, dtype=np.int64)
            cluster_of_task[contrast.task] = cluster_numbers
            return replace(contrast, cluster_of_task=cluster_of_task)
        return contrast

    def _terms_share_no_task(self) -> bool:
        _, _, counts = self._count_all()
        present = counts > 0
        return not present.all(axis=0).any() and bool(present.any(axis=1).all())

    @property
    def missing(self) -> int:
        return int(np.isnan(self.score).sum())

    def completed(self, planned: PlannedTasks | None = None) -> "Contrast":
        """Adds a missing episode wherever a term lacks a task, or a run has fewer tasks than planned."""
        run, task, counts = self._count_all()
        terms, cells = np.nonzero(counts == 0)
        if planned and self.paired:
            # Where one term is planned to play fewer tasks than another, what it lacks is not missing.
            uneven_runs = [number for number, sizes in planned.items() if min(sizes) < max(sizes)]
            is_missing = ~np.isin(run[cells], uneven_runs)
            terms, cells = terms[is_missing], cells[is_missing]
        added = [(run[cells], task[cells], terms), *self._not_begun(run, task, planned or {})]
        runs, tasks, terms = (np.concatenate(column).astype(np.int64) for column in zip(*added, strict=True))
        return replace(
            self,
            run=np.concatenate([self.run, runs]),
            task=np.concatenate([self.task, tasks]),
            term=np.concatenate([self.term, terms]),
            score=np.concatenate([self.score, np.full(runs.size, np.nan)]),
        )

    def _not_begun(self, run: Ints, task: Ints, planned: PlannedTasks) -> list[_Slots]:
        """The episodes of planned tasks that no term has begun. `run` and `task` are the cells so far."""
        known_tasks = np.unique(task)
        runs_share_tasks = known_tasks.size < task.size
        next_new_task = int(task.max(initial=0)) + 1
        begun = Counter(run.tolist())
        slots: list[_Slots] = []
        for number, sizes in planned.items():
            expected = min(sizes) if self.paired else 1
            lacking = expected - begun[number]
            if lacking <= 0:
                continue
            # The run will meet the tasks that other runs have met, if they are shared, and then new ones.
            tasks = next_new_task + np.arange(lacking)
            next_new_task += lacking
            if runs_share_tasks:
                met_by_others = np.setdiff1d(known_tasks, task[run == number])
                tasks = np.concatenate([met_by_others, tasks])[:lacking]
            for term in range(len(sizes)):
                slots.append((np.full(lacking, number), tasks, np.full(lacking, term)))
        return slots

    def fillings(self, worst: float, best: float) -> list["Contrast"]:
        """Fills in the missing scores four ways: against the gain, in its favour, all worst, and all best."""
        is_added = np.array(self.signs)[self.term] > 0
        filled = []
        for if_added, if_subtracted in ((worst, best), (best, worst), (worst, worst), (best, best)):
            substitutes = np.where(is_added, if_added, if_subtracted)
            filled.append(replace(self, score=np.where(np.isnan(self.score), substitutes, self.score)))
        return filled

    @cached_property
    def term_means(self) -> tuple[Ints, Ints, Floats]:
        """The runs and tasks that have a score in every term, and a row of their means for each term."""
        scored = ~np.isnan(self.score)
        run, task, counts = self._count(scored)
        _, _, sums = self._count(scored, self.score[scored])
        complete = (counts > 0).all(axis=0)
        run, task, means = run[complete], task[complete], sums[:, complete] / counts[:, complete]
        if self.cluster_of_task is None or not run.size:
            return run, task, means
        # A task that was not begun has a higher number than any known one, and is a cluster of its own.
        is_known = task < self.cluster_of_task.size
        cluster = np.where(is_known, self.cluster_of_task[np.where(is_known, task, 0)], task)
        _, firsts, cell = np.unique(
            run * (cluster.max() + 1) + cluster, return_index=True, return_inverse=True
        )
        cluster_means = np.array([np.bincount(cell, row) / np.bincount(cell) for row in means])
        return run[firsts], cluster[firsts], cluster_means

    def differences(self) -> tuple[Ints, Ints, Floats]:
        """The runs and tasks that have a score in every term, and the signed sum for each."""
        run, task, means = self.term_means
        values = np.array(self.signs, dtype=np.float64) @ means
        is_rounding_error = np.abs(values) <= 1e-12 * np.abs(means).max(axis=0, initial=0)
        values[is_rounding_error] = 0
        return run, task, values

    def cells(self) -> Cells:
        return Cells.of(*self.differences())

    def last_scores(self) -> Cells:
        """The scores of the last term alone."""
        chosen = (self.term == len(self.signs) - 1) & ~np.isnan(self.score)
        task = self.task if self.paired else np.arange(self.task.size)
        return Cells.of(self.run[chosen], task[chosen], self.score[chosen])

    def estimate(self) -> Estimate:
        run, task, values = self.differences()
        scored = ~np.isnan(self.score)
        if not self.paired and run.size == 1 and self.signs == GAIN:
            # One run with nothing to pair by leaves two independent samples of scores.
            in_run = scored & (self.run == run[0])
            before, after = self.score[in_run & (self.term == 0)], self.score[in_run & (self.term == 1)]
            return estimate_unpaired(before, after)
        estimate = estimate_gain(Cells.of(run, task, values))
        larger_changes_are_possible = values.size and np.ptp(self.score[scored]) > np.abs(values).max()
        return widened_to_t_interval(estimate) if larger_changes_are_possible else estimate

    def _count_all(self) -> tuple[Ints, Ints, Floats]:
        return self._count(np.ones(self.run.size, dtype=bool))

    def _count(self, chosen: NDArray[np.bool_], weights: Floats | None = None) -> tuple[Ints, Ints, Floats]:
        """Groups the chosen episodes into cells, one for each run and task.

        Returns each cell's run, its task, and a table with a row for each term and a column for each cell.
        The table holds the number of episodes, or the sum of their weights.
        """
        run, task = self.run[chosen], self.task[chosen]
        task_range = int(np.abs(task).max(initial=0)) * 2 + 1
        cell = numbered(run * task_range + task)
        cell_count = int(cell.max(initial=-1)) + 1
        term_count = len(self.signs)
        cell_runs = np.empty(cell_count, dtype=np.int64)
        cell_runs[cell] = run
        cell_tasks = np.empty(cell_count, dtype=np.int64)
        cell_tasks[cell] = task
        totals = np.bincount(self.term[chosen] * cell_count + cell, weights, term_count * cell_count)
        return cell_runs, cell_tasks, totals.astype(np.float64).reshape(term_count, cell_count)


def contrast_of(
    *terms: pl.DataFrame,
    signs: tuple[int, ...] = GAIN,
    paired: bool = False,
    clusters: Mapping[str, str] | None = None,
) -> Contrast:
    """The contrast of some frames of episodes. By default it is the second minus the first."""
    episodes = pl.concat([frame[["run", "task", "score"]] for frame in terms])
    term = pl.Series("term", np.repeat(np.arange(len(terms)), [frame.height for frame in terms]))
    return Contrast.of(episodes.hstack([term]), signs, paired, clusters)
