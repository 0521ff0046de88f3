"""Format 2 described its sequential tests in the entries "decide" and "ab". They become comparisons."""

import json
from typing import Any

import msgspec

from selfgym.core.comparison import FIRST_TASKS, Comparison, ComparisonKey, Rule, Side
from selfgym.store.migrations.tables import Tables

PLAYED_APART = "format 2: "  # This opens the key of a comparison of `ab`, so that none goes on.


def convert_looks(tables: Tables, conditions: dict[int, dict[str, Any]]) -> None:
    with tables.replacing("looks") as old:
        sql = f"SELECT id, condition, suite, learner, view, look, next_units FROM {old} ORDER BY id"
        rows = tables.execute(sql).fetchall()
    latest = {condition: number for number, condition, *_ in rows}
    for number, condition, *key, data, next_units in rows:
        look = json.loads(data)
        look["dead_end"] = "tasks" if look.pop("needs_tasks") else None
        if number == latest[condition]:
            look["other_claim"] = conditions[condition].get("ab look", {}).get("other claim")
        values = (number, condition, *key, json.dumps(look), next_units)
        tables.execute("INSERT INTO looks VALUES (?, ?, ?, ?, ?, '', ?, ?)", values)


def convert_comparisons(tables: Tables, condition: int, entries: dict[str, Any]) -> None:
    decide, ab = entries.pop("decide", None), entries.pop("ab", None)
    if ab:
        entries["key"] = PLAYED_APART + ab["key"]
        entries["warnings"] = []  # They only repeated the verdict.
    for names, supply in zip(decide["comparisons"], decide["supplies"], strict=True) if decide else ():
        key = ComparisonKey(*names)
        place = "condition = ? AND suite = ? AND learner = ? AND view = ?"
        looks = tables.execute(
            f"SELECT look FROM looks WHERE {place} ORDER BY id", (condition, *names)
        ).fetchall()
        first: dict[str, Any] = (
            json.loads(looks[0][0]) if looks else {"units": FIRST_TASKS, "goal": {"size": 0, "kind": "worth"}}
        )
        [(last, tasks)] = tables.execute(
            f"SELECT coalesce(max(checkpoint), 1), max(episodes) FROM planned WHERE {place}",
            (condition, *names),
        ).fetchall()
        if ab:
            a, b = (
                Side(ab[side]["name"], checkpoint, ab[side]["snapshot"], ab[side]["files"])
                for checkpoint, side in enumerate("ab")
            )
            listed = entries["identity"]["tasks"] and not entries["identity"]["tasks"]["endless"]
            size, tasks = first["goal"]["size"], tasks if listed else None
        else:
            a, b = Side("checkpoint 0", 0), Side(f"checkpoint {last}", last)
            size, tasks = (
                entries["identity"]["decide"]["worth"],
                tasks if decide["unit"] == "runs" else supply,
            )
        limits = (first["units"], decide["cap"], supply, decide["family"])
        rule = Rule(first["goal"]["kind"], size, decide["unit"], *limits, bool(ab and ab["fixed tasks"]))
        data = msgspec.json.encode(Comparison(key, a, b, tasks, rule)).decode()
        tables.execute("INSERT INTO comparisons VALUES (NULL, ?, ?, ?, ?, ?, ?)", (condition, *key, data))
