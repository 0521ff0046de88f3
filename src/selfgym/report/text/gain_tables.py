"""The report's tables of gains: on each view, of single snapshots, of tips and of transfers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from selfgym.analysis.compare.snapshots import evaluated_name, tip_effects
from selfgym.analysis.findings import Findings
from selfgym.analysis.formats import UNKNOWN, checkpoint_name, interval, short
from selfgym.analysis.overall import Overall
from selfgym.analysis.results import Results
from selfgym.report.text.markup import Sheet
from selfgym.report.text.sheets import INTERVALS, correction_notes

_VIEW_ORDER = ("val", "test", "ood", "lenient", "replay")


def _gain_and_verdict(row: Mapping[str, Any]) -> str:
    text = short(row["gain"], signed=True)
    if row["gain_low"] is not None:
        text += f" ({interval(row['gain_low'], row['gain_high'])})"
    return f"{text}, {row['verdict']}"


def left_out_notes(rows: Sequence[Overall]) -> list[str]:
    names = ", ".join(sorted({suite for row in rows for suite in row.left_out}))
    return [f"These are left out, since their scores have no common scale: {names}."] if names else []


def over_games_sheet(found: Findings, least_games: int = 1) -> Sheet:
    rows = [
        [
            *(row.learner, row.shown_verdict, str(row.suites), str(row.runs)),
            *(short(row.first), short(row.gain, signed=True), interval(row.gain_low, row.gain_high)),
        ]
        for row in found.over_games
        if row.suites >= least_games
    ]
    header = ["learner", "verdict", "games", "runs", "first", "gain", "95% interval"]
    notes = [*correction_notes([asdict(row) for row in found.over_games]), *left_out_notes(found.over_games)]
    return Sheet(
        "Mean over games, where random is 0 and reference is 1", header, rows, 2, "over-games", notes
    )


def view_sheets(found: Findings) -> Iterator[Sheet]:
    """There is a sheet only if there are several views to set side by side."""
    evaluated = {summary.view for summary in found.summaries}
    views = [view for view in _VIEW_ORDER if view in evaluated]
    if len(views) < 2:
        return
    cells = {
        summary.key: _gain_and_verdict(asdict(summary) | {"verdict": summary.shown_verdict})
        for summary in found.summaries
    }
    rows = []
    for suite, learner in dict.fromkeys((suite, learner) for suite, learner, _ in cells):
        rows.append([suite, learner, *(cells.get((suite, learner, view), UNKNOWN) for view in views)])
    header = ["suite", "learner", *views]
    notes = [INTERVALS, *correction_notes([asdict(summary) for summary in found.summaries])]
    yield Sheet("The gain on each view", header, rows, len(header), "gains-by-view", notes)


def snapshot_sheets(found: Findings) -> Iterator[Sheet]:
    rows = []
    for row in found.evaluations.to_dicts():
        scores = f"{short(row['first'])} → {short(row['last'])}"
        rows.append([evaluated_name(row), row["snapshot"], scores, _gain_and_verdict(row)])
    yield Sheet(
        "Single snapshots against the first", ["snapshot", "id", "score", "gain"], rows, name_columns=4
    )
    if "tip" in found.results.kinds:
        yield from _tips(found.results)
    yield from _transfers(found.transfers)


def _tips(results: Results) -> Iterator[Sheet]:
    snapshots = tip_effects(results).partition_by("suite", "learner", "run", "checkpoint", as_dict=True)
    for (suite, learner, run, checkpoint), tips in snapshots.items():
        rows = [
            [
                row["text"] or row["tip"],
                row["verdict"],
                short(row["effect"], signed=True),
                interval(row["effect_low"], row["effect_high"]),
            ]
            for row in tips.sort("effect", nulls_last=True).to_dicts()
        ]
        title = f"Tip test: {learner} on {suite}, run {run}, checkpoint {checkpoint_name(checkpoint)}"
        yield Sheet(title, ["tip", "verdict", "effect", "95% interval"], rows, name_columns=2)


def _transfers(transfers: pl.DataFrame) -> Iterator[Sheet]:
    for (learner, model), matrix in transfers.partition_by("learner", "model", as_dict=True).items():
        cells = {(row["source"], row["suite"]): _gain_and_verdict(row) for row in matrix.to_dicts()}
        suites = sorted(set(matrix["suite"]))
        rows = []
        for source in sorted(set(matrix["source"])):
            rows.append([source, *(cells.get((source, suite), UNKNOWN) for suite in suites)])
        title = f"Transfer: {learner}"
        if model:
            title += f", played by {model}"
        header = ["learned on", *(f"played {suite}" for suite in suites)]
        yield Sheet(title, header, rows, name_columns=len(header))
