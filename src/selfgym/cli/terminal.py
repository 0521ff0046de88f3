"""Printing safely: text from a model or a user is never interpreted as markup or as escape codes."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from selfgym.core.text import printable


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def announce_report(path: Path) -> None:
    """It goes to standard error, since standard output may hold JSON."""
    warn(f"Report: {path}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # In a pipe the table may be very wide, since cells that are folded over lines are hard to search.
    width = None if sys.stdout.isatty() else 1000
    Console(width=width).print(table)
