"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl
from openpyxl import load_workbook

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES
from selfgym.core.tables.excel_cells import shown_text, value_text
from selfgym.core.tables.grid import CELL_END, Header, chunk_of, find_header, table_under
from selfgym.core.tables.table import CHUNK_ROWS, MAX_COLUMNS, Table


def read_workbook(data: bytes, name: str, expected: set[str]) -> Table:
    """The visible sheet whose header has the most `expected` names."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it passes over
            sheet, header = _choose(_visible_sheets(data, name), name, expected)
            values, shown = (
                table_under(header, chunks, f'{name}, sheet "{sheet.title}"', "row")
                for chunks in _chunks(sheet, len(header.cells))
            )
            return replace(values, shown=shown.frame) if shown.frame.shape == values.frame.shape else values
    except InputError:
        raise
    except Exception as error:  # a damaged file can raise anything
        raise InputError(
            f"{name} is not a whole Excel workbook ({type(error).__name__}: {error!s:.100}). "
            "Save it again as .xlsx or CSV."
        ) from None


def _visible_sheets(data: bytes, name: str) -> list[Any]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{name} is a zip archive or another kind of workbook. Give an .xlsx or a CSV.")
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{name} unpacks to more than {MAX_FILE_BYTES:,} bytes. Use a smaller file.")
    sheets: list[Any] = load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
    return [sheet for sheet in sheets if sheet.sheet_state == "visible"]


def _choose(sheets: list[Any], name: str, expected: set[str]) -> tuple[Any, Header]:
    headers = [(sheet, find_header(_rows(sheet), expected)) for sheet in sheets]
    if len(alike := [sheet.title for sheet, header in headers if header.fit[0] > 1]) > 1:
        raise InputError(
            f'{name} has a table on the sheet "{alike[0]}" and another on "{alike[1]}". '
            "Put all rows on one sheet, or hide those that are not meant."
        )
    return max(headers, key=lambda pair: pair[1].fit[0])


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, list(map(value_text, cells[: MAX_COLUMNS + 1]))


def _chunks(sheet: Any, width: int) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """The rows twice: by value, and as shown."""
    rows, values, shown = enumerate(sheet.iter_rows(), 1), [], []

    def record(texts: list[str]) -> str:
        return CELL_END.join(texts + [""] * (width - len(texts)))

    while chunk := [(number, cells[: MAX_COLUMNS + 1]) for number, cells in islice(rows, CHUNK_ROWS)]:
        numbers, cells = zip(*chunk, strict=True)
        values.append(chunk_of(numbers, [record([value_text(c.value) for c in row]) for row in cells]))
        shown.append(
            chunk_of(numbers, [record([shown_text(c.value, c.number_format) for c in row]) for row in cells])
        )
    return values, shown
