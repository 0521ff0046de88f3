"""S³Gym's figures for a learning curve: Avg, Max, AUC⁺ and NABA. docs/metrics.md defines them."""

import math

import polars as pl

from selfgym.analysis.frames import IN_MEMORY, frame_of, interval_columns, interval_values
from selfgym.analysis.metrics.curves import RUN_CURVE, curve_ends, curve_episodes, run_curves
from selfgym.analysis.results import Results, computed_once
from selfgym.analysis.series import SERIES
from selfgym.stats.intervals import estimate_mean

_TIE = 1e-9  # Two runs whose NABA differs by less than this have tied.
# Simpson's rule over a segment: the positions along it, and their weights in twelfths.
_SIMPSON = ((0.0, 1), (0.25, 4), (0.5, 2), (0.75, 4), (1.0, 1))


@computed_once
def run_metrics(results: Results) -> pl.DataFrame:
    """Gives each series and run its avg, max, auc_plus, auc_signed, auc_noise and naba.

    The column `reached` is the last checkpoint that has a score.
    """
    checkpoint, score = pl.col("checkpoint"), pl.col("score")
    episodes = curve_episodes(results).lazy()
    # Each row stands for the segment that ends at its checkpoint. Heights are above the first score.
    right = score - score.first().over(RUN_CURVE)
    left = right.shift().over(RUN_CURVE)
    width = checkpoint.diff().over(RUN_CURVE)
    height_above = (
        pl.when(left * right < 0)  # Where the segment crosses the first score, only one triangle counts.
        .then(pl.max_horizontal(left, right) ** 2 / (left - right).abs() / 2)
        .otherwise((left + right).clip(0) / 2)
    )
    has_area = (pl.len() > 1) & (checkpoint.first() == pl.col("start").first())
    naba_divisor = pl.when(score.first() >= 0).then(score.filter(score > 0).first())
    return (
        run_curves(results)
        .lazy()
        .join(curve_ends(results).lazy(), on=SERIES, maintain_order="left")
        .join(_episode_variance(episodes), on=RUN_CURVE, how="left", maintain_order="left")
        .with_columns(variance=_checkpoint_variance())
        .with_columns(
            above=height_above * width,
            signed=(left + right) / 2 * width,
            noise=_noise_height() * width,
        )
        .group_by(RUN_CURVE, maintain_order=True)
        .agg(
            avg=score.mean(),
            max=score.max(),
            auc_plus=pl.when(has_area).then(pl.sum("above")),
            auc_signed=pl.when(has_area).then(pl.sum("signed")),
            auc_noise=pl.when(has_area & (pl.count("variance") > 0)).then(pl.sum("noise")),
            naba=pl.when(has_area).then(pl.sum("above") / naba_divisor),
            reached=checkpoint.max(),
        )
        .collect(engine=IN_MEMORY)
    )


def _episode_variance(episodes: pl.LazyFrame) -> pl.LazyFrame:
    """For each run's curve, the variance of a score that neither its task nor its checkpoint explains."""
    score = pl.col("score")
    df = pl.len().cast(pl.Int64) + 1 - pl.n_unique("task") - pl.n_unique("checkpoint")
    return (
        episodes.select(
            *RUN_CURVE, "checkpoint", score, pl.col("task").hash(), curve=pl.struct(RUN_CURVE).hash()
        )
        .with_columns(score - score.mean().over("curve", "task"))
        .with_columns(score - score.mean().over("curve", "checkpoint"))
        .group_by("curve")
        .agg(pl.first(*RUN_CURVE), variance=pl.when(df > 0).then((score**2).sum() / df))
        .drop("curve")
    )


def _checkpoint_variance() -> pl.Expr:
    """The variance of a checkpoint's mean score."""
    # With one score for each checkpoint, the only sign of noise is how much the curve jumps about.
    from_jumps = (pl.col("score").diff().var() / 2).over(RUN_CURVE)
    return (pl.col("variance") / pl.col("episodes")).fill_null(from_jumps)


def _noise_height() -> pl.Expr:
    """The expected height above the first score, along one segment of a flat curve with normal noise.

    The positive part of a normal variable with mean 0 averages its standard deviation divided by √(2π).
    """
    right = pl.col("variance")
    left = right.shift().over(RUN_CURVE)
    first = right.first().over(RUN_CURVE)
    along_first_segment = (first + right).sqrt() / 2
    along_later_segment = pl.sum_horizontal(
        (first + (1 - position) ** 2 * left + position**2 * right).sqrt() * weight / 12
        for position, weight in _SIMPSON
    )
    is_first_segment = pl.int_range(pl.len()).over(RUN_CURVE) == 1
    deviation = pl.when(is_first_segment).then(along_first_segment).otherwise(along_later_segment)
    return deviation / math.sqrt(2 * math.pi)


def naba_differences(results: Results, learner: str, other: str) -> pl.DataFrame:
    """For each suite and run, `delta` is one learner's NABA on `test` minus the other's."""
    first, second = (
        run_metrics(results.holding(label)).filter(view="test", learner=label).drop_nulls("naba")
        for label in (learner, other)
    )
    pairs = first.join(second, on=["suite", "run"])
    return pairs.select("suite", "run", delta=pl.col("naba") - pl.col("naba_right"))


def naba_contest(results: Results, learner: str = "summary", other: str = "history") -> pl.DataFrame:
    """ΔNABA for each suite, with the columns of `count_wins`."""
    return count_wins(naba_differences(results, learner, other))


def count_wins(differences: pl.DataFrame) -> pl.DataFrame:
    """Gives each suite its pairs, wins, losses and ties, and the mean `delta` with its interval over runs.

    The differences may come from several conditions. Those share each run's seeds, so the interval is over
    the runs' means and not over the pairs.
    """
    delta = pl.col("delta")
    counts = differences.group_by("suite").agg(
        pairs=pl.len(),
        wins=(delta > _TIE).sum(),
        losses=(delta < -_TIE).sum(),
        ties=(delta.abs() <= _TIE).sum(),
    )
    by_run = differences.group_by("suite", "run").agg(delta.mean()).sort("suite", "run")
    rows = [
        {"suite": suite, **interval_values("delta", estimate_mean(runs["delta"].to_numpy()))}
        for (suite,), runs in by_run.partition_by("suite", as_dict=True).items()
    ]
    means = frame_of(rows, {"suite": pl.String, **interval_columns("delta")})
    return counts.join(means, on="suite").sort("suite")
