"""selfgym compare"""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfgym.cli import flags
from selfgym.cli.command import Command

if TYPE_CHECKING:
    from selfgym.analysis.results import Results


class Basis(StrEnum):
    experience = "experience"
    tokens = "tokens"


@click.command(cls=Command)
@click.argument("first", metavar="A", type=flags.PATH, help="A run folder, or anything that stats reads.")
@click.argument(
    "second", metavar="[B]", type=flags.PATH, required=False, help="Another, such as a second model's."
)
@flags.MORE_PATHS
@click.option("--learner", multiple=True, help="Give it twice: A's learner, then B's.")
@click.option("--condition", multiple=True, help="Give it twice or more: A's condition, then each B's.")
@click.option(
    "--by",
    type=click.Choice(Basis),
    default=Basis.experience,
    help="What the two should have had equal amounts of.",
)
@click.option("--json", "as_json", is_flag=True, help="One object per suite, view and pair.")
def compare(
    first: Path,
    second: Path | None,
    more: Sequence[Path],
    learner: Sequence[str],
    condition: Sequence[str],
    by: Basis,
    as_json: bool,
) -> None:
    """Compare the gains of two learners, or of conditions or run folders.

    The first condition or folder is set against each of the others. If you give one folder and two learners,
    they are compared within each of its conditions.
    """
    from selfgym.analysis.compare.learners import compare as compare_pairs
    from selfgym.analysis.compare.pairing import pair_conditions
    from selfgym.analysis.conditions import positions_of
    from selfgym.analysis.load.sources import read_all
    from selfgym.cli.layout import print_blocks, print_json, wrapped
    from selfgym.report.text.notes import all_warnings

    paths = [path for path in (first, second, *more) if path is not None]
    learners = tuple(learner)
    everything = read_all(paths, steps=False)
    conditions = [everything[position] for position in positions_of(everything, condition)]
    within_each = len(paths) == 1 and not condition and len(set(learners)) == 2
    pairs = pair_conditions(conditions, within_each)
    rows = compare_pairs(pairs, learners, by.value)
    if as_json:
        print_json(rows)
    else:
        print_blocks([*map(wrapped, all_warnings(conditions)), _legend(pairs), *_blocks(rows, by)])


def _legend(pairs: Sequence[tuple["Results", "Results"]]) -> str:
    """Says what each side is, and what it has cost in all."""
    from selfgym.cli.layout import wrapped

    first_a, first_b = pairs[0]
    if first_a is not first_b:
        lines = [f"A is {_described(first_a)}", *(f"B is {_described(b)}" for _, b in pairs)]
    elif first_a.condition is not None:
        lines = [_described(results) for results, _ in pairs]
    else:
        lines = []
    return "\n".join(wrapped(line, "", "  ") for line in lines)


def _described(results: "Results") -> str:
    from selfgym.report.text.spending import total_spending

    text = results.condition or ""
    if results.model and results.model not in text:
        text += f", with {results.model}"
    if spending := total_spending(results):
        text += f" ({spending})"
    return text


def _blocks(rows: list[dict[str, Any]], by: Basis) -> Iterator[str]:
    from selfgym.cli.layout import wrapped
    from selfgym.report.text.sentences import ONE_RUN

    tables: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows:
        tables.setdefault((_side_name(row, "a"), _side_name(row, "b"), row["compared"]), []).append(row)
    for (name_a, name_b, _), table_rows in tables.items():
        yield _table(name_a, name_b, table_rows, by)
    compared = " or the ".join(dict.fromkeys(row["compared"] for row in rows))
    note = f"The verdict is on the {compared}, and on test and ood allows for the number of comparisons."
    if any(row["runs"] == 1 for row in rows):
        note += f" {ONE_RUN}"
    yield wrapped(note)


def _side_name(row: Mapping[str, Any], side: str) -> str:
    learner, condition = row[f"learner_{side}"], row[f"condition_{side}"]
    return str(learner) if condition is None else f"{learner} in {condition}"


def _table(name_a: str, name_b: str, rows: list[dict[str, Any]], by: Basis) -> str:
    from selfgym.analysis.formats import interval, short
    from selfgym.cli.layout import aligned, wrapped

    of_gains = rows[0]["compared"] == "gains"
    figure = "gain" if of_gains else "score"
    winners = {"better": f"B ({rows[0]['learner_b']})", "worse": f"A ({rows[0]['learner_a']})"}
    cells = [
        [
            f"  {row['suite']}, {row['view']}",
            short(row[f"{figure}_a"], signed=of_gains),
            short(row[f"{figure}_b"], signed=of_gains),
            short(row["difference"], signed=True),
            interval(row["difference_low"], row["difference_high"]),
            winners.get(row["verdict"], row["verdict"]),
        ]
        for row in rows
    ]
    header = ["", f"{figure} A", f"{figure} B", "B - A", "95% interval", "better"]
    header_line, *row_lines = aligned([header, *cells], "lrrrrl")
    basis = f"at equal {by}" if of_gains else "both only evaluated"
    lines = [wrapped(f"{name_a} (A) against {name_b} (B), {basis}"), header_line]
    for line, row in zip(row_lines, rows, strict=True):
        lines.append(line)
        lines.extend(wrapped(detail, " " * 6) for detail in _details(row))
    return "\n".join(lines)


def _details(row: Mapping[str, Any]) -> Iterator[str]:
    from selfgym.analysis.formats import amount, checkpoint_name, interval, short
    from selfgym.report.text.sentences import REASONS

    of_gains = row["compared"] == "gains"
    was_compared = row["checkpoint_a"] is not None
    if of_gains and row["score_difference"] is not None:
        limits = interval(row["score_difference_low"], row["score_difference_high"])
        yield f"score reached, B - A: {short(row['score_difference'], signed=True)} (interval {limits})"
    if of_gains and was_compared and (row["by"] == "tokens" or (row["tokens_a"] and row["tokens_b"])):
        yield "; ".join(
            f"{side.upper()} at checkpoint {checkpoint_name(row[f'checkpoint_{side}'])}, "
            f"{amount(row[f'tokens_{side}'])} tokens"
            for side in "ab"
        )
    doubts = []
    if was_compared and row["reason"] not in (None, "noise"):
        doubts.append(REASONS[row["reason"]])
    if row["missing"]:
        doubts.append(f"{row['missing']:,} missing")
    if doubts:
        yield "; ".join(doubts)
    yield from row["notes"]
