"""What `options` means for a local model."""

from typing import Any

from pydantic import PositiveInt

from selfgym.core.settings import Settings

SAMPLING_OPTIONS = ("top_k", "min_p", "repetition_penalty")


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
