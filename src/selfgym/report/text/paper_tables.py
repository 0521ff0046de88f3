"""The tables of `stats --tables`: those of the two papers, and our own diagnostics beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import polars as pl

from selfgym.analysis.conditions import pooled
from selfgym.analysis.findings import Findings
from selfgym.analysis.metrics.auc import count_wins, naba_contest, naba_differences
from selfgym.analysis.metrics.costs import cost_totals
from selfgym.analysis.metrics.curves import FAILURES, POINT, checkpoint_counts
from selfgym.analysis.metrics.forgetting import forgetting, overfitting, update_labels, validation_gains
from selfgym.analysis.metrics.normalized import scaled_averages
from selfgym.analysis.metrics.self_scores import coupling, exploration, judgment
from selfgym.analysis.metrics.success import success_rates
from selfgym.analysis.results import Results
from selfgym.analysis.series import SERIES
from selfgym.report.text.lost_gain import lost_gain_sheet
from selfgym.report.text.markup import Sheet
from selfgym.report.text.sentences import learner_name
from selfgym.report.text.sheets import Row, sheet_of, stacked
from selfgym.report.text.side_by_side import cross_model_sheets, curve_grids, sweep_sheet
from selfgym.report.text.spending import spending_sheet
from selfgym.stats.verdicts import HEADLINE_VIEWS

SELF_JUDGING = "Self-judging"  # The titles of the tables on self-scores start with this.

_SUITE_AND_LEARNER = ("suite", "learner")
_CONTEST_COLUMNS = ("suite", "pairs", "wins", "losses", "ties", "delta")
_EXPLORATION = ("states", "new_states", "actions", "invalid", "mistakes", "repeated_mistakes")
_COSTS = ("calls", "tool_calls", "input_tokens", "cached_tokens", "output_tokens", "seconds", "price")


def paper_sheets(findings: Sequence[Findings]) -> list[Sheet]:
    """Returns the tables that have rows. Brackets hold 95% intervals."""
    conditions = [found.results for found in findings]
    sheets = [*stacked(findings, _gain_sheets), *curve_grids(findings), *cross_model_sheets(conditions)]
    if len(findings) > 1:
        sheets.append(sweep_sheet(findings))
        sheets.extend(_pooled_contests(conditions))
        sheets.extend(_judgment_sheets(pooled(conditions), ", all conditions pooled"))
    sheets.extend(stacked(findings, _diagnostic_sheets))
    if len(findings) > 1:
        sheets.append(spending_sheet(conditions))
    return [sheet for sheet in sheets if sheet.rows]


def _gain_sheets(found: Findings) -> Iterator[Sheet]:
    rows = [
        {**asdict(summary), "learner": learner_name(summary), "verdict": summary.shown_verdict}
        for summary in found.summaries
    ]
    yield sheet_of(
        "Gains, with 95% intervals", rows, *SERIES, "runs", "first", "last", "gain", "verdict", "missing"
    )
    headline = [row for row in rows if row["view"] in HEADLINE_VIEWS]
    repeated = [
        row for row in headline if row["runs"] > 1 and row["snapshots_verdict"] and row["unit"] != "episodes"
    ]
    yield sheet_of(
        "Gains of these very snapshots, with intervals over tasks",
        [_answer(row, "snapshots", "gain") for row in repeated],
        *SERIES,
        "change",
        "verdict",
    )
    for name, title in (("tokens", "Change in tokens an episode"), ("steps", "Change in steps an episode")):
        changes = [_answer(row, name, f"{name}_change") for row in headline if row[f"{name}_verdict"]]
        yield sheet_of(f"{title}; fewer is improved", changes, *SERIES, "change", "verdict")
    online = [_answer(row, "online", "online_gain") for row in headline if row["online_verdict"]]
    yield sheet_of("Train scores against frozen's", online, *_SUITE_AND_LEARNER, "change", "verdict")
    priced = [row for row in headline if row["learning_usd"] or row["payback_tasks"]]
    yield sheet_of("What learning bought", priced, *SERIES, "learning_usd", "gain_per_usd", "payback_tasks")
    yield lost_gain_sheet(found)


def _answer(row: Row, name: str, mean_name: str) -> Row:
    """One of a summary's side answers, under the same keys for each."""
    limits = {"change_low": row[f"{name}_low"], "change_high": row[f"{name}_high"]}
    return {**row, "change": row[mean_name], **limits, "verdict": row[f"{name}_verdict"]}


def _diagnostic_sheets(found: Findings) -> Iterator[Sheet]:
    results = found.results
    title = "Mean over games, where random is 0 and reference is 1"
    yield sheet_of(title, scaled_averages(results), "learner", "games", "runs", "first", "last", "gain")
    for summary_learner, history_learner in _contests(results):
        contest = naba_contest(results, summary_learner, history_learner)
        yield sheet_of(f"ΔNABA: {summary_learner} minus {history_learner}", contest, *_CONTEST_COLUMNS)
    yield from _judgment_sheets(results)
    yield from _step_sheets(results)
    yield from _task_sheets(found)
    failures = checkpoint_counts(results).filter(pl.col("steps") > 0)
    yield sheet_of("Format failures per checkpoint", failures, *POINT, "steps", *FAILURES, "missing")
    yield sheet_of("Cost of all runs", cost_totals(results), *_SUITE_AND_LEARNER, "kind", *_COSTS)


def _contests(results: Results) -> list[tuple[str, str]]:
    """Pairs each summary learner with each history learner that has the same feedback."""
    learners = results.all_learners.with_columns(pl.col("method").str.to_lowercase())
    summaries, histories = learners.filter(method="summary"), learners.filter(method="history")
    pairs = summaries.join(histories, on="feedback", nulls_equal=True, maintain_order="left_right")
    return list(pairs.select("learner", "learner_right").iter_rows())


def _pooled_contests(conditions: Sequence[Results]) -> Iterator[Sheet]:
    differences: dict[tuple[str, str], dict[object, pl.DataFrame]] = {}
    for results in conditions:
        for pair in _contests(results):
            places = tuple(results.holding(label).condition for label in pair)  # Each pair counts once.
            differences.setdefault(pair, {})[places] = naba_differences(results, *pair)
    for (summary_learner, history_learner), frames in differences.items():
        title = f"ΔNABA: {summary_learner} minus {history_learner}, all conditions pooled"
        yield sheet_of(title, count_wins(pl.concat(frames.values())), *_CONTEST_COLUMNS)


def _judgment_sheets(results: Results, title_end: str = "") -> Iterator[Sheet]:
    """S³Gym's tables on self-judging. They have a row for each game, and take all learners together."""
    if not results.steps.height:
        return
    judged = judgment(results, ("suite",)).filter(pl.col("judged") > 0)
    title = f"{SELF_JUDGING}, over train steps{title_end}"
    yield sheet_of(title, judged, "suite", "agreement", "nmae", "overconfidence", "underconfidence")
    coupled = coupling(results).with_columns(pl.col("suite").fill_null("all"))
    title = f"Judgment and the next gain, over blocks{title_end}"
    yield sheet_of(
        title, coupled, "suite", "blocks", "rho_agreement", "rho_error", "gap_agreement", "gap_error"
    )
    yield sheet_of(
        f"Agreement and NABA, over runs{title_end}", coupled, "suite", "runs", "pearson", "spearman"
    )


def _step_sheets(results: Results) -> Iterator[Sheet]:
    if not results.steps.height:
        return
    judged = judgment(results).filter(pl.col("judged") > 0)
    columns = ("steps", "unscored", "agreement", "zero_agreement", "kappa", "mae")
    yield sheet_of(f"{SELF_JUDGING} against chance", judged, *_SUITE_AND_LEARNER, *columns)
    block = (*_SUITE_AND_LEARNER, "block")
    explored = exploration(results).group_by(block).agg(pl.mean(*_EXPLORATION)).sort(block)
    yield sheet_of("Exploration per block, mean of runs", explored, *block, *_EXPLORATION)


def _task_sheets(found: Findings) -> Iterator[Sheet]:
    """SEAGym's tables."""
    results, summaries = found.results, found.summaries
    rates = success_rates(results)
    yield sheet_of("Success rate and mean score", rates, *POINT, "success", "score")
    if results.tasks["domain"].n_unique() > 1:
        title = "The same, every domain weighted alike"
        yield sheet_of(title, rates, *POINT, "macro_success", "macro_score")

    validated = {(summary.suite, summary.learner) for summary in summaries if summary.view == "val"}
    gains = [
        asdict(summary)
        for summary in summaries
        if summary.view in HEADLINE_VIEWS and (summary.suite, summary.learner) in validated
    ]
    title = "Gain in distribution (IDG, test) and outside it (OODG, ood)"
    yield sheet_of(title, gains, *SERIES, "gain", "best_gain")
    title = "Gain on val (UVG)"
    yield sheet_of(
        title,
        validation_gains(results),
        *_SUITE_AND_LEARNER,
        "checkpoint",
        "from_previous",
        "from_first",
        "label",
    )
    title = "Updates by their gain on val"
    yield sheet_of(
        title, update_labels(results), *_SUITE_AND_LEARNER, "beneficial", "neutral", "harmful", "share"
    )
    title = "Forgetting on replay, mean of runs"
    yield sheet_of(
        title, forgetting(results), *_SUITE_AND_LEARNER, "forgetting", "peak_drop", "fixed", "lost"
    )
    title = "Overfitting to the latest batch"
    yield sheet_of(
        title,
        overfitting(results),
        *_SUITE_AND_LEARNER,
        "checkpoint",
        "batch_gain",
        "val_gain",
        "overfitting",
    )
