"""Drawing a token by a model's sampling settings. It does not import torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from selfgym.core.settings import Settings, validate
from selfgym.models.config import ModelConfig

Floats = NDArray[np.float64]


class Sampling(Settings):
    """The keys are those of transformers and of vLLM. The defaults leave the probabilities as they are."""

    temperature: NonNegativeFloat = 1.0
    top_p: float = Field(default=1.0, gt=0, le=1)
    top_k: int = Field(default=-1, ge=-1)  # Both -1 and 0 turn it off, but an older vLLM takes only -1.
    min_p: float = Field(default=0.0, ge=0, le=1)
    repetition_penalty: PositiveFloat = 1.0

    def penalised(self, logits: Floats, seen: Sequence[int]) -> Floats:
        """The logits, with those of the tokens in the prompt and the reply so far made less likely."""
        if self.repetition_penalty == 1:
            return logits
        tokens, result = np.unique(seen), logits.copy()
        own = logits[tokens]
        result[tokens] = np.where(own > 0, own / self.repetition_penalty, own * self.repetition_penalty)
        return result

    def pick(self, scores: Floats, draw: float) -> int:
        """Picks an index by its logit. `draw` is a random number from 0 up to, but excluding, 1."""
        if not np.isfinite(scores.max()):
            raise FloatingPointError("the network's probabilities are not numbers")
        if self.temperature == 0:
            return int(scores.argmax())
        weights = np.exp((scores - scores.max()) / self.temperature)
        if 0 < self.top_k < len(weights):
            weights[weights < np.partition(weights, -self.top_k)[-self.top_k]] = 0
        if self.top_p < 1:
            weights = _nucleus(weights, self.top_p)
        if self.min_p:
            weights[weights < self.min_p] = 0  # The largest weight is 1.
        cumulative = np.cumsum(weights)
        return int(np.searchsorted(cumulative, draw * cumulative[-1], side="right"))


def _nucleus(weights: Floats, share: float) -> Floats:
    """Keeps the fewest weights that make up this share of the total."""
    total = weights.sum()
    # All smaller weights together stay within what is dropped, and sorting them would take most of the time.
    likely = np.flatnonzero(weights >= (1 - share) * total / len(weights))
    order = likely[np.argsort(-weights[likely], kind="stable")]
    kept = order[: np.searchsorted(np.cumsum(weights[order]), share * total) + 1]
    result = np.zeros_like(weights)
    result[kept] = weights[kept]
    return result


def given_sampling(config: ModelConfig) -> dict[str, Any]:
    """The settings that the model's table names."""
    return _settings_in({**config.options, "temperature": config.temperature, "top_p": config.top_p})


def sampling_of(config: ModelConfig, generation_config: Mapping[str, Any]) -> Sampling:
    """Each setting comes from the model's table, or else from the model's own generation_config.json."""
    own = _settings_in(generation_config)
    if generation_config.get("do_sample") is False:
        own["temperature"] = 0.0
    return validate(Sampling, own | given_sampling(config), f"the sampling settings of {config.name}")


def _settings_in(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: table[key] for key in Sampling.model_fields if table.get(key) is not None}
