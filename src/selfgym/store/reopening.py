"""Finding the finished work that a changed limit touches, and marking it as still to do."""

from collections.abc import Iterator
from itertools import groupby

from selfgym.store.pairs import remove_copy
from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey
from selfgym.store.writer import Store

_EPISODES = "rounds r JOIN episodes e ON e.round = r.id"


def reopen_cut_off_judgments(store: Store) -> None:
    """Episodes of gates and rollouts stay as they are, since their updates are over."""
    sql = f"""SELECT e.id, c.name FROM {_EPISODES} JOIN calls c ON c.episode = e.id
        WHERE condition = ? AND kind NOT IN ('gate', 'rollout', 'replaced') AND status = 'ungraded'
        AND role = 'judge' AND finish = 'length' AND instr(c.name, '!') = 0"""
    database = store.database
    with database.transaction():
        for episode_id, call in list(database.rows(sql, (store.condition_id,))):
            store.set_call_aside("episode", episode_id, call)
            for (copy,) in list(
                database.rows("SELECT episode FROM copies WHERE original = ?", (episode_id,))
            ):
                remove_copy(store, copy)
            for table in ("transcripts", "inferred_answers"):
                database.execute(f"DELETE FROM {table} WHERE episode = ?", (episode_id,))
            database.execute(
                "UPDATE episodes SET status = 'missing', note = 'not finished', marks = NULL WHERE id = ?",
                (episode_id,),
            )


def reopen_update(store: Store, update_id: int) -> None:
    store.database.execute(
        "UPDATE updates SET status = 'missing', proposed = NULL, snapshot = NULL, note = '' WHERE id = ?",
        (update_id,),
    )


def prompts_of_finished_episodes(reader: Reader) -> Iterator[tuple[str, list[bytes | None]]]:
    """For each finished episode of the experiment's own model, its task and the hashes of its prompts."""
    sql = f"""SELECT e.id, task, prompt FROM {_EPISODES} JOIN calls c ON c.episode = e.id
        WHERE condition = ? AND other_model IS NULL AND status != 'missing'
        AND role = 'agent' AND instr(c.name, '!') = 0 ORDER BY e.id, c.id"""
    rows = reader.database.rows(sql, (reader.condition_id,))
    for (_, task), calls in groupby(rows, key=lambda row: row[:2]):
        yield task, [prompt for _, _, prompt in calls]


def has_episodes_after(reader: Reader, chain: ChainKey, update: int) -> bool:
    """Whether a finished episode was played for this update's gate or rollouts, or by a later snapshot."""
    sql = f"""SELECT 1 FROM {_EPISODES}
        WHERE condition = ?1 AND run = ?2 AND chain = ?3 AND learner = ?4 AND status != 'missing'
        AND (updates > ?5 OR (updates = ?5 AND kind IN ('gate', 'rollout'))) LIMIT 1"""
    values = (reader.condition_id, chain.run, chain.suites, chain.learner, update)
    return reader.database.one(sql, values) is not None
