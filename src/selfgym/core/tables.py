"""Reading a table from CSV, TSV, JSON, JSON Lines or Parquet, as people really save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES, decode_text, parse_json, read_bytes
from selfgym.core.text import column_key as column_key
from selfgym.core.text import well_formed

MAX_COLUMNS = 1_000
_SEPARATORS = ",\t;|"
_HEAD_ROWS = 60
_HEAD_BYTES = 1_000_000
_CHUNK_ROWS = 20_000
_CELL_END = "\0"  # no decoded text holds one
_SEPARATOR_LINE = re.compile(r'\n*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_PACKED = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save the sheet as CSV (UTF-8), or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save the sheet as CSV (UTF-8)",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"version https://git-lfs": "only a Git LFS pointer. Fetch the real file with: git lfs pull",
}
_SCALARS: dict[type, type[pl.DataType]] = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}


@dataclass(frozen=True)
class Table:
    """Cells from CSV and TSV are trimmed strings, and null where empty."""

    name: str
    frame: pl.DataFrame
    separator: str | None = None  # None unless it is CSV or TSV
    lines: pl.Series | None = None  # where each row starts, in a file that has a row a line

    def column(self, name: str) -> str | None:
        """The file's own spelling of a column's name."""
        if name in self.frame.columns:
            return name
        return next((own for own in self.frame.columns if column_key(own) == column_key(name)), None)

    def place(self, row_index: int) -> str:
        if self.lines is None:
            return f"{self.name}, row {row_index + 1}"
        return f"{self.name}, line {self.lines[row_index]}"


def read_table(path: Path, expected: Collection[str] = ()) -> Table:
    """The format is told from the content. `expected` column names help to find the header."""
    name, data = str(path), read_bytes(path)
    for mark, kind in _PACKED.items():
        if data.startswith(mark):
            raise InputError(f"{name} is {kind}.")
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _read_parquet(data, name)
    text = decode_text(data, name)
    del data
    if not text or text.isspace():
        raise InputError(f"{name} is empty. It needs column names and at least one row.")
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+(\[\s*+)?\{\s*+"', text):
        return _read_json(text, name)
    return _read_separated(text, name, {column_key(column) for column in expected})


def _read_parquet(data: bytes, name: str) -> Table:
    try:
        return Table(name, pl.read_parquet(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        problem = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} is not a whole Parquet file ({problem}). Copy or save it again.") from None


def _check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Remove those that are not needed.")


def _read_separated(text: str, name: str, expected: set[str]) -> Table:
    separators = _SEPARATORS
    if stated := _SEPARATOR_LINE.match(text):
        separators = stated[1] if stated[1] not in '"\n ' else separators
        text = "\n" * stated[0].count("\n") + text[stated.end() :]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    head = text[:_HEAD_BYTES]
    _, separator, start, header = max(
        (_find_header(head, separator, expected) for separator in separators), key=lambda found: found[0]
    )
    if not header:
        raise InputError(f"{name} has no header. Put the column names in its first row.")
    header = header[: max(index for index, cell in enumerate(header) if cell) + 1]
    _check_width(len(header), name)
    names = [cell or f"column_{index + 1}" for index, cell in enumerate(header)]
    if repeated := [key for key, count in Counter(map(column_key, names)).items() if count > 1]:
        raise InputError(f'{name}, line {start}: two columns are named "{repeated[0]:.80}". Rename one.')
    try:
        frame, lines = _cells(_records(text, separator, '"' in text, name), start, names, header, name)
    except InputError:
        if separator != "\t":
            raise
        # Many programs write TSV with no quoting at all, so that a quote is an ordinary character.
        frame, lines = _cells(_records(text, separator, False, name), start, names, header, name)
    unnamed = [own for own, cell in zip(names, header, strict=True) if not cell]
    return Table(name, frame.drop(own for own in unnamed if frame[own].is_null().all()), separator, lines)


def _find_header(
    head: str, separator: str, expected: set[str]
) -> tuple[tuple[float, ...], str, int, list[str]]:
    """How well a separator fits, and the line and cells of the header under it."""
    rows: list[tuple[int, list[str]]] = []
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(trimmed := [cell.strip() for cell in cells]):
            rows.append((line, trimmed))
        line = reader.line_num + 1
        if len(rows) == _HEAD_ROWS:
            break
    if not rows:
        return (-1,), separator, 1, []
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
    fit = (hits[chosen], len(rows[chosen][1]) > 1, widths[width] / len(rows), width)
    return fit, separator, *rows[chosen]


def _records(text: str, separator: str, quoted: bool, name: str) -> Iterator[pl.DataFrame]:
    """Chunks of rows: the line that each starts on, and its cells joined by `_CELL_END`."""
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    while True:
        if quoted:
            starts, records = [], []
            try:
                for cells in islice(reader, _CHUNK_ROWS):
                    starts.append(line)
                    records.append(_CELL_END.join(cells))
                    line = reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f"{name}, line {line}: a quoted cell does not end with its closing quote. "
                    'Close it, and double each quote inside it ("").'
                ) from None
        else:
            records = [record.replace(separator, _CELL_END) for record in islice(lines, _CHUNK_ROWS)]
            starts = list(range(line, line := line + len(records)))
        yield pl.DataFrame({"line": starts, "record": records}, {"line": pl.Int64, "record": pl.String})
        if len(records) < _CHUNK_ROWS:
            return


def _cells(
    chunks: Iterable[pl.DataFrame], start: int, names: list[str], header: list[str], name: str
) -> tuple[pl.DataFrame, pl.Series]:
    frames, lines, width, record = [], [], len(names), pl.col("record")
    for chunk in chunks:
        rows = chunk.filter(pl.col("line") > start, record.str.contains(r"[^\s\x00]"))
        counts = rows["record"].str.count_matches(_CELL_END, literal=True) + 1
        if (uneven := rows.filter(counts != width)).height:
            _check_uneven(uneven, width, name)
        cells = rows["record"].str.split_exact(_CELL_END, width - 1).struct.unnest()
        cells = cells.select(pl.all().str.strip_chars())
        repeats_header = pl.all_horizontal(pl.nth(index) == cell for index, cell in enumerate(header))
        keep = ~cells.select(repeats_header).to_series()
        frames.append(cells.filter(keep).select(pl.all().replace("", None)))
        lines.append(rows["line"].filter(keep))
    frame = pl.concat(frames)
    frame.columns = names
    return frame, pl.concat(lines)


def _check_uneven(rows: pl.DataFrame, width: int, name: str) -> None:
    """Only empty cells may lie past the header's last name."""
    for line, record in rows.iter_rows():
        cells = record.split(_CELL_END)
        if len(cells) < width:
            fix = "Add the missing ones, or remove the line"
        elif "".join(cells[width:]).strip():
            fix = "Put quotes around a cell that holds the separator, or name every column"
        else:
            continue
        count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
        raise InputError(f"{name}, line {line}: this row has {count} and the header has {width}. {fix}.")


def _read_json(text: str, name: str) -> Table:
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
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        columns: dict[str, list[Any]] = {}
        keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, chunk)) for key in shape)
        _check_width(max(len(keys), len(spellings)), name)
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
