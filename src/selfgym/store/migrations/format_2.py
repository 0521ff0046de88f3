"""From format 2: the untyped entries of `meta` become the fields of the manifest."""

import json
from collections.abc import Iterator
from typing import Any

from selfgym.core.leaks import leak_warnings
from selfgym.store.migrations.format_2_comparisons import convert_comparisons, convert_looks
from selfgym.store.migrations.tables import Tables
from selfgym.store.schema import VERSION_OF_UPDATE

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
    convert_looks(tables, conditions)
    for condition, entries in conditions.items():
        convert_comparisons(tables, condition, entries)
        if "identity" in entries:
            entries["earlier_release"] = "0.2.0" if "decide" in entries["identity"] else "0.1.0"
            entries["default_output_tokens"] = 14_000
            entries["warnings"] = [*entries.get("warnings", ()), *_mixed_versions(tables, condition)]
            _add_later_settings(entries["identity"])
            agent = entries["identity"]["outside agent"] or {}
            leaks = leak_warnings(agent.get("isolation"), agent.get("network", False))
            entries["agent_warnings"] = [*leaks, *entries.get("agent_warnings", ())]
            _state_earlier_defaults(entries["identity"])
        if entries.get("experiment", {}).get("preset") == "demo-decided":
            entries["experiment"]["preset"] = "demo"
        for label, (_, minus_run, questions, answers, tasks) in entries.get("memorised", {}).items():
            counts = {"run": -minus_run, "questions": questions, "answers": answers, "tasks": tasks}
            entries["memorised"][label] = counts
        for key, value in entries.items():
            tables.execute("INSERT INTO meta VALUES (?, ?, ?)", (condition, key, json.dumps(value)))


def _add_later_settings(identity: dict[str, Any]) -> None:
    """A folder from before a setting existed was run as that setting's default is now."""
    identity.setdefault("outside agent", None)
    if identity.setdefault("decide", None):
        identity["decide"]["fail_rate"] = None
    for learner in identity["learners"].values():
        learner.setdefault("gate_rule", "mean")
    identity["tasks"] = identity["tasks"] and {
        "cluster": None,
        "graders": {},
        "endless": False,
        **identity["tasks"],
    }


def _mixed_versions(tables: Tables, condition: int) -> Iterator[str]:
    """A folder of this format could go on with a newer version of a learner."""
    sql = f"""WITH made AS (
            SELECT run, chain, learner, number, {VERSION_OF_UPDATE} AS version FROM updates
            WHERE condition = ? AND proposed IS NOT NULL
        ), firsts AS (
            SELECT learner, version, min(number) AS first FROM made GROUP BY learner, version, run, chain
        )
        SELECT learner, version, min(first), max(first) FROM firsts
        WHERE version > (SELECT min(version) FROM firsts AS f WHERE f.learner = firsts.learner)
        GROUP BY 1, 2"""
    for label, version, first, last in tables.execute(sql, (condition,)):
        updates = f"update {first}" if first == last else f"updates {first} to {last}, depending on the chain"
        yield f"Version {version} of {label} took over from {updates}, so its results mix two versions."


def _state_earlier_defaults(identity: dict[str, Any]) -> None:
    """An identity leaves out an option that has its default, so a default that has changed is written in."""
    defaults: dict[str, dict[str, Any]] = {"ace": {"max_tokens": 8_000}}
    if identity["tasks"]:
        defaults["summary"] = {"form": "tips"}
    for learner in identity["learners"].values():
        name, options = learner["name"], learner["options"]
        if name == "placebo" and options.get("learner") in defaults:
            options["options"] = defaults[options["learner"]] | options.get("options", {})
        elif name in defaults:
            learner["options"] = options = defaults[name] | options
            if name == "ace" and options["max_tokens"] == 80_000:
                del options["max_tokens"]
