"""The providers' listed prices. They come with genai-prices, and are fetched only for a newer model."""

import asyncio
import json
import logging
import os
import re
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

ADDRESS_VARIABLE = "SELFGYM_PRICES_URL"
Rates = dict[str, Any]  # By the list's own names. A rate is a number, or has tiers by a prompt's length.

_MOST_BYTES = 30_000_000
_MOST_SECONDS = 20
_SATURDAY = 5
_CHEAP_HOUR_OF_DEEPSEEK = 23  # In UTC.
_fetched: "dict[str, DataSnapshot | None]" = {}  # By address.


def find_listing(provider: str, name: str) -> "ModelInfo | None":
    for snapshot in _lists():
        with suppress(LookupError):
            return snapshot.find_provider_model(name, None, provider, None)[1]
    return None


def provider_at(url: str) -> str:
    """The list's id of the provider that has this address, or an empty string."""
    providers = (provider for snapshot in _lists() for provider in snapshot.providers)
    return next((provider.id for provider in providers if re.match(provider.api_pattern, url)), "")


def listed_rates(listing: "ModelInfo", tier: str, when: datetime) -> Rates | None:
    """It is None for a tier that the list does not have for this model."""
    if listing.id.startswith("deepseek") and (when.weekday() >= _SATURDAY or when in _chinese_holidays()):
        # The list knows DeepSeek's cheap hours, but not that they last all day on weekends and holidays.
        when = when.replace(hour=_CHEAP_HOUR_OF_DEEPSEEK)
    if not tier:
        return _given(listing.get_prices(when))
    contexts = [{"service_tier": tier}, {"speed": tier}]
    if tier == "flex":  # Flex calls are billed at the rates of batches.
        contexts.append({"processing": "batch"})
    offered = [variant.when for variant in listing.price_variants or ()]
    return next((_given(listing.get_prices(when, each)) for each in contexts if each in offered), None)


def rate_at(rate: Any, prompt_tokens: float) -> float:
    """A prompt that is past the start of a tier makes the whole call cost that tier's rate."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if prompt_tokens > tier.start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def fetch_newer_list(is_online: bool) -> None:
    """Tries once in a process.

    A model on this machine may be used offline, so for it only an address that the user names is tried.
    """
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    url = os.environ.get(ADDRESS_VARIABLE, DEFAULT_UPDATE_URL if is_online else "").strip()
    if not url or url in _fetched:
        return
    _fetched[url] = None
    try:
        with ThreadPoolExecutor(1) as thread:  # This one may be running an event loop already.
            _fetched[url] = _read_list(thread.submit(asyncio.run, _download(url)).result())
    except Exception as error:
        logging.getLogger("selfgym").warning(
            "The current list of prices could not be fetched (%s).", type(error).__name__
        )


async def _download(url: str) -> bytearray:
    """The package's own download has no limit on its size or its whole time."""
    import aiohttp

    data, timeout = bytearray(), aiohttp.ClientTimeout(total=_MOST_SECONDS)
    async with (
        aiohttp.ClientSession(timeout=timeout, trust_env=True, raise_for_status=True) as session,
        session.get(url, allow_redirects=False) as response,
    ):
        async for piece in response.content.iter_any():
            data += piece
            if len(data) > _MOST_BYTES:
                raise OverflowError
    return data


def _read_list(data: bytearray) -> "DataSnapshot":
    """The package has no public way to read a list that it has not downloaded itself."""
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import _providers_from_raw
    from genai_prices.units import UnitRegistry, _get_registry

    listed = json.loads(data)
    has_units = isinstance(listed, dict)
    units = UnitRegistry(listed["units"]) if has_units else _get_registry()
    providers = _providers_from_raw(listed["providers"] if has_units else listed, units)
    return DataSnapshot(providers, from_auto_update=True, _registry=units)


@cache
def _chinese_holidays() -> Container[object]:
    import holidays

    return holidays.country_holidays("CN")


def _lists() -> "list[DataSnapshot]":
    from genai_prices.data_snapshot import get_snapshot

    return [*filter(None, _fetched.values()), get_snapshot()]


def _given(prices: object) -> Rates:
    return {name: rate for name, rate in vars(prices).items() if rate is not None}
