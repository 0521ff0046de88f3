"""What a run has used, summed from its calls."""

from collections.abc import Iterator

from msgspec import Struct

from selfgym.store.database import Database
from selfgym.store.records import JUDGE, Usage, learner_model


class Spending(Struct, frozen=True):
    run: int
    suite: str
    learner: str
    view: str | None  # None for a learner's own calls
    variant: str | None
    checkpoint: int
    model: str  # a key of the meta entry `models`
    usage: Usage
    known_tokens: Usage  # the same without the calls whose counts are unknown
    tool_calls: int
    seconds: float


def _sums(table: str, rows: str) -> str:
    def whole(column: str) -> str:
        return f"CASE WHEN count({column}) = {rows} THEN coalesce(sum({column}), 0) END"

    read, written = f"{table}.input_tokens", f"{table}.output_tokens"
    return (
        f"{whole(read)}, sum({table}.cached_tokens), sum({table}.cache_write_tokens), {whole(written)}, "
        f"coalesce(sum({read}), 0), coalesce(sum({written}), 0)"
    )


# A learner's extra episodes are charged to the suite that it learns on, wherever they were played.
_ROUND = (
    "run, CASE WHEN view IN ('rollout', 'gate') THEN chain ELSE suite END, learner, view, variant, checkpoint"
)
_AGENT = f"""
    SELECT {_ROUND}, r.model, sum(calls), {_sums("e", "count(*)")}, sum(tool_calls), sum(seconds)
    FROM episodes e JOIN rounds r ON r.id = e.round GROUP BY e.round"""
_JUDGE = f"""
    SELECT {_ROUND}, '{JUDGE}', count(*), {_sums("c", "count(*)")}, 0, 0.0
    FROM calls c JOIN episodes e ON e.id = c.episode JOIN rounds r ON r.id = e.round
    WHERE role = 'judge' GROUP BY e.round"""
_LEARNER = f"""
    SELECT run, chain, learner, NULL, NULL, from_checkpoint, NULL, count(c.id), {_sums("c", "count(c.id)")},
        0, u.seconds
    FROM updates u LEFT JOIN calls c ON c."update" = u.id GROUP BY u.id"""


def spending(database: Database) -> Iterator[Spending]:
    for sql in (_AGENT, _JUDGE, _LEARNER):
        for run, suite, learner, view, variant, checkpoint, model, *sums in database.rows(sql):
            calls, read, cached, cache_write, written, known_read, known_written, tool_calls, seconds = sums
            yield Spending(
                *(run, suite, learner, view, variant, checkpoint),
                model or learner_model(learner),
                Usage(calls, read, cached, cache_write, written),
                Usage(calls, known_read, cached, cache_write, known_written),
                tool_calls,
                seconds,
            )
