"""Opening a folder of an earlier format.

To write to such a folder, it is converted in one transaction, so a kill leaves it wholly in one format or the
other. To read it, the same conversion goes into temporary tables in memory, and the folder is not changed.

A table or a column that `schema.py` has gained is added without further code. Each earlier format has a file
here for what must be moved or renamed.
"""

import sqlite3

from selfgym.store.migrations import format_1, format_2
from selfgym.store.migrations.tables import Tables
from selfgym.store.schema import FORMAT_VERSION


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Converts the database for good, once the caller commits. Closing the connection first undoes it."""
    connection.execute("BEGIN IMMEDIATE")
    _convert(Tables(connection, for_good=True), version)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def present(connection: sqlite3.Connection, version: int) -> None:
    """Makes the database look like today's on this connection. A temporary table hides a stored one."""
    _convert(Tables(connection, for_good=False), version)


def _convert(tables: Tables, version: int) -> None:
    tables.add_new_tables()
    if version == 1:
        format_1.convert(tables)
    format_2.convert(tables)
    tables.add_new_columns()
