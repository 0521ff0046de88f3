"""Adds to a summary what learning cost, what an episode costs before and after, and whether that pays."""

import math
from dataclasses import replace

import polars as pl

from selfgym.analysis.metrics.costs import LearningCost
from selfgym.analysis.series import Series, ends_of
from selfgym.analysis.summary import Summary
from selfgym.stats.verdicts import HEADLINE_VIEWS


def with_costs(summary: Summary, series: Series, learning: LearningCost | None) -> Summary:
    if summary.view not in HEADLINE_VIEWS:
        return summary
    first_tokens, last_tokens = _at_both_ends(series, "tokens")
    first_usd, last_usd = _at_both_ends(series, "usd")
    summary = replace(
        summary, first_tokens=first_tokens, last_tokens=last_tokens, first_usd=first_usd, last_usd=last_usd
    )
    if learning is None:
        return summary
    summary = replace(summary, learning_tokens=learning.tokens, learning_usd=learning.usd or None)
    if learning.usd and summary.gain is not None:
        summary = replace(summary, gain_per_usd=summary.gain / learning.usd)
    return replace(summary, payback_tasks=_payback(summary))


def _at_both_ends(series: Series, column: str) -> tuple[float | None, float | None]:
    """The mean of a scored episode. With a gain, it is over the pairs that the gain rests on."""
    scored = series.episodes[column].filter(series.episodes["score"].is_not_null())
    if not scored.sum() or scored.has_nulls():
        return None, None
    series = series.measuring(column)
    if len(series.checkpoints) == 1:
        mean = series.episodes.select(pl.mean("score")).item()
        return mean, mean
    return ends_of(series.gain)


def _payback(summary: Summary) -> int | None:
    """An agent that gives up early saves tokens too, so savings count only where the score has held."""
    has_held = summary.verdict == "no worse" or (summary.gain is not None and summary.gain >= 0)
    if not has_held or summary.tokens_verdict != "improved":
        return None
    cost, first, last = summary.learning_tokens, summary.first_tokens, summary.last_tokens
    if summary.learning_usd:
        cost, first, last = summary.learning_usd, summary.first_usd, summary.last_usd
    if not cost or first is None or last is None or last >= first:
        return None
    return math.ceil(cost / (first - last) - 1e-9)
