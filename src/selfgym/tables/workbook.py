"""Reads Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
from openpyxl import load_workbook

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES
from selfgym.tables.excel_cells import shown_text, value_text
from selfgym.tables.grid import Header, NumberedRow, find_header, first_rows, table_under
from selfgym.tables.table import MAX_COLUMNS, Table


def read_workbook(data: bytes, name: str, expected: set[str] | None) -> Table:
    """Reads the visible sheet whose header has the most `expected` names."""
    try:
        # openpyxl warns about every style and extension that it passes over.
        with warnings.catch_warnings(action="ignore"):
            sheet, header = _choose_sheet(_visible_sheets(data, name), name, expected)
            return _read_sheet(sheet, header, f'{name}, sheet "{sheet.title}"')
    except InputError:
        raise
    except Exception as error:  # A damaged file can raise anything.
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
        sheet.reset_dimensions()  # Some programs state a sheet's size wrongly, which would drop rows.
    return [sheet for sheet in sheets if sheet.sheet_state == "visible"]


def _choose_sheet(sheets: list[Any], name: str, expected: set[str] | None) -> tuple[Any, Header]:
    headers = {sheet: find_header(first_rows(_value_rows(sheet)), expected) for sheet in sheets}
    titles = [sheet.title for sheet in sheets if headers[sheet].known_names > 1]
    if len(titles) > 1:
        raise InputError(
            f'{name} has a table on the sheet "{titles[0]}" and another on "{titles[1]}". '
            "Put all rows on one sheet, or hide those that are not meant."
        )
    best = max(sheets, key=lambda sheet: (headers[sheet].known_names, bool(headers[sheet].cells)))
    return best, headers[best]


def _value_rows(sheet: Any) -> Iterator[NumberedRow]:
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [value_text(value) for value in values[: MAX_COLUMNS + 1]]


def _read_sheet(sheet: Any, header: Header, name: str) -> Table:
    value_rows: list[NumberedRow] = []
    shown_rows: list[NumberedRow] = []
    text_flags: dict[int, list[bool]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = row[: MAX_COLUMNS + 1]
        if all(cell.value is None for cell in cells):
            continue
        # A row ends at its last filled cell, so it may be shorter than the header.
        padding = [""] * (len(header.cells) - len(cells))
        value_rows.append((number, [value_text(cell.value) for cell in cells] + padding))
        shown_rows.append((number, [shown_text(cell.value, cell.number_format) for cell in cells] + padding))
        text_flags[number] = [isinstance(cell.value, str) for cell in cells] + [False] * len(padding)
    table = table_under(header, value_rows, name, "row")
    shown = table_under(header, shown_rows, name, "row").frame
    if shown.shape != table.frame.shape:  # A repeated header with formatted cells was left out of only one.
        return table
    assert table.lines is not None
    numbers = table.lines.to_list()
    is_text = {
        cell: [text_flags[n][index] for n in numbers] for index, cell in enumerate(header.cells) if cell
    }
    return replace(table, shown=shown, is_text=pl.DataFrame(is_text))
