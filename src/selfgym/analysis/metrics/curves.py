"""Learning curves with their bands, and what went missing or wrong at each checkpoint."""

from collections.abc import Collection

import polars as pl

from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.results import Results, computed_once
from selfgym.analysis.series import SERIES, UNSCHEDULED_VIEWS, scheduled_evaluations
from selfgym.stats.intervals import Cells, score_band

# The columns that identify one run's curve, and those that identify a point of the mean curve.
RUN_CURVE = [*SERIES, "run"]
POINT = [*SERIES, "checkpoint"]
# The ways in which a reply can fail to give a legal action.
FAILURES = ("unreadable", "illegal", "cut_off", "refused")


@computed_once
def curve_episodes(results: Results) -> pl.DataFrame:
    """The scored episodes that the curves are made of.

    The first and last checkpoints may play extra tasks for the verdict. They are left out here, because if
    they were easier or harder than the others, the curve would show a change that is not there.
    """
    checkpoint = pl.col("checkpoint")
    played = scheduled_evaluations(results).select(*RUN_CURVE, "checkpoint", "task", "score")
    regular_tasks = (
        played.join(curve_ends(results).lazy(), on=SERIES)
        .filter(checkpoint > pl.col("start"), checkpoint < pl.col("end"))
        .select(*RUN_CURVE, "task")
        .unique()
        .with_columns(regular=True)
    )
    # A checkpoint that played none of the inner checkpoints' tasks keeps all of its own.
    is_regular = pl.col("regular").is_not_null()
    is_extra = ~is_regular & is_regular.any().over(*RUN_CURVE, "checkpoint")
    return (
        played.join(regular_tasks, on=[*RUN_CURVE, "task"], how="left", maintain_order="left")
        .filter(~is_extra)
        .drop("regular")
        .drop_nulls("score")
        .collect(engine=IN_MEMORY)
    )


@computed_once
def curve_ends(results: Results) -> pl.DataFrame:
    """Each series' first and last checkpoint, played or planned, as the columns start and end."""
    played = scheduled_evaluations(results).select(POINT).unique()
    planned = results.planned.lazy().select(POINT).unique()
    return (
        pl.concat([played, planned])
        .group_by(SERIES)
        .agg(start=pl.min("checkpoint"), end=pl.max("checkpoint"))
        .collect(engine=IN_MEMORY)
    )


@computed_once
def run_curves(results: Results) -> pl.DataFrame:
    """Each run's mean `score` and its number of `episodes`, at every checkpoint that has a score."""
    return (
        curve_episodes(results)
        .group_by(*RUN_CURVE, "checkpoint")
        .agg(pl.mean("score"), episodes=pl.len())
        .sort(*RUN_CURVE, "checkpoint")
    )


@computed_once
def checkpoint_counts(results: Results) -> pl.DataFrame:
    """Counts the scored `episodes`, the `missing` ones, the `steps` and the format failures.

    There is a row for each series and checkpoint, whether or not it was reached.
    """
    keys = [*RUN_CURVE, "checkpoint"]
    played = (
        scheduled_evaluations(results)
        .group_by(keys)
        .agg(pl.col("steps", *FAILURES).cast(pl.Int64).sum(), scored=pl.count("score"), begun=pl.len())
    )
    planned = results.planned.lazy().filter(~pl.col("view").is_in(UNSCHEDULED_VIEWS))
    return (
        played.join(planned.rename({"episodes": "planned"}), on=keys, how="full", coalesce=True)
        .with_columns(pl.col("scored", "begun", "planned").cast(pl.Int64).fill_null(0))
        .group_by(POINT)
        .agg(
            pl.sum("steps", *FAILURES),
            episodes=pl.sum("scored"),
            missing=(pl.max_horizontal("begun", "planned") - pl.col("scored")).sum(),
        )
        .sort(POINT)
        .collect(engine=IN_MEMORY)
    )


@computed_once
def curve_points(results: Results) -> pl.DataFrame:
    """Adds to `checkpoint_counts` the mean `score` over runs, and the number of `runs`."""
    means = run_curves(results).group_by(POINT).agg(pl.mean("score"), runs=pl.len())
    return checkpoint_counts(results).join(means, on=POINT, how="left", maintain_order="left")


def curves(results: Results) -> pl.DataFrame:
    """Adds to `curve_points` a 95% band (`low`, `high`) and the scripted players' levels.

    The column `scaled` is the score on the scale where `random` is 0 and `reference` is 1.
    """
    limits = bands(curve_episodes(results).lazy(), POINT, results.scaled_suites)
    scaled = (pl.col("score") - pl.col("random")) / (pl.col("reference") - pl.col("random"))
    return (
        curve_points(results)
        .join(limits, on=POINT, how="left", maintain_order="left")
        .join(results.levels, on=["suite", "view"], how="left", maintain_order="left")
        .with_columns(scaled=pl.when(pl.col("reference") > pl.col("random")).then(scaled))
    )


def bands(episodes: pl.LazyFrame, keys: list[str], scaled: Collection[str] = ()) -> pl.DataFrame:
    """Groups episodes by the keys, and gives each group the interval (`low`, `high`) of its mean score.

    One of the keys must be the suite.
    """
    # An episode whose task has no name counts as a task of its own.
    row_number = pl.int_range(pl.len(), dtype=pl.UInt64)
    task_number = pl.when(pl.col("task").is_null()).then(row_number).otherwise(pl.col("task").hash())
    cells = (
        episodes.drop_nulls("score")
        .group_by(*keys, "run", task=task_number.reinterpret(signed=True))
        .agg(pl.mean("score"))
        .sort(*keys, "run", "task")
        .collect(engine=IN_MEMORY)
    )
    # The groups are slices of three long arrays, since a frame for each of thousands would be slow.
    groups = cells.group_by(keys, maintain_order=True).len()
    run, task, score = cells["run"].to_numpy(), cells["task"].to_numpy(), cells["score"].to_numpy()
    limits = []
    start = 0
    for suite, size in groups.select("suite", "len").iter_rows():
        rows = slice(start, start + size)
        limits.append(score_band(Cells.of(run[rows], task[rows], score[rows]), game=suite in scaled))
        start += size
    limit_columns = pl.DataFrame(limits, schema={"low": pl.Float64, "high": pl.Float64}, orient="row")
    return groups.drop("len").hstack(limit_columns)
