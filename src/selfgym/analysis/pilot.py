"""Measures how much the gains of a pilot run varied, for planning a larger one."""

from dataclasses import astuple

import numpy as np

from selfgym.analysis.results import Results
from selfgym.analysis.series import all_series
from selfgym.stats.power import Spread, spread_of


def pilot_spreads(results: Results, view: str = "test") -> dict[str, Spread]:
    """For each suite, the root mean square of its learners' spreads."""
    by_suite: dict[str, list[tuple[float, ...]]] = {}
    for series in all_series(results, view):
        spread = spread_of(series.gain.cells())
        if spread is not None:
            by_suite.setdefault(series.suite, []).append(astuple(spread))
    return {
        suite: Spread(*np.sqrt(np.square(spreads).mean(axis=0)).tolist())
        for suite, spreads in by_suite.items()
    }
