"""From rows of text cells to a table: finding the header, and leaving out what is not data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.tables.table import MAX_COLUMNS, Table, check_width
from selfgym.core.text import column_key, counted

CELL_END = "\0"  # no decoded text holds one
_HEAD_ROWS = 60


class Header(NamedTuple):
    line: int
    cells: list[str]  # empty if there is no header
    fit: tuple[float, ...]  # the higher the likelier; first, how many expected names it has


def find_header(numbered: Iterable[tuple[int, Sequence[str]]], expected: set[str]) -> Header:
    trimmed = ((line, [cell.strip() for cell in cells]) for line, cells in numbered)
    rows = list(islice((row for row in trimmed if any(row[1])), _HEAD_ROWS))
    if not rows:
        return Header(1, [], (-1,))
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda size: (size > 1, widths[size], size))
    hits = [len(expected.intersection(map(column_key, cells[:MAX_COLUMNS]))) for _, cells in rows]
    if max(hits) > 1:
        chosen = hits.index(max(hits))
    else:
        # A title fills a cell or two, even where a spreadsheet pads it to the table's width.
        filled = [sum(map(bool, cells)) for _, cells in rows]
        usual = sorted(filled)[len(filled) // 2]
        chosen = next(index for index, count in enumerate(filled) if count > usual / 2)
    line, cells = rows[chosen]
    fit = (hits[chosen], len(cells) > 1, widths[width] / len(rows), width)
    return Header(line, cells[: max(index for index, cell in enumerate(cells) if cell) + 1], fit)


def chunk_of(lines: Sequence[int], records: Sequence[str]) -> pl.DataFrame:
    """Some rows: where each starts, and its cells joined by CELL_END."""
    return pl.DataFrame({"line": lines, "record": records}, {"line": pl.Int64, "record": pl.String})


def table_under(header: Header, chunks: Iterable[pl.DataFrame], name: str, unit: str) -> Table:
    """Errors count in the `unit`, which is "line" or "row"."""
    if not header.cells:
        raise InputError(f"{name} has no header. Put the column names in its first row.")
    check_width(width := len(header.cells), name)
    names = [cell or f"column_{index + 1}" for index, cell in enumerate(header.cells)]
    if repeated := [key for key, count in Counter(map(column_key, names)).items() if count > 1]:
        raise InputError(
            f'{name}, {unit} {header.line}: two columns are named "{repeated[0]:.80}". Rename one.'
        )
    repeats_header = pl.all_horizontal(pl.nth(index) == cell for index, cell in enumerate(header.cells))
    frames, lines = [], []
    for chunk in chunks:
        rows = chunk.filter(pl.col("line") > header.line, pl.col("record").str.contains(r"[^\s\x00]"))
        counts = rows["record"].str.count_matches(CELL_END, literal=True) + 1
        _check_uneven(rows.filter(counts != width), width, f"{name}, {unit}")
        cells = rows["record"].str.split_exact(CELL_END, width - 1).struct.unnest()
        cells = cells.select(pl.all().str.strip_chars())
        keep = ~cells.select(repeats_header).to_series()
        frames.append(cells.filter(keep).select(pl.all().replace("", None)))
        lines.append(rows["line"].filter(keep))
    frame = pl.concat(frames)
    frame.columns = names
    unnamed = [own for own, cell in zip(names, header.cells, strict=True) if not cell]
    frame = frame.drop(own for own in unnamed if frame[own].is_null().all())
    return Table(name, frame, lines=pl.concat(lines), unit=unit)


def _check_uneven(rows: pl.DataFrame, width: int, place: str) -> None:
    """Only empty cells may lie past the header's last name."""
    for line, record in rows.iter_rows():
        cells = record.split(CELL_END)
        if len(cells) < width:
            fix = "Add the missing ones, or remove the line"
        elif "".join(cells[width:]).strip():
            fix = "Name every column, or put quotes around a cell that holds the separator"
        else:
            continue
        count = counted(len(cells), "cell")
        raise InputError(f"{place} {line}: this row has {count} and the header has {width}. {fix}.")
