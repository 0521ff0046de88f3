"""A table, whichever kind of file it came from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key

MAX_COLUMNS = 1_000
CHUNK_ROWS = 20_000  # Rows are handed to Polars this many at a time, since Python objects take more memory.


@dataclass(frozen=True)
class Table:
    """Cells from CSV, TSV and Excel are trimmed strings, and null where empty. Others keep their types."""

    name: str  # How errors refer to it: the file's path and, for a workbook, the sheet.
    frame: pl.DataFrame
    separator: str | None = None  # Only CSV and TSV have one.
    lines: pl.Series | None = None  # The line or sheet row at which each row starts, where that is known.
    line_word: str = "line"  # What errors call those numbers: "line" or "row".
    shown: pl.DataFrame | None = None  # A workbook's cells as their formats show them, such as rounded.
    is_text: pl.DataFrame | None = None  # Which of a workbook's cells hold text, and not a number or a date.
    # The frame has a JSON file's objects as text. This gives the rows as they were written.
    written_rows: Callable[[], Iterable[dict[str, Any]]] | None = None

    @property
    def has_only_text(self) -> bool:
        """In a CSV or a workbook, a list or an object can only be written as text."""
        return self.separator is not None or self.is_text is not None

    def rows(self) -> Iterable[dict[str, Any]]:
        """The rows with their own keys and types."""
        return self.written_rows() if self.written_rows else self.frame.iter_rows(named=True)

    def as_shown(self) -> "Table":
        return self if self.shown is None else replace(self, frame=self.shown)

    def column(self, name: str) -> str | None:
        """The file's own spelling of a column's name, or None if it has no such column."""
        if name in self.frame.columns:
            return name
        return next((column for column in self.frame.columns if column_key(column) == column_key(name)), None)

    def position(self, row_index: int) -> str:
        """Where a row is in its file, such as "line 7"."""
        if self.lines is None:
            return f"row {row_index + 1}"
        return f"{self.line_word} {self.lines[row_index]}"

    def place(self, row_index: int) -> str:
        """The file and the position of a row, with which an error about that row begins."""
        return f"{self.name}, {self.position(row_index)}"


def check_width(column_count: int, name: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Remove those that are not needed.")
