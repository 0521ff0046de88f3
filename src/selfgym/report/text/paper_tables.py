"""The tables of `stats --tables`: those of the two papers, and our own diagnostics beside them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import polars as pl

from selfgym.analysis.conditions import pooled
from selfgym.analysis.findings import Findings
from selfgym.analysis.metrics.auc import count_wins, naba_contest, naba_differences
from selfgym.analysis.metrics.costs import cost_totals
from selfgym.analysis.metrics.curves import FAILURES, POINT, checkpoint_counts
from selfgym.analysis.metrics.forgetting import forgetting, overfitting, update_labels, validation_gains
from selfgym.analysis.metrics.self_scores import coupling, exploration, judgment
from selfgym.analysis.metrics.success import success_rates
from selfgym.analysis.results import Results
from selfgym.analysis.series import SERIES
from selfgym.report.text.gain_tables import over_games_sheet, view_sheets
from selfgym.report.text.lost_gain import lost_gain_sheet
from selfgym.report.text.markup import Sheet
from selfgym.report.text.sentences import learner_name
from selfgym.report.text.sheets import Row, sheet_of, sheets_by_view, stacked
from selfgym.report.text.side_by_side import cross_model_sheets, curve_grids, sweep_sheet
from selfgym.report.text.spending import spending_sheet
from selfgym.stats.verdicts import HEADLINE_VIEWS

SELF_JUDGING = "Self-judging"  # The titles of the tables on self-scores start with this.

_CORRECTED = "The verdicts are corrected for several comparisons, and the intervals are not."
_SUITE_AND_LEARNER = ("suite", "learner")
_CONTEST_COLUMNS = ("suite", "pairs", "wins", "losses", "ties", "delta")
_EXPLORATION = ("states", "new_states", "actions", "invalid", "mistakes", "repeated_mistakes")
_COSTS = ("calls", "tool_calls", "input_tokens", "cached_tokens", "output_tokens", "seconds", "price")


def paper_sheets(findings: Sequence[Findings]) -> list[Sheet]:
    """Returns the tables that have rows. Each has a name of its own."""
    conditions = [found.results for found in findings]
    sheets = [*stacked(findings, _gain_sheets), *curve_grids(findings), *cross_model_sheets(conditions)]
    if len(findings) > 1:
        sheets.append(sweep_sheet(findings))
        pooled_sheets = (*_pooled_contests(conditions), *_judgment_sheets(pooled(conditions)))
        sheets += [
            replace(sheet, title=f"{sheet.title}, all conditions pooled", name=f"{sheet.name}-pooled")
            for sheet in pooled_sheets
        ]
    sheets.extend(stacked(findings, _diagnostic_sheets))
    if len(findings) > 1:
        sheets.append(spending_sheet(conditions))
    named, seen = [], Counter[str]()
    for sheet in filter(lambda sheet: sheet.rows, sheets):
        seen[sheet.name] += 1
        name = sheet.name if seen[sheet.name] == 1 else f"{sheet.name}-{seen[sheet.name]}"
        named.append(replace(sheet, name=name))
    return named


def _gain_sheets(found: Findings) -> Iterator[Sheet]:
    rows = [
        {**asdict(summary), "learner": learner_name(summary), "verdict": summary.shown_verdict}
        for summary in found.summaries
    ]
    columns = (*SERIES, "runs", "first", "last", "gain", "verdict", "missing")
    yield from sheets_by_view("gains", "Gains", rows, *columns)
    yield over_games_sheet(found)
    yield from view_sheets(found)
    headline = [row for row in rows if row["view"] in HEADLINE_VIEWS]
    repeated = [
        row for row in headline if row["runs"] > 1 and row["snapshots_verdict"] and row["unit"] != "episodes"
    ]
    title = "Gains of these very snapshots, with intervals over tasks"
    yield from _answer_sheets("snapshots", title, repeated, "gain")
    for name in ("tokens", "steps"):
        title = f"Change in {name} an episode, where fewer is improved"
        yield from _answer_sheets(name, title, headline, f"{name}_change")
    yield from _answer_sheets("online", "Train scores against frozen's", headline, "online_gain")
    priced = [row for row in headline if row["learning_usd"] or row["payback_tasks"]]
    columns = (*SERIES, "learning_usd", "gain_per_usd", "payback_tasks")
    yield from sheets_by_view("payback", "What learning bought", priced, *columns)
    yield lost_gain_sheet(found)


def _answer_sheets(name: str, title: str, summaries: Sequence[Row], mean_name: str) -> Iterator[Sheet]:
    """The tables of one of the side answers, which have a correction of their own."""
    keys = {"change": mean_name, "change_low": f"{name}_low", "change_high": f"{name}_high"}
    keys |= {"verdict": f"{name}_verdict", **{column: column for column in SERIES}}
    rows = [{own: row[key] for own, key in keys.items()} for row in summaries if row[f"{name}_verdict"]]
    columns = (*_SUITE_AND_LEARNER, "change", "verdict")
    is_on_train = name == "online"
    sheets = (
        [sheet_of(name, title, rows, *columns)]
        if is_on_train
        else sheets_by_view(name, title, rows, *columns)
    )
    return (replace(sheet, notes=[*sheet.notes, _CORRECTED]) for sheet in sheets)


def _diagnostic_sheets(found: Findings) -> Iterator[Sheet]:
    results = found.results
    for pair in _contests(results):
        yield _contest_sheet(*pair, naba_contest(results, *pair))
    yield from _judgment_sheets(results)
    yield from _step_sheets(results)
    yield from _success_sheets(results)
    yield from _update_sheets(found)
    failures = checkpoint_counts(results).filter(pl.col("steps") > 0)
    columns = (*POINT, "steps", *FAILURES, "missing")
    yield from sheets_by_view("format-failures", "Format failures per checkpoint", failures, *columns)
    yield sheet_of("cost", "Cost of all runs", cost_totals(results), *_SUITE_AND_LEARNER, "kind", *_COSTS)


def _contest_sheet(summary_learner: str, history_learner: str, contest: pl.DataFrame) -> Sheet:
    title = f"ΔNABA: {summary_learner} minus {history_learner}"
    return sheet_of("delta-naba", title, contest, *_CONTEST_COLUMNS)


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
    for pair, frames in differences.items():
        yield _contest_sheet(*pair, count_wins(pl.concat(frames.values())))


def _judgment_sheets(results: Results) -> Iterator[Sheet]:
    """S³Gym's tables on self-judging. They have a row for each game, and take all learners together."""
    if not results.steps.height:
        return
    judged = judgment(results, ("suite",)).filter(pl.col("judged") > 0)
    title = f"{SELF_JUDGING}, over train steps"
    yield sheet_of(
        "self-judging", title, judged, "suite", "agreement", "nmae", "overconfidence", "underconfidence"
    )
    coupled = coupling(results).with_columns(pl.col("suite").fill_null("all"))
    title = "Judgment and the next gain, over blocks"
    yield sheet_of(
        "judgment-and-gain",
        title,
        coupled,
        "suite",
        "blocks",
        "rho_agreement",
        "rho_error",
        "gap_agreement",
        "gap_error",
    )
    yield sheet_of(
        "agreement-and-naba", "Agreement and NABA, over runs", coupled, "suite", "runs", "pearson", "spearman"
    )


def _step_sheets(results: Results) -> Iterator[Sheet]:
    if not results.steps.height:
        return
    judged = judgment(results).filter(pl.col("judged") > 0)
    columns = ("steps", "unscored", "agreement", "zero_agreement", "kappa", "mae")
    yield sheet_of(
        "judging-by-learner", f"{SELF_JUDGING} against chance", judged, *_SUITE_AND_LEARNER, *columns
    )
    block = (*_SUITE_AND_LEARNER, "block")
    explored = exploration(results).group_by(block).agg(pl.mean(*_EXPLORATION)).sort(block)
    yield sheet_of("exploration", "Exploration per block, mean of runs", explored, *block, *_EXPLORATION)


def _success_sheets(results: Results) -> Iterator[Sheet]:
    """SEAGym's tables of success, which only task sets have."""
    if results.tasks.is_empty():
        return
    rates = success_rates(results)
    yield from sheets_by_view("success", "Success rate and mean score", rates, *POINT, "success", "score")
    if results.tasks["domain"].n_unique() > 1:
        title = "Success rate and mean score, every domain weighted alike"
        yield from sheets_by_view("macro-success", title, rates, *POINT, "macro_success", "macro_score")


def _update_sheets(found: Findings) -> Iterator[Sheet]:
    """SEAGym's tables on what the updates did."""
    results, summaries = found.results, found.summaries
    validated = {(summary.suite, summary.learner) for summary in summaries if summary.view == "val"}
    gains = [
        asdict(summary)
        for summary in summaries
        if summary.view in HEADLINE_VIEWS and (summary.suite, summary.learner) in validated
    ]
    title = "Gain in distribution (IDG, test) and outside it (OODG, ood)"
    yield sheet_of("idg", title, gains, *SERIES, "gain", "best_gain")
    title = "Gain on val (UVG)"
    yield sheet_of(
        "uvg",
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
        "updates",
        title,
        update_labels(results),
        *_SUITE_AND_LEARNER,
        "beneficial",
        "neutral",
        "harmful",
        "share",
    )
    title = "Forgetting on replay, mean of runs"
    yield sheet_of(
        "forgetting",
        title,
        forgetting(results),
        *_SUITE_AND_LEARNER,
        "forgetting",
        "peak_drop",
        "fixed",
        "lost",
    )
    title = "Overfitting to the latest batch"
    yield sheet_of(
        "overfitting",
        title,
        overfitting(results),
        *_SUITE_AND_LEARNER,
        "checkpoint",
        "batch_gain",
        "val_gain",
        "overfitting",
    )
