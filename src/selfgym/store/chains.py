"""The snapshots of each chain, and the names by which users ask for them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from selfgym.core.errors import InputError, suggestion
from selfgym.store.comparisons import given_comparison
from selfgym.store.reader import Reader, condition_ids
from selfgym.store.records import ChainKey

_CHECKPOINT = re.compile(r"@(first|last|best|\d{1,18})$")
_START_OF_ID = re.compile(r"[0-9a-f]{6,}")
_FORM = "LEARNER[/SUITE[/RUN]][@CHECKPOINT|@first|@last|@best]"


class ChainSnapshot(NamedTuple):
    """A snapshot at one place of its chain."""

    chain: ChainKey
    updates: int
    checkpoint: int
    snapshot: str
    status: str  # It is "start", "given", or the status of the update that led here.
    rejected: str | None = None  # The snapshot that a gate turned down in its place.
    asked: str = ""  # How the user picked it, such as "best". It is empty for the chain's last snapshot.

    @property
    def name(self) -> str:
        return f"{self.chain.learner}/{self.chain.suites}/{self.chain.run}@{self.checkpoint}"


def tasks_learned_from(reader: Reader, found: ChainSnapshot) -> frozenset[tuple[str, str]]:
    """The id and the version of each train task that its chain had played before it."""
    sql = """SELECT DISTINCT task, version FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND run = ? AND chain = ? AND learner = ? AND view = 'train' AND updates < ?"""
    chain = found.chain
    values = (reader.condition_id, chain.run, chain.suites, chain.learner, found.updates)
    return frozenset(reader.database.rows(sql, values))


def chains(reader: Reader) -> dict[ChainKey, list[ChainSnapshot]]:
    """Each chain's snapshots, from the first to the latest."""
    starts = """SELECT DISTINCT run, chain, learner, snapshot FROM rounds
        WHERE condition = ? AND updates = 0 AND kind = 'scheduled' ORDER BY chain, learner, run"""
    updates = """SELECT run, chain, learner, number, checkpoint, snapshot, status, proposed, parent
        FROM updates WHERE condition = ? AND snapshot IS NOT NULL ORDER BY number"""
    values = (reader.condition_id,)
    found = {}
    for *names, snapshot in reader.database.rows(starts, values):
        chain = ChainKey(*names)
        found[chain] = [ChainSnapshot(chain, 0, 0, snapshot, "start")]
    for *names, number, checkpoint, snapshot, status, proposed, old in reader.database.rows(updates, values):
        chain = ChainKey(*names)
        found.setdefault(chain, [ChainSnapshot(chain, 0, 0, old, "start")])  # A search has no schedule.
        rejected = proposed if status == "rejected" else None
        found[chain].append(ChainSnapshot(chain, number + 1, checkpoint, snapshot, status, rejected))
    given = given_comparison(reader)
    if given and given.b.snapshot:  # Its other runs are only further passes of the same two snapshots.
        found = {
            chain: [entries[0], ChainSnapshot(chain, 1, given.b.checkpoint, given.b.snapshot, "given")]
            for chain, entries in found.items()
            if chain.run == 0
        }
    return found


def validation_scores(reader: Reader) -> dict[tuple[ChainKey, int], float | None]:
    """The mean on `val`, by chain and checkpoint."""
    sql = """SELECT run, chain, learner, checkpoint, avg(score)
        FROM episodes e JOIN rounds r ON r.id = e.round
        WHERE condition = ? AND view = 'val' AND kind = 'scheduled' GROUP BY r.id"""
    rows = reader.database.rows(sql, (reader.condition_id,))
    return {(ChainKey(*names), checkpoint): mean for *names, checkpoint, mean in rows}


def find_chains(reader: Reader, name: str) -> list[list[ChainSnapshot]]:
    """The chains that LEARNER[/SUITE[/RUN]] stands for. An empty name stands for all."""
    matching = chains(reader)
    parts = name.split("/") if name else []
    if len(parts) > 3:
        raise InputError(f'"{name}" is not the name of a snapshot. Write {_FORM}.')
    for label, lender in reader.manifest.lenders.items():
        if parts[:1] == [label] or not (parts or reader.manifest.learners):
            names = {number: name for name, number in condition_ids(reader.database).items()}
            raise InputError(f'{label} plays once for several conditions. Choose "{names[lender]}" for it.')
    fields = (("learner", "learner"), ("suites", "suite"), ("run", "run"))
    for part, (field, noun) in zip(parts, fields, strict=False):
        known = {str(getattr(chain, field)) for chain in matching}
        if part not in known:
            raise InputError(f'{reader.folder} has no {noun} "{part}". {suggestion(part, known)}')
        matching = {chain: found for chain, found in matching.items() if str(getattr(chain, field)) == part}
    return list(matching.values())


def find_snapshots(reader: Reader, name: str) -> list[ChainSnapshot]:
    """One snapshot of each chain that the name matches. By default that is the latest."""
    if _START_OF_ID.fullmatch(name):
        found = _find_by_id(reader, name)
        if found is not None:
            return [found._replace(asked=found.snapshot[:12])]
    suffix = _CHECKPOINT.search(name)
    which = suffix[1] if suffix else "last"
    matching = find_chains(reader, name[: suffix.start()] if suffix else name)
    if not matching:
        raise InputError(f"{reader.folder} holds no snapshot yet.")
    picked = [_pick(reader, snapshots, which) for snapshots in matching]
    if picked == [snapshots[-1] for snapshots in matching]:
        return picked
    return [entry._replace(asked=which) for entry in picked]


def find_snapshot(reader: Reader, name: str) -> ChainSnapshot:
    found = find_snapshots(reader, name)
    if len(found) > 1:
        raise InputError(f'"{name}" names {len(found)} snapshots. Name one, such as "{found[0].name}".')
    return found[0]


def _find_by_id(reader: Reader, start: str) -> ChainSnapshot | None:
    found: dict[str, ChainSnapshot] = {}
    for snapshots in chains(reader).values():
        for entry in snapshots:
            for snapshot_id in (entry.snapshot, entry.rejected):
                if snapshot_id and snapshot_id.startswith(start):
                    found.setdefault(snapshot_id, entry._replace(snapshot=snapshot_id))
    if len(found) > 1:
        raise InputError(f'{len(found)} snapshots start with "{start}". Give more of the id.')
    return next(iter(found.values()), None)


def _pick(reader: Reader, snapshots: Sequence[ChainSnapshot], which: str) -> ChainSnapshot:
    if which == "first":
        return snapshots[0]
    if which == "last":
        return snapshots[-1]
    chain = snapshots[0].chain
    checkpoint = _best_checkpoint(reader, chain) if which == "best" else int(which)
    for entry in snapshots:
        if entry.checkpoint == checkpoint:
            return entry
    raise InputError(
        f'"{chain.learner}" has no checkpoint {checkpoint}. `selfgym snapshot list` shows them all.'
    )


def _best_checkpoint(reader: Reader, chain: ChainKey) -> int:
    sql = "SELECT checkpoint FROM best WHERE condition = ? AND run = ? AND suite = ? AND learner = ?"
    row = reader.database.one(sql, (reader.condition_id, chain.run, chain.suites, chain.learner))
    if row is None:
        raise InputError(f'"{chain.learner}" has no best snapshot. That needs a finished run with `val`.')
    return int(row[0])
