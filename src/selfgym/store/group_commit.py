"""Storing the replies that arrive together in one transaction, since a commit costs more than their rows."""

import asyncio
from collections.abc import Callable

from selfgym.store.database import Database

_Waiting = list[tuple[Callable[[], object], asyncio.Future[None]]]


class GroupCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: _Waiting = []

    def write(self, write: Callable[[], object]) -> asyncio.Future[None]:
        """The future is done once the write is committed. That happens even if the future is cancelled."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._commit_waiting)
        self._waiting.append((write, done := loop.create_future()))
        return done

    def _commit_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._commit(waiting)

    def _commit(self, waiting: _Waiting) -> None:
        try:
            with self._database.transaction():
                for write, _ in waiting:
                    write()
        except Exception as error:
            if len(waiting) > 1:  # One write that fails must not take the others with it.
                for each in waiting:
                    self._commit([each])
            elif not (done := waiting[0][1]).cancelled():
                done.set_exception(error)
            return
        for _, done in waiting:
            if not done.cancelled():
                done.set_result(None)
