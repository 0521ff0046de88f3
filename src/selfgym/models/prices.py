"""What a call costs: what its server says, or else its tokens at the experiment's price or the listed one."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from selfgym.core.charges import Charge
from selfgym.core.messages import Reply, Usage
from selfgym.models.address import api_root, is_loopback, is_self_hosted, real_provider
from selfgym.models.apis.hosted_tools import FILE_SEARCH, WEB_SEARCH
from selfgym.models.config import ModelConfig, Price
from selfgym.models.price_list import (
    Rates,
    fetch_newer_list,
    find_listing,
    listed_rates,
    provider_at,
    rate_at,
)

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_DATE = re.compile(r"[-@](\d{4}-?\d{2}-?\d{2}|latest)$")
_LISTED_AS = {"bedrock": "aws", "vertexai": "google", "vertexaianthropic": "google"}
# These are multiples of the input price. A long cache lasts an hour at Anthropic, and twelve at OpenAI.
_LONG_CACHE_WRITE = 2.0
_CLAUDES_CACHE = {"cache_read_mtok": 0.1, "cache_write_mtok": 1.25}
_LISTED_FEES = {WEB_SEARCH: "web_searches_kcount", FILE_SEARCH: "storage_searches_kcount"}
_LONGEST_HOLIDAY = 10  # In days.
_REGIONS = {"us": 1.1}  # Anthropic charges this much more to keep a call in one country.


class Pricing:
    """The prices of one `[model]` table, and of the other models that an agent reaches at its address."""

    def __init__(self, config: ModelConfig, only_others: bool = False) -> None:
        """With `only_others`, no call is meant for the table's own model, so its `price` holds for none."""
        self._config = config
        self._provider = real_provider(config)
        self._only_others = only_others
        self._listings: dict[str, ModelInfo | None] = {}
        self._dearest_hour: datetime | None = None
        self._costs_nothing = cache(self._find_if_free)
        self._may_fetch = False

    def of_reply(self, reply: Reply, when: datetime | None = None) -> float | None:
        """US dollars, or None if a price or the usage is unknown."""
        total = 0.0
        for charge in reply.charges or (Charge(reply.usage, reply.model),):
            usd = self._of_charge(charge, when or datetime.now(UTC))
            if usd is None:
                return None
            total += usd
        return total

    def estimate(self, usage: Usage, tier: str | None = None) -> float | None:
        """What such a call would cost at the dearest hour, which keeps a budget safe."""
        charge = Charge(usage, tier=self._config.tier if tier is None else tier)
        if self._dearest_hour is None:
            hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range((_LONGEST_HOLIDAY + 1) * 24)]
            sample = Charge(Usage(input_tokens=1, output_tokens=1))
            self._dearest_hour = max(hours, key=lambda hour: self._of_charge(sample, hour) or 0.0)
        return self._of_charge(charge, self._dearest_hour)

    def can_keep_budget(self) -> bool:
        """Whether its calls will have a cost. From now on, a model that the list lacks gets a newer list."""
        self._may_fetch = True
        if self._only_others or (self._provider and self._provider.reports_cost):
            return True
        return self.estimate(Usage(input_tokens=1, output_tokens=1)) is not None

    @property
    def offers_flex(self) -> bool:
        if not self._provider or "flex" not in self._provider.tiers or not self._own_list:
            return False
        listing = self._own_listing()
        variants = listing.price_variants or () if listing else ()
        # The list has the tier for each of OpenAI's models that offers it, but not for each of Gemini's.
        return self._list == "google" or any(each.when == {"service_tier": "flex"} for each in variants)

    @property
    def window(self) -> int | None:
        listing = self._own_listing()
        return listing.context_window if listing else None

    def _of_charge(self, charge: Charge, when: datetime) -> float | None:
        if charge.usd is not None and not charge.is_estimate:
            return charge.usd
        if self._costs_nothing(charge.asked or self._config.model_name):
            return 0.0
        is_own = not self._only_others and self._is_own(charge.asked)
        price = None if self._only_others else self._config.price
        if charge.usd is not None and not (price and is_own):
            return charge.usd
        total = self._of_tokens(charge, when, price, is_own)
        for tool, uses in charge.tools.items():
            fee = self._fee(tool, charge, when)
            total = None if total is None or fee is None else total + uses * fee
        return total

    def tools_without_fee(self, reply: Reply) -> list[str]:
        now = datetime.now(UTC)
        lacking = (
            tool for each in reply.charges for tool in each.tools if self._fee(tool, each, now) is None
        )
        return list(dict.fromkeys(lacking))

    def _fee(self, tool: str, charge: Charge, when: datetime) -> float | None:
        """No reply says how long a container has run, or what an image has cost, so no list prices those."""
        if (price := self._config.price) and tool in price.tools:
            return price.tools[tool]
        may_be_listed = tool in _LISTED_FEES and (self._own_list or not self._is_own(charge.asked))
        listing = self._listing_for(charge) if may_be_listed else None
        rate = (listed_rates(listing, "", when) or {}).get(_LISTED_FEES[tool]) if listing else None
        return None if rate is None else rate_at(rate, 0) / 1e3

    def _of_tokens(self, charge: Charge, when: datetime, price: Price | None, is_own: bool) -> float | None:
        if charge.usage.input_tokens == charge.usage.output_tokens == 0:
            return 0.0
        if price and is_own:
            return self._at_stated_price(charge, price)
        if (self._own_list or not is_own) and (listing := self._listing_for(charge)):
            return self._at_listed_price(charge, listing, when)
        # A server of one's own may answer to any name with its one model.
        return self._at_stated_price(charge, price) if price else None

    def _find_if_free(self, name: str) -> bool:
        if price := self._config.price:
            return not any(price.model_dump().values())
        return self._config.is_steady or is_self_hosted(self._config, name)

    def _at_stated_price(self, charge: Charge, price: Price) -> float | None:
        """Such a price is that of the tier that `options` names, and otherwise the standard one."""
        rates = {
            "input_mtok": price.input,
            "output_mtok": price.output,
            "cache_read_mtok": price.input if price.cached is None else price.cached,
            "cache_write_mtok": price.input if price.cache_write is None else price.cache_write,
        }
        return _cost(
            charge, rates, self._multiple(charge.tier) / self._multiple(self._config.tier_in_options)
        )

    def _at_listed_price(self, charge: Charge, listing: "ModelInfo", when: datetime) -> float | None:
        multiple = self._multiple(charge.tier)
        if multiple != 1 and (rates := listed_rates(listing, charge.tier, when)):
            multiple = 1.0
        else:
            rates = listed_rates(listing, "", when) or {}
        if "input_mtok" not in rates:
            return None
        if "cache_read_mtok" not in rates and "claude" in listing.id.lower():  # Some resellers omit these.
            base = rate_at(rates["input_mtok"], 0)
            rates = {name: share * base for name, share in _CLAUDES_CACHE.items()} | rates
        return _cost(charge, rates, multiple * _REGIONS.get(charge.region, 1.0))

    def _multiple(self, tier: str) -> float:
        return self._provider.tiers.get(tier, 1.0) if self._provider else 1.0

    def _is_own(self, asked: str) -> bool:
        return not asked or _family(asked) == _family(self._config.model_name)

    def _listing_for(self, charge: Charge) -> "ModelInfo | None":
        listing = self._listing(charge.model) or self._listing(charge.asked or self._config.model_name)
        if listing or not (self._may_fetch and self._list):
            return listing
        self._may_fetch = False
        address = api_root(self._config) if self._provider else urlsplit(self._config.base_url or "")
        fetch_newer_list(is_online=not is_loopback(address))
        self._listings.clear()
        return self._listing_for(charge)

    def _own_listing(self) -> "ModelInfo | None":
        return self._listing(self._config.model_name) if self._own_list else None

    def _listing(self, name: str) -> "ModelInfo | None":
        if name not in self._listings:
            names = (name, name.rpartition("/")[2]) if name and self._list else ()
            self._listings[name] = next(
                filter(None, (find_listing(self._list, each) for each in names)), None
            )
        return self._listings[name]

    @cached_property
    def _list(self) -> str:
        """Whose prices hold, as the list calls them."""
        if library := self._config.library_provider:
            return _LISTED_AS.get(library, library)
        return self._list_at_address or (self._provider.listed_as if self._provider else "")

    @cached_property
    def _own_list(self) -> bool:
        """Whether they hold for the table's own model. Any server may be reached as openai/…, by any name."""
        return bool(self._list_at_address if self._config.name.startswith("openai/") else self._list)

    @cached_property
    def _list_at_address(self) -> str:
        if self._provider is None or (root := api_root(self._config)).scheme != "https":
            return ""
        if self._provider is not self._config.provider:
            return self._provider.listed_as
        return provider_at(f"https://{root.hostname}{root.path}")


def _family(name: str) -> str:
    return _DATE.sub("", name.rpartition("/")[2].lower())


def _cost(charge: Charge, rates: Rates, multiple: float) -> float | None:
    usage = charge.usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    prompt_tokens = usage.input_tokens / charge.calls if charge.calls else 0

    def rate(name: str, otherwise: float) -> float:
        return rate_at(rates.get(name, otherwise), prompt_tokens)

    fresh = rate("input_mtok", 0)
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    long = min(written, charge.long_cache_writes)
    millionths = (
        max(0, usage.input_tokens - read - written) * fresh
        + read * rate("cache_read_mtok", fresh)
        + (written - long) * rate("cache_write_mtok", fresh)
        + long * rate("cache_write_1h_mtok", _LONG_CACHE_WRITE * fresh)
        + usage.output_tokens * rate("output_mtok", 0)
    )
    return multiple * millionths / 1e6 + rate("requests_kcount", 0) / 1e3
