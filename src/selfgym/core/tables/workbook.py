"""Excel workbooks. Cells become the text that a CSV file would hold, with all their digits."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import Any

import polars as pl
from openpyxl import load_workbook

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES
from selfgym.core.tables.grid import CELL_END, Header, chunk_of, find_header, table_under
from selfgym.core.tables.table import CHUNK_ROWS, MAX_COLUMNS, Table


def read_workbook(data: bytes, name: str, expected: set[str]) -> Table:
    """The visible sheet whose header has the most `expected` names."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it passes over
            sheet, header = _choose(_visible_sheets(data, name), name, expected)
            return table_under(header, _chunks(sheet, header), f'{name}, sheet "{sheet.title}"', "row")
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
        yield number, [_text(cell) for cell in cells[: MAX_COLUMNS + 1]]


def _chunks(sheet: Any, header: Header) -> Iterator[pl.DataFrame]:
    rows, width = _rows(sheet), len(header.cells)
    while chunk := list(islice(rows, CHUNK_ROWS)):
        records = [CELL_END.join(cells + [""] * (width - len(cells))) for _, cells in chunk]
        yield chunk_of([number for number, _ in chunk], records)


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # all that Excel keeps, without the noise of a formula's last bit
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    # A carriage return is stored in this form.
    return "" if cell is None else str(cell).replace("_x000D_", "").replace("\r\n", "\n")
