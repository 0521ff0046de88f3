"""SEAGym's measures of change: each update's gain on `val`, forgetting, and overfitting."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from selfgym.analysis.frames import SUITE_AND_LEARNER, frame_of, interval_columns, interval_values
from selfgym.analysis.metrics.success import task_changes
from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.analysis.series import Series, all_series
from selfgym.stats.intervals import Cells, Estimate, score_band
from selfgym.stats.paired import contrast_of
from selfgym.stats.unpaired import estimate_between

LABEL_MARGIN = 0.02
_LABELS = ("beneficial", "neutral", "harmful")


def update_label(gain: float) -> str:
    if abs(gain) < LABEL_MARGIN - 1e-12:
        return "neutral"
    return "beneficial" if gain > 0 else "harmful"


def validation_gains(results: Results) -> pl.DataFrame:
    """UVG: each checkpoint's gain on `val`, `from_previous` and `from_first`, and the update's `label`."""
    rows = []
    for series in all_series(results, "val"):
        checkpoints = series.checkpoints
        for previous, checkpoint in pairwise(checkpoints):
            from_previous = series.change(previous, checkpoint).estimate()
            from_first = series.change(checkpoints[0], checkpoint).estimate()
            if from_previous.mean is None and from_first.mean is None:
                continue
            rows.append(
                {
                    **_names(series),
                    "checkpoint": checkpoint,
                    "label": None if from_previous.mean is None else update_label(from_previous.mean),
                    **interval_values("from_previous", from_previous),
                    **interval_values("from_first", from_first),
                }
            )
    gains = interval_columns("from_previous", "from_first")
    return frame_of(rows, {**SUITE_AND_LEARNER, "checkpoint": pl.Float64, **gains, "label": pl.String})


def update_labels(results: Results) -> pl.DataFrame:
    """Counts the beneficial, neutral and harmful updates of all runs, with the beneficial `share`."""
    rows = []
    for series in all_series(results, "val"):
        runs: list[int] = []
        labels: list[str] = []
        for previous, checkpoint in pairwise(series.checkpoints):
            run, task, gains = series.change(previous, checkpoint).differences()
            runs += np.unique(run).tolist()
            labels += [update_label(gain) for gain in Cells.of(run, task, gains).run_means]
        if not labels:
            continue
        is_beneficial = np.array([label == "beneficial" for label in labels], dtype=np.float64)
        cells = Cells.of(np.array(runs), np.arange(len(runs)), is_beneficial)
        share = Estimate(cells.mean, *score_band(cells))
        counts = {label: labels.count(label) for label in _LABELS}
        rows.append({**_names(series), **counts, **interval_values("share", share)})
    return frame_of(
        rows, {**SUITE_AND_LEARNER, **dict.fromkeys(_LABELS, pl.Int64), **interval_columns("share")}
    )


def forgetting(results: Results) -> pl.DataFrame:
    """Measures `forgetting` and `peak_drop` on `replay`, and the tasks `fixed` and `lost` in an average run.

    Only `peak_drop` is known if the first snapshot did not play `replay`.
    """
    rows = []
    for series in all_series(results, "replay"):
        *earlier, last = series.checkpoints
        gains_to_last = [series.change(start, last).estimate() for start in earlier]
        if not any(gain.runs for gain in gains_to_last):
            continue
        from_peak = min(gains_to_last, key=lambda gain: np.inf if gain.mean is None else gain.mean)
        row = {**_names(series), **interval_values("peak_drop", _as_loss(from_peak))}

        from_first = gains_to_last[0]
        first_checkpoint = results.episodes.filter(**_names(series))["checkpoint"].min()
        if earlier[0] == first_checkpoint and from_first.runs:
            row.update(interval_values("forgetting", _as_loss(from_first)))
            if series.suite in results.tasks["suite"]:
                changes = task_changes(results).filter(view="replay", **_names(series))["change"].to_list()
                row["fixed"] = changes.count("fixed") / from_first.runs
                row["lost"] = changes.count("lost") / from_first.runs
        rows.append(row)
    losses = interval_columns("forgetting", "peak_drop")
    return frame_of(rows, {**SUITE_AND_LEARNER, **losses, "fixed": pl.Float64, "lost": pl.Float64})


def _as_loss(gain: Estimate) -> Estimate:
    """Turns a gain into max(0, −gain). An interval that would shrink to the point 0 is dropped."""

    def loss(value: float | None) -> float | None:
        return None if value is None else max(0.0, -value)

    if not loss(gain.low):
        return Estimate(loss(gain.mean))
    return Estimate(loss(gain.mean), low=loss(gain.high), high=loss(gain.low))


def overfitting(results: Results) -> pl.DataFrame:
    """Gives each checkpoint its `overfitting`, which is its `batch_gain` minus its `val_gain`."""
    rows = [row for series in all_series(results, "val") for row in _overfitting_rows(results, series)]
    gains = interval_columns("batch_gain", "val_gain", "overfitting")
    return frame_of(rows, {**SUITE_AND_LEARNER, "checkpoint": pl.Float64, **gains})


def _overfitting_rows(results: Results, series: Series) -> Iterator[dict[str, Any]]:
    episodes = results.episodes.filter(IS_SCHEDULED, **_names(series))
    train = episodes.filter(view="train")
    replayed = episodes.filter(view="batch" if "batch" in episodes["view"] else "replay")
    for previous, checkpoint in pairwise(series.checkpoints):
        before = _latest_batch(train.filter(pl.col("checkpoint").is_between(previous, checkpoint, "left")))
        after = replayed.filter(checkpoint=checkpoint)
        batch_gain = contrast_of(before, after, paired=True).estimate()
        val_gain = series.change(previous, checkpoint).estimate()
        if batch_gain.runs and val_gain.runs:
            yield {
                **_names(series),
                "checkpoint": checkpoint,
                **interval_values("batch_gain", batch_gain),
                **interval_values("val_gain", val_gain),
                **interval_values("overfitting", estimate_between(val_gain, batch_gain)),
            }


def _latest_batch(train: pl.DataFrame) -> pl.DataFrame:
    """The episodes of the latest batch. If it was played for several updates in a row, its first play."""
    batches = train.sort("checkpoint").partition_by("checkpoint")
    if not batches:
        return train
    latest = batches.pop()
    while batches and _tasks_of(batches[-1]) == _tasks_of(latest):
        latest = batches.pop()
    return latest


def _tasks_of(batch: pl.DataFrame) -> set[tuple[Any, ...]]:
    return set(batch.select("run", "task").rows())


def _names(series: Series) -> dict[str, Any]:
    return {"suite": series.suite, "learner": series.learner}
