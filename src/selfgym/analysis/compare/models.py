"""SEAGym's cross-model transfer: what a chain's last snapshot gains when another model plays it."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from selfgym.analysis.compare.snapshots import baseline_of
from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.analysis.series import Series, all_series
from selfgym.stats.intervals import Estimate
from selfgym.stats.paired import Contrast, contrast_of

# A baseline's column `beside` names the snapshot that it was played with in this way.
_EVALUATED_NAME = pl.format("{}.{}", pl.col("checkpoint").cast(pl.Int64), "snapshot")


class ModelGain(NamedTuple):
    suite: str
    learner: str
    model: str  # The name of the model that played.
    gain: Estimate  # Over the first snapshot, played by the same model.
    missing: int
    planned_runs: int


def gains_by_model(results: Results, view: str) -> Iterator[ModelGain]:
    """For each suite and learner, the gain with the condition's own model and then with each other one."""
    for series in all_series(results, view):
        planned_runs = series.planned["run"].n_unique()
        for model, contrast in {results.model: series.gain, **_with_other_models(results, series)}.items():
            yield ModelGain(
                series.suite, series.learner, model, contrast.estimate(), contrast.missing, planned_runs
            )


def _with_other_models(results: Results, series: Series) -> dict[str, Contrast]:
    own = results.episodes.filter(suite=series.suite, learner=series.learner)
    snapshot = ["run", "checkpoint", "snapshot"]
    last_snapshots = own.filter(IS_SCHEDULED, checkpoint=series.checkpoints[-1]).select(snapshot).unique()
    by_others = own.filter(pl.col("other_model") != results.model)
    evaluations = by_others.filter(kind="eval", view=series.view)
    # Each entry holds some episodes of the first snapshot, and those to set against them.
    candidates = [(evaluations.filter(update=0), evaluations.with_columns(name=_EVALUATED_NAME))]
    if series.view == "test":
        # `transfer` plays the test tasks too. It comes last, and so it counts where a model played both.
        transfers = by_others.filter(kind="transfer")
        chain = results.shared_chains.get(series.learner, series.suite)
        candidates.append(
            (transfers.filter(source=""), transfers.filter(source=chain).with_columns(name="source"))
        )

    contrasts = {}
    for baselines, played in candidates:
        by_last_snapshot = played.join(last_snapshots, on=snapshot, how="semi").sort("other_model")
        for (model,), after in by_last_snapshot.partition_by("other_model", as_dict=True).items():
            wanted = after.select("run", "task", "name").unique()
            before = baselines.filter(other_model=model).join(
                wanted, on=["run", "task"], maintain_order="left"
            )
            before = baseline_of(before, pl.col("name"))
            contrasts[model] = contrast_of(before, after, paired=True, clusters=series.clusters).completed()
    return contrasts
