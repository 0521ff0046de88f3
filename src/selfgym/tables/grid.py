"""Turns rows of text cells into a table, by finding the header and leaving out the rows that hold no data."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import median_high
from typing import NamedTuple

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key, counted
from selfgym.tables.table import CHUNK_ROWS, MAX_COLUMNS, Table, check_width

NumberedRow = tuple[int, list[str]]  # The line or sheet row at which a row starts, and its cells.

_HEADER_SEARCH_ROWS = 60


class Header(NamedTuple):
    line: int
    cells: list[str]
    known_names: int  # How many of the expected column names it has.


def first_rows(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """The rows among which the header is looked for: the first that are not blank, with trimmed cells."""
    trimmed = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return list(islice(((line, cells) for line, cells in trimmed if any(cells)), _HEADER_SEARCH_ROWS))


def find_header(rows: list[NumberedRow], expected: set[str] | None) -> Header:
    """The row with the most expected names, or else the first that is not a title.

    If `expected` is None, the table has no header, and one is made up of numbers.
    """
    if not rows:
        return Header(line=1, cells=[], known_names=0)
    if expected is None:
        width = max(len(cells) for _, cells in rows)
        return Header(line=0, cells=[str(number + 1) for number in range(width)], known_names=0)
    known_names = [len(expected.intersection(map(column_key, cells[:MAX_COLUMNS]))) for _, cells in rows]
    if max(known_names) > 1:
        index = known_names.index(max(known_names))
    else:
        # A title fills only a cell or two, even where a spreadsheet pads it to the table's width.
        filled = [len(cells) - cells.count("") for _, cells in rows]
        index = next(index for index, count in enumerate(filled) if count > median_high(filled) / 2)
    line, cells = rows[index]
    last_named = max(index for index, cell in enumerate(cells) if cell)
    return Header(line, cells[: last_named + 1], known_names[index])


def table_under(header: Header, rows: Iterable[NumberedRow], name: str, line_word: str) -> Table:
    """The rows below the header, without blank rows, repeats of the header and empty unnamed columns."""
    columns = _column_names(header, name, line_word)
    even_rows = _even_rows(header, rows, f"{name}, {line_word}")
    frames = [pl.DataFrame(schema=dict.fromkeys(columns, pl.String))]
    kept_lines = [pl.Series(dtype=pl.Int64)]
    while True:
        lines, cells = _next_chunk(even_rows, columns)
        if not len(lines):
            break
        is_data = ~_blank_or_header(cells, header)
        frames.append(cells.filter(is_data).select(pl.all().replace("", None)))
        kept_lines.append(lines.filter(is_data))
    frame = pl.concat(frames)
    unnamed = [column for column, cell in zip(columns, header.cells, strict=True) if not cell]
    frame = frame.drop(column for column in unnamed if frame[column].is_null().all())
    return Table(name, frame, lines=pl.concat(kept_lines), line_word=line_word)


def _column_names(header: Header, name: str, line_word: str) -> list[str]:
    if not header.cells:
        raise InputError(f"{name} has no header. Put the column names in its first row.")
    check_width(len(header.cells), name)
    columns = [cell or f"column_{number}" for number, cell in enumerate(header.cells, 1)]
    for key, count in Counter(map(column_key, columns)).items():
        if count > 1:
            place = f"{name}, {line_word} {header.line}"
            raise InputError(f'{place}: two columns are named "{key:.80}". Rename one.')
    return columns


def _even_rows(header: Header, rows: Iterable[NumberedRow], place: str) -> Iterator[NumberedRow]:
    """The rows below the header, each with as many cells as the header."""
    width = len(header.cells)
    for line, cells in rows:
        if line <= header.line:
            continue
        if len(cells) == width:
            yield line, cells
        elif "".join(cells).strip():
            _check_uneven_row(cells, width, f"{place} {line}")
            yield line, cells[:width]


def _next_chunk(rows: Iterator[NumberedRow], columns: list[str]) -> tuple[pl.Series, pl.DataFrame]:
    """The line numbers and the trimmed cells of the next rows."""
    lines = []
    all_cells = []  # Polars takes one flat list several times faster than a list for each row.
    for line, cells in islice(rows, CHUNK_ROWS):
        lines.append(line)
        all_cells += cells
    trimmed = pl.Series(all_cells, dtype=pl.String).str.strip_chars()
    by_column = {column: trimmed.gather_every(len(columns), index) for index, column in enumerate(columns)}
    return pl.Series(lines, dtype=pl.Int64), pl.DataFrame(by_column)


def _blank_or_header(cells: pl.DataFrame, header: Header) -> pl.Series:
    """Which rows are blank or repeat the header, as happens in files that were joined end to end."""
    is_blank = pl.all_horizontal(pl.all() == "")
    is_header = pl.all_horizontal(pl.nth(index) == cell for index, cell in enumerate(header.cells))
    return cells.select(is_blank | is_header if header.line else is_blank).to_series()


def _check_uneven_row(cells: list[str], width: int, place: str) -> None:
    """A row may be longer than the header only by empty cells."""
    if len(cells) < width:
        fix = "Add the missing ones, or remove the line"
    elif "".join(cells[width:]).strip():
        fix = "Name every column, or put quotes around a cell that holds the separator"
    else:
        return
    raise InputError(
        f"{place}: this row has {counted(len(cells), 'cell')} and the header has {width}. {fix}."
    )
