"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from selfgym.core.messages import Message
from selfgym.models.apis.base import Answer, Dialect, encode
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.wire import count, string, table, tables
from selfgym.models.config import ModelConfig

CACHE_CONTROL = {"type": "ephemeral"}
_BLANK = "(empty)"  # the API rejects a message with no text


class _Message(Answer):
    def __init__(self, max_output_tokens: int | None) -> None:
        super().__init__(max_output_tokens)
        self._usage: dict[str, int] = {}
        self._usage_is_final = False

    def take(self, event: dict[str, Any]) -> None:
        if event.get("error") or event.get("type") == "error":
            raise from_json(200, event)
        message = table(event.get("message")) or event
        delta = table(event.get("delta"))
        self.model = string(message.get("model")) or self.model
        if usage := table(message.get("usage")):
            self._take_usage(usage)
            self._usage_is_final = event.get("type") != "message_start"
        for block in (*tables(message.get("content")), table(event.get("content_block")), delta):
            self.add(string(block.get("text")), string(block.get("thinking")))
        if event.get("type") == "message_stop":
            self.end()
        if reason := string(delta.get("stop_reason") or message.get("stop_reason")):
            if reason == "schema_enforcement_failed":  # Anthropic says to discard such a reply.
                raise Failure("broken", f'a reply with the stop reason "{reason}"')
            self.filled_window = reason == "model_context_window_exceeded"
            is_cut = self.filled_window or reason in ("max_tokens", "pause_turn")
            self.finish = "length" if is_cut else "refusal" if reason == "refusal" else "stop"

    def _take_usage(self, usage: dict[str, Any]) -> None:
        """Later counts replace earlier ones, which are estimates on Ollama. Gateways repeat some as zeros."""
        counts = {key: tokens for key, value in usage.items() if (tokens := count(value)) is not None}
        for key, tokens in counts.items():
            if tokens or key not in self._usage:
                self._usage[key] = tokens
        # A prompt that was read from the cache whole really has no other input tokens.
        if counts.get("input_tokens") == 0 and counts.get("cache_read_input_tokens"):
            self._usage["input_tokens"] = 0

    def has_final_usage(self) -> bool:
        return self._usage_is_final and super().has_final_usage()

    def usage(self) -> dict[str, Any]:
        usage = self._usage
        read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
        whole = usage.get("input_tokens", 0) + (read or 0) + (written or 0)
        if not whole:
            return {"output_tokens": usage.get("output_tokens") or None}
        return {
            "input_tokens": whole,
            "cached_tokens": read,
            "cache_write_tokens": written,
            "output_tokens": usage.get("output_tokens"),
        }


class Messages(Dialect):
    path = "/messages"
    key_variable = "ANTHROPIC_API_KEY"
    answer = _Message

    def __init__(self, config: ModelConfig, place: str) -> None:
        super().__init__(config, place)
        self.habits |= {"cache_control"}

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def body(
        self, model: str, prefix: Prefix | None, turns: Sequence[Message], max_output_tokens: int | None
    ) -> bytes:
        marked = "cache_control" in self.habits
        messages = [_message(turn) for turn in turns]
        # Writing to the cache costs extra, which pays only where the conversation goes on.
        if marked and len(messages) > 1:
            messages[-1]["content"][-1]["cache_control"] = CACHE_CONTROL
        # This API requires a limit.
        body: dict[str, Any] = {
            "model": model,
            "max_tokens": max_output_tokens or self.config.max_output_tokens,
        }
        if "stream" in self.habits:
            body["stream"] = True
        if prefix is not None:
            body["system"] = Raw(prefix.encoded(marked, _system))
        return encode({**body, **self.settings, "messages": messages})


def _system(prefix: Prefix, marked: bool) -> bytes:
    return encode(system_blocks(prefix, marked))


def system_blocks(prefix: Prefix, marked: bool) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = [{"type": "text", "text": block} for block in prefix.blocks()]
    # The last mark serves this snapshot, and the one before it the next, whose last block will be longer.
    for block in blocks[-2:] if marked else ():
        block["cache_control"] = CACHE_CONTROL
    return blocks


def _message(message: Message) -> dict[str, Any]:
    text = {"type": "text", "text": message.content if message.content.strip() else _BLANK}
    role = "assistant" if message.role == "assistant" else "user"
    return {"role": role, "content": [*map(_image, message.images), text]}


def _image(uri: str) -> dict[str, Any]:
    head, _, data = uri.partition(",")
    kind = head.removeprefix("data:").partition(";")[0].replace("image/jpg", "image/jpeg")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
