"""What is stored is on disk before it is used, and a write that fails harms no other."""

import asyncio
from contextlib import closing, suppress
from functools import partial

from selfgym import InputError
from selfgym.core.environment import Briefing
from selfgym.core.episode import Episode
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


def test_an_episode_that_could_not_be_stored_takes_nothing_from_the_next(tmp_path):
    episode = Episode(Briefing("The rules.", "action", "v1"), (), 1.0, "ok")
    with RunFolder(tmp_path) as folder:
        store = folder.store(None)
        number = store.add_episode(1, "task", "v1", None)
        with suppress(OSError), store.database.transaction():
            store.finish_episode(number, episode, 0, train=False)
            raise OSError("The disk is full.")
        store.finish_episode(number, episode, 0, train=False)
        assert store.episode(number) == episode
