"""What a provider counts, and bills for."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple


class Usage(Struct, frozen=True):
    """A count of None is unknown, not zero. `input_tokens` includes those of the two counts of the cache."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None


class Charge(Struct, frozen=True, omit_defaults=True):
    """A part of a call that is billed by itself, such as an attempt, a compaction or another model's turn."""

    usage: Usage
    model: str = ""  # The model that answered.
    asked: str = ""  # The model that was asked for, if that was not the one of the settings.
    tier: str = ""  # A tier of service or a speed, such as "flex" or "fast". The standard one has no name.
    region: str = ""
    long_cache_writes: int = 0  # Those of the tokens written to the cache that stay there longer.
    tools: dict[str, int] = {}  # How often each tool was used that the provider runs and bills for.
    usd: float | None = None  # The cost that was reported.
    is_estimate: bool = False  # Whether an agent worked that cost out, and not the server.
    calls: int = 1  # How many calls it sums. With 0, that is not known.


def total_usage(usages: Iterable[Usage]) -> Usage:
    """Each count is the sum of those that are known."""
    columns = (
        [count for count in column if count is not None] for column in zip(*map(astuple, usages), strict=True)
    )
    return Usage(*(sum(known) if known else None for known in columns))
