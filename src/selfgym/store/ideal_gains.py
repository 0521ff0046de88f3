"""What a world's ideal learner gained on each chain's held-out tasks, and the episodes that it needs."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey

if TYPE_CHECKING:  # The writer loads asyncio, which those who only read do not need.
    from selfgym.store.writer import Store

_OWN = "condition = ? AND run = ? AND suite = ? AND learner = ?"


def episodes_learned_from(reader: Reader, chain: ChainKey, suite: str) -> list[tuple[int, str, int]]:
    """The id, task and checkpoint of each train episode and rollout, with every batch before its rollouts."""
    sql = f"""SELECT e.id, task, checkpoint FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE {_OWN} AND view IN ('train', 'rollout') AND score IS NOT NULL
        ORDER BY checkpoint, view DESC, variant, task"""
    return list(reader.database.rows(sql, (reader.condition_id, chain.run, suite, chain.learner)))


def measured_tasks(reader: Reader, chain: ChainKey, suite: str) -> set[str]:
    values = (reader.condition_id, chain.run, suite, chain.learner)
    return {task for (task,) in reader.database.rows(f"SELECT task FROM ideal_gains WHERE {_OWN}", values)}


def add_ideal_gains(
    store: "Store", chain: ChainKey, suite: str, gains: Mapping[str, tuple[float, float]]
) -> None:
    with store.database.transaction():
        for task, (learnable, exposed) in gains.items():
            values = (store.condition_id, chain.run, suite, chain.learner, task, learnable, exposed)
            store.database.execute("INSERT INTO ideal_gains VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def ideal_gain_rows(reader: Reader) -> Iterator[tuple[Any, ...]]:
    sql = """SELECT run, suite, learner, task, learnable, exposed FROM ideal_gains
        WHERE condition = ? ORDER BY run, suite, learner, task"""
    return reader.database.rows(sql, (reader.condition_id,))
