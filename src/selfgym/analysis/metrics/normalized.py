"""Averages games on the scale where the random player scores 0 and the reference player 1."""

from typing import Any

import polars as pl

from selfgym.analysis.frames import frame_of, interval_columns, interval_values
from selfgym.analysis.results import Results
from selfgym.analysis.series import all_series
from selfgym.stats.intervals import Cells, estimate_gain

_COLUMNS = {
    "learner": pl.String,
    "games": pl.Int64,
    "runs": pl.Int64,
    "first": pl.Float64,
    "last": pl.Float64,
    **interval_columns("gain"),
}


def scaled_averages(results: Results) -> pl.DataFrame:
    """Gives each learner its `first` and `last` score and its `gain`, with every game weighted alike.

    A run counts only if it has a gain in every game.
    """
    usable = results.levels.filter(pl.col("reference") > pl.col("random"), view="test")
    levels = {suite: (random, reference) for suite, _, random, reference in usable.iter_rows()}
    if not levels:
        return frame_of([], _COLUMNS)
    games_by_learner: dict[str, list[pl.DataFrame]] = {}
    for index, series in enumerate(all_series(results, "test")):
        if series.suite in levels:
            random, reference = levels[series.suite]
            run, task, scores = series.gain().term_means()
            first, last = (scores - random) / (reference - random)
            game = pl.DataFrame({"run": run, "task": task, "first": first, "last": last})
            games_by_learner.setdefault(series.learner, []).append(game.with_columns(game=index))
    rows = [_average(learner, games) for learner, games in games_by_learner.items()]
    return frame_of([row for row in rows if row is not None], _COLUMNS)


def _average(learner: str, games: list[pl.DataFrame]) -> dict[str, Any] | None:
    # With these weights, a run's plain mean over all its tasks is the mean of its games' means.
    weight = pl.len().over("run") / pl.len().over("run", "game") / len(games)
    cells = (
        pl.concat(games)
        .filter(pl.n_unique("game").over("run") == len(games))
        .with_columns(pl.col("first", "last") * weight, task=pl.struct("game", "task").rank("dense"))
    )
    if not cells.height:
        return None
    run = cells["run"].cast(pl.Int64).to_numpy()
    task = cells["task"].cast(pl.Int64).to_numpy()
    gain = estimate_gain(Cells.of(run, task, (cells["last"] - cells["first"]).to_numpy()))
    return {
        "learner": learner,
        "games": len(games),
        "runs": gain.runs,
        "first": Cells.of(run, task, cells["first"].to_numpy()).mean,
        "last": Cells.of(run, task, cells["last"].to_numpy()).mean,
        **interval_values("gain", gain),
    }
