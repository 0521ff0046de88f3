"""All that shapes an experiment's results. A run folder takes only the experiment that it was made for."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from selfgym.agents.prompt import PROMPT_VERSIONS
from selfgym.core.text import counted
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.plan import Plan
from selfgym.experiment.secrets import is_checksum, storable
from selfgym.experiment.settings import ROLE_TABLES
from selfgym.models.config import OPERATIONAL, ModelConfig

_MOST_NAMED = 8
# Entries may be added to these tables of a folder's experiment.
_EXTENSIBLE = ("games", "learners")
# In these tables a new key is a change. Elsewhere it is a new game, learner or setting of selfgym.
_CLOSED = ("options", "explore", "strict", "train_from", "env", "graders")
# These entries on a set of tasks get a summary of their own in a message.
_TASK_LISTS = ("task", "spare tasks", "order")


def identity(plan: Plan) -> dict[str, Any]:
    experiment = plan.experiment
    settings = {
        "seed": experiment.seed,
        "runs": experiment.runs,
        "start": plan.start.id if plan.start else None,
        "model": model_identity(experiment.model),
        **{role: model_identity(getattr(experiment, role)) for role in ROLE_TABLES},
        **({"embeddings": experiment.embeddings.name} if experiment.embeddings else {}),
        **plan.agent.identity(),
        # The caps may change. The number of runs to begin with sets the first look, so it may not.
        "decide": experiment.decide
        and experiment.decide.model_dump(include={"worth", "fail_rate"}) | {"first runs": experiment.runs},
        "learners": {learner.label: _learner_identity(learner) for learner in plan.learners},
    }
    whole = {**storable(settings, marked=True), **plan.curriculum.fingerprint()}
    return whole | prompt_version(plan, whole)


def prompt_version(plan: Plan, settings: Mapping[str, Any]) -> dict[str, int]:
    """The entry for the newest part of today's prompts that the games and models of an identity use.

    A stored identity is judged by its own, since a game or a learner that is added changes no old prompt.
    """
    models = [settings.get(role) for role in ("model", *ROLE_TABLES)]
    models += [learner["model"] for learner in settings["learners"].values()]
    has_local = any(model and model["name"].startswith("local/") for model in models)
    parts = {"layout", *plan.curriculum.forms(settings["games"]), *(["local model"] if has_local else [])}
    return {"prompt version": max(PROMPT_VERSIONS.get(part, 1) for part in parts)}


def model_identity(config: ModelConfig | None) -> dict[str, Any] | None:
    return None if config is None else storable(config.model_dump(exclude=set(OPERATIONAL)), marked=True)


def _learner_identity(learner: PlannedLearner) -> dict[str, Any]:
    config = learner.config
    return {
        "name": config.name,
        "feedback": learner.feedback,
        "gate": config.gate,
        "gate_rule": config.gate_rule,
        "model": model_identity(config.model),
        "train_from": config.train_from,
        "train_on": config.train_on and sorted(set(config.train_on)),
        "options": learner.chosen_options,
    }


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Describes each change that forbids going on with the experiment `new` in the folder of `old`."""
    old, new = _as_stored_now(old), _as_stored_now(new)
    lines = []
    if new["runs"] < old["runs"]:
        lines.append(f"runs was {old['runs']}, and is now {new['runs']}")
    lines += changes(_without(old, ("runs", "tasks")), _without(new, ("runs", "tasks")))
    lines += _task_changes(old["tasks"], new["tasks"])
    if len(lines) > _MOST_NAMED:
        return [*lines[:_MOST_NAMED], f"and {len(lines) - _MOST_NAMED:,} more"]
    return lines


def _as_stored_now(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Earlier releases knew fewer secrets, and stored the others. They also lacked some settings."""
    settings = {**settings, "agent": {"tool_calls": None, "load_skills": None} | settings.get("agent", {})}
    tasks = settings["tasks"]
    tasks = tasks and {"mcp": []} | tasks | {"harbor": storable(tasks["harbor"], marked=True)}
    return {**storable(_without(settings, ("tasks",)), marked=True), "tasks": tasks}


def _without(entries: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key not in keys}


def _task_changes(old: dict[str, Any] | None, new: dict[str, Any] | None) -> list[str]:
    if old == new:
        return []
    if old is None or new is None:
        return ["it has games in place of tasks, or tasks in place of games"]
    before, after = old["task"], new["task"]
    ids_by_change = {
        "added to the splits": after.keys() - before.keys(),
        "no longer in the splits": before.keys() - after.keys(),
        "changed, or in another split": {
            task for task in before if task in after and after[task] != before[task]
        },
    }
    lines = []
    for change, ids in ids_by_change.items():
        if ids:
            lines.append(f'{counted(len(ids), "task")} {change}, such as "{min(ids)}"')
    if not lines and any(old[key] != new[key] for key in _TASK_LISTS):
        lines.append("the tasks that are in no split, or the order of the tasks, have changed")
    return changes({"tasks": _without(old, _TASK_LISTS)}, {"tasks": _without(new, _TASK_LISTS)}) + lines


def changes(old: object, new: object) -> list[str]:
    """Describes each setting whose value differs, with its dotted path."""
    return list(_changes(old, new, ()))


def _changes(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield f"{'.'.join(path)} was {_shown(old)}, and is now {_shown(new)}"
        return
    is_extensible = bool(path) and path[0] in _EXTENSIBLE
    # The label of a game or learner is the user's own word, which may happen to be the name of a table.
    table_names = path[2:] if is_extensible else path
    is_closed = any(name in _CLOSED for name in table_names)
    keys = old | new if is_closed else old
    for key in keys:
        if key not in new and is_extensible and len(path) == 1:
            yield f'"{key}" is no longer in {path[0]}'
        elif key in new or not (key.isupper() and is_checksum(old[key])):  # A variable's secret once had one.
            yield from _changes(old.get(key), new.get(key), (*path, key))


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)[:120]
