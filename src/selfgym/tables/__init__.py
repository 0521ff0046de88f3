"""Reads a table from CSV, TSV, Excel, JSON, JSON Lines or Parquet, as people really save them."""

import gzip
import io
import re
import zlib
from collections.abc import Collection
from pathlib import Path

import polars as pl

from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES, read_bytes
from selfgym.core.text import column_key
from selfgym.tables.json_rows import read_json_document, read_json_lines
from selfgym.tables.separated import read_separated
from selfgym.tables.table import Table

__all__ = ["Table", "read_table"]

# Files that are mistaken for tables, by their first bytes.
_UNREADABLE_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected workbook. Save it as a plain .xlsx, or as CSV",
    b"version https://git-lfs": "only a Git LFS pointer. Fetch the real file with: git lfs pull",
}
_JSON_START = re.compile(r'\s*+(\[\s*+)?\{\s*+"')


def read_table(path: Path, expected: Collection[str] = (), has_header: bool = True) -> Table:
    """The extension tells JSON from JSON Lines, and the content tells the rest.

    The `expected` column names help to find the header. Without one, the columns are named 1, 2, 3 and so on.
    """
    name = str(path)
    data = read_bytes(path)
    if data.startswith(b"\x1f\x8b"):
        data, path = _unpacked(data, name), path.with_suffix("")
    for start, description in _UNREADABLE_FILES.items():
        if data.startswith(start):
            raise InputError(f"{name} is {description}.")
    keys = {column_key(column) for column in expected} if has_header else None
    if data.startswith(b"PK\x03\x04"):  # A workbook is a zip archive.
        from selfgym.tables.workbook import read_workbook

        return read_workbook(data, name, keys)
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _read_parquet(data, name)
    text = decode_text(data, name)
    del data  # A large file should not be held twice.
    if not text or text.isspace():
        raise InputError(f"{name} is empty. It needs column names and at least one row.")
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return read_json_lines(text, name, keys or ())
    if path.suffix.lower() == ".json" or _JSON_START.match(text):
        return read_json_document(text, name, keys or ())
    return read_separated(text, name, keys)


def _unpacked(data: bytes, name: str) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole compressed file ({error}). Download it again.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name} unpacks to more than {MAX_FILE_BYTES:,} bytes. Use a smaller file.")
    return data


def _read_parquet(data: bytes, name: str) -> Table:
    try:
        return Table(name, pl.read_parquet(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        problem = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} is not a whole Parquet file ({problem}). Copy or save it again.") from None
