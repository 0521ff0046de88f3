"""What a learner hands to a model that can be trained."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from selfgym.core.adapter import Adapter
from selfgym.core.messages import Message, Tool


class Example(Struct, frozen=True):
    """A conversation to train on. The loss is computed only on its last message, which is the reply."""

    messages: tuple[Message, ...]
    # If this is False, the message is only the start of a reply, and the model is not taught to stop there.
    finished: bool = True
    # In reinforcement learning, this is how much better the reply did than the others of its group.
    advantage: float | None = None
    tools: tuple[Tool, ...] = ()
    is_free: bool = False  # Whether the reply was held to no form, whatever the model's decoder.


class Recipe(Struct, frozen=True):
    """The settings for training a LoRA adapter in one update."""

    rank: int = 8
    learning_rate: float = 1e-3
    steps: int = 16
    batch_size: int = 16
    kl: float = 0.0  # The weight of the penalty for drifting away from the base model.
    seed: int = 0
    # With advantages, a token's probability gains nothing from moving by more than this share.
    clip: float = 0.2


@runtime_checkable
class Trainable(Protocol):
    async def train(
        self, start: Adapter | None, examples: Sequence[Example], recipe: Recipe
    ) -> Mapping[str, bytes]:
        """Trains an adapter and returns a peft folder's files. The base weights and `start` do not change."""
