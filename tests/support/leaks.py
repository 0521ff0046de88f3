"""Searching all that selfgym has written for secrets, also where it is compressed or encoded."""

import base64
import binascii
import io
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

import polars as pl


def files_holding(folder, secrets):
    """Each file in the folder that holds one of the secrets, with that secret."""
    found = set()
    for path in Path(folder).rglob("*"):
        if path.is_file():
            parts = [str(path).encode(), *contents(path)]
            found |= {(path.name, secret) for secret in secrets for part in parts if secret.encode() in part}
    return sorted(found)


def contents(path):
    data = path.read_bytes()
    yield from _unpacked(data)
    if data.startswith(b"SQLite format 3"):
        for cell in _cells(path):
            yield from _unpacked(cell)
    elif data.startswith(b"PAR1"):
        yield repr(pl.read_parquet(path).rows()).encode()
    elif data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())


def _cells(path):
    """It reads a copy, so that the database and its log stay as they are."""
    with tempfile.TemporaryDirectory() as folder:
        for part in path.parent.glob(f"{path.name}*"):
            shutil.copy(part, folder)
        with closing(sqlite3.connect(Path(folder, path.name))) as database:
            database.text_factory = bytes
            for (table,) in database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                for row in database.execute(f"SELECT * FROM {table.decode()}"):
                    yield from (cell for cell in row if isinstance(cell, bytes))


def _unpacked(data):
    """The data, each zlib stream within it, as in a freed page of a database, and each run of Base64."""
    yield data
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data):
        with suppress(zlib.error):
            yield from _unpacked(zlib.decompressobj().decompress(memoryview(data)[start.start() :]))
    for encoded in re.findall(rb"[A-Za-z0-9+/]{24,}={0,2}", data):
        with suppress(binascii.Error):
            yield from _unpacked(base64.b64decode(encoded))
