"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Raw

from selfgym.core.charges import Charge, total_usage
from selfgym.core.messages import (
    Image,
    Message,
    Part,
    Prompt,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)
from selfgym.core.text import encode_json
from selfgym.models.apis.base import (
    Api,
    arguments_to_send,
    item_to_send,
    read_content,
    read_tool,
    result_of,
    role_of,
)
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.hosted_tools import uses_in_message
from selfgym.models.apis.messages_usage import charges_of, merge_usage
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import GAP, Body, as_text, count, encode_around, mended, string, table, tables
from selfgym.models.config import ModelConfig

CACHE_CONTROL = {"type": "ephemeral"}
_BLANK = {"type": "text", "text": "(empty)"}  # The API rejects a message with nothing in it.
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


class _Reader(ReplyReader):
    def __init__(self, max_output_tokens: int | None, offers_tools: bool) -> None:
        super().__init__(max_output_tokens, offers_tools)
        # Each block as it began, with the pieces of each of its fields.
        self._blocks: list[tuple[dict[str, Any], defaultdict[str, list[str]]]] = []
        self._pieces_at: dict[int | None, defaultdict[str, list[str]]] = {}  # By the block's index.
        self._usage: dict[str, Any] = {}
        self._stop_details: dict[str, Any] = {}
        self._usage_is_final = self._has_container = False

    def take(self, event: dict[str, Any]) -> None:
        if event.get("error") or event.get("type") == "error":
            raise from_json(200, event)
        message = table(event.get("message")) or event
        delta = table(event.get("delta"))
        self.model = string(message.get("model")) or self.model
        if usage := table(message.get("usage")):
            merge_usage(self._usage, usage)
            self._usage_is_final = event.get("type") != "message_start"
        if message.get("container") or delta.get("container"):
            self._has_container = True
        index = count(event.get("index"))
        for block in filter(None, (*tables(message.get("content")), table(event.get("content_block")))):
            self._begin_block(index, block)
        if delta:
            self._extend_block(index, delta)
        if event.get("type") == "message_stop":
            self.end()
        if reason := string(delta.get("stop_reason") or message.get("stop_reason")):
            if reason == "schema_enforcement_failed":  # Anthropic says to discard such a reply.
                raise Failure("broken", f'a reply with the stop reason "{reason}"')
            self._stop_details = table(delta.get("stop_details") or message.get("stop_details"))
            if reason == "refusal" and usage.get("output_tokens") == 0:  # Here a zero is true, and is free.
                self._usage["output_tokens"] = 0
            self.filled_window = reason == "model_context_window_exceeded"
            is_cut = self.filled_window or reason in ("max_tokens", "pause_turn")
            self.finish = "length" if is_cut else "refusal" if reason == "refusal" else "stop"

    def _begin_block(self, index: int | None, block: dict[str, Any]) -> None:
        self._pieces_at[index] = defaultdict(list)
        self._blocks.append((block, self._pieces_at[index]))
        self._extend_block(index, block)

    def _extend_block(self, index: int | None, delta: dict[str, Any]) -> None:
        for field in _STREAMED_FIELDS:
            if piece := string(delta.get(field)):
                if index not in self._pieces_at:
                    self._begin_block(index, {})
                self._pieces_at[index][field].append(self.counted(piece))

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for start, pieces in self._blocks:
            block = start | {field: mended("".join(texts)) for field, texts in pieces.items()}
            parts += _read_block(block)
            if "text" in pieces and parts and isinstance(last := parts[-1], Text):
                parts[-1] = Text(last.text + block["text"])  # A text with citations comes in several blocks.
            elif "text" in pieces:
                parts.append(Text(block["text"]))
        return parts

    def has_final_usage(self) -> bool:
        return self._usage_is_final and super().has_final_usage()

    def usage(self) -> Usage:
        return total_usage(charge.usage for charge in self.charges())

    def charges(self) -> list[Charge]:
        triggers = [
            table(block.get("trigger")) for block, _ in self._blocks if block.get("type") == "fallback"
        ]
        if self.finish == "refusal":
            triggers.append(self._stop_details)
        tools = uses_in_message(self._usage, (block for block, _ in self._blocks), self._has_container)
        return charges_of(self._usage, [string(trigger.get("category")) for trigger in triggers], tools)


class Messages(Api):
    name = "messages"
    title = "Messages"
    path = "/messages"
    reader = _Reader

    def __init__(self, config: ModelConfig, place: str) -> None:
        super().__init__(config, place)
        self.extras |= {"cache_control"}

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def write_request(
        self,
        model: str,
        prefix: Prefix | None,
        turns: Sequence[Message],
        tools: Sequence[Tool],
        max_output_tokens: int | None,
    ) -> Body:
        marked = "cache_control" in self.extras
        messages = _write_messages(turns)
        # Writing to the cache costs extra, which pays only where the conversation goes on.
        if marked and len(messages) > 1:
            messages[-1]["content"][-1] = messages[-1]["content"][-1] | {"cache_control": CACHE_CONTROL}
        # This API requires a limit.
        body: dict[str, Any] = {
            "model": model,
            "max_tokens": max_output_tokens or self.config.max_output_tokens,
        }
        if "stream" in self.extras:
            body["stream"] = True
        system = b""
        if prefix is not None:
            system, body["system"] = prefix.encoded(marked, _system), GAP
        body |= self.settings
        if tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in tools
            ]
        return encode_around({**body, "messages": messages}, system)

    @staticmethod
    def read_request(body: Mapping[str, Any]) -> Prompt:
        system = read_content(body.get("system"), _read_block)
        messages = [Message("system", system)] if system else []
        for turn in tables(body.get("messages")):
            # Results arrive among the blocks of the user's message.
            content = turn.get("content")
            results = [block for block in tables(content) if block.get("type") == "tool_result"]
            for block in results:
                parts = read_content(block.get("content"), _read_block)
                messages.append(result_of(block.get("tool_use_id"), parts, block.get("is_error") is True))
            if results:
                content = [block for block in tables(content) if block.get("type") != "tool_result"]
            if content or not results:
                messages.append(Message(role_of(turn), read_content(content, _read_block)))
        tools = []
        for tool in tables(body.get("tools")):
            kind = string(tool.get("type"))
            tools.append(read_tool("function" if kind in ("", "custom") else kind, tool, "input_schema"))
        return Prompt(tuple(messages), tools=tuple(tools))


def _read_block(block: dict[str, Any]) -> Iterator[Part]:
    """Reads any block but text and results, of a request or of a reply."""
    kind, source = block.get("type"), table(block.get("source"))
    if kind in ("thinking", "redacted_thinking"):
        yield Reasoning(string(block.get("thinking")), Messages.name, as_text(block))
    elif "thinking" in block:
        yield Reasoning(string(block["thinking"]))
    elif kind == "tool_use":
        arguments = as_text(block.get("partial_json") or block.get("input"))
        yield ToolCall(string(block.get("id")), string(block.get("name")), arguments)
    elif kind == "image" and source.get("type") == "base64":
        yield Image(f"data:{string(source.get('media_type'))};base64,{string(source.get('data'))}")
    elif kind == "image" and source.get("type") == "url":
        yield Image(string(source.get("url")))


def _system(prefix: Prefix, marked: bool) -> bytes:
    return encode_json(system_blocks(prefix, marked))


def system_blocks(prefix: Prefix, marked: bool) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = [{"type": "text", "text": block} for block in prefix.blocks()]
    # The last mark serves this snapshot, and the one before it the next, whose last block will be longer.
    for block in blocks[-2:] if marked else ():
        block["cache_control"] = CACHE_CONTROL
    return blocks


def _write_messages(turns: Sequence[Message]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    follows_result = False
    for turn in turns:
        blocks = _write_blocks(turn.parts) or [_BLANK]
        if follows_result and turn.role != "assistant":  # All the results of one reply share a message.
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": "assistant" if turn.role == "assistant" else "user", "content": blocks})
        follows_result = turn.role == "tool"
    return messages


def _write_blocks(parts: Sequence[Part]) -> list[dict[str, Any]]:
    return [block for part in parts if (block := _write_block(part))]


def _write_block(part: Part) -> dict[str, Any]:
    """It is empty for a part that the API would reject."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text} if part.text.strip() else {}
    if isinstance(part, Reasoning):
        return item_to_send(part, Messages.name)
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": Raw(arguments_to_send(part))}
    if isinstance(part, ToolResult):
        content = _write_blocks([Text(part.text), *map(Image, part.images)])
        return {
            "type": "tool_result",
            "tool_use_id": part.call_id,
            "content": content,
            "is_error": part.is_error,
        }
    if not part.url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    head, _, data = part.url.partition(",")
    kind = head.removeprefix("data:").partition(";")[0].replace("image/jpg", "image/jpeg")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
