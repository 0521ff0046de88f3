"""What goes to a model and what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from msgspec import Struct

from selfgym.core.adapter import Adapter


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant"]
    content: str
    images: tuple[str, ...] = ()  # Each image is a data URI.


class OneOf(Struct, frozen=True):
    """A part of a reply that is exactly one of these texts."""

    texts: tuple[str, ...]


class Pattern(Struct, frozen=True):
    """A part of a reply that matches a regular expression.

    Both Python and Rust read it, so it must have no anchors, look-around or back-references.
    """

    regex: str


class JsonShape(Struct, frozen=True):
    """A part of a reply that is JSON and follows a JSON schema."""

    schema: Mapping[str, Any]


# The parts that a reply consists of, in order. It is enforced only on a local model.
ReplyShape = tuple[OneOf | Pattern | JsonShape, ...]


class Request(Struct, frozen=True):
    """One model call. A system message at the start rarely changes, so it is worth caching."""

    messages: tuple[Message, ...]
    seed: int = 0  # It differs for every call of an experiment, and is the same on a rerun.
    shape: ReplyShape = ()
    adapter: Adapter | None = None
    # Given a scripted player's name, it returns that player's reply.
    script: Callable[[str], str] | None = None
    # A model calls this when an attempt broke off after the provider had begun to answer, so that it was
    # probably billed although no usage arrived. It passes the text that it had received until then.
    on_uncounted: Callable[[str], None] | None = None
    # With this, a local model may write freely before it is held to a shape. Given what it wrote, and whether
    # the token limit cut that off, this returns the shape of what must follow.
    ending: Callable[[str, bool], ReplyShape] | None = None


class Prompt(Struct, frozen=True):
    """The part of a request that a user's own model is given."""

    messages: tuple[Message, ...]
    seed: int = 0


class Reply(Struct, frozen=True):
    """A model's reply, and the tokens that it used.

    A count of None is unknown, not zero. `input_tokens` includes those read from and written to the cache.
    """

    text: str  # The whole text as it was received, including any <think> block.
    # A model never returns "failed". That marks the stored usage of a call that failed after it was billed.
    # With "tool_call", the model only called a tool, although none was offered. The text then shows the call.
    finish: Literal["stop", "length", "refusal", "tool_call", "failed"] = "stop"
    reasoning: str = ""  # The thinking that the provider sent apart from the text.
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    model: str = ""  # The model that really answered, which may not be the one that was asked for.
    provider: str = ""
    decoder: str = ""  # How the reply's shape was enforced on a local model.
    seconds: float = 0.0


class Model(ABC):
    """A way to reach a model. A subclass needs to implement only `complete`."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Answers the request, and retries by itself.

        Raises Fault if this call failed, or RunStopped if no call can succeed.
        """

    def lacks(self) -> str:
        """Says what this machine lacks to use the model, such as a key. It does not contact the model."""
        return ""

    async def check(self) -> int | None:
        """Raises InputError if no call could work. It costs nothing. Returns the context window if known."""
        return None

    def defaults(self) -> dict[str, Any]:
        """The choices that selfgym made for this model and that affect its replies, for the run folder."""
        return {}

    def restore_defaults(self, stored: Mapping[str, Any]) -> None:
        """Is called before `check` on a resume, so that a run keeps the choices that it began with."""

    def trouble(self) -> str:
        """Why the model has not answered for a while, or "" if all is well. Any thread may call this."""
        return ""

    def halt(self) -> None:
        """Is called when the run is stopping. Calls that have not been sent should then raise RunStopped."""

    async def close(self) -> None:
        """Is called once, when the run ends."""


# Makes a model call that is stored and counted in the costs, and that a resumed run does not repeat.
Ask = Callable[[Request], Awaitable[Reply]]
