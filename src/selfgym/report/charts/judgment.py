"""The agent's own scores against the true rewards, over train steps."""

from collections.abc import Iterator, Sequence

import polars as pl

from selfgym.analysis.conditions import pooled
from selfgym.analysis.findings import Findings
from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.metrics.self_scores import train_steps
from selfgym.analysis.results import Results
from selfgym.report.charts.chart import COLOURS, GREY, Chart, Row, Spec, label, number, tooltip
from selfgym.report.text.notes import scripted_notes

_BINS = 60  # Steps are merged into one circle if they are within this part of each axis.
_RARE = 0.02
_COLUMNS = ("reward", "self-score", "steps")


def judgment_charts(findings: Sequence[Findings]) -> Iterator[Chart]:
    notes = [
        *scripted_notes(findings),
        *(["The steps of all conditions are pooled."] if len(findings) > 1 else []),
    ]
    counts = _counts(pooled([found.results for found in findings]))
    for (suite,), own in counts.partition_by("suite", as_dict=True).items():
        rows = own.select(_COLUMNS).to_dicts()
        yield Chart(
            "judgment",
            f"Self-score against reward, {label(suite)}",
            "A circle's area grows with its number of train steps. On the dashed line the agent judged "
            "rightly. Rare, wild self-scores are drawn at the edge.",
            _spec(rows),
            rows,
            _COLUMNS,
            suite=suite,
            notes=notes,
        )


def _counts(results: Results) -> pl.DataFrame:
    reward, own = pl.col("reward"), pl.col("self_score")
    lowest, highest = reward.min().over("suite"), reward.max().over("suite")
    span = (highest - lowest).replace(0, 1)
    # A rare self-score far outside the rewards is drawn at the edge, so that it cannot squash all the others.
    self_score = own.clip(
        pl.min_horizontal(lowest - span, own.quantile(_RARE).over("suite")),
        pl.max_horizontal(highest + span, own.quantile(1 - _RARE).over("suite")),
    )
    return (
        train_steps(results)
        .select("suite", "reward", "self_score")
        .drop_nulls()
        .select("suite", "reward", self_score.alias("self-score"))
        .group_by("suite", reward_bin=_bin("reward"), own_bin=_bin("self-score"))
        .agg(pl.col("reward", "self-score").mean(), steps=pl.len())
        .sort("suite", "reward", "self-score")
        .collect(engine=IN_MEMORY)
    )


def _bin(column: str) -> pl.Expr:
    value = pl.col(column)
    return (value / (value.max() - value.min()).over("suite").replace(0, 1) * _BINS).round()


def _ends(values: Sequence[float]) -> list[float]:
    margin = 0.2 * (max(values) - min(values)) or 1
    return [min(values) - margin, max(values) + margin]


def _spec(rows: Sequence[Row]) -> Spec:
    ends = _ends([row["reward"] for row in rows])
    own_ends = _ends([row["self-score"] for row in rows])
    heights = [min(ends[0], own_ends[0]), max(ends[1], own_ends[1])]
    place = {
        "x": number("reward", "true reward", scale={"domain": ends, "nice": False}),
        "y": number("self-score", "self-score", scale={"domain": heights, "nice": False}),
    }
    size = number("steps", scale={"range": [12, 700]}, legend=None)
    return {
        "height": 220,
        "layer": [
            {
                "data": {"values": [{"reward": end, "self-score": end} for end in ends]},
                "mark": {"type": "line", "color": GREY, "strokeDash": [6, 4], "strokeWidth": 1},
                "encoding": place,
            },
            {
                "mark": {"type": "circle", "color": COLOURS[0], "opacity": 0.6},
                "encoding": {**place, "size": size, "tooltip": tooltip(rows, _COLUMNS)},
            },
        ],
    }
