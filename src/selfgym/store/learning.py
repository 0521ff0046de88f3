"""Which version of its learner made each update, and what retrieval selected for each episode."""

import json
from collections.abc import Sequence

from selfgym.store.reader import Reader
from selfgym.store.schema import VERSION_OF_UPDATE
from selfgym.store.writer import Store


def set_learner_version(store: Store, update: int, version: int) -> None:
    store.database.execute("INSERT OR REPLACE INTO learner_versions VALUES (?, ?)", (update, version))


def learner_versions(reader: Reader) -> dict[str, int]:
    """For each learner that has made an update, the version that made its latest."""
    sql = (
        f"SELECT learner, {VERSION_OF_UPDATE} FROM updates WHERE condition = ? AND proposed IS NOT NULL "
        "ORDER BY id"
    )
    return dict(reader.database.rows(sql, (reader.condition_id,)))


def stored_selection(reader: Reader, episode: int) -> list[str] | None:
    row = reader.database.one("SELECT items FROM selections WHERE episode = ?", (episode,))
    return None if row is None else list(json.loads(row[0]))


def set_selection(store: Store, episode: int, items: Sequence[str]) -> None:
    store.database.execute("INSERT OR REPLACE INTO selections VALUES (?, ?)", (episode, json.dumps(items)))
