"""Chooses which of a snapshot's items an episode is shown, and stores that choice."""

import asyncio
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING

from selfgym.core.errors import Fault, UnusableReply
from selfgym.core.retrieval import Retrieval, retrieval_of
from selfgym.core.snapshot import Snapshot
from selfgym.store.learning import set_selection, stored_selection
from selfgym.store.writer import Store

if TYPE_CHECKING:
    from selfgym.agents.retrieval.index import Index

_KEPT_INDEXES = 64


class Retriever:
    """It keeps an index for each snapshot in use, and nothing of any task."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._indexes: OrderedDict[str, asyncio.Future[Index]] = OrderedDict()

    async def select(self, snapshot: Snapshot, episode: int, room: int, observation: str) -> Snapshot:
        try:
            retrieval = retrieval_of(snapshot)
            if retrieval is None:
                return snapshot
            index = await asyncio.shield(self._index(snapshot, retrieval))
        except UnusableReply as error:
            raise Fault("learner", str(error)) from None
        # A resumed episode must have the same prompt, even if another machine would rank a little otherwise.
        names = stored_selection(self._store, episode)
        if names is None or index.showing(names).tokens > room:
            names = await asyncio.to_thread(index.select, observation, room)
            set_selection(self._store, episode, names)
        return index.showing(names)

    def _index(self, snapshot: Snapshot, retrieval: Retrieval) -> "asyncio.Future[Index]":
        from selfgym.agents.retrieval.index import Index  # Most runs need none of its libraries.

        if snapshot.id not in self._indexes:
            self._indexes[snapshot.id] = asyncio.ensure_future(
                asyncio.to_thread(Index, snapshot, retrieval, self._folder)
            )
        self._indexes.move_to_end(snapshot.id)
        if len(self._indexes) > _KEPT_INDEXES:
            self._indexes.popitem(last=False)
        return self._indexes[snapshot.id]
