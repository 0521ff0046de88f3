"""Reads the two files that list tasks by id: a split file and a batch plan."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from selfgym.core.documents import read_json
from selfgym.core.errors import InputError, suggestion
from selfgym.tasks.questions.cells import cell_text

SPLITS = ("train", "val", "test", "ood")
SPLIT_NAMES = {name: name for name in SPLITS} | {"validation": "val", "valid": "val", "dev": "val"}


def read_split(path: Path) -> dict[str, list[str]]:
    """The ids in each split that the file lists. No id may be in two."""
    data = _unwrapped(read_json(path), "splits")
    if not isinstance(data, dict) or not data:
        raise InputError(
            f'{path} is not a split file. Write it as {{"splits": {{"train": [ids], "test": [ids]}}}}.'
        )
    splits: dict[str, list[str]] = {}
    split_by_id: dict[str, str] = {}
    for key, value in data.items():
        name = SPLIT_NAMES.get(key.strip().lower(), key.strip().lower())
        if name not in SPLITS:
            raise InputError(f'{path}: there is no split "{key:.80}". {suggestion(name, SPLITS)}')
        if name in splits:
            raise InputError(f"{path} has two lists for {name}. Remove one.")
        splits[name] = _ids([] if value is None else value, f"{path}: {name}")
        for task_id in splits[name]:
            first_split = split_by_id.setdefault(task_id, name)
            if first_split != name:
                raise InputError(
                    f'{path}: {first_split} and {name} overlap: both list "{task_id:.200}". Keep it in one.'
                )
    return splits


def check_known(splits: Mapping[str, Sequence[str]], known: Collection[str], path: Path) -> None:
    for name, ids in splits.items():
        if unknown := [task_id for task_id in ids if task_id not in known]:
            more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise InputError(
                f'{path}: {name} lists the unknown id "{unknown[0]:.200}"{more}. '
                f'Use the ids of the tasks, such as "{min(known)}".'
            )


def read_batches(
    path: Path, train: Collection[str], left_out: Collection[str]
) -> tuple[tuple[str, ...], ...]:
    data = _unwrapped(read_json(path), "train_batches")
    if not isinstance(data, list) or not data:
        raise InputError(f'{path} is not a batch plan. Write it as {{"train_batches": [[ids], [ids]]}}.')
    batches = []
    for number, value in enumerate(data, 1):
        place = f"{path}: batch {number}"
        ids = [task_id for task_id in _ids(value, place) if task_id in train or task_id not in left_out]
        if not_in_train := [task_id for task_id in ids if task_id not in train]:
            raise InputError(
                f'{place} lists "{not_in_train[0]:.200}", which is not a train task. Use the split that the '
                "plan was made from, and leave the train size out."
            )
        if not ids:
            raise InputError(f"{place} has no task to play. Remove it.")
        batches.append(tuple(ids))
    return tuple(batches)


def _unwrapped(data: Any, name: str) -> Any:
    """The value under the key `name`, in any letter case. A file may leave that outer object out."""
    if isinstance(data, dict):
        return next((value for key, value in data.items() if key.strip().lower() == name), data)
    return data


def _ids(value: Any, place: str) -> list[str]:
    if not isinstance(value, list) or not all(type(item) in (str, int, float) for item in value):
        raise InputError(f'{place} must be a list of task ids, such as ["q1", "q2"].')
    ids = list(map(cell_text, value))
    if repeated := [task_id for task_id, count in Counter(ids).items() if count > 1]:
        raise InputError(f'{place} has the duplicate id "{repeated[0]:.200}". List each task once.')
    return ids
