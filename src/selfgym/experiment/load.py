"""Reading an experiment: its preset, its file, and what flags set over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from selfgym.core.documents import read_toml
from selfgym.core.errors import InputError, suggestion
from selfgym.core.settings import validate
from selfgym.core.snapshot import Snapshot
from selfgym.experiment.settings import ROLE_TABLES, Experiment
from selfgym.experiment.sweep import Condition, split_conditions, without_swept

PRESETS = Path(__file__).parents[1] / "presets"
CANDIDATE = "B"  # In the results of `ab`, this is the learner whose one update leads from A to B.
_ONLY_CANDIDATE = [{"name": "frozen", "label": CANDIDATE}]
_ON_LEARNING = ("learners", "schedule", "runs", "start", "decide")
SPLIT_KEYS = {"train", "val", "test", "split", "sealed"}
# The keys of [tasks] that give a split's size, each with that split.
_SIZES = {"train": "train", "val": "val", "test": "test", "ood_size": "ood"}


@dataclass(frozen=True)
class LoadedExperiment:
    """The checked settings of one condition, and where they came from."""

    experiment: Experiment
    written: Mapping[str, Any]  # The settings as the user gave them, without the preset's.
    folder: Path  # Its paths are relative to this.
    place: str  # What errors call it.
    default_sizes: Mapping[str, int]  # The sizes of the preset's splits.
    condition: Condition
    file: Path | None = None  # An experiment that is given from Python has none.
    # These skills are there beside those of every snapshot. With them, even if none, all load on demand.
    other_skills: Snapshot | None = None
    sealed_files: Sequence[Path] = ()  # In a search, these hold the inputs of the sealed cases.

    @property
    def is_for_ab(self) -> bool:
        return self.written.get("learners") == _ONLY_CANDIDATE


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_experiment(path: Path, overrides: Mapping[str, Any] | None = None) -> list[LoadedExperiment]:
    """Returns each condition of an experiment file. Without a sweep or several models, there is one."""
    overrides = overrides or {}
    written = merged(without_swept(read_toml(path), overrides), overrides)
    return [replace(each, file=path) for each in parse_experiment(written, path.resolve().parent, str(path))]


def read_for_preview(path: Path, overrides: Mapping[str, Any] | None = None) -> list[LoadedExperiment]:
    """As `read_experiment`, but a file without a learner is read as `ab` reads it."""
    overrides = overrides or {}
    written = merged(without_swept(read_toml(path), overrides), overrides)
    if "learners" not in merged(_preset(written.get("preset"), str(path)), written):
        written = without_learning(written)
    return parse_experiment(written, path.resolve().parent, str(path))


def without_learning(written: Mapping[str, Any], keeps_splits: bool = False) -> dict[str, Any]:
    """The experiment as one that only evaluates. Without splits, every task is held out.

    With `keeps_splits`, a file that gives none has those that `run` deals by default.
    """
    settings = {key: value for key, value in written.items() if key not in _ON_LEARNING}
    settings |= {"runs": 1, "learners": _ONLY_CANDIDATE}
    tasks = written.get("tasks")
    has_tasks = tasks is not None or written.get("preset") == "seagym"
    settings["schedule"] = {"epochs": 0} if has_tasks else {"explore_episodes": 0}
    if isinstance(tasks, Mapping) and not (keeps_splits or SPLIT_KEYS & tasks.keys() or "preset" in written):
        settings["tasks"] = {"train": 0, "val": 0, "ood": {}, **tasks}
    return settings


def parse_experiment(written: Mapping[str, Any], folder: Path, place: str) -> list[LoadedExperiment]:
    conditions = split_conditions(written, _preset(written.get("preset"), place), place)
    loaded = []
    for condition, own_settings in conditions:
        own_place = place if len(conditions) == 1 else f'{place}, condition "{condition.name}"'
        loaded.append(_parse_condition(own_settings, folder, own_place, condition))
    return loaded


def _parse_condition(
    written: Mapping[str, Any], folder: Path, place: str, condition: Condition
) -> LoadedExperiment:
    preset = _preset(written.get("preset"), place)
    # A preset's sizes give way to a split file, and its sources give way to the user's.
    preset_tasks = preset.get("tasks", {})
    sizes = {split: preset_tasks.pop(key) for key, split in _SIZES.items() if key in preset_tasks}
    own_tasks = written.get("tasks")
    if isinstance(own_tasks, Mapping) and "index" in own_tasks:
        preset_tasks.pop("sources", None)
    data = merged(preset, written)
    name = data["model"].get("name") if isinstance(data.get("model"), Mapping) else None
    if "decoder" in preset.get("model", {}) and not str(name).startswith("local/"):
        del preset["model"]["decoder"]  # Only a local model has one.
        data = merged(preset, written)
    if "model" not in data and data.keys() <= Experiment.model_fields.keys():
        # With an empty table, the error asks for the model's name.
        data["model"] = {}
    experiment = validate(Experiment, data, place)
    return LoadedExperiment(experiment, written, folder, place, sizes, condition)


def _preset(name: object, place: str) -> dict[str, Any]:
    if name is None:
        return {}
    if name not in presets():
        raise InputError(f'{place}: unknown preset "{name}". {suggestion(str(name), presets())}')
    return read_toml(PRESETS / f"{name}.toml")


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. Anything else replaces what was there."""
    result = dict(base)
    for key, value in over.items():
        old = result.get(key)
        if key in ("model", "embeddings", *ROLE_TABLES) and old is not None:
            result[key] = _merged_model(old, value)
        elif isinstance(old, Mapping) and isinstance(value, Mapping):
            result[key] = merged(old, value)
        else:
            result[key] = value
    return result


def _merged_model(old: Any, new: Any) -> Any:
    """A name alone stands for a model's table."""
    old = {"name": old} if isinstance(old, str) else old
    new = {"name": new} if isinstance(new, str) else new
    if not isinstance(new, Mapping):
        return new
    if str(new.get("name")).startswith("scripted/"):
        return new  # A dry run has no use for the real model's settings.
    if isinstance(old, list):
        # A name picks its own tables out of several, or else replaces them. Other keys hold for all.
        tables = [{"name": entry} if isinstance(entry, str) else entry for entry in old]
        if "name" in new:
            tables = [
                table for table in tables if isinstance(table, Mapping) and table.get("name") == new["name"]
            ]
        return [_merged_model(table, new) for table in tables] or new
    return merged(old, new) if isinstance(old, Mapping) else new
