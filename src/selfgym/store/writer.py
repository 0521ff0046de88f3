"""Writing one condition's rounds, episodes, calls and updates."""

import math
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property, lru_cache

import msgspec

from selfgym.core.environment import Briefing
from selfgym.core.episode import Episode, Step
from selfgym.core.errors import InputError
from selfgym.core.messages import Reply
from selfgym.core.snapshot import Blob
from selfgym.core.text import encode_json, well_formed
from selfgym.store.group_commit import GroupCommit
from selfgym.store.prompts import HashedPrompt
from selfgym.store.reader import Owner, Reader, Transcript
from selfgym.store.records import ChainKey, EpisodeResult, Round, Update
from selfgym.store.replies import REPLY_COLUMNS, columns_of, reply_of
from selfgym.store.schema import MARK
from selfgym.store.spending import CALLS_WITH_MODEL, known_sum

_ADD_CALL = {
    owner: f'INSERT INTO calls ("{owner}", role, name, time, usd, prompt, prompt_characters, '
    f"{REPLY_COLUMNS}) "
    f"VALUES ({', '.join('?' * 20)})"
    for owner in ("episode", "update")
}
_UPDATE_COLUMNS = Update.__struct_fields__
_CHAIN = "condition = ? AND run = ? AND chain = ? AND learner = ?"
_ROUND_DETAILS = ("kind", "gate_role", "rollout_number", "left_out", "source", "other_model", "beside")
_ROUND_NAMES = ("condition", "run", "chain", "learner", "view", "checkpoint", "suite", *_ROUND_DETAILS)
# Several snapshots may play rollouts and evaluations at one place. Elsewhere a second one is an error.
_ROUND = (
    " AND ".join(f"r.{name} IS ?" for name in _ROUND_NAMES)
    + " AND (kind NOT IN ('rollout', 'eval') OR r.snapshot = ?)"
)
_FINISHED = "FROM rounds r JOIN episodes e ON e.round = r.id WHERE status != 'missing'"
_REPRICE_CALLS = f"""
    UPDATE calls SET usd = coalesce(priced(time, {REPLY_COLUMNS}), usd)
    WHERE id IN (SELECT id FROM ({CALLS_WITH_MODEL}) WHERE model_key = ?2)"""
_REPRICE_EPISODES = f"""
    UPDATE episodes SET usd = (
        SELECT {known_sum("usd")} FROM calls
        WHERE episode = episodes.id AND role = 'agent')
    WHERE round IN (SELECT id FROM rounds WHERE condition = ? AND model = ?)"""


class Store(Reader):
    """One condition of an open `RunFolder`, which owns the database and closes it."""

    @cached_property
    def group_commit(self) -> GroupCommit:
        return GroupCommit(self.database)

    def is_blank(self) -> bool:
        """An episode can finish without a stored call, as when one of Harbor's agents plays it."""
        values = (self.condition_id,)
        has_calls = self.database.one(f"SELECT 1 FROM ({CALLS_WITH_MODEL}) LIMIT 1", values)
        return not (has_calls or self.database.one(f"SELECT 1 {_FINISHED} AND condition = ? LIMIT 1", values))

    def count_scheduled(self) -> int:
        """How many of the plan's own episodes are finished."""
        sql = f"SELECT count(*) {_FINISHED} AND condition = ? AND kind = 'scheduled'"
        return int(self.database.one(sql, (self.condition_id,))[0])

    def finished_episodes(self, round: Round) -> dict[str, EpisodeResult]:
        """The round's finished episodes, by task."""
        sql = f"SELECT e.id, task, status, score {_FINISHED} AND {_ROUND}"
        results = [EpisodeResult(*row) for row in self.database.rows(sql, self._round_key(round))]
        return {result.task: result for result in results}

    def open_round(self, round: Round) -> int:
        """Returns the round's id, and adds the round if it is new."""
        row = self.database.one(f"SELECT id, snapshot FROM rounds r WHERE {_ROUND}", self._round_key(round))
        if row is None:
            return self._add_round(round)
        round_id, snapshot = row
        if snapshot != round.snapshot:
            if self.finished_episodes(round):
                raise InputError(
                    f"{self.folder}: {round.episode_key('…')} was played by snapshot {snapshot}, not "
                    f"{round.snapshot}. Restore the folder from a copy, or start a new one."
                )
            # The update before it was made again, under a lower prompt limit.
            self.database.execute("UPDATE rounds SET snapshot = ? WHERE id = ?", (round.snapshot, round_id))
        return int(round_id)

    def _add_round(self, round: Round) -> int:
        values = (*self._round_key(round), round.updates, round.model, round.variant)
        names = ", ".join((*_ROUND_NAMES, "snapshot", "updates", "model", "variant"))
        return self.database.insert(
            f"INSERT INTO rounds ({names}) VALUES ({', '.join('?' * len(values))})", values
        )

    def find_episode(self, round_id: int, task: str) -> EpisodeResult | None:
        sql = "SELECT id, task, status, score FROM episodes WHERE round = ? AND task = ?"
        row = self.database.one(sql, (round_id, task))
        return None if row is None else EpisodeResult(*row)

    def add_episode(self, round_id: int, task: str, version: str, seen: bool | None) -> int:
        sql = "INSERT INTO episodes (round, task, version, seen, note) VALUES (?, ?, ?, ?, 'not finished')"
        return self.database.insert(sql, (round_id, task, version, seen))

    def expect_episodes(self, round_id: int, versions: Mapping[str, str], drop_others: bool) -> bool:
        """Lists these tasks as missing until they are played, and may drop others that were never begun.

        Returns True if that changes a round that already has results.
        """
        sql = "SELECT task, status, calls FROM episodes WHERE round = ?"
        rows = list(self.database.rows(sql, (round_id,)))
        known = {task for task, _, _ in rows}
        never_begun = [task for task, status, calls in rows if status == "missing" and not calls]
        dropped = [task for task in never_begun if drop_others and task not in versions]
        added = [task for task in versions if task not in known]
        for task in dropped:
            self._remove_unplayed(round_id, task)
        for task in added:
            self.add_episode(round_id, task, versions[task], None)
        return bool(added or dropped) and any(status != "missing" for _, status, _ in rows)

    def _remove_unplayed(self, round_id: int, task: str) -> None:
        """A later episode may get the same id, so what refers to this one is removed too."""
        episode = "(SELECT id FROM episodes WHERE round = ? AND task = ?)"
        for sql in (
            f"DELETE FROM selections WHERE episode = {episode}",
            f"DELETE FROM failed_starts WHERE owner = 'episode' AND number = {episode}",
            f"DELETE FROM episodes WHERE id = {episode}",
        ):
            self.database.execute(sql, (round_id, task))

    def add_call(
        self,
        owner: Owner,
        number: int,
        role: str,
        name: str,
        prompt: HashedPrompt | None,
        reply: Reply,
        usd: float | None,
        reservation: int | None = None,
    ) -> None:
        """`reservation` is the lost call that has stood in for it until now."""
        request = (prompt.hash, prompt.characters) if prompt else (None, None)
        values = (number, role, name, time.time(), usd, *request, *columns_of(reply))
        with self.database.transaction():
            if prompt:
                self.prompts.save(prompt)
            self.database.execute(_ADD_CALL[owner], values)
            if reservation is not None:
                self.remove_lost_call(reservation)

    def set_call_aside(self, owner: Owner, number: int, name: str) -> None:
        """Frees a call's name for a new reply. The old call stays, since it was paid for."""
        sql = f'UPDATE calls SET name = ? WHERE "{owner}" = ? AND name = ?'
        self.database.execute(sql, (unused_call_name(name), number, name))

    def add_lost_call(self, model: str, prompt_characters: int, reply_characters: int = 0) -> int:
        sql = "INSERT INTO lost_calls VALUES (NULL, ?, ?, ?, ?)"
        return self.database.insert(sql, (self.condition_id, model, prompt_characters, reply_characters))

    def remove_lost_call(self, lost_call: int) -> None:
        self.database.execute("DELETE FROM lost_calls WHERE id = ?", (lost_call,))

    def add_failed_start(self, owner: Owner, number: int) -> int:
        """Notes that a provider or a machine has failed this work, and returns in how many starts."""
        self.database.execute(
            "INSERT INTO failed_starts VALUES (?, ?, 1) "
            "ON CONFLICT (owner, number) DO UPDATE SET starts = starts + 1",
            (owner, number),
        )
        sql = "SELECT starts FROM failed_starts WHERE owner = ? AND number = ?"
        starts = int(self.database.one(sql, (owner, number))[0])
        if owner == "update":
            return starts
        # A task that was given up once need not hold up each later epoch for as many starts again.
        sql = """SELECT coalesce(max(starts), 0) FROM failed_starts
            JOIN episodes e ON e.id = number JOIN rounds r ON r.id = e.round
            WHERE owner = 'episode' AND condition = ? AND status = 'ungraded'
            AND task = (SELECT task FROM episodes WHERE id = ?)"""
        return max(starts, int(self.database.one(sql, (self.condition_id, number))[0]))

    def fail_episode(self, number: int, note: str, seconds: float) -> None:
        sql = "UPDATE episodes SET note = ?, seconds = seconds + ? WHERE id = ?"
        self.database.execute(sql, (well_formed(note), seconds, number))

    def finish_episode(self, number: int, episode: Episode, seconds: float, *, train: bool) -> None:
        briefing = _blob_of(episode.briefing)
        transcript = Transcript(
            briefing.id,
            episode.steps,
            episode.verifier_output,
            episode.last_observation,
            episode.checks,
            episode.files,
            episode.skills,
            episode.reached,
        )
        outcomes = Counter(step.outcome for step in episode.steps)
        with self.database.transaction():
            self.database.execute(
                "UPDATE episodes SET status = ?, score = ?, steps = ?, unreadable = ?, illegal = ?, "
                "cut_off = ?, refused = ?, tool_calls = ?, seconds = seconds + ?, note = ?, marks = ? "
                "WHERE id = ?",
                (
                    episode.status,
                    episode.score,
                    len(episode.steps),
                    *(outcomes[name] for name in ("unreadable", "illegal", "cut_off", "refused")),
                    episode.tool_calls,
                    seconds,
                    well_formed(episode.note),
                    b"".join(map(_mark, episode.steps)) if train else None,
                    number,
                ),
            )
            self.snapshots.save_blob(briefing)
            data = zlib.compress(encode_json(transcript), 4)
            self.database.execute("INSERT INTO transcripts VALUES (?, ?)", (number, data))
            if outcomes["inferred"]:
                self.database.execute("INSERT INTO inferred_answers VALUES (?)", (number,))
            if episode.checks_passed is not None:
                self.database.execute(
                    "INSERT INTO checks_passed VALUES (?, ?)", (number, episode.checks_passed)
                )

    def find_update(self, chain: ChainKey, number: int) -> Update | None:
        sql = f"SELECT {', '.join(_UPDATE_COLUMNS)} FROM updates WHERE {_CHAIN} AND number = ?"
        row = self.database.one(sql, (*self._chain_key(chain), number))
        return None if row is None else Update(*row)

    def add_update(self, chain: ChainKey, number: int, checkpoints: tuple[int, int], parent: str) -> Update:
        sql = (
            "INSERT INTO updates "
            "(condition, run, chain, learner, number, from_checkpoint, checkpoint, parent) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        )
        return Update(self.database.insert(sql, (*self._chain_key(chain), number, *checkpoints, parent)))

    def save_update(self, update: Update) -> None:
        update.note = well_formed(update.note)
        assignments = ", ".join(f"{name} = ?" for name in _UPDATE_COLUMNS[1:])
        values = msgspec.structs.astuple(update)
        self.database.execute(f"UPDATE updates SET {assignments} WHERE id = ?", (*values[1:], update.id))

    def reprice(self, model: str, cost: Callable[[Reply, datetime], float | None]) -> None:
        """Sets a new price on all the calls of the model that has this key."""

        def priced(seconds: float, *columns: object) -> object:
            return cost(reply_of(columns), datetime.fromtimestamp(seconds, UTC))

        self.database.define("priced", priced)
        with self.database.transaction():
            self.database.execute(_REPRICE_CALLS, (self.condition_id, model))
            self.database.execute(_REPRICE_EPISODES, (self.condition_id, model))

    def set_planned(self, rows: Iterable[tuple[int, str, str, str, int, int]]) -> None:
        """Each row holds a run, suite, learner, view and checkpoint, and the number of episodes there."""
        with self.database.transaction():
            self.database.execute("DELETE FROM planned WHERE condition = ?", (self.condition_id,))
            for row in rows:
                sql = "INSERT INTO planned VALUES (?, ?, ?, ?, ?, ?, ?)"
                self.database.execute(sql, (*row, self.condition_id))

    def set_best(self, chain: ChainKey, checkpoint: int) -> None:
        sql = (
            "INSERT OR REPLACE INTO best (condition, run, suite, learner, checkpoint) VALUES (?, ?, ?, ?, ?)"
        )
        self.database.execute(sql, (*self._chain_key(chain), checkpoint))

    def _chain_key(self, chain: ChainKey) -> tuple[object, ...]:
        return (self.condition_id, chain.run, chain.suites, chain.learner)

    def _round_key(self, round: Round) -> tuple[object, ...]:
        place = (*self._chain_key(round.chain), round.view, round.checkpoint, round.suite)
        return (*place, *(getattr(round, name) for name in _ROUND_DETAILS), round.snapshot)


def unused_call_name(name: str) -> str:
    """A name for a call that was paid for but plays no part in the results."""
    return f"{name}!{time.time_ns()}"


@lru_cache(maxsize=64)
def _blob_of(briefing: Briefing) -> Blob:
    return Blob(encode_json(briefing))


def _mark(step: Step) -> bytes:
    action = " ".join((step.action or "").lower().split())
    return MARK.pack(
        math.nan if step.self_score is None else step.self_score,
        math.nan if step.reward is None else step.reward,
        step.is_legal,
        zlib.crc32(step.observation.encode(errors="replace")),
        zlib.crc32(action.encode(errors="replace")),
    )
