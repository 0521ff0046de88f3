"""What Anthropic bills for a reply, which may hold compactions, an advisor's turns and refused attempts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from selfgym.core.charges import Charge, Usage
from selfgym.models.apis.billing import reported_cost
from selfgym.models.apis.wire import count, string, table, tables

# A refusal that comes before any output is billed only in the other categories.
_FREE_REFUSALS = ("", "cyber", "cryptanalysis", "general_harms")


def merge_usage(usage: dict[str, Any], later: Mapping[str, Any]) -> None:
    """Later counts replace earlier ones, which are estimates on Ollama. Gateways repeat some as zeros."""
    for key, value in later.items():
        if value or (value is not None and key not in usage):
            usage[key] = value
    # A prompt that was read from the cache whole really has no other input tokens.
    if later.get("input_tokens") == 0 and later.get("cache_read_input_tokens"):
        usage["input_tokens"] = 0


def charges_of(usage: Mapping[str, Any], refusals: Sequence[str], tools: dict[str, int]) -> list[Charge]:
    """`refusals` has the category of each attempt that a model declined, in order."""
    whole = Charge(
        _counts(usage),
        tier=string(usage.get("speed")),
        region=string(usage.get("inference_geo")).replace("global", "").replace("not_available", ""),
        long_cache_writes=round((count(usage.get("cache_creation_input_tokens")) or 0) * _long_share(usage)),
    )
    charges = list(_iterations(usage, whole)) or [whole]
    # A declined attempt is followed by one of another model, or else it is the last.
    models = [charge.model for charge in charges]
    ends = [index for index, model in enumerate(models) if models[index + 1 : index + 2] != [model]]
    for index, category in zip(ends, refusals, strict=False):
        if category in _FREE_REFUSALS and charges[index].usage.output_tokens == 0:
            charges[index] = replace(charges[index], usd=0.0)
    if (usd := reported_cost(usage)) is not None:  # It covers all the parts.
        charges = [replace(charge, usd=0.0 if index else usd) for index, charge in enumerate(charges)]
    return [*charges[:-1], replace(charges[-1], tools=tools)]


def _iterations(usage: Mapping[str, Any], whole: Charge) -> Iterator[Charge]:
    """The top-level counts leave out compactions, advisors, and the attempts of other models."""
    entries = tables(usage.get("iterations"))
    for entry in entries:
        counts, model = _counts(entry), string(entry.get("model"))
        share = _long_share(entry if entry.get("cache_creation") else usage)
        long = round((counts.cache_write_tokens or 0) * share)
        tier = "standard" if entry.get("type") == "advisor_message" else whole.tier
        yield replace(whole, usage=counts, model=model, asked=model, tier=tier, long_cache_writes=long)
    if entries and whole.usage.input_tokens and all(entry.get("type") == "compaction" for entry in entries):
        yield whole


def _counts(usage: Mapping[str, Any]) -> Usage:
    read, written = (
        count(usage.get("cache_read_input_tokens")),
        count(usage.get("cache_creation_input_tokens")),
    )
    whole = (count(usage.get("input_tokens")) or 0) + (read or 0) + (written or 0)
    output = count(usage.get("output_tokens"))
    return Usage(whole, read, written, output) if whole else Usage(output_tokens=output or None)


def _long_share(usage: Mapping[str, Any]) -> float:
    """A stream gives the lifetimes only at its start, although more may be written to the cache later."""
    lifetimes = table(usage.get("cache_creation"))
    short, long = (count(lifetimes.get(f"ephemeral_{time}_input_tokens")) or 0 for time in ("5m", "1h"))
    return long / (short + long) if long else 0.0
