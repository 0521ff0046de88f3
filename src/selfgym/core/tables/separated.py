"""CSV and TSV, whatever their separator, and whatever stands above the header."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES
from selfgym.core.tables.grid import CELL_END, chunk_of, find_header, table_under
from selfgym.core.tables.table import CHUNK_ROWS, Table

_SEPARATORS = ",\t;|"
_HEAD_BYTES = 1_000_000
_SEPARATOR_LINE = re.compile(r'\n*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_separated(text: str, name: str, expected: set[str]) -> Table:
    separators = _SEPARATORS
    if stated := _SEPARATOR_LINE.match(text):
        separators = stated[1] if stated[1] not in '"\n ' else separators
        text = "\n" * stated[0].count("\n") + text[stated.end() :]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    headers = {separator: find_header(_head(text, separator), expected) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator].fit)
    try:
        table = table_under(headers[separator], _records(text, separator, '"' in text, name), name, "line")
    except InputError:
        if separator != "\t":
            raise
        # Many programs write TSV with no quoting at all, so that a quote is an ordinary character.
        table = table_under(headers[separator], _records(text, separator, False, name), name, "line")
    return replace(table, separator=separator)


def _head(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text[:_HEAD_BYTES]), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _records(text: str, separator: str, quoted: bool, name: str) -> Iterator[pl.DataFrame]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    while True:
        if quoted:
            starts, records = [], []
            try:
                for cells in islice(reader, CHUNK_ROWS):
                    starts.append(line)
                    records.append(CELL_END.join(cells))
                    line = reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f"{name}, line {line}: a quoted cell does not end with its closing quote. "
                    'Close it, and double each quote inside it ("").'
                ) from None
        else:
            records = [record.replace(separator, CELL_END) for record in islice(lines, CHUNK_ROWS)]
            starts = list(range(line, line := line + len(records)))
        yield chunk_of(starts, records)
        if len(records) < CHUNK_ROWS:
            return
