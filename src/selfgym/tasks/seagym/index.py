"""SEAGym's task index, which names tasks and says where their folders are."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from pydantic import ConfigDict, Field

from selfgym.core.documents import read_json
from selfgym.core.errors import InputError
from selfgym.core.files import find_path
from selfgym.core.settings import Settings, validate
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.folders import FolderTask
from selfgym.tasks.questions.cells import cell_text
from selfgym.tasks.questions.question import Question
from selfgym.tasks.task import Task, checked_id
from selfgym.tasks.terminal.reward import Scoring
from selfgym.tasks.terminal.task import TerminalTask

_ROOTS = {"data://": "SEAGYM_DATA_ROOT", "results://": "SEAGYM_RESULTS_ROOT"}
_MAX_ATTRIBUTE_DEPTH = 4


class OpenSettings(Settings):
    """A part of a SEAGym file, which may have keys that we do not read."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class Location(OpenSettings):
    dataset: str | None = None
    dataset_path: str | None = None
    task_name: str | None = None
    local_path: str | None = None


class Entry(OpenSettings):
    task_id: str
    source: Location = Field(default_factory=Location)
    attributes: dict[str, Any] | None = None
    scoring: Scoring | None = None


def read_index(path: Path) -> dict[str, Entry]:
    data = read_json(path)
    records = data.get("tasks") if isinstance(data, dict) else data
    if not isinstance(records, list) or not records:
        raise InputError(
            f'{path} is not a task index. It needs a list "tasks", each with a "task_id" and a "source".'
        )
    entries: dict[str, Entry] = {}
    for number, record in enumerate(records, 1):
        place = f"{path}, task {number}"
        if not isinstance(record, dict):
            raise InputError(f'{place}: a task must be an object with a "task_id" and a "source".')
        entry = validate(Entry, record, place)
        task_id = checked_id(cell_text(entry.task_id), place)
        if entries.setdefault(task_id, entry) is not entry:
            raise InputError(f'{place}: the id "{task_id}" is a duplicate. Give each task its own.')
    return entries


def add_index(tasks: dict[str, Task], left_out: set[str], path: Path, config: TasksConfig) -> None:
    """Adds the index's tasks. One that a source already holds gets the index's id, attributes and scoring."""
    from_sources = dict(tasks)
    skipped = set(left_out)
    indexed: dict[str, Task] = {}
    for task_id, entry in read_index(path).items():
        own = attributes_of(entry)
        names = [task_id, _folder_name(entry), *own.get("hle_id", ())]
        match = next((from_sources[name] for name in names if name in from_sources), None)
        if match is None and skipped.intersection(filter(None, names)):
            left_out.add(task_id)
            continue
        attributes = {"source": (path.stem,), **(match.attributes if match else {}), **own}
        if match:
            tasks.pop(match.id, None)
        if isinstance(match, Question):
            indexed[task_id] = replace(match, id=task_id, attributes=attributes)
        else:
            load = match.load if isinstance(match, FolderTask) else partial(_load, entry.source, path)
            indexed[task_id] = FolderTask(task_id, attributes, load, config, entry.scoring or Scoring())
    tasks.update(indexed)


def attributes_of(entry: Entry) -> dict[str, tuple[str, ...]]:
    """The entry's attributes, with its data set as `source`."""
    dataset = {"source": (cell_text(entry.source.dataset),)} if entry.source.dataset else {}
    return dataset | dict(_flattened(entry.attributes or {}, ""))


def resolve_path(text: str, file: Path) -> Path:
    """Resolves a path that is written in `file`, with SEAGym's schemes and environment variables."""
    for scheme, variable in _ROOTS.items():
        if text.startswith(scheme):
            if not (root := os.environ.get(variable)):
                raise InputError(
                    f"{text:.200} is under ${variable}, which is not set. Set it to that folder."
                )
            return find_path(
                Path(os.path.expandvars(root)).expanduser(), text.removeprefix(scheme).lstrip("/")
            )
    if text.startswith("repo://"):
        checkout = next((folder for folder in file.resolve().parents if (folder / "seagym").is_dir()), None)
        if checkout is None:
            raise InputError(
                f"{file} is not in a checkout of SEAGym, so {text:.200} cannot be found. Give the full path."
            )
        return find_path(checkout, text.removeprefix("repo://").lstrip("/"))
    if unset := [name for name in re.findall(r"\$\{?(\w+)", text) if name not in os.environ]:
        raise InputError(f"{text:.200} needs ${unset[0]}, which is not set. Set it.")
    return find_path(file.parent, os.path.expandvars(text))


def _folder_name(entry: Entry) -> str:
    return (entry.source.task_name or "").rpartition("/")[2]


def folders_in(index: Path) -> Iterator[Path]:
    """The folders of those of an index's terminal tasks that are on this machine."""
    for entry in read_index(index).values():
        with suppress(InputError):
            yield _folder_of(entry.source, index)


def _load(source: Location, index: Path) -> TerminalTask:
    return TerminalTask.from_folder(_folder_of(source, index))


def _folder_of(source: Location, index: Path) -> Path:
    if source.local_path:
        folder = resolve_path(source.local_path, index)
    elif source.dataset_path and source.task_name:
        folder = find_path(resolve_path(source.dataset_path, index), source.task_name.rpartition("/")[2])
    else:
        raise InputError(f'{index} names no folder for it. Give its source a "local_path".')
    if not os.path.isdir(folder):
        raise InputError(f"There is no folder {folder}. Put the task there, or name its data set in sources.")
    return folder


def _flattened(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each attribute with its values. Nested objects give dotted names, such as "meta.level"."""
    for key, value in table.items():
        if isinstance(value, dict):
            if prefix.count(".") < _MAX_ATTRIBUTE_DEPTH:
                yield from _flattened(value, f"{prefix}{key}.")
            continue
        items = value if isinstance(value, list) else [value]
        items = [item for item in items if not isinstance(item, list | dict)]
        if values := tuple(filter(None, map(cell_text, items))):
            yield cell_text(prefix + key), values
