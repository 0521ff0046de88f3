"""What a run has used, summed from its calls."""

from collections.abc import Iterator

from msgspec import Struct

from selfgym.store.database import Database
from selfgym.store.records import Usage


class Spending(Struct, frozen=True):
    run: int
    suite: str
    learner: str
    view: str | None  # None for a learner's own calls
    variant: str | None
    checkpoint: int
    usage: Usage
    tool_calls: int
    seconds: float


def known_sum(column: str, rows: str = "count(*)") -> str:
    """SQL for a sum that one unknown part makes unknown."""
    return f"CASE WHEN count({column}) = {rows} THEN coalesce(sum({column}), 0) END"


def _sums(table: str, rows: str) -> str:
    read, written, usd = (
        known_sum(f"{table}.{name}", rows) for name in ("input_tokens", "output_tokens", "usd")
    )
    return f"{read}, sum({table}.cached_tokens), sum({table}.cache_write_tokens), {written}, {usd}"


# A learner's extra episodes are charged to the suite that it learns on, wherever they were played.
_ROUND = (
    "run, CASE WHEN view IN ('rollout', 'gate') THEN chain ELSE suite END, learner, view, variant, checkpoint"
)
_AGENT = f"""
    SELECT {_ROUND}, sum(calls), {_sums("e", "count(*)")}, sum(tool_calls), sum(seconds)
    FROM episodes e JOIN rounds r ON r.id = e.round GROUP BY e.round, e.input_tokens IS NULL"""
_JUDGE = f"""
    SELECT {_ROUND}, count(*), {_sums("c", "count(*)")}, 0, 0.0
    FROM calls c JOIN episodes e ON e.id = c.episode JOIN rounds r ON r.id = e.round
    WHERE role = 'judge' GROUP BY e.round, c.input_tokens IS NULL"""
_LEARNER = f"""
    SELECT run, chain, learner, NULL, NULL, from_checkpoint, count(c.id), {_sums("c", "count(c.id)")},
        0, u.seconds
    FROM updates u LEFT JOIN calls c ON c."update" = u.id GROUP BY u.id"""


def spending(database: Database) -> Iterator[Spending]:
    for sql in (_AGENT, _JUDGE, _LEARNER):
        for run, suite, learner, view, variant, checkpoint, *sums in database.rows(sql):
            yield Spending(run, suite, learner, view, variant, checkpoint, Usage(*sums[:-2]), *sums[-2:])
