"""From format 2: the untyped entries of `meta` become the fields of the manifest."""

import json
from typing import Any

from selfgym.store.migrations.tables import Tables

_RENAMED = {
    "agent warnings": "agent_warnings",
    "condition": "swept",
    "crashed trial": "has_crashed_trial",
    "homes": "folders",
    "judge changed": "has_judge_changed",
    "later looks": "later_looks",
    "looks": "runs_at_looks",
    "probed code": "evaluated_code",
}


def convert(tables: Tables) -> None:
    with tables.replacing("meta") as old:
        conditions: dict[int, dict[str, Any]] = {}
        for condition, key, value in tables.execute(f"SELECT condition, key, value FROM {old}"):
            conditions.setdefault(condition, {})[_RENAMED.get(key, key)] = json.loads(value)
    for condition, entries in conditions.items():
        if "identity" in entries:
            _state_size_of_playbooks(entries)
        if entries.get("experiment", {}).get("preset") == "demo-decided":
            entries["experiment"]["preset"] = "demo"
        for label, (_, minus_run, questions, answers, tasks) in entries.get("memorised", {}).items():
            counts = {"run": -minus_run, "questions": questions, "answers": answers, "tasks": tasks}
            entries["memorised"][label] = counts
        for key, value in entries.items():
            tables.execute("INSERT INTO meta VALUES (?, ?, ?)", (condition, key, json.dumps(value)))


def _state_size_of_playbooks(entries: dict[str, Any]) -> None:
    """An identity leaves out an option that has its default, and `ace` had 8,000 tokens by default."""
    for learner in entries["identity"]["learners"].values():
        options = learner["options"]
        if learner["name"] == "ace":
            if options.setdefault("max_tokens", 8_000) == 80_000:
                del options["max_tokens"]
        elif learner["name"] == "placebo" and options.get("learner") == "ace":
            options["options"] = {"max_tokens": 8_000} | options.get("options", {})
