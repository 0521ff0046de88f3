"""A table, whichever kind of file it came from."""

from dataclasses import dataclass, replace

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key

MAX_COLUMNS = 1_000
CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class Table:
    """Cells from CSV, TSV and Excel are trimmed strings, and null where empty."""

    name: str
    frame: pl.DataFrame
    separator: str | None = None  # None unless it is CSV or TSV
    lines: pl.Series | None = None  # where each row starts, in a file that has a row a line
    unit: str = "line"  # what those numbers count
    shown: pl.DataFrame | None = None  # a workbook's cells as their formats show them, such as rounded

    def as_shown(self) -> "Table":
        return self if self.shown is None else replace(self, frame=self.shown)

    def column(self, name: str) -> str | None:
        """The file's own spelling of a column's name."""
        if name in self.frame.columns:
            return name
        return next((own for own in self.frame.columns if column_key(own) == column_key(name)), None)

    def place(self, row_index: int) -> str:
        if self.lines is None:
            return f"{self.name}, row {row_index + 1}"
        return f"{self.name}, {self.unit} {self.lines[row_index]}"


def check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Remove those that are not needed.")
