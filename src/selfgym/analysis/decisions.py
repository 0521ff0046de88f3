"""Tells whether a run folder holds a gate or a search, which are shown as their own commands show them."""

from collections.abc import Sequence
from typing import NamedTuple

from selfgym.core.gate import GateRecord
from selfgym.store.comparisons import find_by_key
from selfgym.store.gates import stored_gate
from selfgym.store.reader import Reader
from selfgym.store.searches import Search, stored_search


class StoredSearch(NamedTuple):
    search: Search
    reader: Reader
    confirmation: Reader | None


def search_in(reader: Reader | None, readers: Sequence[Reader]) -> StoredSearch | None:
    """The search that this condition holds, or whose winner it has to confirm."""
    if reader is None:
        return None
    for each in (reader, *sorted(readers, key=lambda other: -other.manifest.asked_at)):
        search = stored_search(each)
        if search and each is reader:
            return StoredSearch(search, each, _confirmation_of(search, each, readers))
        if search and search.confirmation == reader.manifest.key:
            return StoredSearch(search, each, reader)
    return None


def _confirmation_of(search: Search, reader: Reader, readers: Sequence[Reader]) -> Reader | None:
    """A search's last address is that of its learner's model, which takes no part in the confirmation."""
    key = search.confirmation
    return find_by_key(readers, key, reader.manifest.addresses[:-1]) if key else None


def decision_in(readers: Sequence[Reader], shown: Sequence[str] = ()) -> GateRecord | StoredSearch | None:
    """Unless `shown` names a condition, it is about the one that was asked for last."""
    if shown:
        named = [reader for reader in readers if [reader.condition] == list(shown)]
        return search_in(next(iter(named), None), readers)
    latest = max(readers, key=lambda reader: (reader.manifest.asked_at, reader.condition_id))
    gate = stored_gate(latest.database)
    if gate and any(entry.condition == latest.condition_id for entry in gate.entries):
        return gate
    return search_in(latest, readers)
