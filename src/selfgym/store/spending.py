"""What a run has used, summed from its calls."""

from collections.abc import Iterator

from msgspec import Struct

from selfgym.core.messages import Reply
from selfgym.store.reader import Reader
from selfgym.store.records import EMBEDDINGS, Usage, learner_model
from selfgym.store.replies import REPLY_COLUMNS, reply_of


class Spending(Struct, frozen=True):
    run: int
    suite: str
    learner: str
    view: str | None  # It is None for a learner's own calls.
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
_ROUND = "run, CASE WHEN view IN ('rollout', 'gate') THEN chain ELSE suite END, learner, view, checkpoint"
_AGENT = f"""
    SELECT {_ROUND}, sum(calls), {_sums("e", "count(*)")}, sum(tool_calls), sum(seconds)
    FROM episodes e JOIN rounds r ON r.id = e.round
    WHERE condition = ? GROUP BY e.round, e.input_tokens IS NULL"""
_OTHER_ROLES = f"""
    SELECT {_ROUND}, count(*), {_sums("c", "count(*)")}, 0, 0.0
    FROM calls c JOIN episodes e ON e.id = c.episode JOIN rounds r ON r.id = e.round
    WHERE role != 'agent' AND condition = ? GROUP BY e.round, c.input_tokens IS NULL"""
_LEARNER = f"""
    SELECT run, chain, learner, NULL, from_checkpoint, count(c.id), {_sums("c", "count(c.id)")},
        0, u.seconds
    FROM updates u LEFT JOIN calls c ON c."update" = u.id WHERE condition = ? GROUP BY u.id"""


def spending(reader: Reader) -> Iterator[Spending]:
    for sql in (_AGENT, _OTHER_ROLES, _LEARNER):
        for run, suite, learner, view, checkpoint, *sums in reader.database.rows(sql, (reader.condition_id,)):
            yield Spending(run, suite, learner, view, checkpoint, Usage(*sums[:-2]), *sums[-2:])


class ModelUsage(Struct):
    """What one model has used, in the sums from which a budget estimates the calls whose usage is unknown."""

    # The calls whose usage was reported.
    known_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    # Those of them whose request is stored. They show how many tokens a character costs.
    measured_characters: int = 0
    measured_tokens: int = 0
    # The calls whose usage was not reported, or was lost.
    unknown_calls: int = 0
    unknown_prompt_characters: int = 0
    unknown_reply_characters: int = 0
    # Those of them whose request is not stored either.
    unmeasured_calls: int = 0

    def add_known(self, prompt_characters: int | None, read: int, written: int, usd: float | None) -> None:
        self.known_calls += 1
        self.input_tokens += read
        self.output_tokens += written
        self.usd += usd or 0.0
        if prompt_characters is not None:
            self.measured_characters += prompt_characters
            self.measured_tokens += read

    def add_unknown(self, prompt_characters: int | None, reply_characters: int) -> None:
        self.unknown_calls += 1
        self.unknown_reply_characters += reply_characters
        if prompt_characters is None:
            self.unmeasured_calls += 1
        else:
            self.unknown_prompt_characters += prompt_characters


CALLS_WITH_MODEL = f"""
    SELECT c.*, CASE role WHEN 'agent' THEN r.model ELSE role END AS model_key
    FROM rounds r JOIN episodes e ON e.round = r.id JOIN calls c ON c.episode = e.id WHERE condition = ?1
    UNION ALL
    SELECT c.*, CASE role WHEN '{EMBEDDINGS}' THEN role ELSE '{learner_model("")}' || learner END
    FROM updates u JOIN calls c ON c."update" = u.id WHERE condition = ?1"""
_KNOWN = f"""
    SELECT model_key, count(*), sum(input_tokens), sum(output_tokens), total(usd),
        coalesce(sum(prompt_characters), 0), sum(CASE WHEN prompt IS NULL THEN 0 ELSE input_tokens END)
    FROM ({CALLS_WITH_MODEL}) WHERE input_tokens IS NOT NULL AND output_tokens IS NOT NULL
    GROUP BY model_key"""
_UNKNOWN = f"""
    SELECT model_key, prompt_characters, length(reply) + length(reasoning)
    FROM ({CALLS_WITH_MODEL}) WHERE input_tokens IS NULL OR output_tokens IS NULL
    UNION ALL
    SELECT model, prompt_characters, reply_characters FROM lost_calls WHERE condition = ?1"""


def usage_by_model(reader: Reader) -> dict[str, ModelUsage]:
    """What each of the condition's models has used so far, by the model's key."""
    values = (reader.condition_id,)
    usages = {model: ModelUsage(*sums) for model, *sums in reader.database.rows(_KNOWN, values)}
    for model, prompt_characters, reply_characters in reader.database.rows(_UNKNOWN, values):
        usages.setdefault(model, ModelUsage()).add_unknown(prompt_characters, reply_characters)
    return usages


def unpriced_replies(reader: Reader) -> dict[str, Reply]:
    """For each model that has one, a reply whose tokens are known and whose cost is not."""
    sql = f"""SELECT model_key, max(id), {REPLY_COLUMNS} FROM ({CALLS_WITH_MODEL})
        WHERE usd IS NULL AND input_tokens + output_tokens > 0 GROUP BY model_key"""
    rows = reader.database.rows(sql, (reader.condition_id,))
    return {model: reply_of(columns) for model, _, *columns in rows}
