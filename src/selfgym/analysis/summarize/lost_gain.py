"""Where the gain was lost on a world: in exploring, in judging, or in learning."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from selfgym.analysis.results import Results
from selfgym.analysis.series import Series, all_series
from selfgym.stats.intervals import Cells, Estimate, estimate_gain

_NEGLIGIBLE = 1e-9
_PAIR = ["run", "task"]

Figures = dict[str, Any]  # Fields of a `Summary`, by name.


class LostGains:
    def __init__(self, results: Results, own: Iterable[Series]) -> None:
        self._twins = results.verifier_twins
        borrowed = (
            series
            for twin in results.lenders.keys() & self._twins.values()
            for series in all_series(results.lenders[twin])
            if series.learner == twin
        )
        self._pairs = {
            series.key: _pairs(results.holding(series.learner), series)
            for series in (*own, *borrowed)
            if series.view == "test"
        }

    def figures(self, series: Series, gain: Estimate) -> Figures:
        """There are none unless an ideal learner has played every task that the gain rests on."""
        pairs = self._pairs.get(series.key)
        if pairs is None or gain.mean is None:
            return {}
        learnable, exposed = (_cells(pairs, pl.col(name)).mean for name in ("learnable", "exposed"))
        judging = self._lost_in_judging(series, pairs)
        figures = {
            "learnable": learnable,
            "exposed": exposed,
            "lost_exploring": learnable - exposed,
            "lost_judging": judging,
            "lost_learning": exposed - gain.mean - (judging or 0.0),
        }
        return figures | _share(gain, learnable, pairs)

    def _lost_in_judging(self, series: Series, pairs: pl.DataFrame) -> float | None:
        """What the same learner gained beyond this one with true scores, on the tasks that both played."""
        twin = self._pairs.get((series.suite, self._twins.get(series.learner, ""), "test"))
        if twin is None:
            return None
        both = pairs.join(twin, on=_PAIR).sort(_PAIR)
        return _cells(both, pl.col("gain_right") - pl.col("gain")).mean if both.height else None


def _pairs(results: Results, series: Series) -> pl.DataFrame | None:
    """The agent's gain beside the ideal learner's, for each run and task."""
    if not results.ideal_gains.height:
        return None
    ideal = results.ideal_gains.filter(suite=series.suite, learner=series.learner)
    first, last = (series.at(series.checkpoints[end]).drop_nulls("score") for end in (0, -1))
    gains = last.join(first, on=_PAIR).select(*_PAIR, gain=pl.col("score") - pl.col("score_right"))
    pairs = gains.join(ideal, on=_PAIR).sort(_PAIR)
    return pairs if pairs.height == gains.height > 0 else None


def _share(gain: Estimate, learnable: float, pairs: pl.DataFrame) -> Figures:
    """By the delta method, the ratio's error is that of gain − share × learnable, divided by learnable."""
    if gain.mean is None or learnable <= _NEGLIGIBLE:
        return {}
    share = gain.mean / learnable
    error = estimate_gain(_cells(pairs, pl.col("gain") - share * pl.col("learnable")))
    low, high = gain.low, gain.high
    # Only the gain's own interval allows for a test that stopped early.
    if gain.method != "sequential" and error.low is not None and error.high is not None:
        low, high = gain.mean + error.low, gain.mean + error.high
    if low is None or high is None:
        return {"share": share}
    return {"share": share, "share_low": low / learnable, "share_high": high / learnable}


def _cells(pairs: pl.DataFrame, value: pl.Expr) -> Cells:
    columns = pairs.select("run", pl.col("task").rank("dense"), value.round(12).alias("value"))
    return Cells.of(*(column.to_numpy() for column in columns))
