"""The `[model]` table."""

import os
import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from selfgym.core.settings import Settings
from selfgym.models.providers import PROVIDERS, Provider

MAX_REPLY_CHARACTERS = 4_000_000
LIBRARY = "any-llm"
LIBRARY_SHORTCUTS = {"bedrock": "bedrock", "vertex": "vertexai"}  # Each with what the library calls it.
VARIABLE_IN_HEADER = re.compile(r"\$\{(\w+)\}")
_FLEX_TIMEOUT = 900
_OWN_HEADERS = ("accept-encoding", "content-length", "content-type", "host", "transfer-encoding")


class Price(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    tools: dict[str, NonNegativeFloat] = {}
    """US dollars for each use of a tool that the provider runs, such as code_execution."""


class ModelConfig(Settings):
    name: str
    """A provider and its model, such as openai/… or gemini/…; local/…; scripted/…; or a plug-in."""
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_input_tokens: PositiveInt = 100_000
    max_output_tokens: PositiveInt = 32_000
    options: dict[str, Any] = {}
    """Further fields of the request body, or a plug-in's keyword arguments."""
    decoder: Literal["auto", "short", "grammar", "free"] = "auto"
    """How a local model is held to the reply's form. "auto" lets it reason first, and "short" does not."""
    weights: str | None = None
    """The hub id or folder of the weights behind a vLLM server, which lets `sft` train adapters for it."""

    adapter_folder: str | None = None
    """Where adapters are written for that server to read, if it cannot see the temporary folder."""
    device: str | None = None
    """Where a local model runs, or where `weights` are trained, such as "cuda:1". By default any GPU."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """The number type of those weights. By default 16 bits, or 32 for a small model on a CPU."""
    base_url: str | None = None
    api: Literal["chat", "responses"] = "chat"
    """Which of OpenAI's two APIs the model is called through: Chat Completions or Responses."""
    api_key_env: str | None = None
    """The environment variable that holds the key, if not the provider's usual one."""
    headers: dict[str, str] = Field(default={}, repr=False)
    """Further HTTP headers. Their values are never stored, and ${NAME} in one is an environment variable."""
    flex: bool = False
    """Asks for the flex tier, at half the price, and waits longer for it."""
    concurrency: int = Field(default=32, ge=1, le=4096)
    retries: NonNegativeInt = 8
    timeout: PositiveFloat = 600
    """Seconds of silence after which a call is retried."""
    stream: bool = True
    requests_per_minute: PositiveFloat | None = None
    tokens_per_minute: PositiveFloat | None = None
    price: Price | None = None

    @property
    def provider(self) -> Provider | None:
        return PROVIDERS.get(self.name.partition("/")[0])

    @property
    def library_provider(self) -> str | None:
        """The provider as any-llm calls it, if the model is reached through that library."""
        prefix, _, rest = self.name.partition("/")
        return rest.partition("/")[0] if prefix == LIBRARY else LIBRARY_SHORTCUTS.get(prefix)

    @property
    def model_name(self) -> str:
        """What its provider calls the model."""
        prefix, _, rest = self.name.partition("/")
        return rest.partition("/")[2] if prefix == LIBRARY else rest

    @property
    def tier_in_options(self) -> str:
        return str(self.options.get("speed") or self.options.get("service_tier") or "")

    @property
    def tier(self) -> str:
        """The tier of service, or the speed, that every call asks for."""
        return "flex" if self.flex else self.tier_in_options

    @property
    def seconds_to_wait(self) -> float:
        return (
            _FLEX_TIMEOUT if self.tier == "flex" and "timeout" not in self.model_fields_set else self.timeout
        )

    @property
    def chose_output_tokens(self) -> bool:
        return "max_output_tokens" in self.model_fields_set

    def set_default_output_tokens(self, tokens: int) -> None:
        """Only the run folder knows its default, and that is opened after the settings are read."""
        if not self.chose_output_tokens:
            vars(self)["max_output_tokens"] = tokens

    def filled_headers(self) -> dict[str, str]:
        """The headers, with the value of each variable that they name."""
        return {
            name: VARIABLE_IN_HEADER.sub(lambda found: os.environ.get(found[1], "").strip(), value).strip()
            for name, value in self.headers.items()
        }

    @property
    def is_scripted(self) -> bool:
        return self.name.startswith("scripted/")

    @property
    def is_local(self) -> bool:
        return self.name.startswith("local/")

    @property
    def is_steady(self) -> bool:
        """Whether its quality cannot change over time, as that of a provider's model can."""
        return self.is_local or self.is_scripted

    # These three never repeat the value, which may hold a key.
    @field_validator("base_url")
    @classmethod
    def _is_address(cls, value: str | None) -> str | None:
        if value is not None and not is_http_address(value := value.strip()):
            raise ValueError('write a whole address, such as "http://127.0.0.1:8000/v1"')
        return value

    @field_validator("api_key_env")
    @classmethod
    def _is_variable(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,27}", value):
            raise ValueError('write the name of an environment variable, such as "MY_API_KEY", never the key')
        return value

    @field_validator("headers", mode="before")
    @classmethod
    def _are_headers(cls, value: object) -> object:
        if not isinstance(value, dict) or not all(isinstance(text, str) for text in value.values()):
            raise ValueError('write a table of texts, such as { X-Team = "search" }')
        for name, text in value.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", str(name)) or not (text.isascii() and text.isprintable()):
                raise ValueError("a header's name is one word, and its value is one line of ASCII")
            if name.lower() in _OWN_HEADERS:
                raise ValueError(f'selfgym sets "{name}" itself. Remove it')
        return value

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.adapter_folder is not None and self.weights is None:
            raise ValueError('"adapter_folder" has no effect without "weights". Add that, or remove it')
        if (self.device or self.dtype) and self.weights is None and self.provider:
            raise ValueError('"device" and "dtype" have no effect on a server without "weights". Remove them')
        if self.flex and self.tier_in_options:
            raise ValueError('"flex" and "options" both choose a tier. Remove one')
        return self


def is_http_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        host = (url.hostname or "").encode("idna")
        is_plain = address.isprintable() and " " not in address
        return url.scheme in ("http", "https") and bool(host) and url.port != 0 and is_plain
    except ValueError:
        return False


# How a model is reached and billed. These do not shape its replies, so they may change on a resume.
OPERATIONAL = frozenset(
    {
        "adapter_folder",
        "device",
        "dtype",
        "base_url",
        "api",
        "api_key_env",
        "headers",
        "flex",
        "concurrency",
        "retries",
        "timeout",
        "stream",
        "requests_per_minute",
        "tokens_per_minute",
        "price",
    }
)
