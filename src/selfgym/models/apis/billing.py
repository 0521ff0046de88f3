"""What the replies of all the APIs say about their cost, beyond the counts of tokens."""

from collections.abc import Mapping
from typing import Any

from selfgym.models.apis.wire import table

_TICKS_A_DOLLAR = 1e10
_MOST_DOLLARS = 10_000


def reported_cost(usage: Mapping[str, Any]) -> float | None:
    """The dollars that the server says the call has cost."""
    if "cost" not in usage and "cost_in_usd_ticks" not in usage:
        return None
    if (ticks := _dollars(usage.get("cost_in_usd_ticks"), _TICKS_A_DOLLAR)) is not None:  # xAI
        return ticks
    cost = _dollars(table(usage.get("cost")).get("total_cost", usage.get("cost")))  # Perplexity has a table.
    if cost is not None and usage.get("is_byok") is True:
        # With the user's own key for the provider, OpenRouter's cost is only its fee.
        upstream = _dollars(table(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    # OpenRouter has free models. Another gateway reports 0 for a model whose price it does not know.
    return cost if cost or "is_byok" in usage or "cost_details" in usage else None


def _dollars(value: object, unit: float = 1) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MOST_DOLLARS * unit:
        return value / unit
    return None
