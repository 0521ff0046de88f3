"""Opening a run folder's database, and turning SQLite's failures into ours."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError, RunStopped, SelfgymError
from selfgym.store.migrations import migrate, present
from selfgym.store.schema import DATABASE, FORMAT_VERSION, SCHEMA


def is_run_folder(folder: Path) -> bool:
    return os.path.isfile(folder / DATABASE)  # Unlike Path.is_file, this accepts a name that is too long.


def no_results(folder: Path) -> InputError:
    return InputError(f"{folder} holds no results yet. Run the experiment first.")


def has_log(folder: Path) -> bool:
    """Whether SQLite's write-ahead log lies beside the database, and may hold the latest commits."""
    log = folder / f"{DATABASE}-wal"
    return log.exists() and log.stat().st_size > 0


class Database:
    """Each statement commits by itself, unless it is inside `transaction`."""

    def __init__(self, folder: Path, *, write: bool) -> None:
        self.folder = folder
        self._path = folder / DATABASE
        try:
            self._connection = self._connect_to_write() if write else self._connect_to_read()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _connect_to_write(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, timeout=60)
        try:
            version = self._format_version(connection)
            # A commit survives a kill at once, and a power cut after the next checkpoint.
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000;"
            )
            if version == 0:
                connection.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
            elif version < FORMAT_VERSION:
                migrate(connection, version)
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect_to_read(self) -> sqlite3.Connection:
        if not is_run_folder(self.folder):
            raise InputError(
                f"{self.folder} is not a run folder: it has no {DATABASE}. Give the --out of a run."
            )
        try:
            return self._read_only("mode=ro")
        except sqlite3.OperationalError:
            # SQLite cannot make its side files in a folder that is not writable. With no log, none is needed.
            if has_log(self.folder):
                raise
            return self._read_only("immutable=1")

    def _read_only(self, how: str) -> sqlite3.Connection:
        uri = f"{self._path.resolve().as_uri()}?{how}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=60)
        try:
            connection.execute("PRAGMA temp_store = MEMORY")
            # One transaction gives one consistent view of a run that may still be going.
            connection.execute("BEGIN")
            version = self._format_version(connection)
            if version == 0:
                raise no_results(self.folder)
            if version < FORMAT_VERSION:
                present(connection, version)
        except BaseException:
            connection.close()
            raise
        return connection

    def _format_version(self, connection: sqlite3.Connection) -> int:
        """Returns 0 for a database that is still empty."""
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has format {version}, and this selfgym reads up to {FORMAT_VERSION}. "
                "Upgrade selfgym."
            )
        if version == 0 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise InputError(f"{self._path} was not written by selfgym. Choose another folder.")
        return int(version)

    def _explain(self, error: sqlite3.Error) -> SelfgymError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return RunStopped(f"{self._path}: {error}. If the disk is full, free some space.")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return InputError(f"{self._path} is damaged ({error}). Restore the whole folder from a copy.")
        return InputError(f"{self._path} cannot be used: {error}.")

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def one(self, sql: str, values: Sequence[object] = ()) -> Any:
        """The first row, or None."""
        try:
            return self._connection.execute(sql, values).fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def rows(self, sql: str, values: Sequence[object] = ()) -> Iterator[Any]:
        for chunk in self.chunks(sql, values, 256):
            yield from chunk

    def chunks(self, sql: str, values: Sequence[object] = (), size: int = 2_000) -> Iterator[list[Any]]:
        cursor = self.execute(sql, values)
        try:
            while chunk := cursor.fetchmany(size):
                yield chunk
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def insert(self, sql: str, values: Sequence[object]) -> int:
        return self.execute(sql, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Nothing may be awaited inside it."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise

    def get_meta(self, condition: int, key: str, default: Any = None) -> Any:
        row = self.one("SELECT value FROM meta WHERE condition = ? AND key = ?", (condition, key))
        return default if row is None else json.loads(row[0])

    def set_meta(self, condition: int, key: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?, ?)", (condition, key, json.dumps(value)))

    def keep_migration(self) -> None:
        """Until this is called, closing the database leaves a folder of an earlier format as it was."""
        if self._connection.in_transaction:
            self.execute("UPDATE meta SET value = '\"\"' WHERE key = 'earlier_release'")
            self.execute("COMMIT")

    def checkpoint(self) -> None:
        """Copies the commits in the log into the main file, as far as that needs no wait for a reader."""
        if not self._connection.in_transaction:
            self.one("PRAGMA wal_checkpoint(PASSIVE)")

    def define(self, name: str, function: Callable[..., Any]) -> None:
        self._connection.create_function(name, -1, function, deterministic=True)

    def close(self) -> None:
        self._connection.close()
