"""What `options` means for a local model."""

from typing import Any

from pydantic import PositiveInt

from selfgym.core.settings import Settings
from selfgym.models.config import ModelConfig

# These are the sampling settings that `options` may hold, each with the value that turns it off.
SAMPLING_OPTIONS = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


class LocalOptions(Settings):
    chat_template_kwargs: dict[str, Any] = {}
    """Variables for the chat template, such as Qwen3's `enable_thinking`."""
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    """These three override the model's own sampling settings, as `temperature` and `top_p` do."""
    device: str | None = None
    """A torch device. The model's own "device" overrides this one, and can also change on a resume."""
    cache_megabytes: PositiveInt | None = None
    """The largest size of the key-value cache."""


def as_in_prompt_version_1(config: ModelConfig) -> ModelConfig:
    """The settings under which a local model does not reason, and ignores its generation_config.json."""
    changes = {
        "decoder": "short" if config.decoder == "auto" else config.decoder,
        "temperature": 1.0 if config.temperature is None else config.temperature,
        "top_p": config.top_p or 1.0,
        "options": SAMPLING_OPTIONS | config.options,
    }
    return config.model_copy(update=changes)
