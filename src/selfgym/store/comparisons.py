"""A condition's comparisons, and the looks that their sequential tests have taken."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec

from selfgym.core.comparison import Comparison, ComparisonKey, Look
from selfgym.store.reader import Reader

if TYPE_CHECKING:  # The writer loads asyncio, which those who only read do not need.
    from selfgym.store.writer import Store

R = TypeVar("R", bound=Reader)
_KEY = "condition = ? AND suite = ? AND learner = ? AND view = ? AND purpose = ?"


class StoredLook(NamedTuple):
    look: Look
    next_units: int  # The units that the next look will have. It is the look's own if there will be none.


def stored_comparisons(reader: Reader) -> dict[ComparisonKey, Comparison]:
    rows = reader.database.rows(
        "SELECT data FROM comparisons WHERE condition = ? ORDER BY id", (reader.condition_id,)
    )
    found = [msgspec.json.decode(data, type=Comparison) for (data,) in rows]
    return {comparison.key: comparison for comparison in found}


def given_comparison(reader: Reader) -> Comparison | None:
    """The comparison whose two snapshots the user has given, if the condition has one."""
    return next((each for each in stored_comparisons(reader).values() if each.is_given), None)


def find_by_key(conditions: Iterable[R], key: str, addresses: list[str | None]) -> R | None:
    """A comparison goes on at any address. Once finished, it is found only for the address that answered."""
    same = [each for each in conditions if each.manifest.key == key]
    here = [each for each in same if each.manifest.addresses == addresses]
    return next(iter(here or [each for each in same if not each.manifest.complete]), None)


def save_comparisons(store: "Store", comparisons: Iterable[Comparison]) -> None:
    sql = """INSERT INTO comparisons VALUES (NULL, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (condition, suite, learner, view, purpose) DO UPDATE SET data = excluded.data"""
    with store.database.transaction():
        for comparison in comparisons:
            data = msgspec.json.encode(comparison).decode()
            store.database.execute(sql, (store.condition_id, *comparison.key, data))


def stored_looks(reader: Reader) -> dict[ComparisonKey, list[StoredLook]]:
    sql = "SELECT suite, learner, view, purpose, look, next_units FROM looks WHERE condition = ? ORDER BY id"
    looks = defaultdict(list)
    for *key, data, next_units in reader.database.rows(sql, (reader.condition_id,)):
        looks[ComparisonKey(*key)].append(StoredLook(msgspec.json.decode(data, type=Look), next_units))
    return dict(looks)


def add_look(store: "Store", key: ComparisonKey, look: Look, next_units: int) -> None:
    values = (store.condition_id, *key, msgspec.json.encode(look).decode(), next_units)
    store.database.execute("INSERT INTO looks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values)


def set_next_units(store: "Store", key: ComparisonKey, next_units: int) -> None:
    """Changes what follows the latest look, after the cap has been changed."""
    sql = f"UPDATE looks SET next_units = ? WHERE id = (SELECT max(id) FROM looks WHERE {_KEY})"
    store.database.execute(sql, (next_units, store.condition_id, *key))


def drop_latest_looks(store: "Store") -> None:
    """Each sequential test then takes its latest look again, on the same episodes."""
    latest = "SELECT max(id) FROM looks WHERE condition = ? GROUP BY suite, learner, view, purpose"
    store.database.execute(f"DELETE FROM looks WHERE id IN ({latest})", (store.condition_id,))
