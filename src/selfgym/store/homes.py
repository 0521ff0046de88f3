"""The snapshots that train episodes leave behind, where the agent keeps its home."""

from selfgym.core.snapshot import Snapshot
from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey
from selfgym.store.writer import Store


def add_left(store: Store, episode: int, left: Snapshot, before: Snapshot) -> None:
    store.snapshots.save(left, before)
    store.database.execute("INSERT INTO left_snapshots VALUES (?, ?)", (episode, left.id))


def has_left_any(reader: Reader) -> bool:
    return reader.database.one("SELECT 1 FROM left_snapshots LIMIT 1", ()) is not None


def latest_left(reader: Reader, chain: ChainKey, updates: int, before: int | None = None) -> str | None:
    """The id of what was left last in the batch that follows this many updates.

    With `before`, only the episodes that were played before that one count.
    """
    sql = """SELECT l.snapshot FROM rounds r JOIN episodes e ON e.round = r.id
        JOIN left_snapshots l ON l.episode = e.id
        WHERE condition = ? AND run = ? AND chain = ? AND learner = ? AND view = 'train' AND updates = ?
        AND e.id < coalesce(?, e.id + 1) ORDER BY e.id DESC LIMIT 1"""
    values = (reader.condition_id, chain.run, chain.suites, chain.learner, updates, before)
    row = reader.database.one(sql, values)
    return None if row is None else str(row[0])
