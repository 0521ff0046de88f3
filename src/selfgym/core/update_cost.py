"""What a learner's optional method `estimate(sizes)` takes and returns, for `selfgym plan`."""

import math
from dataclasses import dataclass

INSTRUCTION_TOKENS = 300  # A learner's own part of a prompt is about this long.


@dataclass(frozen=True, kw_only=True)
class UpdateSizes:
    """An average batch. All lengths are in tokens."""

    batch: int  # Its episodes.
    steps: float  # The steps of an episode.
    episode: float  # An episode, as `transcript` writes it.
    rules: float
    reply: float  # A reply of the model.
    room: int  # The most that the snapshot's text may have.
    tells_failures: bool  # Whether trajectories have `success`.
    other_game: "UpdateSizes | None" = None  # One episode of a game from the trait `other_games`.

    @property
    def review(self) -> float:
        """A prompt about one episode, without the snapshot's text."""
        return INSTRUCTION_TOKENS + self.rules + self.episode


@dataclass(frozen=True, kw_only=True)
class UpdateCost:
    """The figures of one average update."""

    calls: float = 0
    input_tokens: float = 0  # This leaves out the snapshot's text, which grows.
    calls_with_snapshot: float = 0  # So many of the calls hold the snapshot's text.
    output_tokens: float = 0
    rollouts: float = 0
    other_episodes: float = 0  # These are played on the other game.
    growth: float = 0  # The tokens that are added to the snapshot's text.
    max_tokens: float = math.inf  # The text grows no further than this, or than the room.
    share_kept: float = 1  # A text that has reached that limit is cut to this share of it.
    item_tokens: float = 50  # One item of the text, of which `retrieve` shows some.
    most_shown: float = math.inf  # Retrieval shows no more than this many tokens of the text.
    votes: int = 1  # Each held-out step of a later snapshot takes this many calls.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value >= 0 or (value == math.inf and name not in ("max_tokens", "most_shown")):
                raise ValueError(f"{name} is {value}, and must be a number of at least 0")
