"""pass^k, as tau-bench defines it: the chance that k attempts at one task all succeed."""

from math import comb
from statistics import fmean
from typing import Any

import polars as pl

from selfgym.analysis.results import Results
from selfgym.analysis.series import Series

KS = (1, 2, 3, 4, 8)


def pass_k(results: Results, series: Series) -> dict[str, Any]:
    """Fields of a `Summary`. Each run is one attempt, and k goes up to the fewest scores that a task has."""
    if not series.is_task_set:
        return {}
    thresholds = results.tasks.filter(suite=series.suite).unique("task").select("task", "threshold")
    groups = (
        series.at(series.checkpoints[-1])
        .drop_nulls("score")
        .join(thresholds, on="task")
        .group_by("task")
        .agg(attempts=pl.len(), successes=(pl.col("score") >= pl.col("threshold").fill_null(1)).sum())
        .group_by("attempts", "successes")
        .len()
        .rows()
    )
    fewest = min((attempts for attempts, _, _ in groups), default=0)
    tasks = [count for _, _, count in groups]
    return {
        f"pass_{k}": fmean([comb(won, k) / comb(played, k) for played, won, _ in groups], tasks)
        for k in KS
        if max(k, 2) <= fewest
    }
