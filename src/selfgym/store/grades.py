"""Replacing the grades of finished episodes, and keeping the old ones."""

from typing import NamedTuple

from selfgym.core.episode import Episode
from selfgym.store.reader import Reader
from selfgym.store.writer import Store


class GradedEpisode(NamedTuple):
    id: int
    suite: str
    task: str
    version: str
    score: float | None


def held_out_episodes(reader: Reader) -> list[GradedEpisode]:
    """The finished episodes that no learner or gate has seen. Copies are left out."""
    sql = """SELECT e.id, suite, task, version, score FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND status != 'missing' AND view NOT IN ('train', 'rollout', 'gate', 'replaced')
        AND e.id NOT IN (SELECT episode FROM copies) ORDER BY e.id"""
    return [GradedEpisode(*row) for row in reader.database.rows(sql, (reader.condition_id,))]


def has_borrowed_episodes(reader: Reader) -> bool:
    """Whether it counts episodes that another condition has played, as candidates of format 2 do."""
    of_condition = "SELECT e.id FROM rounds r JOIN episodes e ON e.round = r.id WHERE condition = ?1"
    sql = f"SELECT 1 FROM copies WHERE episode IN ({of_condition}) AND original NOT IN ({of_condition})"
    return reader.database.one(sql, (reader.condition_id,)) is not None


def copies_by_original(reader: Reader) -> dict[int, list[int]]:
    """The copies that this condition has."""
    sql = """SELECT original, c.episode FROM copies c JOIN episodes e ON e.id = c.episode
        JOIN rounds r ON r.id = e.round WHERE condition = ?"""
    copies: dict[int, list[int]] = {}
    for original, copy in reader.database.rows(sql, (reader.condition_id,)):
        copies.setdefault(original, []).append(copy)
    return copies


def keep_old_grade(store: Store, number: int, old: Episode, regrading: int, grader: str) -> None:
    values = (number, regrading, grader, old.status, old.score, old.verifier_output, old.note)
    store.database.execute("INSERT INTO old_grades VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def replace_grade(store: Store, number: int, new: Episode, version: str) -> None:
    for table in ("transcripts", "checks_passed", "inferred_answers"):
        store.database.execute(f"DELETE FROM {table} WHERE episode = ?", (number,))
    store.finish_episode(number, new, seconds=0, train=False)
    store.database.execute("UPDATE episodes SET version = ? WHERE id = ?", (version, number))
