"""Compares two learners, or two conditions, by the same paired method as a verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import polars as pl

from selfgym.analysis.compare.pairing import (
    CELL,
    NoCommonCheckpoint,
    Side,
    equal_experience,
    equal_tokens,
    pair_sides,
)
from selfgym.analysis.formats import checkpoint_name, json_safe
from selfgym.analysis.frames import interval_values
from selfgym.analysis.results import Results
from selfgym.core.errors import InputError
from selfgym.core.text import counted
from selfgym.stats.intervals import Cells, Estimate
from selfgym.stats.paired import contrast_of
from selfgym.stats.unpaired import estimate_between, estimate_level
from selfgym.stats.verdicts import HEADLINE_VIEWS, Decision, Evidence, count_looks, decide_views, weigh

Basis = Literal["experience", "tokens"]
Checkpoints = tuple[float, float]  # Side A's, then side B's.
_UNEVEN_SPEND = 1.1  # A comparison at equal tokens gets a note if one side spent this many times the other.


@dataclass
class _Details:
    """The keys of a row that describe how the two sides were lined up."""

    compared: Literal["gains", "scores"] = "gains"
    checkpoint_a: float | None = None
    checkpoint_b: float | None = None
    tokens_a: float | None = None
    tokens_b: float | None = None
    gain_a: float | None = None
    gain_b: float | None = None
    score_a: float | None = None
    score_b: float | None = None
    missing: int = 0
    same_tasks: bool | None = None
    same_versions: bool | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class _Comparison:
    a: Side
    b: Side
    details: _Details = field(default_factory=_Details)
    evidence: Evidence = field(default_factory=lambda: Evidence(Estimate()))  # The verdict rests on this.
    score_difference: Estimate = field(default_factory=Estimate)


def compare(
    pairs: Sequence[tuple[Results, Results]], learners: tuple[str, ...] = (), by: Basis = "experience"
) -> list[dict[str, Any]]:
    """Returns a row for each pair (a, b) of conditions, suite, view and pair of learners, ready for JSON.

    The verdict says whether b is better or worse, going by `difference`. That is b's gain minus a's, or b's
    score minus a's if both were only evaluated. All rows on `test` and `ood` are corrected as one family.
    To compare two learners of one condition, pair it with itself.
    """
    comparisons, looks, seen = [], [], set()
    for a, b in pairs:
        for side_a, side_b in pair_sides(a, b, learners):
            # A learner that conditions share is not set against itself, nor twice against another.
            played = tuple((side.played_in, side.series.key) for side in (side_a, side_b))
            is_borrowed = any(side.played_in != side.condition for side in (side_a, side_b))
            if not (is_borrowed and (played[0] == played[1] or played in seen)):
                seen.add(played)
                comparisons.append(_compare_sides(side_a, side_b, by))
                looks.append(
                    _count_joint_looks(a.holding(side_a.series.learner), b.holding(side_b.series.learner))
                )
    if not comparisons:
        raise InputError(
            "The sweep does not change that learner, so it has played once for these conditions. "
            "Name another with --learner."
        )
    decisions = decide_views(
        [comparison.evidence for comparison in comparisons],
        [comparison.a.series.view in HEADLINE_VIEWS for comparison in comparisons],
        looks,
    )
    return [
        _row(comparison, decision, by) for comparison, decision in zip(comparisons, decisions, strict=True)
    ]


def _count_joint_looks(a: Results, b: Results) -> int:
    """Adding runs to either side is another look. The conditions of one folder get theirs together."""
    if a.stopped_sequentially or b.stopped_sequentially:
        return 2
    if a.path == b.path:
        return count_looks([*a.looks, *b.looks])
    return count_looks(a.looks) + count_looks(b.looks) - 1


def _row(comparison: _Comparison, decision: Decision, by: Basis) -> dict[str, Any]:
    a, b, estimate = comparison.a, comparison.b, comparison.evidence.estimate
    return json_safe(
        {
            "suite": a.series.suite,
            "view": a.series.view,
            "learner_a": a.series.learner,
            "learner_b": b.series.learner,
            "by": by,
            **interval_values("difference", estimate),
            "verdict": decision.label("better", "worse"),
            "reason": decision.reason,
            "method": estimate.method,
            "p": estimate.p,
            "p_adjusted": decision.p_adjusted,
            "runs": estimate.runs,
            "tasks": estimate.tasks,
            **interval_values("score_difference", comparison.score_difference),
            **asdict(comparison.details),
            "condition_a": a.condition,
            "condition_b": b.condition,
        }
    )


def _compare_sides(a: Side, b: Side, by: Basis) -> _Comparison:
    comparison = _Comparison(a, b)
    details = comparison.details
    if a.only_evaluated and b.only_evaluated:
        details.compared = "scores"
        ends = a.series.checkpoints[0], b.series.checkpoints[0]
    else:
        try:
            ends = equal_tokens(a, b) if by == "tokens" else equal_experience(a, b)
        except NoCommonCheckpoint as reason:
            details.notes.append(str(reason))
            return comparison
    details.checkpoint_a, details.checkpoint_b = ends
    details.tokens_a, details.tokens_b = a.tokens(ends[0]), b.tokens(ends[1])
    if details.compared == "gains":
        _note_checkpoints(a, b, details, by)
    _note_versions(a, b, details)

    # Pairing leaves out the tasks that only one side met, so it needs at least half of them in common.
    cells_a, cells_b = a.cells(ends[0]), b.cells(ends[1])
    common = cells_a.join(cells_b, on=CELL)
    paired = common.height > 0 and common.height * 2 >= min(cells_a.height, cells_b.height)
    _note_tasks(a, b, details, paired)

    if details.compared == "scores" and paired:
        _compare_paired_scores(comparison, ends, common)
    elif details.compared == "scores":
        _compare_unpaired_scores(comparison, ends)
    elif paired:
        _compare_paired_gains(comparison, ends, common)
    else:
        _compare_unpaired_gains(comparison, ends)
    return comparison


def _compare_paired_gains(comparison: _Comparison, ends: Checkpoints, common: pl.DataFrame) -> None:
    a, b, details = comparison.a, comparison.b, comparison.details
    span_a = a.series.checkpoints[0], ends[0]
    span_b = b.series.checkpoints[0], ends[1]
    first_a, last_a = (a.episodes_on(common, checkpoint) for checkpoint in span_a)
    first_b, last_b = (b.episodes_on(common, checkpoint) for checkpoint in span_b)
    contrast = contrast_of(
        first_a, last_a, first_b, last_b, signs=(1, -1, -1, 1), paired=True, clusters=a.series.clusters
    )
    contrast = contrast.completed(_still_planned(a, span_a, b, span_b))
    run, task, means = contrast.term_means
    if run.size:
        details.gain_a = Cells.of(run, task, means[1] - means[0]).mean
        details.gain_b = Cells.of(run, task, means[3] - means[2]).mean
    details.missing = contrast.missing
    comparison.evidence = weigh(contrast, *_score_range(a, b))
    _pair_scores(comparison, last_a, last_b)


def _compare_paired_scores(comparison: _Comparison, ends: Checkpoints, common: pl.DataFrame) -> None:
    a, b = comparison.a, comparison.b
    scores_a, scores_b = a.episodes_on(common, ends[0]), b.episodes_on(common, ends[1])
    contrast = contrast_of(scores_a, scores_b, paired=True, clusters=a.series.clusters)
    contrast = contrast.completed(_still_planned(a, ends[:1], b, ends[1:]))
    comparison.details.missing = contrast.missing
    comparison.evidence = weigh(contrast, *_score_range(a, b))
    _pair_scores(comparison, scores_a, scores_b)


def _pair_scores(comparison: _Comparison, scores_a: pl.DataFrame, scores_b: pl.DataFrame) -> None:
    contrast = contrast_of(scores_a, scores_b, paired=True, clusters=comparison.a.series.clusters)
    comparison.score_difference = contrast.estimate()
    run, task, means = contrast.term_means
    if run.size:
        comparison.details.score_a = Cells.of(run, task, means[0]).mean
        comparison.details.score_b = Cells.of(run, task, means[1]).mean


def _still_planned(
    a: Side, checkpoints_a: tuple[float, ...], b: Side, checkpoints_b: tuple[float, ...]
) -> dict[int, list[int]]:
    """How many tasks each run will have in every term of the contrast, once both sides have finished."""
    if not a.unfinished and not b.unfinished:
        return {}
    plan_a, plan_b = a.series.planned_at(*checkpoints_a), b.series.planned_at(*checkpoints_b)
    terms = len(checkpoints_a) + len(checkpoints_b)
    return {run: [min(plan_a[run] + plan_b[run])] * terms for run in plan_a if run in plan_b}


def _compare_unpaired_gains(comparison: _Comparison, ends: Checkpoints) -> None:
    a, b, details = comparison.a, comparison.b, comparison.details
    change_a = a.series.change(a.series.checkpoints[0], ends[0])
    change_b = b.series.change(b.series.checkpoints[0], ends[1])
    gain_a, gain_b = weigh(change_a, *_score_range(a, b)), weigh(change_b, *_score_range(a, b))
    details.gain_a, details.gain_b = gain_a.estimate.mean, gain_b.estimate.mean
    details.missing = change_a.missing + change_b.missing
    comparison.evidence = _evidence_between(gain_a, gain_b, details.missing)
    score_a, score_b = estimate_level(change_a.last_scores()), estimate_level(change_b.last_scores())
    details.score_a, details.score_b = score_a.mean, score_b.mean
    comparison.score_difference = estimate_between(score_a, score_b)


def _compare_unpaired_scores(comparison: _Comparison, ends: Checkpoints) -> None:
    a, b, details = comparison.a, comparison.b, comparison.details
    worst, best = _score_range(a, b)
    levels = []
    for side, checkpoint in zip((a, b), ends, strict=True):
        scores = contrast_of(side.series.at(checkpoint), signs=(1,))
        scores = scores.completed(side.series.planned_at(checkpoint))
        details.missing += scores.missing
        filled: tuple[Estimate, ...] = ()
        if scores.missing and worst is not None and best is not None:
            filled = tuple(estimate_level(filling.last_scores()) for filling in scores.fillings(worst, best))
        levels.append(Evidence(estimate_level(scores.last_scores()), filled))
    details.score_a, details.score_b = levels[0].estimate.mean, levels[1].estimate.mean
    comparison.evidence = _evidence_between(levels[0], levels[1], details.missing)
    comparison.score_difference = comparison.evidence.estimate


def _evidence_between(a: Evidence, b: Evidence, missing: int) -> Evidence:
    """The difference of two independent estimates, also with each way of filling in each side's gaps."""
    estimate = estimate_between(a.estimate, b.estimate)
    if not missing:
        return Evidence(estimate)
    filled = [
        estimate_between(filled_a, filled_b)
        for filled_a in a.filled or [a.estimate]
        for filled_b in b.filled or [b.estimate]
    ]
    return Evidence(estimate, tuple(filled))


def _score_range(a: Side, b: Side) -> tuple[float | None, float | None]:
    seen = [score for side in (a, b) for score in side.series.score_range if score is not None]
    return min(seen, default=None), max(seen, default=None)


def _note_checkpoints(a: Side, b: Side, details: _Details, by: Basis) -> None:
    if a.series.checkpoints[0] != b.series.checkpoints[0]:
        details.notes.append("Their first checkpoints differ, and each gain is from its own.")
    if by == "experience" and a.series.checkpoints[-1] != b.series.checkpoints[-1]:
        last = checkpoint_name(details.checkpoint_a or 0)
        details.notes.append(f"They trained for different lengths, and are compared at checkpoint {last}.")
    less, more = sorted((details.tokens_a or 0, details.tokens_b or 0))
    if by == "tokens" and more > less * _UNEVEN_SPEND:
        details.notes.append(f"The nearest checkpoints differ in spend: {less:,.0f} and {more:,.0f} tokens.")


def _note_tasks(a: Side, b: Side, details: _Details, paired: bool) -> None:
    cells_a, cells_b = a.cells(a.series.checkpoints[0]), b.cells(b.series.checkpoints[0])
    if not cells_a.height or not cells_b.height:
        if a.series.episodes.height and b.series.episodes.height:
            details.notes.append("Tasks are not named, so the two are compared unpaired.")
        return
    common = cells_a.join(cells_b, on=CELL).height
    if common == cells_a.height == cells_b.height:
        details.same_tasks = True
    elif not paired:
        details.same_tasks = False
        details.notes.append("They did not meet the same tasks, so the two are compared unpaired.")
    else:
        details.same_tasks = None if a.unfinished or b.unfinished else False
        details.notes.append(
            f"They did not meet all the same tasks: {cells_a.height:,} and {cells_b.height:,} over all runs, "
            f"of which {common:,} are common and compared."
        )


def _note_versions(a: Side, b: Side, details: _Details) -> None:
    tasks_a = a.series.episodes.select("task", "version").drop_nulls().unique()
    tasks_b = b.series.episodes.select("task", "version").drop_nulls().unique()
    if not tasks_a.height or not tasks_b.height:
        return
    versions_a, versions_b = tasks_a["version"].unique().to_list(), tasks_b["version"].unique().to_list()
    if len(versions_a) == len(versions_b) == 1:  # A game has one version for all its seeds.
        details.same_versions = versions_a == versions_b
        note = f"They played different versions, {versions_a[0]} and {versions_b[0]}."
    else:
        changed = tasks_a.join(tasks_b, on="task").filter(pl.col("version") != pl.col("version_right"))
        details.same_versions = not changed.height
        note = f"They played different versions of {counted(changed['task'].n_unique(), 'task')}."
    if not details.same_versions:
        details.notes.append(f"{note} That alone may explain a difference.")
