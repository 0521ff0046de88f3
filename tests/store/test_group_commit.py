"""Replies that arrive together share a commit, and each is on disk before it is used."""

import asyncio
from contextlib import closing
from functools import partial

from selfgym import InputError
from selfgym.store.database import Database
from selfgym.store.folder import RunFolder
from selfgym.store.group_commit import GroupCommit


def test_a_write_is_on_disk_when_it_ends_though_another_fails_or_is_cancelled(tmp_path):
    def on_disk():
        with closing(Database(tmp_path, write=False)) as other:
            return [name for (name,) in other.rows("SELECT name FROM conditions ORDER BY name")]

    async def write_all(database):
        group = GroupCommit(database)
        add = partial(database.execute, "INSERT INTO conditions (name) VALUES (?)")
        kept, failing, cancelled = (group.write(partial(add, [name])) for name in ("a", None, "b"))
        cancelled.cancel()
        await kept
        assert on_disk() == ["a", "b"]
        assert isinstance(failing.exception(), InputError)

    with RunFolder(tmp_path) as folder:
        asyncio.run(write_all(folder.database))
