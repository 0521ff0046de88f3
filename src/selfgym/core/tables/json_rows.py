"""JSON and JSON Lines, in the layouts that data tools write."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from selfgym.core.documents import parse_json
from selfgym.core.errors import InputError
from selfgym.core.tables.table import CHUNK_ROWS, Table, check_width
from selfgym.core.text import column_key, well_formed

_SCALARS: dict[type, type[pl.DataType]] = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}


def read_json_rows(text: str, name: str) -> Table:
    lines: list[int] = []
    if re.match(r"\s*+\{[^\n]*\}[ \t,]*+\n\s*+\{", text):
        return Table(name, _frame(_json_lines(text, name, lines), name), lines=pl.Series(lines))
    rows = _json_rows(parse_json(text, name))
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f'{name}, row {index + 1}: a row must be an object, like {{"name": "value"}}.')
    return Table(name, _frame(iter(rows), name))


def _json_lines(text: str, name: str, lines: list[int]) -> Iterator[dict[str, Any]]:
    decoder = msgspec.json.Decoder(dict[str, Any])
    for number, line in enumerate(io.BytesIO(text.encode()), 1):
        if line.isspace():
            continue
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError):  # the slower reader takes NaN, and explains the rest
            row = parse_json(line.decode().rstrip().removesuffix(","), name, number)
        if not isinstance(row, dict):
            raise InputError(f'{name}, line {number}: a row must be an object, like {{"name": "value"}}.')
        lines.append(number)
        yield row


def _json_rows(value: Any) -> list[Any]:
    """The rows of a list, of a list under some key, or of an object with a key per column."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    tables = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if not all(map(str.isdigit, parts[0])):
            return [{"id": key, **part} for key, part in value.items()]
        parts = [[part[key] for key in parts[0]] for part in parts]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return [value]


def _frame(rows: Iterator[dict[str, Any]], name: str) -> pl.DataFrame:
    spellings: dict[str, str] = {}
    chunks: list[dict[str, pl.Series]] = []
    sizes = []
    while chunk := list(islice(rows, CHUNK_ROWS)):
        columns: dict[str, list[Any]] = {}
        keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, chunk)) for key in shape)
        check_width(max(len(keys), len(spellings)), name)
        for key in keys:
            own = spellings.setdefault(column_key(key), well_formed(key))
            values = [row.get(key) for row in chunk]
            if own in columns:
                values = [new if old is None else old for old, new in zip(columns[own], values, strict=True)]
            columns[own] = values
        chunks.append({own: _series(values) for own, values in columns.items()})
        sizes.append(len(chunk))
    return pl.DataFrame({own: _joined([c.get(own) for c in chunks], sizes) for own in spellings.values()})


def _joined(parts: list[pl.Series | None], sizes: list[int]) -> pl.Series:
    whole = [pl.Series([None] * size) if p is None else p for p, size in zip(parts, sizes, strict=True)]
    kinds = {part.dtype for part in whole if part.dtype != pl.Null} or {pl.Null()}
    if len(kinds) == 1:
        return pl.concat([part.cast(*kinds) for part in whole])
    return _series([value for part in whole for value in part.to_list()])


def _series(values: list[Any]) -> pl.Series:
    """A column keeps its JSON type if it has just one. Otherwise its cells become text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pl.Series(values)
    if kinds == {list}:
        return pl.Series([value and list(map(_text, value)) for value in values], dtype=pl.List(pl.String))
    if kinds == {int, float} and all(abs(value) < 2**53 for value in values if type(value) is int):
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(kinds) == 1 and (dtype := _SCALARS.get(kinds.pop())):
        with suppress(OverflowError, TypeError, ValueError):  # a huge number, or half a surrogate pair
            return pl.Series(values, dtype=dtype)
    return pl.Series(list(map(_text, values)), dtype=pl.String)


def _text(value: object) -> str | None:
    if value is None:
        return None
    try:
        return well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    except RecursionError:
        return "…"
