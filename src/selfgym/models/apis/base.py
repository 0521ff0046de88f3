"""What the three APIs have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import msgspec

from selfgym.core.errors import InputError
from selfgym.core.messages import Message, Reply
from selfgym.core.text import well_formed
from selfgym.core.thinking import without_thinking
from selfgym.models.address import effective_base_url
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.wire import mended
from selfgym.models.config import MAX_REPLY_CHARACTERS, ModelConfig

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


class Answer(ABC):
    """A reply as it arrives, whole or event by event."""

    def __init__(self, max_output_tokens: int | None) -> None:
        self.max_output_tokens = max_output_tokens  # as the request gave it
        self.has_begun = False  # whether the server began to answer, and so probably bills the attempt
        self.finish: Literal["stop", "length", "refusal", "tool_call"] | None = None
        self.filled_window = False
        self.is_from_ollama = False
        self.model = self.provider = ""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._size = 0

    @abstractmethod
    def take(self, event: dict[str, Any]) -> None:
        """Raises Failure if the event is an error."""

    @abstractmethod
    def usage(self) -> dict[str, Any]:
        """The token counts of a Reply, as far as they have been reported."""

    def add(self, text: str, reasoning: str = "") -> None:
        self._size += len(text) + len(reasoning)
        if self._size:
            self.has_begun = True
        if self._size > MAX_REPLY_CHARACTERS:
            raise Failure("oversized", f"a reply past the limit of {MAX_REPLY_CHARACTERS:,} characters")
        if text:
            self._text.append(text)
        if reasoning:
            self._reasoning.append(reasoning)

    def replace(self, text: str, reasoning: str) -> None:
        """Takes the whole text and reasoning in place of their pieces, except where they are empty."""
        text = text or "".join(self._text)
        reasoning = reasoning or "".join(self._reasoning)
        self._text, self._reasoning, self._size = [], [], 0
        self.add(text, reasoning)

    def add_tool_calls(self, calls: Sequence[object]) -> None:
        """Where a finished reply has no text, its tool calls are all that the model said."""
        if calls and self.finish in (None, "stop") and not without_thinking("".join(self._text)).strip():
            self.add("\n".join(map(str, calls)))
            self.finish = "tool_call"

    def has_final_usage(self) -> bool:
        """Whether the usage that has arrived covers all that was generated."""
        return self.usage().get("input_tokens") is not None

    def end(self) -> None:
        """The server has said all that it meant to. Some give no reason for finishing."""
        if self._text:
            self.finish = self.finish or "stop"

    def reply(self) -> Reply:
        return Reply(
            mended("".join(self._text)),
            self.finish or "stop",
            reasoning=mended("".join(self._reasoning)),
            model=mended(self.model),
            provider=mended(self.provider),
            **self.usage(),
        )


class Dialect(ABC):
    path: ClassVar[str]
    key_variable: ClassVar[str]
    answer: ClassVar[type[Answer]]
    refused_options: ClassVar[dict[str, str]] = _NOT_OPTIONS  # each with its advice

    def __init__(self, config: ModelConfig, place: str) -> None:
        for key in config.options:
            if key in self.refused_options:
                raise InputError(f'{place}: "options" cannot hold "{key}". {self.refused_options[key]}.')
        sampling = {"temperature": config.temperature, "top_p": config.top_p}
        self.settings = {key: value for key, value in sampling.items() if value is not None} | config.options
        self.config = config
        self.has_custom_address = effective_base_url(config) is not None
        # What we send unasked, until the server turns out not to take it.
        self.habits = frozenset({"stream"} if config.stream else ())

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def body(
        self, model: str, prefix: Prefix | None, turns: Sequence[Message], max_output_tokens: int | None
    ) -> bytes:
        """Without `max_output_tokens`, the reply may take whatever the context window has left."""

    def adapt(self, failure: Failure, sent_with: frozenset[str], has_worked: bool, was_keyed: bool) -> bool:
        """Drops a habit that the server rejected. True if the request would now be different."""
        signs = {
            "max_tokens": failure.names("max_completion_tokens"),
            # Without its options, a stream would come without its usage.
            "stream": not has_worked and any(map(failure.names, ("stream", "streaming", "stream_options"))),
            # A strict server may not say which field it does not know, and this one matters little.
            "prompt_cache_key": failure.names("prompt_cache_key") or (was_keyed and self.has_custom_address),
        }
        blamed = {habit for habit in sent_with if signs.get(habit, failure.names(habit))}
        for marker in blamed & self.habits - signs.keys():
            logging.getLogger("selfgym").warning(
                f"The server of {self.config.name} rejects {marker}, so less of each prompt may be cached."
            )
        if "stream" in blamed & self.habits:
            logging.getLogger("selfgym").warning(
                f'The server of {self.config.name} rejects streaming, so "timeout" now covers a whole reply.'
            )
        self.habits -= blamed
        return self.habits != sent_with


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(_well_formed(value))


def _well_formed(value: Any) -> Any:
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_well_formed(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
