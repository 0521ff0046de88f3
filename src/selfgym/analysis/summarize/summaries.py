"""Gives each condition, suite, learner and evaluated view a summary with a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from selfgym.analysis.metrics.auc import run_metrics
from selfgym.analysis.metrics.best_snapshot import best_gains
from selfgym.analysis.metrics.costs import cost_of_a_run
from selfgym.analysis.metrics.curves import FAILURES, bands, checkpoint_counts
from selfgym.analysis.metrics.pass_k import pass_k
from selfgym.analysis.results import Results
from selfgym.analysis.series import SERIES, Series, SeriesKey, all_series
from selfgym.analysis.summarize.costs import with_costs
from selfgym.analysis.summarize.lost_gain import LostGains
from selfgym.analysis.summarize.power import with_power
from selfgym.analysis.summarize.sequential_verdict import with_sequential_verdict
from selfgym.analysis.summarize.side_answers import Subject, side_answers
from selfgym.analysis.summary import Summary
from selfgym.stats.failing_runs import count_runs, fixed_fail_rate_limit, is_about_usual_run
from selfgym.stats.intervals import Cells, Estimate
from selfgym.stats.paired import Contrast
from selfgym.stats.verdicts import (
    HEADLINE_VIEWS,
    Decision,
    Evidence,
    count_looks,
    decide_views,
    weigh,
)

_METRICS = ("avg", "max", "auc_plus", "auc_signed", "auc_noise", "naba")


@dataclass(frozen=True)
class _GainTest:
    """The test of one series' gain, before it is corrected for the other tests."""

    subject: Subject
    evidence: Evidence
    in_family: bool

    @property
    def series(self) -> Series:
        return self.subject.series


def summaries_by_condition(
    conditions: Sequence[Results], wanted_gain: float | None = None
) -> list[list[Summary]]:
    """Returns a list of summaries for each condition.

    The headline verdicts of all the conditions are corrected as one family. Otherwise a sweep over enough
    settings would be almost sure to find one that "improved". `runs_needed` is for the wanted gain or,
    without one, for the observed gain.
    """
    tests_by_condition = [list(_gain_tests(results)) for results in conditions]
    every_test = [test for tests in tests_by_condition for test in tests]
    in_family = [test.in_family for test in every_test]
    decisions = iter(
        decide_views(
            [test.evidence for test in every_test], in_family, [test.subject.looks for test in every_test]
        )
    )
    answers = iter(side_answers([test.subject for test in every_test]))
    by_condition = []
    for results, tests in zip(conditions, tests_by_condition, strict=True):
        decided = [(test, next(decisions)) for test in tests]
        lost_gains = LostGains(results, [test.series for test in tests])
        learning = cost_of_a_run(results)
        summaries = []
        for summary, test in zip(
            _summaries(results, decided, sum(in_family), wanted_gain), tests, strict=True
        ):
            summary = replace(summary, **next(answers))
            if summary.key in results.sequential:
                summary = with_sequential_verdict(
                    summary, results.sequential[summary.key], results.is_running
                )
            summary = _with_scaled_scores(summary, results)
            summary = replace(summary, **lost_gains.figures(test.series, _gain_of(summary)))
            summary = with_costs(summary, test.series, learning.get((summary.suite, summary.learner)))
            summaries.append(_within_bounds(summary) if test.series.is_bounded else summary)
        by_condition.append(summaries)
    return by_condition


def _gain_of(summary: Summary) -> Estimate:
    return Estimate(summary.gain, summary.gain_low, summary.gain_high, method=summary.method)


def _gain_tests(results: Results) -> Iterator[_GainTest]:
    controls = set(results.controls)
    for series in all_series(results):
        sequential = results.sequential.get(series.key)
        if sequential and sequential.look and sequential.rule.unit == "runs":
            series = series.first_runs(sequential.look.units)  # The later runs are not a complete block yet.
        looks = count_looks(results.looks)
        if results.stopped_sequentially and not sequential and series.learner not in controls:
            looks = 2
        subject = Subject(results, series, looks)
        # A sequential test has made its own correction.
        in_family = series.learner not in controls and series.view in HEADLINE_VIEWS and not sequential
        yield _GainTest(subject, weigh(series.gain, *series.score_range), in_family)


def _summaries(
    results: Results, decided: list[tuple[_GainTest, Decision]], family_size: int, wanted_gain: float | None
) -> Iterator[Summary]:
    controls = set(results.controls)
    verifier_users = set(results.learners.filter("uses_verifier")["learner"])
    counts = _counts(results)
    averages = _by_series(run_metrics(results).group_by(SERIES).agg(pl.mean(*_METRICS), pl.col("reached")))
    best = best_gains(results, [test.series for test, _ in decided])
    failed_updates = _failed_updates(results)
    for test, decision in decided:
        series, gain, estimate = test.series, test.series.gain, test.evidence.estimate
        key, checkpoints = series.key, series.checkpoints
        figures = averages.get(key, {})
        finished_runs = figures.pop("reached", []).count(checkpoints[-1])
        all_runs = {*series.episodes["run"].unique(), *series.planned["run"]}
        at_best = best.get(key, Estimate())
        summary = Summary(
            suite=series.suite,
            learner=series.learner,
            view=series.view,
            **figures,
            **counts[key],
            gain=estimate.mean,
            gain_low=estimate.low,
            gain_high=estimate.high,
            verdict=decision.label(),
            reason=decision.reason,
            method=estimate.method,
            p=estimate.p,
            p_adjusted=decision.p_adjusted,
            family=family_size if test.in_family else 1,
            looks=test.subject.looks,
            runs=estimate.runs,
            tasks=estimate.tasks,
            missing_at_ends=gain.missing,
            unfinished_runs=max(0, len(all_runs) - finished_runs),
            first_checkpoint=checkpoints[0],
            last_checkpoint=checkpoints[-1],
            best_gain=at_best.mean,
            best_gain_low=at_best.low,
            best_gain_high=at_best.high,
            failed_updates=failed_updates.get((series.suite, series.learner), 0),
            control=series.learner in controls,
            uses_verifier=series.learner in verifier_users,
            scripted=results.scripted,
            condition=results.condition,
            **pass_k(results, series),
        )
        summary = replace(summary, missing=max(summary.missing, _missing(series, gain)))
        if summary.gain is None:
            yield _with_first_score(summary, series, results)
        else:
            yield with_power(_with_run_figures(summary, gain), gain, wanted_gain, results)


def _by_series(frame: pl.DataFrame) -> dict[SeriesKey, dict[str, Any]]:
    return {(row.pop("suite"), row.pop("learner"), row.pop("view")): row for row in frame.to_dicts()}


def _counts(results: Results) -> dict[SeriesKey, dict[str, Any]]:
    sums = pl.sum("episodes", "missing", "steps", *FAILURES)
    return _by_series(checkpoint_counts(results).group_by(SERIES).agg(sums))


def _missing(series: Series, gain: Contrast) -> int:
    """Counts the episodes without a score, including the halves of pairs that a score table leaves out."""
    if not gain.missing:
        return 0
    checkpoints = series.checkpoints
    inner = series.episodes.filter(~pl.col("checkpoint").is_in([checkpoints[0], checkpoints[-1]]))
    return gain.missing + inner["score"].null_count()


def _failed_updates(results: Results) -> dict[tuple[str, str], int]:
    """Counts by suite and learner. An update of a chain that learns on "a+b" counts for both a and b."""
    failed = results.updates.filter(status="failed").group_by("suite", "learner").len()
    counts = {}
    for chain_name, learner, count in failed.iter_rows():
        for suite in (chain_name, *chain_name.split("+")):
            counts[suite, learner] = count
    return counts


def _with_first_score(summary: Summary, series: Series, results: Results) -> Summary:
    """Adds the first checkpoint's score and its interval, for a series that has no gain."""
    scored = series.at(summary.first_checkpoint).drop_nulls("score")
    if not scored.height:
        return summary
    runs = scored.group_by("run").agg(pl.mean("score"), tasks=pl.len())
    first, tasks = runs.select(pl.mean("score"), pl.max("tasks")).row(0)
    named = scored.lazy().with_columns(suite=pl.lit(series.suite))
    low, high = bands(named, ["suite"], results.scaled_suites).select("low", "high").row(0)
    return replace(summary, first=first, first_low=low, first_high=high, runs=runs.height, tasks=tasks)


def _with_run_figures(summary: Summary, gain: Contrast) -> Summary:
    """Adds the mean scores at the two ends of the gain, and the run that gained least."""
    run, task, (before, after) = gain.term_means
    run_gains = Cells.of(run, task, after - before).run_means
    if run_gains.size > 1:
        gained, lost = count_runs(run_gains)
        fail_rate = fixed_fail_rate_limit(run_gains.size - gained, run_gains.size)
        summary = replace(summary, runs_gained=gained, fail_rate_high=fail_rate)
        if not is_about_usual_run(summary.verdict, gained, lost):
            summary = replace(summary, verdict="inconclusive", reason="failing runs")
    return replace(
        summary,
        first=float(Cells.of(run, task, before).run_means.mean()),
        last=float(Cells.of(run, task, after).run_means.mean()),
        worst_run=int(np.unique(run)[run_gains.argmin()]),
        worst_gain=float(run_gains.min()),
    )


def _within_bounds(summary: Summary) -> Summary:
    """A score from 0 to 1 cannot gain or lose more than 1, whatever an interval's formula says."""
    bounded: dict[str, Any] = {}
    for name in ("gain", "best_gain", "snapshots", "online", "first"):
        lowest = 0.0 if name == "first" else -1.0
        for key in (f"{name}_low", f"{name}_high"):
            if (limit := getattr(summary, key)) is not None:
                bounded[key] = min(1.0, max(lowest, limit))
    return replace(summary, **bounded)


def _with_scaled_scores(summary: Summary, results: Results) -> Summary:
    """Adds the scores on the scale where the random player has 0 and the reference player 1."""
    levels = results.levels.filter(
        pl.col("reference") > pl.col("random"), suite=summary.suite, view=summary.view
    )
    if not levels.height or summary.first is None or summary.last is None:
        return summary
    random, reference = levels.select("random", "reference").row(0)
    first, last = ((score - random) / (reference - random) for score in (summary.first, summary.last))
    return replace(summary, scaled_first=first, scaled_last=last, scaled_gain=last - first)
