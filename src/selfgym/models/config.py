"""The `[model]` table."""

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

MAX_REPLY_CHARACTERS = 4_000_000


class Price(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelConfig(Settings):
    name: str
    """openai/…, anthropic/…, local/<hub id or folder>, a plug-in, or scripted/random, reference or reader."""
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_input_tokens: PositiveInt = 100_000
    max_output_tokens: PositiveInt = 14_000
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
    """Which of OpenAI's two APIs an openai/… model is called through: Chat Completions or Responses."""
    api_key_env: str | None = None
    """The environment variable that holds the key, if not the provider's usual one."""
    concurrency: int = Field(default=32, ge=1, le=4096)
    retries: NonNegativeInt = 8
    timeout: PositiveFloat = 600
    """Seconds of silence after which a call is retried."""
    stream: bool = True
    requests_per_minute: PositiveFloat | None = None
    tokens_per_minute: PositiveFloat | None = None
    price: Price | None = None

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

    # These two never repeat the value, which may hold a key.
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

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.adapter_folder is not None and self.weights is None:
            raise ValueError('"adapter_folder" has no effect without "weights". Add that, or remove it')
        if (self.device or self.dtype) and self.weights is None and self.name.startswith("openai/"):
            raise ValueError('"device" and "dtype" have no effect on a server without "weights". Remove them')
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
        "concurrency",
        "retries",
        "timeout",
        "stream",
        "requests_per_minute",
        "tokens_per_minute",
        "price",
    }
)
