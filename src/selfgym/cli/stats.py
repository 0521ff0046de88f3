"""selfgym stats"""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import warn
from selfgym.core.errors import InputError

if TYPE_CHECKING:
    from selfgym.analysis.findings import Findings
    from selfgym.analysis.results import Results


class Style(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"


@click.command(cls=Command)
@click.argument(
    "path",
    metavar="DIR_OR_TABLE",
    type=flags.PATH,
    help="A run folder, a SEAGym run folder, or a table of checkpoints and scores.",
)
@flags.MORE_PATHS
@click.option("--json", "as_json", is_flag=True, help="One object per condition, suite, learner and view.")
@click.option("--tables", type=click.Choice(Style), help="Print the papers' tables and the diagnostics.")
@click.option("--table", metavar="NAME", help="Print only this table, such as gains.")
@click.option("--gain", type=float, help="Say how many runs it takes to detect this gain.")
@flags.SHOWN_CONDITIONS
@click.option("--overall", is_flag=True, help="One verdict for each learner, across suites.")
@click.option("--spending", is_flag=True, help="What each condition spent, in all, to learn and to measure.")
def stats(
    path: Path,
    more: Sequence[Path],
    as_json: bool,
    tables: Style | None,
    table: str | None,
    gain: float | None,
    shown: Sequence[str],
    overall: bool,
    spending: bool,
) -> None:
    """Show the metrics, verdicts and costs of one or more experiments, finished or not."""
    if table is not None:
        tables = tables or Style.text
    if as_json and tables:
        raise InputError("Give --json or --tables, not both.")
    if overall and (tables or gain is not None):
        raise InputError("--overall cannot be combined with --tables or --gain.")
    if spending and (tables or overall or gain is not None):
        raise InputError("--spending cannot be combined with --tables, --overall or --gain.")
    if gain is not None and not 0 < gain < float("inf"):
        raise InputError("--gain must be above 0, in the units of the score.")
    from selfgym.analysis.findings import findings_of, summary_rows
    from selfgym.analysis.load.sources import distinct_paths, read_all
    from selfgym.cli.layout import print_blocks, print_json
    from selfgym.cli.results_text import results_blocks

    is_plain = not (more or as_json or tables or overall or gain or spending)
    if is_plain and _print_decision(path, shown):
        return
    conditions = read_all(distinct_paths([path, *more]), steps=tables is not None)
    if overall:
        from selfgym.cli.overall_text import print_overall

        print_overall(conditions, shown, as_json)
    elif spending:
        _print_spending(conditions, shown, as_json)
    elif as_json:
        print_json(summary_rows(conditions, shown, gain))
    elif tables:
        _print_tables(findings_of(conditions, shown, gain), tables, table)
    else:
        print_blocks(results_blocks(findings_of(conditions, shown, gain)))


def _print_decision(path: Path, shown: Sequence[str]) -> bool:
    """Prints a gate or a search as its own command does. Returns whether the path holds one."""
    from selfgym.analysis.decisions import decision_in
    from selfgym.core.gate import GateRecord
    from selfgym.store.database import is_run_folder
    from selfgym.store.reader import read_conditions

    if not is_run_folder(path):
        return False
    with read_conditions(path) as readers:
        if (found := decision_in(readers, shown)) is None:
            return False
        from selfgym.analysis.gate import gate_result
        from selfgym.analysis.improve import improve_result
        from selfgym.cli import gate, improve
        from selfgym.store.folder import writer_of

        is_running = writer_of(readers[0].database) == "alive"
        if isinstance(found, GateRecord):
            gate.print_result(gate_result(found, readers), is_running)
        else:
            improve.print_result(improve_result(found), is_running=is_running)
    return True


def _print_spending(conditions: Sequence["Results"], shown: Sequence[str], as_json: bool) -> None:
    from selfgym.analysis.conditions import positions_of
    from selfgym.analysis.formats import json_safe
    from selfgym.analysis.metrics.costs import spending_row
    from selfgym.cli.layout import print_blocks, print_json, wrapped
    from selfgym.report.text.notes import with_condition
    from selfgym.report.text.spending import total_spending

    chosen = [conditions[position] for position in positions_of(conditions, shown)]
    if as_json:
        print_json([json_safe(spending_row(results)) for results in chosen])
        return
    unknown = "No spending is recorded."
    lines = [line for each in chosen for line in with_condition(each, [total_spending(each) or unknown])]
    if len(chosen) > 1:
        lines.append(f"All {len(chosen)} conditions: {total_spending(*chosen) or unknown}")
    print_blocks(map(wrapped, lines))


def _print_tables(findings: list["Findings"], style: Style, name: str | None) -> None:
    from selfgym.cli.layout import print_blocks, wrapped
    from selfgym.report.text import markup
    from selfgym.report.text.notes import all_caveats, all_warnings, scripted_notes
    from selfgym.report.text.paper_tables import paper_sheets

    as_table, as_paragraph = {
        Style.text: (markup.as_text, wrapped),
        Style.markdown: (markup.as_markdown, markup.markdown_text),
        Style.latex: (markup.as_latex, markup.latex_text),
    }[style]
    sheets = {sheet.name: sheet for sheet in paper_sheets(findings)}
    notes = [*all_warnings([found.results for found in findings]), *all_caveats(findings)]
    if name is None:
        print_blocks([*map(as_table, sheets.values()), *map(as_paragraph, notes)])
        return
    if name not in sheets:
        listing = "".join(f"\n  {sheet.name}: {markup.one_line(sheet.title)}" for sheet in sheets.values())
        raise InputError(f'There is no table "{name:.80}". These results have:{listing or " none yet."}')
    # The output is the table alone, so that it can be written to a file that a paper includes.
    sheet = sheets[name]
    print_blocks([as_table(replace(sheet, notes=[*sheet.notes, *scripted_notes(findings)]))])
    for note in notes:
        warn(wrapped(note))
