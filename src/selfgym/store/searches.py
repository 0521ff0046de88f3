"""What a folder keeps of a search for a better prompt or skill, which is a condition of its own."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from selfgym.store.database import Database
from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey, EpisodeResult
from selfgym.store.spending import CALLS_WITH_MODEL, known_sum

if TYPE_CHECKING:  # The writer loads asyncio, which those who only read do not need.
    from selfgym.store.writer import Store

_KEY = "search"
# Only the first four were played. One that is "fitted" has won only with the tasks that it was written from.
Outcome = Literal["led", "fitted", "lost", "broke", "unplayed", "invalid", "repeat", "unchanged", "failed"]
Ending = Literal["ceiling", "settled", "candidates", "budget", "proposer"]


class Spent(Struct, frozen=True):
    episodes: int = 0
    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.episodes + other.episodes, self.tokens + other.tokens, self.usd + other.usd)


class Candidate(Struct, frozen=True):
    """What came of one update."""

    number: int  # It counts from 1, since 0 stands for the original.
    parent: int
    outcome: Outcome
    why: str
    draft: str | None = None  # The id of the learner's snapshot.
    played: str | None = None  # The id of the snapshot that the agent gets from the changed files.
    patch: str = ""  # It leads from the original to this candidate.
    # The race against its parent.
    pairs: int = 0
    score: float | None = None
    parent_score: float | None = None

    @property
    def gain(self) -> float:
        return (self.score or 0.0) - (self.parent_score or 0.0)

    @property
    def is_new_text(self) -> bool:
        return self.outcome not in ("repeat", "unchanged", "failed")


class Search(Struct):
    name: str  # The prompt or skill, as the user named it.
    place: str  # Its whole path.
    original: str  # The id of the first draft.
    sealed: list[str]
    worth: float
    candidates: list[Candidate] = []
    ending: Ending | None = None
    confirmation: str | None = None  # The key of the condition in which the winner meets the original.
    tokens_added: int | None = None  # By the winner, to the files.
    applied: bool = False  # Whether the latest command has written the winner to the user's files.
    # What the decisions so far have rested on, up to the episode with this id. Calls that a stop has wasted
    # are left out, so that a resumed search decides as one that was never stopped.
    spent: Spent = Spent()
    last_episode: int = 0

    @property
    def leaders(self) -> list[Candidate]:
        return [each for each in self.candidates if each.outcome == "led"]

    @property
    def winner(self) -> Candidate | None:
        """The last leader. Failing that, once the search has ended, the best of those that are fitted."""
        fitted = [each for each in self.candidates if each.outcome == "fitted" and self.ending]
        return next(reversed(self.leaders), None) or max(fitted, key=lambda each: each.gain, default=None)


def stored_search(reader: Reader) -> Search | None:
    return msgspec.convert(reader.database.get_meta(reader.condition_id, _KEY), Search | None)


def save_search(store: "Store", search: Search) -> None:
    store.database.set_meta(store.condition_id, _KEY, msgspec.to_builtins(search))


def mark_applied(folder: Path, condition_id: int, search: Search, applied: bool) -> None:
    search.applied = applied
    with closing(Database(folder, write=True)) as database:
        database.set_meta(condition_id, _KEY, msgspec.to_builtins(search))


def spent_on(reader: Reader, episodes: Collection[int] = (), update: int | None = None) -> Spent:
    """Only the calls whose replies were used count."""
    sql = """SELECT total(input_tokens + output_tokens), total(usd) FROM calls
        WHERE (episode IN (SELECT value FROM json_each(?)) OR "update" = ?) AND instr(name, '!') = 0"""
    tokens, usd = reader.database.one(sql, (msgspec.json.encode(sorted(episodes)).decode(), update))
    return Spent(len(episodes), round(tokens), round(usd, 12))


def whole_cost(reader: Reader) -> tuple[int, float | None]:
    """All the episodes that the condition has finished, and the price of all its calls if that is known."""
    sql = """SELECT count(*) FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND status != 'missing'"""
    values = (reader.condition_id,)
    (episodes,) = reader.database.one(sql, values)
    (usd,) = reader.database.one(f"SELECT {known_sum('usd')} FROM ({CALLS_WITH_MODEL})", values)
    return episodes, usd


def rollouts_in(reader: Reader, chain: ChainKey, update: int) -> list[tuple[str, EpisodeResult]]:
    """The finished episodes that an update has asked for, each with its suite."""
    sql = """SELECT suite, e.id, task, status, score FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND run = ? AND chain = ? AND learner = ? AND view = 'rollout' AND updates = ?
        AND status != 'missing' ORDER BY suite, task, variant"""
    values = (reader.condition_id, chain.run, chain.suites, chain.learner, update)
    return [(suite, EpisodeResult(*row)) for suite, *row in reader.database.rows(sql, values)]


def proposals_before(
    reader: Reader, chain: ChainKey, update: int
) -> list[tuple[int, str, str, str, float | None, float | None]]:
    """The number, parent, proposed snapshot, status and gate's scores of each update that made a change."""
    sql = """SELECT number, parent, proposed, status, gate_parent, gate_candidate FROM updates
        WHERE condition = ? AND run = ? AND chain = ? AND learner = ? AND number < ?
        AND status IN ('changed', 'rejected') ORDER BY number"""
    return list(
        reader.database.rows(sql, (reader.condition_id, chain.run, chain.suites, chain.learner, update))
    )
