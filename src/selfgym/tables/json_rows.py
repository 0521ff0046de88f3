"""Reads JSON and JSON Lines, in the layouts that data tools write."""

import io
import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from selfgym.core.documents import parse_json
from selfgym.core.errors import InputError
from selfgym.core.text import column_key, well_formed
from selfgym.tables.table import CHUNK_ROWS, Table, check_width

_FIRST_LINE = re.compile(r"\s*+([^\n]*+)\s*+")
_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}
_FLOAT_PRECISION_LIMIT = 2**53  # From here on, a float cannot hold every whole number.
_NOT_AN_OBJECT = 'a row must be an object, like {"name": "value"}.'


def read_json_lines(text: str, name: str, keys: Collection[str]) -> Table:
    """Each line is a row. A file whose first line is none may still be one whole document."""
    if not _is_object(_first_line(text)[1], name):
        with suppress(InputError):
            return _read_document(text, name, keys)
    return _read_lines(text, name)


def read_json_document(text: str, name: str, keys: Collection[str]) -> Table:
    """Some published JSON Lines end in .json. Unlike a document, they go on after a whole first row."""
    first = _first_line(text)
    if first.end() < len(text) and _is_object(first[1], name):
        return _read_lines(text, name)
    return _read_document(text, name, keys)


def _read_lines(text: str, name: str) -> Table:
    line_numbers: list[int] = []
    frame = _to_frame(_json_lines(text, name, line_numbers), name)
    return Table(name, frame, lines=pl.Series(line_numbers), written_rows=lambda: _json_lines(text, name, []))


def _read_document(text: str, name: str, keys: Collection[str]) -> Table:
    return table_of_rows(_rows_of_document(parse_json(text, name), keys), name)


def _first_line(text: str) -> re.Match[str]:
    """The match ends where the next line that is not blank begins."""
    found = _FIRST_LINE.match(text)
    assert found is not None
    return found


def _is_object(line: str, name: str) -> bool:
    try:
        return isinstance(parse_json(line.rstrip().removesuffix(","), name), dict)
    except InputError:
        return False


def table_of_rows(rows: list[Any], name: str) -> Table:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"{name}, row {number}: {_NOT_AN_OBJECT}")
    return Table(name, _to_frame(iter(rows), name), written_rows=lambda: rows)


def _json_lines(text: str, name: str, line_numbers: list[int]) -> Iterator[dict[str, Any]]:
    """Yields each row, and appends its line's number to `line_numbers`."""
    decoder = msgspec.json.Decoder(dict[str, Any])
    for number, line in enumerate(io.BytesIO(text.encode()), 1):
        if line.isspace():
            continue
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError):
            # The json module is slower, but it accepts NaN and gives the column of a mistake.
            row = parse_json(line.decode().rstrip().removesuffix(","), name, number)
        if not isinstance(row, dict):
            raise InputError(f"{name}, line {number}: {_NOT_AN_OBJECT}")
        line_numbers.append(number)
        yield row


def _rows_of_document(document: Any, keys: Collection[str]) -> list[Any]:
    """The `keys` are those that a row is expected to have."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return [document]
    # {"question": "…", "answer": "…", "examples": [{…}]} is one row, whatever lists it holds.
    own = {column_key(key) for key, value in document.items() if isinstance(value, str | int | float)}
    if len(own.intersection(keys) - {"id"}) > 1:
        return [document]
    values = list(document.values())
    # {"name": "mine", "rows": [{…}, {…}]}
    row_lists = [
        value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(row_lists) == 1:
        return row_lists[0]
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        # {"q1": {"question": …}, "q2": {"question": …}}
        if not all(key.isdigit() for key in values[0]):
            return [{"id": key, **row} for key, row in document.items()]
        # {"question": {"0": …, "1": …}, "answer": {"0": …, "1": …}}, as pandas writes it
        values = [[column[key] for key in values[0]] for column in values]
    # {"question": […], "answer": […]}
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [document]


def _to_frame(rows: Iterator[dict[str, Any]], name: str) -> pl.DataFrame:
    """Keys that differ only as "Answer" and "answer" do share a column, which takes the first spelling."""
    spellings: dict[str, str] = {}
    chunks = []
    while chunk := list(islice(rows, CHUNK_ROWS)):
        keys = dict.fromkeys(key for row in chunk for key in row)
        check_width(max(len(keys), len(spellings)), name)
        columns: dict[str, list[Any]] = {}
        for key in keys:
            column = spellings.setdefault(column_key(key), well_formed(key))
            cells = [row.get(key) for row in chunk]
            if column in columns:
                cells = [new if old is None else old for old, new in zip(columns[column], cells, strict=True)]
            columns[column] = cells
        chunks.append((len(chunk), {column: to_series(cells) for column, cells in columns.items()}))
    joined = {}
    for column in spellings.values():
        parts = [series[column] if column in series else pl.Series([None] * size) for size, series in chunks]
        joined[column] = _join(parts)
    return pl.DataFrame(joined)


def _join(parts: list[pl.Series]) -> pl.Series:
    dtypes = {part.dtype for part in parts if part.dtype != pl.Null}
    if len(dtypes) == 1:
        dtype = dtypes.pop()
        return pl.concat([part.cast(dtype) for part in parts])
    return to_series([cell for part in parts for cell in part.to_list()])


def to_series(cells: list[Any]) -> pl.Series:
    """A column keeps its JSON type if it has just one. Otherwise its cells become text."""
    types = set(map(type, cells)) - {type(None)}
    if not types:
        return pl.Series(cells)
    if types == {list}:
        lists = [None if cell is None else [_to_text(item) for item in cell] for cell in cells]
        return pl.Series(lists, dtype=pl.List(pl.String))
    if types == {int, float} and all(
        abs(cell) < _FLOAT_PRECISION_LIMIT for cell in cells if type(cell) is int
    ):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if len(types) == 1 and types <= _DTYPES.keys():
        # Polars refuses a huge whole number and half a surrogate pair.
        with suppress(OverflowError, TypeError, ValueError):
            return pl.Series(cells, dtype=_DTYPES[types.pop()])
    return pl.Series([_to_text(cell) for cell in cells], dtype=pl.String)


def _to_text(cell: object) -> str | None:
    # NaN is how data frames write an empty cell.
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    try:
        return well_formed(
            cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)
        )
    except RecursionError:
        return "…"
