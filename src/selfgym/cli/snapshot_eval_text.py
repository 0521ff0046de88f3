"""The tip test, the transfer matrix and later evaluations of snapshots, as blocks of text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from selfgym.analysis.compare.snapshots import evaluated_name, tip_effects
from selfgym.analysis.findings import Findings
from selfgym.analysis.formats import checkpoint_name, interval, short
from selfgym.analysis.results import Results
from selfgym.cli.layout import aligned, wrapped
from selfgym.core.text import counted
from selfgym.report.text.sentences import ONE_RUN, REASONS

_NOTE_INDENT = " " * 6


class _Row(NamedTuple):
    name: str
    figures: Mapping[str, Any]
    description: str = ""  # It is printed under the comparison's row.


def snapshot_test_blocks(found: Findings) -> Iterator[str]:
    """The blocks of those of the three tests that have been played."""
    kinds = found.results.kinds
    if "eval" in kinds:
        yield from evaluation_blocks(found)
    if "tip" in kinds:
        yield from tip_blocks(found)
    if "transfer" in kinds:
        yield from transfer_blocks(found)


def tip_blocks(found: Findings) -> Iterator[str]:
    effects = tip_effects(found.results)
    if effects.is_empty():
        yield "No tip has been tested."
        return
    snapshots = effects.partition_by("suite", "learner", "run", "checkpoint", as_dict=True)
    for (suite, learner, run, checkpoint), tips in snapshots.items():
        title = f"Tips of {learner} on {suite}, run {run}, checkpoint {checkpoint_name(checkpoint)}"
        rows = tips.sort("effect", nulls_last=True, maintain_order=True).to_dicts()
        yield _table(title, [_Row(row["tip"], row, row["text"]) for row in rows], "effect")
    sentences = [
        "An effect is the score with the tip minus the score without it, on the same tasks.",
        "Verdicts allow for the number of tips in the snapshot; the intervals do not.",
        *_note_on_looks(found.results, "tip"),
    ]
    yield wrapped(" ".join(sentences))


def transfer_blocks(found: Findings) -> Iterator[str]:
    matrix = found.transfers
    if matrix.is_empty():
        yield "No transfer has been tested."
        return
    for (learner, model), cells in matrix.partition_by("learner", "model", as_dict=True).items():
        title = f"Transfer of {learner}"
        if model:
            title += f", played by {model}"
        comparisons = [_Row(f"from {row['source']} to {row['suite']}", row) for row in cells.to_dicts()]
        yield _table(title, comparisons, "gain")
    sentences = [
        "A gain is over the first snapshot, on the same tasks.",
        f"Verdicts allow for {counted(matrix['family'][0], 'comparison')}; the intervals do not.",
        *_note_on_looks(found.results, "transfer"),
    ]
    if 1 in matrix["runs"]:
        sentences.append(ONE_RUN)
    yield wrapped(" ".join(sentences))


def evaluation_blocks(found: Findings) -> Iterator[str]:
    comparisons = []
    for row in found.evaluations.to_dicts():
        change = f"{short(row['first'])} to {short(row['last'])}, over {counted(row['tasks'], 'task')}"
        comparisons.append(_Row(row["snapshot"], row, f"{evaluated_name(row)}: {change}"))
    if not comparisons:
        yield "No snapshot has been evaluated yet."
        return
    yield _table("Snapshots against the first", comparisons, "gain")
    sentences = ["An interval is over tasks: it speaks for that snapshot, not for the method."]
    family = found.evaluations["family"][0]
    if family > 1:
        sentences.append(f"Verdicts allow for {family} comparisons; the intervals do not.")
    sentences += _note_on_looks(found.results, "eval")
    yield wrapped(" ".join(sentences))


def _note_on_looks(results: Results, kind: str) -> list[str]:
    """One sentence if this kind of comparison was tested more than once, and otherwise none."""
    looks = results.later_looks.get(kind, 1)
    if looks <= 1:
        return []
    return [f"Episodes were added later, so this is look {looks} and needs stronger evidence."]


def _table(title: str, comparisons: Sequence[_Row], column: str) -> str:
    """`column` names the difference to show. Its interval is in the columns that end in _low and _high."""
    rows = [["", column, "95% interval", "verdict"]]
    for name, figures, _ in comparisons:
        bounds = interval(figures[f"{column}_low"], figures[f"{column}_high"])
        rows.append([f"  {name}", short(figures[column], signed=True), bounds, figures["verdict"]])
    header, *body = aligned(rows, "lrrl")
    lines = [wrapped(title), header]
    for line, comparison in zip(body, comparisons, strict=True):
        lines.append(line)
        if comparison.description:
            lines.append(wrapped(comparison.description, _NOTE_INDENT))
        if notes := _notes(comparison.figures):
            lines.append(wrapped("; ".join(notes), _NOTE_INDENT))
    return "\n".join(lines)


def _notes(figures: Mapping[str, Any]) -> list[str]:
    notes = []
    if figures["reason"] not in (None, "noise", "no change"):
        notes.append(REASONS[figures["reason"]])
    if figures["missing"]:
        notes.append(f"{figures['missing']:,} missing")
    return notes
