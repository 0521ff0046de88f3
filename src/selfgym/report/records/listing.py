"""The list of episodes, and the tasks behind a verdict."""

import polars as pl

from selfgym.analysis.frames import frame_of_rows
from selfgym.analysis.metrics.curves import FAILURES
from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.analysis.summary import Summary
from selfgym.report.records import Record
from selfgym.store import results as queries
from selfgym.store.reader import Reader

_COLUMNS = (
    *("id", "run", "chain", "suite", "learner", "view", "variant", "checkpoint", "task"),
    *("score", "status", "steps", "failed", "misjudged", "kind", "condition", "hasFault"),
)
_VARIANTS = pl.Schema({"id": pl.Int64, "chain": pl.String, "variant": pl.String})
_KEY = pl.concat_str(
    *("condition", "run", "chain", "learner", "view"),
    pl.col("checkpoint").cast(pl.Int64),
    "task",
    "variant",
    separator="/",
    ignore_nulls=True,
)


def episode_index(reader: Reader, results: Results) -> pl.DataFrame:
    """Lists the episodes. `misjudged` is a train episode's largest gap between self-score and reward."""
    largest_gap = (pl.col("self_score") - pl.col("reward")).abs().max()
    misjudged = results.steps.group_by("id").agg(misjudged=largest_gap)
    variants = frame_of_rows(queries.variants(reader), _VARIANTS)
    # An episode that is missing may be under way, so it is no failure.
    failed = (
        ~pl.col("status").is_in(["ok", "missing"])
        | (pl.sum_horizontal(FAILURES) > 0)
        | (pl.col("score") < pl.col("threshold"))
    )
    scheduled_chain = pl.col("learner").replace_strict(
        results.shared_chains, default=pl.col("suite"), return_dtype=pl.String
    )
    chain = pl.coalesce("chain", scheduled_chain)  # In a transfer, a chain plays a suite that is not its own.
    controls_last = pl.col("learner").is_in(results.controls)
    test_first = pl.col("view") != "test"
    return (
        results.episodes.join(misjudged, on="id", how="left")
        .join(variants, on="id", how="left")
        .join(results.tasks.unique(["suite", "task"]), on=["suite", "task"], how="left")
        .with_columns(
            failed=failed.fill_null(False),
            chain=chain,
            condition=pl.lit(results.condition, pl.String),
            hasFault=pl.col("id").is_in(queries.failed_episodes(reader)),
        )
        .sort(controls_last, "suite", "learner", "run", test_first, "view", "checkpoint", "task", "id")
        .select(_COLUMNS)
    )


def index_record(index: pl.DataFrame) -> Record:
    return {"columns": list(_COLUMNS), "rows": index.select(_COLUMNS).rows()}


def tasks_record(results: Results, summary: Summary, index: pl.DataFrame | None, most: int | None) -> Record:
    """Each task's mean score at the two ends, with the largest changes first.

    A task opens the episode of the run that best shows its change, among the episodes of `index`.
    """
    ends = summary.first_checkpoint, summary.last_checkpoint
    suites = [summary.suite]
    is_own = IS_SCHEDULED & pl.col("suite").is_in(suites) & pl.col("checkpoint").is_in(ends)
    own = {"learner": summary.learner, "view": summary.view}
    before, after = (pl.col("score").filter(pl.col("checkpoint") == end).mean() for end in ends)
    runs = (
        results.episodes.filter(is_own, **own)
        .drop_nulls("task")
        .group_by("suite", "task", "run")
        .agg(before=before, after=after)
    )
    change = (pl.col("after") - pl.col("before")).round(12)
    opens: pl.Expr = pl.lit(None, pl.String)
    if index is not None:
        last = index.filter(is_own, **own, checkpoint=ends[1]).select("suite", "task", "run", key=_KEY)
        runs = runs.join(last, on=["suite", "task", "run"], how="left")
        telling = (change * change.mean().sign()).fill_null(0)
        opens = pl.col("key").sort_by(-telling, "run").drop_nulls().first()
    thresholds = results.tasks.unique(["suite", "task"]).select("suite", "task", "threshold")
    was_solved, is_solved = (pl.col(name) >= pl.col("threshold") for name in ("before", "after"))
    kind = (
        pl.when(change.is_null()).then(pl.lit("unscored"))
        .when(is_solved & ~was_solved).then(pl.lit("fixed"))
        .when(was_solved & ~is_solved).then(pl.lit("lost"))
        .when(change > 0).then(pl.lit("better"))
        .when(change < 0).then(pl.lit("worse"))
        .otherwise(pl.lit("same"))
    )  # fmt: skip
    # A mean is over the runs that have both ends, if any does, so that a missing episode is no change.
    is_counted = change.is_not_null() | change.is_null().all()
    against_gain = -1 if (summary.gain or 0) > 0 else 1  # Of equal changes, those that made it come first.
    tasks = (
        runs.group_by("suite", "task")
        .agg(pl.col("before", "after").filter(is_counted).mean(), runs=is_counted.sum(), opens=opens)
        .join(thresholds, on=["suite", "task"], how="left")
        .with_columns(change=change, kind=kind)
        .sort(-pl.col("change").abs(), pl.col("change") * against_gain, "task", nulls_last=True)
    )
    shown = tasks.select("task", "before", "after", "change", "kind", "runs", "opens")
    return {
        "hasTwoEnds": ends[0] != ends[1],
        "counts": dict(tasks["kind"].value_counts().rows()),
        "tasks": (shown if most is None else shown.head(most)).to_dicts(),
    }
