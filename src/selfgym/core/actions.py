"""What games, questions and terminal tasks show, allow and give back. Their actions are plain text."""

from msgspec import Struct

from selfgym.core.shapes import OneOf, Pattern

END = "END"  # This action ends any episode.


class Observation(Struct, frozen=True):
    text: str
    images: tuple[str, ...] = ()  # Each image is a data URI.


class Outcome(Struct, frozen=True):
    """The result of one action. The agent sees only `feedback`."""

    reward: float | None = 0.0  # It is None if only the whole episode is graded.
    feedback: str = ""
    legal: bool = True
    terminated: bool = False  # The episode ended by its own rules.
    truncated: bool = False  # A limit on steps or time ended the episode.


class Actions(Struct, frozen=True):
    """The legal actions and the likely self-scores. A local model's reply is restricted to them."""

    legal: OneOf | Pattern
    scores: tuple[str, ...] = ("0", "1")
