"""Reads CSV and TSV, whatever their separator and whatever stands above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from selfgym.core.documents import refuse_code_fence
from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES
from selfgym.tables.grid import NumberedRow, find_header, first_rows, table_under
from selfgym.tables.table import Table

_SEPARATORS = ",\t;|"
_SAMPLE_CHARACTERS = 1_000_000
# Excel takes a first line such as "sep=;" to name the separator.
_SEPARATOR_LINE = re.compile(r'\n*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_separated(text: str, name: str, expected: set[str] | None) -> Table:
    separators = _SEPARATORS
    if stated := _SEPARATOR_LINE.match(text):
        if stated[1] not in '" ':
            separators = stated[1]
        # The line is emptied and not removed, so that errors still give the right line numbers.
        text = "\n" * stated[0].count("\n") + text[stated.end() :]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    sample = text[:_SAMPLE_CHARACTERS]
    samples = {
        separator: first_rows(_rows(sample, separator, name, strict=False)) for separator in separators
    }
    separator = max(separators, key=lambda candidate: _fit(samples[candidate], expected))
    header = find_header(samples[separator], expected)
    try:
        table = table_under(header, _rows(text, separator, name), name, "line")
    except InputError:
        refuse_code_fence(text, name)
        if separator != "\t":
            raise
        # Many programs write TSV with no quoting at all, so that a quote is an ordinary character.
        table = table_under(header, _rows(text, separator, name, quoted=False), name, "line")
    return replace(table, separator=separator)


def _fit(rows: list[NumberedRow], expected: set[str] | None) -> tuple[float, ...]:
    """Ranks a separator by the header that it gives, and then by how even its rows are.

    `csv.Sniffer` does not know the column names, and is misled by titles, decimal commas and prose.
    """
    if not rows:
        return (-1,)
    header = find_header(rows, expected)
    header_is_split = len(dict(rows).get(header.line, header.cells)) > 1
    row_counts = Counter(len(cells) for _, cells in rows)
    usual_width = max(row_counts, key=lambda width: (width > 1, row_counts[width], width))
    return header.known_names, header_is_split, row_counts[usual_width] / len(rows), usual_width


def _rows(
    text: str, separator: str, name: str, *, strict: bool = True, quoted: bool = True
) -> Iterator[NumberedRow]:
    # StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a quoted cell does not end with its closing quote. "
            'Close it, and double each quote inside it ("").'
        ) from None
