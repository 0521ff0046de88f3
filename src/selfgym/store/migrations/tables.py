"""Bringing an earlier format's tables to today's shape, in the folder itself or beside it in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from selfgym.store.schema import SCHEMA


class Tables:
    def __init__(self, connection: sqlite3.Connection, *, for_good: bool) -> None:
        self.execute = connection.execute
        self._for_good = for_good
        with closing(sqlite3.connect(":memory:")) as today:
            today.executescript(SCHEMA)
            self._statements = today.execute(
                "SELECT tbl_name, type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
            ).fetchall()
            self._columns = {name: _columns(today, name) for name, *_ in self._statements}
        self._connection = connection

    def add_new_tables(self) -> None:
        for table in self._columns:
            if not _columns(self._connection, table):
                self._create(table)

    def add_new_columns(self) -> None:
        """Old rows get null in them. Indexes and triggers are made anew wherever they differ from today's."""
        for table, columns in self._columns.items():
            present = _columns(self._connection, table)
            new = {name: kind for name, kind in columns.items() if name not in present}
            if self._for_good:
                for name, kind in new.items():
                    self.execute(f'ALTER TABLE {table} ADD COLUMN "{name}" {kind}')
            elif new:
                nulls = ", ".join(f'NULL AS "{name}"' for name in new)
                self.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {nulls} FROM main.{table}")
        if self._for_good:
            stored = dict(self.execute("SELECT name, sql FROM sqlite_master"))
            for _, kind, name, sql in self._statements:
                if kind != "table" and stored.get(name) != sql:
                    self.execute(f"DROP {kind} IF EXISTS {name}")
                    self.execute(sql)

    @contextmanager
    def replacing(self, table: str) -> Iterator[str]:
        """Puts an empty table of today's shape in this one's place, and gives the name of the old one."""
        is_movable = (
            self._for_good
            or self.execute("SELECT 1 FROM temp.sqlite_master WHERE name = ?", (table,)).fetchall()
        )
        if is_movable:
            self.execute(f"CREATE TEMP TABLE old_{table} AS SELECT * FROM {table} ORDER BY rowid")
            self.execute(f"DROP TABLE {table}")
        self._create(table)
        yield f"old_{table}" if is_movable else f"main.{table}"
        if is_movable:
            self.execute(f"DROP TABLE old_{table}")

    def _create(self, table: str) -> None:
        for owner, _, _, sql in self._statements:
            if owner == table:
                self.execute(sql if self._for_good else sql.replace("CREATE TABLE", "CREATE TEMP TABLE", 1))


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """The type of each column. There are none if there is no such table."""
    return dict(connection.execute("SELECT name, type FROM pragma_table_info(?)", (table,)))
