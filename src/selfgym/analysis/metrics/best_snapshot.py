"""The best snapshot is chosen on `val`, and its gain is reported on `test` and `ood`."""

from dataclasses import replace

import polars as pl

from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.metrics.curves import run_curves
from selfgym.analysis.results import Results
from selfgym.analysis.series import CHAIN, SERIES, Series, SeriesKey
from selfgym.stats.intervals import Estimate
from selfgym.stats.paired import contrast_of
from selfgym.stats.verdicts import HEADLINE_VIEWS


def best_checkpoints(results: Results) -> pl.DataFrame:
    """The engine's choice or, for results from elsewhere, the first checkpoint with the top `val` score."""
    if results.planned.height or results.best.height:
        return results.best
    val_curves = run_curves(replace(results, episodes=results.episodes.filter(view="val")))
    return val_curves.group_by(CHAIN).agg(pl.col("checkpoint").get(pl.col("score").arg_max()))


def best_gains(results: Results, every_series: list[Series]) -> dict[SeriesKey, Estimate]:
    """The snapshot that was best on `val` minus the first, on the headline views."""
    best = best_checkpoints(results)
    if best.is_empty():
        return {}
    best_episodes = (
        results.episodes.lazy()
        .filter(pl.col("view").is_in(HEADLINE_VIEWS), pl.col("kind").is_in(["scheduled", "best"]))
        .join(best.lazy(), on=[*CHAIN, "checkpoint"], how="semi")
        .select(*SERIES, "run", "task", "score")
        .collect(engine=IN_MEMORY)
        .partition_by(SERIES, as_dict=True)
    )
    gains = {}
    for series in every_series:
        if series.key not in best_episodes:
            continue
        estimate = contrast_of(
            series.at(series.checkpoints[0]), best_episodes[series.key], clusters=series.clusters
        ).estimate()
        # Wait for every run. Those whose best snapshot happens to be tested already are not a fair sample.
        if estimate.runs == series.episodes["run"].n_unique():
            gains[series.key] = estimate
    return gains
