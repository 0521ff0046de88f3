"""A conversation with a model: its messages and their parts, what is sent, and what comes back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from selfgym.core.adapter import Adapter
from selfgym.core.charges import Charge
from selfgym.core.charges import Usage as Usage
from selfgym.core.shapes import ReplyShape


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    text: str
    phase: str = ""  # The Responses API tells "commentary" from "final_answer", and wants to be told again.


class Image(Struct, frozen=True, tag="image"):
    url: str  # It is a data URI, unless an outside agent has sent an address.


class Reasoning(Struct, frozen=True, omit_defaults=True, tag="reasoning"):
    """The thinking that a provider sent apart from the text.

    A provider that wants its thinking back accepts only the very item that it sent, with its signature or
    its encrypted content. `item` is that item as JSON, and it is sent only through the API that it came by.
    """

    text: str
    api: str = ""
    item: str = ""


class ToolCall(Struct, frozen=True, omit_defaults=True, tag="tool_call"):
    id: str
    name: str
    arguments: str  # This is what the model wrote. It is meant to be a JSON object, and may be broken.
    signature: str = ""  # Gemini signs a call, and wants that back with it.


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="tool_result"):
    call_id: str
    text: str
    images: tuple[str, ...] = ()
    is_error: bool = False


Part = Text | Image | Reasoning | ToolCall | ToolResult
# Only outside agents write as "developer". A message of the role "tool" holds results and nothing else.
Role = Literal["system", "developer", "user", "assistant", "tool"]


@dataclass(frozen=True, init=False)
class Message:
    """One turn of a conversation. `Message("user", "Hello")` is short for one with a single `Text`."""

    role: Role
    parts: tuple[Part, ...]

    def __init__(
        self, role: Role, parts: str | Iterable[Part] = (), images: Iterable[str] = (), *, content: str = ""
    ) -> None:
        if isinstance(parts := parts or content, str):
            parts = (Text(parts),) if parts else ()
        fields = self.__dict__
        fields["role"] = role
        fields["parts"] = parts = (*map(Image, images), *parts) if images else tuple(parts)
        if len(parts) == 1 and type(only := parts[0]) is Text:  # Most are, and this saves working them out.
            fields["content"], fields["characters"], fields["is_one_text"] = only.text, len(only.text), True

    # Each later call of a conversation asks for these three again.

    @cached_property
    def is_one_text(self) -> bool:
        return len(self.parts) == 1 and type(self.parts[0]) is Text

    @cached_property
    def content(self) -> str:
        """The text, which for the role "tool" is that of the results."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text | ToolResult)])

    @cached_property
    def characters(self) -> int:
        """The length of all that is written in it, from which tokens are estimated where none are counted."""
        total = 0
        for part in self.parts:
            if isinstance(part, ToolCall):
                total += len(part.name) + len(part.arguments)
            elif not isinstance(part, Image):
                total += len(part.text)
        return total

    @property
    def images(self) -> tuple[str, ...]:
        if self.is_one_text:
            return ()
        own = (part.url for part in self.parts if isinstance(part, Image))
        return (*own, *(image for result in self.tool_results for image in result.images))

    @property
    def reasoning(self) -> str:
        return "\n\n".join([part.text for part in self.parts if isinstance(part, Reasoning) and part.text])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return () if self.is_one_text else tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def tool_results(self) -> tuple[ToolResult, ...]:
        return () if self.is_one_text else tuple(part for part in self.parts if isinstance(part, ToolResult))

    def rewritten(self, change: Callable[[str], str]) -> "Message":
        """The message with `change`, such as a censor, applied to each string of each part."""
        parts = tuple([_rewritten(part, change) for part in self.parts])
        return self if parts == self.parts else Message(self.role, parts)


_characters = attrgetter("characters")


def characters_in(messages: Iterable[Message]) -> int:
    return sum(map(_characters, messages))


def assistant_message(text: str, calls: Iterable[ToolCall]) -> Message:
    return Message("assistant", (*([Text(text)] if text else []), *calls))


def _rewritten(part: Part, change: Callable[[str], str]) -> Part:
    if isinstance(part, Image):
        return part
    values: list[Any] = [change(value) if isinstance(value, str) else value for value in astuple(part)]
    return type(part)(*values)


class Tool(Struct, frozen=True, omit_defaults=True):
    """A tool that a model may call. `parameters` is the JSON schema of its arguments.

    An outside agent may offer a `type` that only its provider knows, such as "web_search" or "custom".
    `parameters` then holds the rest of its definition.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    type: str = "function"


class Request(Struct, frozen=True):
    """One model call. A system message at the start rarely changes, so it is worth caching."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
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
    tools: tuple[Tool, ...] = ()


# With "tool_call", the model called tools and wrote no text. One that did both finishes with "stop".
# A model never returns "failed". That marks the stored usage of a call that failed after it was billed.
Finish = Literal["stop", "length", "refusal", "tool_call", "failed"]


@dataclass(frozen=True, init=False)
class Reply:
    """A model's reply. Text may stand for its message, and counts such as `input_tokens=9` for its usage."""

    message: Message
    finish: Finish
    usage: Usage
    model: str  # The model that really answered, which may not be the one that was asked for.
    provider: str
    decoder: str  # How the reply's shape was enforced on a local model.
    seconds: float
    # What it is billed by. It is empty where the usage and the model say it all.
    charges: tuple[Charge, ...] = dataclass_field(repr=False)

    def __init__(
        self,
        message: str | Message,
        finish: Finish = "stop",
        usage: Usage | None = None,
        model: str = "",
        provider: str = "",
        decoder: str = "",
        seconds: float = 0.0,
        *,
        reasoning: str = "",
        charges: tuple[Charge, ...] = (),
        **counts: int | None,
    ) -> None:
        if not isinstance(message, Message):
            message = Message("assistant", message)
        if reasoning:
            message = Message("assistant", (Reasoning(reasoning), *message.parts))
        self.__dict__.update(
            message=message,
            finish=finish,
            usage=usage or Usage(**counts),
            model=model,
            provider=provider,
            decoder=decoder,
            seconds=seconds,
            charges=charges,
        )

    @property
    def text(self) -> str:
        """The whole text as it was received, including any <think> block."""
        return self.message.content

    @property
    def reasoning(self) -> str:
        return self.message.reasoning
