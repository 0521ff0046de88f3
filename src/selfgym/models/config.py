"""The `[model]` table."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from selfgym.core.settings import Settings


class Price(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelConfig(Settings):
    name: str
    """openai/…, anthropic/…, local/<hub id or folder>, scripted/random, scripted/reference or a plug-in."""
    temperature: NonNegativeFloat | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_input_tokens: PositiveInt = 100_000
    max_output_tokens: PositiveInt = 14_000
    options: dict[str, Any] = {}
    """Further fields of the request body, or a plug-in's keyword arguments."""
    decoder: Literal["auto", "grammar", "free"] = "auto"
    """How a local model is held to the reply's form. "auto" scores a short list of legal actions."""
    weights: str | None = None
    """The hub id or folder of the weights behind a vLLM server, which lets `sft` train adapters for it."""

    base_url: str | None = None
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


# How a model is reached and billed. These do not shape its replies, so they may change on a resume.
OPERATIONAL = frozenset(
    {
        "base_url",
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
