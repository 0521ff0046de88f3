"""Learning curves: the mean held-out score at each checkpoint."""

from collections.abc import Iterator, Sequence

import polars as pl

from selfgym.analysis.findings import Findings
from selfgym.analysis.metrics.curves import curves
from selfgym.analysis.series import SERIES
from selfgym.report.charts.chart import (
    GREY,
    Chart,
    Row,
    Series,
    Spec,
    by_series,
    label,
    notes_of,
    number,
    series_name,
    series_of,
    tooltip,
)

_COLUMNS = ("series", "checkpoint", "score", "low", "high")
_MOST_TICKS = 8
_MOST_MARKED = 40  # A curve with more checkpoints than this shows a point only under the pointer.
_DASHES = {"random": [2, 3], "reference": [7, 4]}


def curve_charts(findings: Sequence[Findings]) -> Iterator[Chart]:
    by_chart: dict[tuple[str, str, str | None], dict[str, pl.DataFrame]] = {}
    for found in findings:
        points = curves(found.results).drop_nulls("score").partition_by(SERIES, as_dict=True)
        for summary in found.summaries:
            if summary.key in points and not found.results.given_sides(*summary.key):
                key = (summary.suite, summary.view, summary.learner if len(findings) > 1 else None)
                by_chart.setdefault(key, {})[series_name(summary, findings)] = points[summary.key]
    styles = series_of(findings)
    for (suite, view, learner), named_curves in by_chart.items():
        rows = [
            {"series": name, **row}
            for name, curve in named_curves.items()
            for row in curve.select(_COLUMNS[1:]).to_dicts()
        ]
        levels = list(_levels(pl.concat(named_curves.values())))
        drawn = [styles[name] for name in named_curves]
        spec = _spec(rows, drawn)
        rows += [{"series": series.name, "score": score, "dash": dash} for series, score, dash in levels]
        yield Chart(
            "curves",
            label(f"{suite}, {view}" + (f": {learner}" if learner else "")),
            "The mean score at each checkpoint, with its 95% interval."
            + "".join(f" The {series.name} scores {score:.3g}." for series, score, _ in levels),
            spec,
            rows,
            _COLUMNS,
            [*drawn, *(series for series, _, _ in levels)],
            suite=suite,
            view=view,
            learner=learner,
            notes=notes_of(findings),
        )


def _levels(points: pl.DataFrame) -> Iterator[tuple[Series, float, list[int]]]:
    """A player whose score is far from the curves is hidden at first, since it would flatten them."""
    heights = pl.concat([points["score"], points["low"], points["high"]]).drop_nulls().to_list()
    lowest, highest = min(heights), max(heights)
    reach = (highest - lowest) or abs(highest) or 1
    for player, dash in _DASHES.items():
        # Conditions that play a game differently have different levels, and then none is drawn.
        levels = points[player].drop_nulls().unique()
        if levels.len() == 1:
            is_far = not lowest - reach <= levels.item() <= highest + reach
            yield Series(f"{player} player", GREY, "stroke", hidden=is_far), levels.item(), dash


def _spec(rows: Sequence[Row], series: Sequence[Series]) -> Spec:
    checkpoints = sorted({row["checkpoint"] for row in rows})
    ticks = checkpoints[:: (len(checkpoints) - 1) // _MOST_TICKS + 1]
    x = number(
        "checkpoint",
        "train episodes",
        axis={"values": ticks, "format": ",~f", "labelOverlap": True},
        scale={"nice": False, "zero": False, "padding": 8},
    )
    y = number("score", "mean score", scale={"zero": False, "padding": 8})
    colour, is_curve = by_series(series, "colour"), [{"filter": "isValid(datum.checkpoint)"}]
    band = {"type": "area", "opacity": 0.12}
    # A band needs two neighbours that have an interval, so each interval gets a faint bar too.
    bar = {"type": "rule", "opacity": 0.35 * (len(checkpoints) <= _MOST_MARKED)}
    point = {"type": "point", "filled": True, "size": 45, "opacity": int(len(checkpoints) <= _MOST_MARKED)}
    band_y = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    dash = {"field": "dash", "type": "nominal", "scale": None}
    return {
        "height": 220,
        "layer": [
            {
                "transform": is_curve,
                "mark": {"type": "line", "strokeWidth": 2},
                "encoding": {"x": x, "y": y, "color": colour},
            },
            {"transform": is_curve, "mark": band, "encoding": {"x": x, **band_y, "color": colour}},
            {"transform": is_curve, "mark": bar, "encoding": {"x": x, **band_y, "color": colour}},
            {
                "transform": [{"filter": "isValid(datum.dash)"}],
                "mark": "rule",
                "encoding": {"y": y, "color": {"value": GREY}, "strokeDash": dash},
            },
            {
                "transform": [{"filter": "isValid(datum.dash)"}],
                "mark": {"type": "text", "align": "right", "baseline": "bottom", "dy": -2},
                "encoding": {"y": y, "x": {"value": "width"}, "text": {"field": "series"}},
            },
            {
                "transform": is_curve,
                "mark": point,
                "encoding": {
                    "x": x,
                    "y": y,
                    "color": colour,
                    "shape": by_series(series, "shape"),
                    "tooltip": tooltip(rows, _COLUMNS),
                },
            },
        ],
    }
