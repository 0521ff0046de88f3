"""Does a learner help overall? One verdict across its suites, each weighted alike on the common scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from selfgym.analysis.formats import shown_verdict
from selfgym.analysis.results import Results
from selfgym.analysis.series import Series, all_series
from selfgym.stats.intervals import Cells, Estimate, estimate_gain
from selfgym.stats.paired import Contrast
from selfgym.stats.verdicts import Evidence, Reason, count_looks, decide_views


@dataclass(frozen=True)
class Overall:
    """A row of `stats --overall --json`."""

    learner: str
    suites: int
    runs: int  # Only runs that have a gain on every suite count.
    first: float | None
    last: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    verdict: str
    reason: Reason | None
    p_adjusted: float | None
    family: int
    looks: int
    left_out: list[str]  # These suites have no common scale.
    control: bool
    condition: str | None

    @property
    def shown_verdict(self) -> str:
        return shown_verdict(self.verdict, None, self.reason, self.control)


def overall_verdicts(conditions: Sequence[Results]) -> list[Overall]:
    """The verdicts are on `test`. They are corrected over the learners of all conditions, not over suites."""
    rows, evidence = [], []
    for results in conditions:
        by_learner: dict[str, list[Series]] = {}
        for series in all_series(results, "test"):
            by_learner.setdefault(series.learner, []).append(series)
        for learner, every_series in by_learner.items():
            scales = [_scale(results, series, len(every_series)) for series in every_series]
            usable = [(series, scale) for series, scale in zip(every_series, scales, strict=True) if scale]
            left_out = [series.suite for series, scale in zip(every_series, scales, strict=True) if not scale]
            evidence.append(_weigh_together(usable))
            estimate = evidence[-1].estimate
            first = _first_score(results, usable)
            undecided = Overall(
                learner=learner,
                suites=len(usable),
                runs=estimate.runs,
                first=first,
                last=None if first is None or estimate.mean is None else first + estimate.mean,
                gain=estimate.mean,
                gain_low=estimate.low,
                gain_high=estimate.high,
                verdict="",
                reason=None,
                p_adjusted=None,
                family=1,
                looks=2 if results.stopped_sequentially else count_looks(results.looks),
                left_out=left_out,
                control=learner in results.controls,
                condition=results.condition,
            )
            rows.append(undecided)
    in_family, looks = [not row.control for row in rows], [row.looks for row in rows]
    return [
        replace(
            row,
            verdict=decision.label(),
            reason=decision.reason,
            p_adjusted=decision.p_adjusted,
            family=1 if row.control else sum(in_family),
        )
        for row, decision in zip(rows, decide_views(evidence, in_family, looks), strict=True)
    ]


def _scale(results: Results, series: Series, suites: int) -> float | None:
    """The points that make one unit of the common scale, or None if the suite has no such scale."""
    levels = results.levels.filter(suite=series.suite, view="test").select("random", "reference").drop_nulls()
    if levels.height:
        random, reference = levels.row(0)
        if reference > random:
            return float(reference - random)
    return 1.0 if suites == 1 or series.is_bounded else None


def _first_score(results: Results, scaled: Sequence[tuple[Series, float]]) -> float | None:
    """Where the gain starts from, over the same runs."""
    zeros = dict(results.levels.filter(view="test").select("suite", "random").drop_nulls().rows())
    parts = [series.gain.term_means for series, _ in scaled]
    common_runs = sorted(set.intersection(*(set(run.tolist()) for run, _, _ in parts))) if parts else []
    if not common_runs:
        return None
    scores = []
    for (series, scale), (run, task, (before, _)) in zip(scaled, parts, strict=True):
        kept = np.isin(run, common_runs)
        scores.append(
            (Cells.of(run[kept], task[kept], before[kept]).mean - zeros.get(series.suite, 0)) / scale
        )
    return float(np.mean(scores))


def _weigh_together(scaled: Sequence[tuple[Series, float]]) -> Evidence:
    gains = [series.gain for series, _ in scaled]
    scales = [scale for _, scale in scaled]
    estimate = _estimate(gains, scales)
    if estimate.mean is None or not any(gain.missing for gain in gains):
        return Evidence(estimate)
    fillings = []
    for (series, _), gain in zip(scaled, gains, strict=True):
        worst, best = series.score_range
        fillings.append(gain.fillings(worst or 0.0, best or 0.0))
    return Evidence(estimate, tuple(_estimate(filled, scales) for filled in zip(*fillings, strict=True)))


def _estimate(gains: Sequence[Contrast], scales: Sequence[float]) -> Estimate:
    if not gains:
        return Estimate()
    parts = [gain.differences() for gain in gains]
    common_runs = sorted(set.intersection(*(set(run.tolist()) for run, _, _ in parts)))
    if not common_runs:
        return Estimate()
    runs, tasks, values = [], [], []
    for index, ((run, task, value), scale) in enumerate(zip(parts, scales, strict=True)):
        kept = np.isin(run, common_runs)
        runs.append(run[kept])
        tasks.append(task[kept] * len(parts) + index)
        values.append(value[kept] / scale / np.bincount(run[kept])[run[kept]] / len(parts))
    run = np.concatenate(runs)
    # With this factor, a run's plain mean over all its tasks is the mean of its suites' means.
    weighted = np.concatenate(values) * np.bincount(run)[run]
    return estimate_gain(Cells.of(run, np.concatenate(tasks), weighted))
