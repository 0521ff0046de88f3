"""From format 1: its experiment becomes a condition, and a round's `variant` is taken apart."""

import json
from typing import NamedTuple

from selfgym.store.migrations.tables import Tables
from selfgym.store.records import AGENT, RoundKind, other_model_key

_CONDITION = 1


class VariantParts(NamedTuple):
    """The columns that format 2 has for what format 1 packed into a round's `variant`."""

    kind: RoundKind
    gate_role: str | None = None
    rollout_number: int | None = None
    left_out: str | None = None
    source: str | None = None


def unpack_variant(view: str, variant: str | None, other_model: str | None = None) -> VariantParts:
    """Reads a `variant` of format 1. Names may hold an "@", so the other model's name must be given."""
    if variant is None:
        return VariantParts("scheduled")
    if other_model is not None:
        variant = variant.removesuffix(f"@{other_model}")
    if view == "gate":
        return VariantParts("gate", gate_role=variant)
    if view == "rollout":
        number = variant.rpartition(".")[2]
        return VariantParts("rollout", rollout_number=int(number) if number.isdecimal() else None)
    if view == "tip":
        return VariantParts("tip", left_out=variant)
    if view == "transfer":
        return VariantParts("transfer", source=variant)
    return VariantParts("best" if variant == "best" else "eval")


def convert(tables: Tables) -> None:
    for table in ("meta", "updates", "planned", "best"):
        with tables.replacing(table) as old:
            columns = f"{_CONDITION}, *" if table == "meta" else f"*, {_CONDITION}"
            tables.execute(f"INSERT INTO {table} SELECT {columns} FROM {old} ORDER BY rowid")

    rows = tables.execute("SELECT value FROM meta WHERE key = 'models'").fetchall()
    name = json.loads(rows[0][0]).get(AGENT, {}).get("name", AGENT) if rows else AGENT
    tables.execute(f"INSERT INTO conditions VALUES ({_CONDITION}, ?)", (name,))

    names = (
        "id, run, chain, learner, suite, view, checkpoint, updates, variant, snapshot, model, condition, "
        f"{', '.join(VariantParts._fields)}, other_model"
    )
    with tables.replacing("rounds") as old:
        for view, variant, model, *kept in tables.execute(f"SELECT view, variant, model, * FROM {old}"):
            other_model = None if model == AGENT else model.removeprefix(other_model_key(""))
            values = (*kept, _CONDITION, *unpack_variant(view, variant, other_model), other_model)
            tables.execute(f"INSERT INTO rounds ({names}) VALUES ({', '.join('?' * len(values))})", values)
