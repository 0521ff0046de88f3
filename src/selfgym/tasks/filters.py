"""Choosing tasks by their attributes. Letter case matters neither in names nor in values."""

import unicodedata
from collections.abc import Mapping, Sequence

from selfgym.core.errors import InputError, suggestion
from selfgym.core.text import column_key
from selfgym.tasks.config import Filter
from selfgym.tasks.task import Task

_MOST_SUGGESTED = 30


def spellings(tasks: Mapping[str, Task], name: str, place: str) -> list[str]:
    """How the tasks themselves write an attribute's name."""
    known = {own for task in tasks.values() for own in task.attributes}
    if found := sorted(own for own in known if column_key(own) == column_key(name)):
        return found
    raise InputError(f'{place}: no task has the attribute "{name}". {suggestion(name, known)}')


def matching(tasks: Mapping[str, Task], wanted: Filter, ids: Sequence[str], place: str) -> tuple[str, ...]:
    """Those of `ids` that have, for every key, one of its values."""
    for name, values in wanted.items():
        names = spellings(tasks, name, place)
        known = {value for task in tasks.values() for own in names for value in task.attributes.get(own, ())}
        folded, accepted = set(map(_folded, known)), set(map(_folded, values))
        # One misspelt value among several would otherwise narrow the choice unseen.
        if unknown := [value for value in values if _folded(value) not in folded]:
            fix = suggestion(unknown[0], sorted(known)[:_MOST_SUGGESTED])
            raise InputError(f'{place}: {name} = "{unknown[0]}" matches no task. {fix}')
        fitting = {value for value in known if _folded(value) in accepted}
        ids = [i for i in ids if any(fitting.intersection(tasks[i].attributes.get(own, ())) for own in names)]
    if not ids:
        shown = " and ".join(f"{name} = {' or '.join(values)}" for name, values in wanted.items())
        raise InputError(f"{place}: {shown or 'the filter'} matches no task that can be used here. Widen it.")
    return tuple(ids)


def _folded(value: str) -> str:
    return unicodedata.normalize("NFC", value).casefold()
