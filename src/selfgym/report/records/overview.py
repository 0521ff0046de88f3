"""The answer: the verdicts, and what a reader must know beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from selfgym.analysis.ab import result_of
from selfgym.analysis.findings import Findings
from selfgym.analysis.formats import UNKNOWN, interval, short
from selfgym.analysis.metrics.curves import FAILURES
from selfgym.analysis.metrics.failures import problems
from selfgym.report.addresses import verdict_key
from selfgym.report.records import Record
from selfgym.report.text import ab, sentences
from selfgym.report.text.gain_tables import snapshot_sheets, view_sheets
from selfgym.report.text.headline import headline
from selfgym.report.text.lost_gain import lost_gain_sentences
from selfgym.report.text.markup import Sheet
from selfgym.report.text.notes import all_caveats, all_warnings, merged_notes, with_condition
from selfgym.report.text.paper_tables import paper_sheets
from selfgym.report.text.sheets import stacked
from selfgym.report.text.spending import learning_costs, learns_nothing, spending_sheet, total_spending
from selfgym.store.reader import Reader

MOST_ROWS = 500  # A longer table of the report is cut off.
_UNFINISHED = "This run is not finished. What it has not played counts as missing, never as 0."

# A condition's findings, and its reader if it comes from a run folder.
Source = tuple[Findings, Reader | None]


def overview_record(sources: Sequence[Source], is_running: bool = False) -> Record:
    findings = [found for found, _ in sources]
    conditions = [found.results for found in findings]
    unfinished = merged_notes(
        conditions, [[] if each.complete or is_running else [_UNFINISHED] for each in conditions]
    )
    reading_notes = merged_notes(conditions, [results.notes for results in conditions])
    comparisons = [
        _comparison(found, reader)
        for found, reader in sources
        if reader
        and found.results.complete
        and any(each.is_given for each in found.results.comparisons.values())
    ]
    summaries = [summary for found in findings for summary in found.summaries]
    sentence = headline(summaries, all(results.complete for results in conditions))
    if comparisons and comparisons[-1]["condition"] == conditions[-1].condition:
        sentence = ("The latest comparison. " if len(conditions) > 1 else "") + comparisons[-1]["headline"]
    return {
        "headline": sentence,
        "subject": conditions[0].model if len(conditions) == 1 else f"{len(conditions)} conditions",
        "total": total_spending(*conditions),
        "warnings": [*all_warnings(conditions), *unfinished],
        "problems": [line for found in findings for line in _problems(found, is_running)],
        "caveats": [*all_caveats(findings), *reading_notes],
        "verdicts": [verdict for found in findings for verdict in _verdicts(found)],
        "comparisons": comparisons[::-1],
        "lostGains": [
            line for found in findings for line in with_condition(found.results, lost_gain_sentences(found))
        ],
        "sheets": _sheets(
            [
                *stacked(findings, snapshot_sheets),
                *([spending_sheet(conditions)] if len(conditions) > 1 else []),
            ],
            MOST_ROWS,
        ),
        "hasEpisodes": any(reader for _, reader in sources),
    }


def tables_record(findings: Sequence[Findings], whole: bool) -> list[Record]:
    return _sheets([*stacked(findings, view_sheets), *paper_sheets(findings)], None if whole else MOST_ROWS)


def _sheets(sheets: Sequence[Sheet], most_rows: int | None) -> list[Record]:
    return [
        asdict(replace(sheet, rows=sheet.rows[:most_rows])) | {"total": len(sheet.rows)}
        for sheet in sheets
        if sheet.rows
    ]


def _verdicts(found: Findings) -> Iterator[Record]:
    """The controls come last."""
    results, costs = found.results, learning_costs(found.results)
    leading = {summary.key for summary in sentences.headlines(found.summaries)}
    for summary in sorted(found.summaries, key=lambda summary: summary.control):
        scores = short(summary.first)
        if not sentences.is_evaluation([summary]):
            scores += f" → {short(summary.last)}"
        cost = costs.get((summary.suite, summary.learner), UNKNOWN)
        is_given = results.given_sides(*summary.key) is not None
        yield {
            "key": verdict_key(summary),
            **{name: getattr(summary, name) for name in ("condition", "suite", "learner", "view")},
            "name": sentences.learner_name(summary),
            "verdict": summary.shown_verdict,
            "explanation": sentences.explanation(summary, "A to B" if is_given else None),
            "scores": scores,
            "gain": short(summary.gain, signed=True),
            "interval": interval(summary.gain_low, summary.gain_high),
            "cost": "none" if learns_nothing(results, summary.learner) or is_given else cost,
            "isHeadline": summary.key in leading,
            "hasGivenSides": is_given,
        }


def _comparison(found: Findings, reader: Reader) -> Record:
    result = result_of(reader)
    verb = {"improved": "is better than", "harmed": "is worse than", "no worse": "is no worse than"}
    verb |= {"no gain": f"gains less than {short(result.worth)} over", "inconclusive": "cannot be told from"}
    outcome = ab.headline(result).partition(":")[0]
    return {
        "condition": found.results.condition,
        "headline": f"{outcome}: B ({result.b}) {verb[result.verdict]} A ({result.a}).",
        "paragraphs": [
            *(line for line in ab.paragraphs(result) if line != sentences.SCRIPTED),
            *ab.warnings(result),
        ],
        "sheets": _sheets([ab.files_sheet(result)], MOST_ROWS),
    }


def _problems(found: Findings, is_running: bool) -> list[str]:
    lines = list(problems(found.results, found.summaries, counts_missing=not is_running))
    failures = []
    for name in FAILURES:
        if count := sum(getattr(summary, name) for summary in found.summaries):
            failures.append(f"{count:,} {name.replace('_', ' ')}")
    if failures:
        steps = sum(summary.steps for summary in found.summaries)
        lines.append(
            f"Of {steps:,} held-out replies: {', '.join(failures)}. The tables have them by checkpoint."
        )
    return with_condition(found.results, lines)
