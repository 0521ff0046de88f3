"""What a model's tokens cost. The listed prices are those bundled with genai-prices; nothing is fetched."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from selfgym.core.messages import Usage
from selfgym.models.address import PROVIDER_URLS, api_root
from selfgym.models.config import ModelConfig, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

FREE = Price(input=0, output=0)
_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


class _TieredPrice(Price):
    above: tuple[tuple[int, Price], ...]
    """The price of a whole call whose prompt has more than so many tokens, in rising order."""


def price_of(config: ModelConfig) -> Price | None:
    if config.price is not None:
        return config.price
    if config.is_local or config.is_scripted:
        return FREE
    listing = _listing(config)
    if listing is None:
        return None
    tier = config.options.get("service_tier")
    context = {"service_tier": tier} if isinstance(tier, str) else None
    # Where the price depends on the hour, the dearest keeps a budget safe.
    hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(24)]
    prices = filter(None, (_convert(vars(listing.get_prices(hour, context))) for hour in hours))
    dearest = max(prices, key=lambda price: price.output, default=None)
    if dearest is not None and dearest.cached is None and "claude" in config.name.lower():
        # Some resellers' listings lack Claude's cache prices, which are fixed shares of its input price.
        return dearest.model_copy(update={"cached": 0.1 * dearest.input, "cache_write": 1.25 * dearest.input})
    return dearest


def cost(price: Price | None, usage: Usage) -> float | None:
    """US dollars, or None if the price or the usage is unknown."""
    if price is None:
        return None
    if not (price.input or price.output or price.cached or price.cache_write):
        return 0.0
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    if isinstance(price, _TieredPrice):
        price = next((tier for start, tier in reversed(price.above) if usage.input_tokens > start), price)
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return (
        max(0, usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached is None else price.cached)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def listed_window(config: ModelConfig) -> int | None:
    listing = _listing(config)
    return listing.context_window if listing else None


def _listing(config: ModelConfig) -> "ModelInfo | None":
    """Found by address as well as name: a server of one's own may call its model anything."""
    provider, _, name = config.name.partition("/")
    if provider not in PROVIDER_URLS or (root := api_root(config)).scheme != "https":
        return None
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        url = f"https://{root.hostname}{root.path}"
        return get_snapshot().find_provider_model(name, None, None, url)[1]
    return None


def _convert(listed: dict[str, Any]) -> Price | None:
    rates = {ours: listed[theirs] for ours, theirs in _LISTED_AS.items() if listed.get(theirs) is not None}
    if "input" not in rates or "output" not in rates:
        return None

    def past(tokens: int) -> dict[str, float]:
        return {name: _rate(rate, tokens) for name, rate in rates.items()}

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    if not starts:
        return Price(**past(-1))
    return _TieredPrice(**past(-1), above=tuple((start, Price(**past(start))) for start in starts))


def _rate(listed: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(listed, "base", listed))
