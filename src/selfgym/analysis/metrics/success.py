"""SEAGym's success rates and mean scores, and the tasks that were fixed or lost."""

import polars as pl

from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.metrics.curves import POINT, RUN_CURVE, bands, curve_ends
from selfgym.analysis.results import Results, computed_once
from selfgym.analysis.series import SERIES, scheduled_evaluations

_RATES = ("success", "score", "macro_success", "macro_score")


def success_rates(results: Results) -> pl.DataFrame:
    """Gives each series and checkpoint of a task set its `success` rate and mean `score`, with intervals.

    `macro_success` and `macro_score` are the same with every domain weighted alike.
    """
    run_point = [*POINT, "run"]
    domain_weight = (
        pl.len().over(run_point) / pl.len().over(*run_point, "domain") / pl.n_unique("domain").over(run_point)
    )
    episodes = (
        _with_success(results)
        .with_columns(
            macro_success=pl.col("success") * domain_weight,
            macro_score=pl.col("score") * domain_weight,
        )
        .collect(engine=IN_MEMORY)
    )
    rates = episodes.group_by(run_point).agg(pl.mean(*_RATES)).group_by(POINT).agg(pl.mean(*_RATES))
    for name in _RATES:
        limits = bands(episodes.lazy().with_columns(score=name), POINT)
        if name.endswith("success"):
            limits = limits.with_columns(pl.col("low", "high").clip(0, 1))
        rates = rates.join(limits.rename({"low": f"{name}_low", "high": f"{name}_high"}), on=POINT)
    return rates.sort(POINT)


@computed_once
def task_changes(results: Results) -> pl.DataFrame:
    """Lists the tasks whose `change`, from a run's first checkpoint to its last, is "fixed" or "lost"."""

    def succeeds_at(end: str) -> pl.Expr:
        return pl.col("success").filter(pl.col("checkpoint") == pl.col(end)).mean() >= 0.5

    return (
        _with_success(results)
        .join(curve_ends(results).lazy(), on=SERIES)
        .group_by(*RUN_CURVE, "task")
        .agg(first=succeeds_at("start"), last=succeeds_at("end"))
        .filter(pl.col("first") != pl.col("last"))
        .select(*RUN_CURVE, "task", change=pl.when("last").then(pl.lit("fixed")).otherwise(pl.lit("lost")))
        .sort(*RUN_CURVE, "task")
        .collect(engine=IN_MEMORY)
    )


def task_outcomes(results: Results, episodes: pl.DataFrame, ends: tuple[float, float]) -> pl.DataFrame:
    """Gives each task of these episodes its mean score `before` and `after`, their `change`, and its `kind`.

    A task is "fixed" if most of its plays failed at first and most succeed at the end, and "lost" if it is
    the other way round. Any other is "better", "worse", "same" or "unscored". The largest changes come first.
    """
    thresholds = results.tasks.unique(["suite", "task"]).select("suite", "task", "threshold")
    at_start, at_end = (pl.col("checkpoint") == end for end in ends)
    score, is_solved = pl.col("score"), pl.col("score") >= pl.col("threshold")
    runs = (
        episodes.drop_nulls("task")
        .join(thresholds, on=["suite", "task"], how="left")
        .group_by("suite", "task", "run")
        .agg(
            before=score.filter(at_start).mean(),
            after=score.filter(at_end).mean(),
            was_solved=is_solved.filter(at_start).mean(),
            is_solved=is_solved.filter(at_end).mean(),
        )
    )
    change = (pl.col("after") - pl.col("before")).round(12)
    # A mean is over the runs that have both ends, if any does, so that a missing episode is no change.
    is_counted = change.is_not_null() | change.is_null().all()
    was, now = pl.col("was_solved"), pl.col("is_solved")
    kind = (
        pl.when(change.is_null()).then(pl.lit("unscored"))
        .when(was < 0.5, now > 0.5).then(pl.lit("fixed"))
        .when(was > 0.5, now < 0.5).then(pl.lit("lost"))
        .when(change > 0).then(pl.lit("better"))
        .when(change < 0).then(pl.lit("worse"))
        .otherwise(pl.lit("same"))
    )  # fmt: skip
    return (
        runs.group_by("suite", "task")
        .agg(
            pl.col("before", "after", "was_solved", "is_solved").filter(is_counted).mean(),
            runs=is_counted.sum(),
            # The runs that best show the change come first.
            runs_by_interest=pl.col("run").sort_by(-(change * change.mean().sign()).fill_null(0), "run"),
        )
        .with_columns(change=change, kind=kind)
        .drop("was_solved", "is_solved")
        .sort(-pl.col("change").abs(), "task", nulls_last=True)
    )


def _with_success(results: Results) -> pl.LazyFrame:
    """The scored evaluations of task sets, with `success` 1 where a score reaches its threshold."""
    tasks = results.tasks.lazy().unique(["suite", "task"])
    return (
        scheduled_evaluations(results)
        .select(*RUN_CURVE, "checkpoint", "task", "score")
        .drop_nulls("score")
        .join(tasks, on=["suite", "task"])
        .with_columns(success=(pl.col("score") >= pl.col("threshold").fill_null(1)).cast(pl.Float64))
    )
