"""What each API must be able to do, and what writing and reading requests has in common in all three."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import msgspec

from selfgym.core.errors import InputError
from selfgym.core.messages import (
    Message,
    Part,
    Prompt,
    Reasoning,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from selfgym.models.address import reaches_provider
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import Body, as_text, parse, string, table, tables
from selfgym.models.config import ModelConfig

_ROLES: tuple[Role, ...] = ("system", "developer", "user", "assistant")
_NOT_OPTIONS = {
    "model": 'Use "name"',
    "messages": "Remove it",
    "system": "Remove it",
    "stream": 'Set "stream" beside "name"',
    "stream_options": "Remove it",
    "temperature": 'Set "temperature" beside "name"',
    "top_p": 'Set "top_p" beside "name"',
    "max_tokens": 'Use "max_output_tokens"',
    "max_completion_tokens": 'Use "max_output_tokens"',
    "n": "Only one reply would be read. Remove it",
    "seed": "One seed for every call would make repeats alike and intervals too narrow. Remove it",
    "api_key": 'Put the key in an environment variable, and name that in "api_key_env"',
    "extra_body": 'Write its keys directly in "options"',
}


class Api(ABC):
    """An API with one model's settings. Reading needs no settings, so the proxy uses only the class."""

    name: ClassVar[str]  # Reasoning items are marked with it.
    title: ClassVar[str]
    path: ClassVar[str]
    reader: ClassVar[type[ReplyReader]]
    refused_options: ClassVar[dict[str, str]] = _NOT_OPTIONS  # each with its advice

    def __init__(self, config: ModelConfig, place: str) -> None:
        for key in config.options:
            # Gemini's API has a field of this name. Elsewhere it is a mistake, copied from OpenAI's SDK.
            is_geminis = key == "extra_body" and [*table(config.options[key])] == ["google"]
            if key in self.refused_options and not is_geminis:
                raise InputError(f'{place}: "options" cannot hold "{key}". {self.refused_options[key]}.')
        sampling = {"temperature": config.temperature, "top_p": config.top_p}
        self.settings = {key: value for key, value in sampling.items() if value is not None} | config.options
        if config.flex:
            self.settings["service_tier"] = "flex"
        self.config = config
        self.takes_stream_options = config.provider is None or config.provider.takes_stream_options
        self.has_custom_address = not reaches_provider(config)
        # The fields and marks that we send unasked, until the server turns out not to take it.
        self.extras = frozenset({"stream"} if config.stream else ())

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def write_request(
        self,
        model: str,
        prefix: Prefix | None,
        turns: Sequence[Message],
        tools: Sequence[Tool],
        max_output_tokens: int | None,
    ) -> Body:
        """Without `max_output_tokens`, the reply may take whatever the context window has left."""

    @staticmethod
    @abstractmethod
    def read_request(body: Mapping[str, Any]) -> Prompt:
        """Reads an outside agent's request, of any shape. What is no known part is kept as JSON text."""

    def adapt(self, failure: Failure, sent_with: frozenset[str], has_worked: bool, was_keyed: bool) -> bool:
        """Drops an extra that the server rejected. True if the request would now be different."""
        signs = {
            "max_tokens": failure.names("max_completion_tokens"),
            # Without its options, a stream would come without its usage.
            "stream": not has_worked and any(map(failure.names, ("stream", "streaming", "stream_options"))),
            # A strict server may not say which field it does not know, and this one matters little.
            "prompt_cache_key": failure.names("prompt_cache_key") or (was_keyed and self.has_custom_address),
        }
        blamed = {extra for extra in sent_with if signs.get(extra, failure.names(extra))}
        for marker in blamed & self.extras - signs.keys():
            logging.getLogger("selfgym").warning(
                f"The server of {self.config.name} rejects {marker}, so less of each prompt may be cached."
            )
        if "stream" in blamed & self.extras:
            logging.getLogger("selfgym").warning(
                f'The server of {self.config.name} rejects streaming, so "timeout" now covers a whole reply.'
            )
        self.extras -= blamed
        return self.extras != sent_with


def role_of(turn: Mapping[str, Any]) -> Role:
    return next((role for role in _ROLES if role == turn.get("role")), "user")


def read_content(content: object, read_block: Callable[[dict[str, Any]], Iterable[Part]]) -> list[Part]:
    """Content is a string or a list of blocks. A block that `read_block` makes nothing of is kept as JSON."""
    if not isinstance(content, list):
        return [Text(as_text(content))] if content else []
    parts: list[Part] = []
    for block in tables(content):
        if isinstance(block.get("text"), str):
            parts += [Text(block["text"])] if block["text"] else []
        else:
            parts += list(read_block(block)) or [Text(as_text(block))]
    return parts


def result_of(call_id: object, content: Iterable[Part], is_error: bool = False) -> Message:
    whole = Message("tool", content)
    return Message("tool", [ToolResult(string(call_id), whole.content, whole.images, is_error)])


def read_tool(kind: str, definition: Mapping[str, Any], schema_key: str = "parameters") -> Tool:
    name, description = string(definition.get("name")), string(definition.get("description"))
    if kind == "function":
        return Tool(name, description, table(definition.get(schema_key)))
    rest = {key: value for key, value in definition.items() if key not in ("type", "name", "description")}
    return Tool(name, description, rest, kind)


def arguments_to_send(call: ToolCall) -> str:
    """Servers reject a conversation in which an earlier call's arguments are no JSON object."""
    try:
        msgspec.json.decode(call.arguments, type=dict)
    except (ValueError, RecursionError):
        return as_text({"INVALID_JSON": call.arguments} if call.arguments.strip() else {})
    return call.arguments


def item_to_send(part: Reasoning, api: str) -> dict[str, Any]:
    """It is empty for reasoning that came through another API, whose signature this one would reject."""
    return table(parse(part.item.encode())) if part.api == api else {}
