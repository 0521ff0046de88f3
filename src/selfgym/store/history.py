"""Yes-or-no questions about what a condition has already done, which a resumed run asks."""

from selfgym.store.reader import Reader
from selfgym.store.spending import CALLS_WITH_MODEL

_EPISODES = "SELECT 1 FROM rounds r JOIN episodes e ON e.round = r.id WHERE condition = ?"
_FINISHED = f"{_EPISODES} AND status != 'missing'"


def has_calls(reader: Reader) -> bool:
    return _exists(reader, CALLS_WITH_MODEL)


def has_played(reader: Reader, suite: str) -> bool:
    return _exists(reader, f"{_FINISHED} AND suite = ?", suite)


def has_finished_an_episode(reader: Reader) -> bool:
    return _exists(reader, _FINISHED)


def has_learned(reader: Reader, learner: str) -> bool:
    sql = "SELECT 1 FROM updates WHERE condition = ? AND proposed IS NOT NULL AND learner = ?"
    return _exists(reader, sql, learner)


def has_evaluated_snapshots(reader: Reader) -> bool:
    """Whether `tips`, `transfer` or `snapshot eval` has finished an episode."""
    return _exists(reader, f"{_FINISHED} AND kind IN ('tip', 'transfer', 'eval')")


def has_used_model(reader: Reader, model: str) -> bool:
    return _exists(reader, f"{_EPISODES} AND r.model = ? AND (calls > 0 OR status != 'missing')", model)


def has_judged(reader: Reader) -> bool:
    """Whether the judge has been asked about an episode."""
    calls = "SELECT episode FROM calls WHERE role != 'agent' AND episode IS NOT NULL AND role = 'judge'"
    return _exists(reader, f"{_EPISODES} AND e.id IN ({calls} AND instr(name, '!') = 0)")


def has_shown_a_gain(reader: Reader) -> bool:
    """Whether a user could have seen a held-out score of a snapshot after the first."""
    sql = f"{_EPISODES} AND checkpoint > 0 AND view IN ('test', 'ood', 'val') AND score IS NOT NULL"
    return _exists(reader, sql)


def _exists(reader: Reader, sql: str, *values: object) -> bool:
    return bool(reader.database.one(f"SELECT EXISTS ({sql})", (reader.condition_id, *values))[0])


def has_unverifiable_replies(reader: Reader) -> bool:
    """Whether unfinished work has replies without their requests, which release 1 did not store.

    Nor are those of Harbor's agents stored, but their episodes are never replayed.
    """
    sql = """SELECT 1 FROM calls WHERE prompt IS NULL AND instr(name, '!') = 0
        AND provider NOT LIKE 'Harbor%' AND (
            episode IN (SELECT e.id FROM episodes e JOIN rounds r ON r.id = e.round
                WHERE condition = ?1 AND status = 'missing')
            OR "update" IN (SELECT id FROM updates
                WHERE condition = ?1 AND status = 'missing' AND proposed IS NULL)
        ) LIMIT 1"""
    return reader.database.one(sql, (reader.condition_id,)) is not None
