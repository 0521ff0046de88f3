"""Episodes that several comparisons share, and those that were set aside to be played again."""

from typing import Literal

from msgspec.structs import replace

from selfgym.store.reader import Reader
from selfgym.store.records import EpisodeResult, Round
from selfgym.store.writer import Store

_RESULTS = "version, status, score, steps, unreadable, illegal, cut_off, refused, note"
# These tables say more about an episode's result. Each has the episode's id and one more column.
_DETAILS = {"transcripts": "data", "checks_passed": "share"}


def stage_of(reader: Reader, episode: EpisodeResult | None) -> Literal["untouched", "begun", "finished"]:
    if episode is None:
        return "untouched"
    if episode.status != "missing":
        return "finished"
    sql = "SELECT 1 FROM calls WHERE episode = ? AND finish != 'failed' AND name NOT LIKE 'trial!%' LIMIT 1"
    return "begun" if reader.database.one(sql, (episode.id,)) else "untouched"


def answering_models(reader: Reader, episode: EpisodeResult | None) -> frozenset[str]:
    """The names that the provider gave for the agent's model."""
    sql = (
        "SELECT model FROM calls WHERE episode = ? AND role = 'agent' AND model != '' AND NOT instr(name, "
        "'!')"
    )
    return frozenset(name for (name,) in reader.database.rows(sql, (episode and episode.id,)))


def is_copied(reader: Reader, episode: EpisodeResult | None) -> bool:
    return bool(episode and reader.database.one("SELECT 1 FROM copies WHERE original = ?", (episode.id,)))


def set_aside(store: Store, episode: EpisodeResult, round: Round) -> None:
    """Leaves the episode missing. What it had played stays in the folder and the bill, as "replaced"."""
    database = store.database
    if database.one("SELECT 1 FROM copies WHERE episode = ?", (episode.id,)):
        remove_copy(store, episode.id)
        return
    with database.transaction():
        (round_id, version, seen) = database.one(
            "SELECT round, version, seen FROM episodes WHERE id = ?", (episode.id,)
        )
        number, place = 0, round_id
        while store.find_episode(place, episode.task):
            number += 1
            source = ".".join(filter(None, (round.view, round.variant, str(number))))
            place = store.open_round(replace(round, view="replaced", kind="replaced", source=source))
        sql = (
            "UPDATE episodes SET round = ?, note = CASE status WHEN 'missing' THEN '' ELSE note END WHERE id "
            "= ?"
        )
        database.execute(sql, (place, episode.id))
        new = store.add_episode(round_id, episode.task, version, seen)
        sql = "UPDATE failed_starts SET number = ? WHERE owner = 'episode' AND number = ?"
        database.execute(sql, (new, episode.id))


def copy_episode(store: Store, original: int, copy: int) -> None:
    """Gives a missing episode the result of a finished one. The copy costs nothing."""
    database = store.database
    with database.transaction():
        sql = (
            f"UPDATE episodes SET ({_RESULTS}) = (SELECT {_RESULTS} FROM episodes WHERE id = ?) WHERE id = ?"
        )
        database.execute(sql, (original, copy))
        database.execute("INSERT INTO copies VALUES (?, ?)", (copy, original))
        for table, column in _DETAILS.items():
            sql = f"INSERT INTO {table} SELECT ?, {column} FROM {table} WHERE episode = ?"
            database.execute(sql, (copy, original))
        database.execute(
            "INSERT INTO inferred_answers SELECT ? FROM inferred_answers WHERE episode = ?", (copy, original)
        )


def remove_copy(store: Store, copy: int) -> None:
    with store.database.transaction():
        for table in (*_DETAILS, "inferred_answers", "old_grades", "copies"):
            store.database.execute(f"DELETE FROM {table} WHERE episode = ?", (copy,))
        store.database.execute("DELETE FROM episodes WHERE id = ?", (copy,))
