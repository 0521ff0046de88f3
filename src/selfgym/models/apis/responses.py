"""OpenAI's Responses API. Each request carries the whole conversation, and the server keeps none of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from selfgym.core.charges import Charge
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
from selfgym.models.apis.billing import reported_cost
from selfgym.models.apis.chat import BREAKPOINT, bearer_headers, cache_extras, long_cache_writes, token_counts
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.hosted_tools import uses_in_output
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import GAP, Body, as_text, count, encode_around, string, table, tables
from selfgym.models.config import ModelConfig

_FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")
_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "operation")  # Each type of call has one of these.


class _Reader(ReplyReader):
    def __init__(self, max_output_tokens: int | None, offers_tools: bool) -> None:
        super().__init__(max_output_tokens, offers_tools)
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._items: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}
        self._was_refused = False

    def take(self, event: dict[str, Any]) -> None:
        kind = string(event.get("type"))
        if kind in _TEXT_EVENTS:
            self._text.append(self.counted(string(event.get("delta"))))
            if kind == "response.refusal.delta":
                self._was_refused = True
        elif kind in _REASONING_EVENTS:
            self._thinking.append(self.counted(string(event.get("delta"))))
        elif kind == "response.output_item.done":
            self._items.append(table(event.get("item")))
        elif "response" in event:
            # The event's name stands in for a missing status, as in "response.completed".
            response = table(event["response"])
            self._take_response(response, string(response.get("status")) or kind.removeprefix("response."))
        elif "output" in event or event.get("object") == "response":  # The reply was not streamed.
            self._take_response(event, string(event.get("status")) or "completed")
        elif (
            kind == "error" or event.get("error") or (not kind and ("message" in event or "detail" in event))
        ):
            raise from_json(200, event)

    def end(self) -> None:
        """Only a final status completes a reply of this API, so the end of the body changes nothing."""

    def usage(self) -> Usage:
        details = table(self._usage.get("input_tokens_details"))
        return token_counts(
            input_tokens=count(self._usage.get("input_tokens")),
            output_tokens=count(self._usage.get("output_tokens")),  # This includes the reasoning tokens.
            total_tokens=count(self._usage.get("total_tokens")),
            cached_tokens=count(details.get("cached_tokens")),
            cache_write_tokens=count(details.get("cache_write_tokens")),
        )

    def charges(self) -> list[Charge]:
        long = long_cache_writes(table(self._usage.get("input_tokens_details")))
        tools, usd = uses_in_output(self._items), reported_cost(self._usage)
        return [Charge(self.usage(), long_cache_writes=long, tools=tools, usd=usd)]

    def _take_response(self, response: dict[str, Any], status: str) -> None:
        self.tier = string(response.get("service_tier")) or self.tier
        self.model = string(response.get("model")) or self.model
        self.provider = string(response.get("provider")) or self.provider
        self._usage = table(response.get("usage")) or self._usage
        if response.get("error"):
            raise from_json(200, {"error": response["error"]})
        if status not in _FINAL_STATUSES:
            return
        if status in ("failed", "cancelled"):
            raise Failure("broken", f'a reply with the status "{status}"')
        self._take_output(tables(response.get("output")))
        reason = table(response.get("incomplete_details")).get("reason")
        if self._was_refused or reason == "content_filter":
            self.finish = "refusal"
        elif status == "incomplete" or self._used_whole_limit():
            self.finish = "length"
        else:
            self.finish = "stop"

    def _used_whole_limit(self) -> bool:
        """Ollama and llama.cpp call a reply completed even when the limit cut it off."""
        written = self.usage().output_tokens
        return (
            written is not None and self.max_output_tokens is not None and written >= self.max_output_tokens
        )

    def _take_output(self, items: list[dict[str, Any]]) -> None:
        """The final response repeats what was streamed. It replaces that, unless a gateway left some out."""
        self._items, self._size = max(items, self._items, key=len), 0
        self.counted("".join(part.text for part in self.parts() if isinstance(part, Text | Reasoning)))
        blocks = (block for item in self._items for block in tables(item.get("content")))
        self._was_refused = self._was_refused or any(block.get("type") == "refusal" for block in blocks)

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        has_final_answer = any(item.get("phase") == "final_answer" for item in self._items)
        for item in self._items:
            if item.get("type") != "message":
                parts += _read_item(item)
                continue
            blocks, phase = tables(item.get("content")), string(item.get("phase"))
            text = "".join(string(block.get("text") or block.get("refusal")) for block in blocks)
            if has_final_answer and phase == "commentary":  # An answer in it must not be read.
                parts.append(Reasoning(text, Responses.name, as_text(item)))
            elif text and parts and isinstance(last := parts[-1], Text) and last.phase == phase:
                parts[-1] = Text(f"{last.text}\n\n{text}", phase)
            elif text:
                parts.append(Text(text, phase))
        so_far = Message("assistant", parts)
        if not so_far.reasoning and (thinking := "".join(self._thinking)):
            parts.insert(0, Reasoning(thinking))
        if not so_far.content and (text := "".join(self._text)):
            parts.append(Text(text))
        return parts


class Responses(Api):
    name = "responses"
    title = "Responses"
    path = "/responses"
    reader = _Reader
    refused_options = {
        **Api.refused_options,
        "input": "Remove it",
        "max_output_tokens": 'Set "max_output_tokens" beside "name"',
        "reasoning_effort": 'With api = "responses", write reasoning = { effort = "…" }',
        "previous_response_id": "Every request carries its whole conversation. Remove it",
        "conversation": "Every request carries its whole conversation. Remove it",
        "background": "Replies are not fetched later. Remove it",
        "truncation": 'The server would drop messages unseen. Use "max_input_tokens"',
    }

    def __init__(self, config: ModelConfig, place: str) -> None:
        super().__init__(config, place)
        self.extras |= cache_extras(config)

    def headers(self, key: str) -> dict[str, str]:
        return bearer_headers(key)

    def write_request(
        self,
        model: str,
        prefix: Prefix | None,
        turns: Sequence[Message],
        tools: Sequence[Tool],
        max_output_tokens: int | None,
    ) -> Body:
        items: list[Any] = [item for turn in turns for item in _write_items(turn)]
        body: dict[str, Any] = {"model": model, "store": False}  # OpenAI stores replies unless told not to.
        if max_output_tokens is not None:
            body["max_output_tokens"] = max_output_tokens
        if "stream" in self.extras:
            body["stream"] = True
        system = b""
        if prefix is not None:
            marked = prefix.is_long and "prompt_cache_breakpoint" in self.extras
            system = prefix.encoded(marked, _system)
            items.insert(0, GAP)
            if prefix.is_long and "prompt_cache_key" in self.extras:
                body["prompt_cache_key"] = prefix.key
        body |= self.settings
        if tools:  # Unless told otherwise, this API takes only schemas in which every argument is required.
            body["tools"] = [{**msgspec.structs.asdict(tool), "strict": False} for tool in tools]
        return encode_around({**body, "input": items}, system)

    @staticmethod
    def read_request(body: Mapping[str, Any]) -> Prompt:
        instructions, given = string(body.get("instructions")), body.get("input")
        messages = [Message("system", instructions)] if instructions else []
        tools = tables(body.get("tools"))
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else tables(given):
            kind = string(item.get("type"))
            if kind in _ITEMS_WITH_TOOLS:
                tools += tables(item.get("tools"))
            if kind.endswith("_output"):
                output = item["output"] if "output" in item else as_text(item)
                content = read_content([output] if isinstance(output, dict) else output, _read_block)
                messages.append(result_of(item.get("call_id") or item.get("id"), content))
            elif kind != "additional_tools":
                role = role_of(item) if "role" in item else "assistant"
                parts = _read_item(item) or ([] if "role" in item else [Text(as_text(item))])
                if role == "assistant" and messages and messages[-1].role == role:  # A reply has many items.
                    parts = [*messages.pop().parts, *parts]
                messages.append(Message(role, parts))
        return Prompt(
            tuple(messages), tools=tuple(read_tool(string(tool.get("type")), tool) for tool in tools)
        )


def _read_item(item: dict[str, Any]) -> list[Part]:
    """Reads any item but a result, of a request or of a reply."""
    kind = string(item.get("type"))
    if kind == "reasoning":
        blocks = tables(item.get("content")) or tables(item.get("summary"))
        text = "\n\n".join(filter(None, (string(block.get("text")) for block in blocks)))
        return [Reasoning(text, Responses.name, as_text(item))]
    if kind.endswith("_call"):
        name = ".".join(filter(None, (string(item.get("namespace")), string(item.get("name")) or kind)))
        arguments = next((item[field] for field in _ARGUMENT_FIELDS if field in item), None)
        return [ToolCall(string(item.get("call_id") or item.get("id")), name, as_text(arguments))]
    if kind != "message" and "role" not in item:
        return []
    parts, phase = read_content(item.get("content"), _read_block), string(item.get("phase"))
    return [Text(part.text, phase) if isinstance(part, Text) else part for part in parts]


def _read_block(block: dict[str, Any]) -> Iterator[Part]:
    if url := string(block.get("image_url")):
        yield Image(url)
    elif refusal := string(block.get("refusal")):
        yield Text(refusal)


def _system(prefix: Prefix, marked: bool) -> bytes:
    """The system prompt is a message, since the field `instructions` cannot hold cache breakpoints."""
    if not marked:
        return encode_json({"type": "message", "role": "system", "content": prefix.text})
    parts = [{"type": "input_text", "text": block, **BREAKPOINT} for block in prefix.blocks()]
    return encode_json({"type": "message", "role": "system", "content": parts})


def _write_items(turn: Message) -> Iterator[dict[str, Any]]:
    if turn.role not in ("assistant", "tool"):
        yield {"type": "message", "role": turn.role, "content": _write_content(turn)}
        return
    for part in turn.parts or [Text("")]:
        if isinstance(part, Text):
            message = {"type": "message", "role": "assistant", "content": part.text}
            yield {**message, "phase": part.phase} if part.phase else message
        elif isinstance(part, ToolCall):
            arguments = arguments_to_send(part)
            yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments}
        elif isinstance(part, ToolResult):
            output = _write_content(Message("user", part.text, part.images))
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
        elif isinstance(part, Reasoning):
            item = item_to_send(part, Responses.name)
            # With only its id and a summary, the server would look for an item that it has not stored.
            if item.get("encrypted_content") or item.get("content"):
                yield item


def _write_content(message: Message) -> str | list[dict[str, Any]]:
    if all(isinstance(part, Text) for part in message.parts):
        return message.content
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "input_image", "image_url": part.url, "detail": "auto"}
        for part in message.parts
        if isinstance(part, Text | Image)
    ]
