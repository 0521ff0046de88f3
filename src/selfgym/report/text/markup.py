"""Lays out a table as plain text, Markdown or LaTeX, escaping whatever a user or a model wrote."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from selfgym.core.text import printable

if TYPE_CHECKING:
    from tabulate import TableFormat

_LATEX_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, LaTeX would read these two as options of the line break before them.
    "[": "{[}",
    "*": "{*}",
    "⁺": "$^+$",
    "→": r"$\rightarrow$",
    "Δ": r"$\Delta$",
    "κ": r"$\kappa$",
    "ρ": r"$\rho$",
    "−": "$-$",
    "–": "--",
}
_TEXT_WIDTH = 79
_COLUMN_CHARACTERS = 50  # About so many small characters fit a paper's column.
_ONLY_NUMBERS = re.compile(r"(?:[-+\d.,e%\[\]–\s]|to)*")


@dataclass(frozen=True)
class Sheet:
    """A table whose cells are already formatted as text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    name_columns: int = 1  # This many leading columns hold names and are aligned left. The rest are numbers.
    name: str = ""  # `stats --table` chooses it by this.
    notes: Sequence[str] = ()  # Without these the table could mislead, so they go wherever it goes.


def one_line(text: str) -> str:
    return re.sub(r"[\n\t\u2028\u2029]", " ", printable(text))


def as_text(sheet: Sheet) -> str:
    title = one_line(sheet.title) + (f" [{sheet.name}]" if sheet.name else "")
    notes = (textwrap.fill(one_line(note), _TEXT_WIDTH) for note in sheet.notes)
    return "\n".join([title, _tabulated(sheet, "simple", one_line), *notes])


def as_markdown(sheet: Sheet) -> str:
    table = _tabulated(sheet, "pipe", markdown_text)
    return "\n\n".join([f"### {markdown_text(sheet.title)}", table, *map(markdown_text, sheet.notes)])


def as_latex(sheet: Sheet) -> str:
    """The document needs the packages booktabs and graphicx. A wide table spans the page's columns."""
    columns = "".join(side[0] for side in _alignment(sheet))
    width = sum(max(map(len, cells)) + 3 for cells in zip(sheet.header, *sheet.rows, strict=True))
    kind = "table" if width <= _COLUMN_CHARACTERS else "table*"
    table = [rf"\begin{{tabular}}{{{columns}}}", _tabulated(sheet, _booktabs(), latex_text), r"\end{tabular}"]
    if kind == "table*":  # It is shrunk if even the page is too narrow, and never enlarged.
        table = [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *table[:-1],
            r"\end{tabular}}",
        ]
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering\small",
        rf"\caption{{{latex_text(' '.join([f'{sheet.title}.', *sheet.notes]))}}}",
        *([rf"\label{{tab:{sheet.name}}}"] if sheet.name else []),
        *table,
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines)


def markdown_text(text: str) -> str:
    text = one_line(text)
    if _ONLY_NUMBERS.fullmatch(text):
        return text
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    text = one_line(text)
    if _ONLY_NUMBERS.fullmatch(text):
        text = text.replace("-", "−")
    return "".join(_LATEX_ESCAPES.get(character, character) for character in text)


def _booktabs() -> "TableFormat":
    """The format of this name that comes with tabulate would escape the cells a second time."""
    from tabulate import DataRow, Line, TableFormat

    row = DataRow("", " & ", r" \\")
    return TableFormat(
        lineabove=Line(r"\toprule", "", "", ""),
        linebelowheader=Line(r"\midrule", "", "", ""),
        linebetweenrows=None,
        linebelow=Line(r"\bottomrule", "", "", ""),
        headerrow=row,
        datarow=row,
        padding=0,
        with_header_hide=None,
    )


def _tabulated(sheet: Sheet, style: "str | TableFormat", escape: Callable[[str], str]) -> str:
    from tabulate import tabulate

    return tabulate(
        [[escape(cell) for cell in row] for row in sheet.rows],
        headers=[escape(name) for name in sheet.header],
        tablefmt=style,
        colalign=_alignment(sheet),
        disable_numparse=True,  # Otherwise "+0.500" would lose its sign, and a task named "007" its zeros.
    )


def _alignment(sheet: Sheet) -> list[str]:
    return ["left" if index < sheet.name_columns else "right" for index in range(len(sheet.header))]
