"""The Chat Completions API, as OpenAI and its many imitators speak it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import astuple

from selfgym.core.charges import Charge
from selfgym.core.flat_messages import flat_tool
from selfgym.core.messages import Image, Message, Part, Prompt, Reasoning, Reply, Text, Tool, ToolCall, Usage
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
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.hosted_tools import uses_in_completion
from selfgym.models.apis.messages import CACHE_CONTROL, system_blocks
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import GAP, Body, as_text, count, encode_around, mended, string, table, tables
from selfgym.models.config import ModelConfig

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_CLAUDE = re.compile(r"/anthropic/|[/.]claude-", re.I)
_GPT = re.compile(r"(?:openai/)?gpt-([5-9]|[12][0-9])(?:\.([0-9]{1,2}))?(?![0-9])")
_FIRST_WITH_BREAKPOINTS = (5, 6)
_FAILED = ("error", "abort", "insufficient_system_resource", "network_error")
_CUT_OFF = ("length", "model_length", "max_tokens", "repetition")  # vLLM ends a looping reply with the last.
_REFUSED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive")
# Servers differ in where they put the thinking, and want it back in the same place.
_THINKING_FIELDS = ("reasoning_content", "reasoning")
_DETAILS = "reasoning_details"  # OpenRouter keeps the signed thinking here.
_EXTRA = "extra_content"  # Gemini and any-llm keep the signature of the thinking here.
_IMAGES_OF_RESULTS = "These images belong to the results above."


class _Reader(ReplyReader):
    def __init__(self, max_output_tokens: int | None, offers_tools: bool) -> None:
        super().__init__(max_output_tokens, offers_tools)
        self._usage: dict[str, Any] = {}
        self._counts: Usage | None = None  # What `_usage` says, once that has been read.
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # By the field of the message.
        self._details: list[dict[str, Any]] = []
        self._extra: dict[str, Any] = {}
        self._calls: list[list[ToolCall]] = []  # The pieces of each call.
        self._call_at: dict[int, list[ToolCall]] = {}  # By the call's index.
        self._executed: dict[int | None, str] = {}  # The type of each tool that the server ran, by its index.

    def take(self, event: dict[str, Any]) -> None:
        if usage := event.get("usage") or table(event.get("x_groq")).get("usage"):
            self._usage, self._counts = table(usage), None
        self.tier = string(event.get("service_tier")) or self.tier
        self.model = string(event.get("model")) or self.model
        self.provider = string(event.get("provider")) or self.provider
        if event.get("system_fingerprint") == "fp_ollama":
            self.is_from_ollama = True
        choices = event.get("choices")
        if event.get("error") or (choices is None and ("message" in event or "detail" in event)):
            raise from_json(200, event)
        if choices and isinstance(choices, list):
            self._take_choice(table(choices[0]))

    def _take_choice(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            raise from_json(200, choice)
        self._extra = table(table(choice.get("message")).get(_EXTRA)) or self._extra
        self._take_message(table(choice.get("delta") or choice.get("message")))
        if reason := string(choice.get("finish_reason")).lower():
            if reason in _FAILED:
                raise Failure("broken", f'a reply with the finish reason "{reason}"')
            if reason.startswith(_REFUSED):
                self.finish = "refusal"
            elif self.finish is None:
                self.finish = "length" if reason in _CUT_OFF else "stop"

    def _take_message(self, message: dict[str, Any]) -> None:
        content = message.get("content")
        self._add("content", content)
        for name in _THINKING_FIELDS:
            if message.get(name):
                self._add(name, message[name])
                break
        for part in tables(content):  # Mistral sends its thinking among the content.
            self._add("content", part.get("text"))
            for thought in tables(part.get("thinking")):
                self._add("thinking", thought.get("text"))
        for detail in tables(message.get(_DETAILS)) if self.offers_tools else ():
            self._take_detail(detail)
        for place, call in enumerate(tables(message.get("tool_calls"))):
            self._take_call(count(call.get("index", place)) or 0, _read_call(call))
        for place, tool in (
            enumerate(tables(message["executed_tools"])) if "executed_tools" in message else ()
        ):
            self._executed[count(tool.get("index", place))] = string(tool.get("type"))
        if refusal := string(message.get("refusal")):
            self._add("content", refusal)
            self.finish = "refusal"

    def _add(self, name: str, piece: object) -> None:
        if piece and isinstance(piece, str):
            self._pieces[name].append(self.counted(piece))

    def _take_detail(self, detail: dict[str, Any]) -> None:
        """A stream sends each thought in pieces, and its signature holds only for the whole of it."""
        last = self._details[-1] if self._details else {}
        name = "summary" if detail.get("type") == "reasoning.summary" else "text"
        is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if is_same and name in last and not last.get("signature"):
            text = string(last[name]) + string(detail.get(name))
            last.update({key: value for key, value in detail.items() if value}, **{name: text})
        else:
            self._details.append(dict(detail))

    def _take_call(self, index: int, piece: ToolCall) -> None:
        pieces = self._call_at.get(index)
        # Some servers give every call the same index, so that only a new id and name tell them apart.
        if pieces is None or (piece.name and piece.id not in ("", pieces[0].id)):
            pieces = self._call_at[index] = []
            self._calls.append(pieces)
        pieces.append(piece)
        self.counted(piece.arguments)

    def parts(self) -> Iterator[Part]:
        fields = {name: mended("".join(pieces)) for name, pieces in self._pieces.items()}
        if "thinking" in fields:
            yield Reasoning(fields["thinking"])
        if self._details or self._extra or not fields.keys().isdisjoint(_THINKING_FIELDS):
            yield from _read_reasoning({**fields, _DETAILS: self._details, _EXTRA: self._extra})
        if "content" in fields:
            yield Text(fields["content"])
        for pieces in self._calls:
            ids, names, arguments, signatures = zip(*map(astuple, pieces), strict=True)
            yield ToolCall(_first(ids), _first(names), "".join(arguments), _first(signatures))

    def usage(self) -> Usage:
        if self._counts is None:
            self._counts = self._read_counts()
        return self._counts

    def _read_counts(self) -> Usage:
        usage = self._usage
        details = table(usage.get("prompt_tokens_details"))
        # DeepSeek and Together put cache reads elsewhere, and LiteLLM passes on Anthropic's name for writes.
        cached = _first_count(
            details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens")
        )
        written = _first_count(details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens"))
        return token_counts(
            input_tokens=count(usage.get("prompt_tokens")),
            output_tokens=count(usage.get("completion_tokens")),
            total_tokens=count(usage.get("total_tokens")),
            cached_tokens=cached,
            cache_write_tokens=written,
        )

    def charges(self) -> list[Charge]:
        long = long_cache_writes(table(self._usage.get("prompt_tokens_details")))
        tools = uses_in_completion(self._usage, self.model, self._executed.values())
        return [Charge(self.usage(), long_cache_writes=long, tools=tools, usd=reported_cost(self._usage))]


class ChatCompletions(Api):
    name = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    reader = _Reader

    def __init__(self, config: ModelConfig, place: str) -> None:
        super().__init__(config, place)
        provider = config.provider
        self.extras |= cache_extras(config)
        # Any server may be reached as openai/…, and more of them know the older name.
        is_unknown_server = config.name.startswith("openai/") and self.has_custom_address
        if provider is None or is_unknown_server or provider.limit_field == "max_tokens":
            self.extras |= {"max_tokens"}
        # Claude caches only what is marked, also behind a gateway such as OpenRouter.
        self._is_claude = provider is not None and _CLAUDE.search(config.name) is not None
        if self._is_claude:
            self.extras |= {"cache_control"}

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
        messages: list[Any] = _write_messages(turns)
        # Writing to the cache costs extra, which pays only where the conversation goes on.
        if "cache_control" in self.extras and len(turns) > 1 and turns[-1].content.strip():
            if isinstance(content := messages[-1]["content"], str):
                messages[-1]["content"] = [{"type": "text", "text": content}]
            messages[-1]["content"][-1]["cache_control"] = CACHE_CONTROL
        body: dict[str, Any] = {"model": model}
        if max_output_tokens is not None:
            field = "max_tokens" if "max_tokens" in self.extras else "max_completion_tokens"
            body[field] = max_output_tokens
        if "stream" in self.extras:
            body["stream"] = True
            if self.takes_stream_options:
                body["stream_options"] = {"include_usage": True}
        system = b""
        if prefix is not None:
            system = self._encoded_system(prefix)
            messages.insert(0, GAP)
            if prefix.is_long and "prompt_cache_key" in self.extras:
                body["prompt_cache_key"] = prefix.key
        body |= self.settings
        if tools:
            body["tools"] = [flat_tool(tool) for tool in tools]
        return encode_around({**body, "messages": messages}, system)

    @staticmethod
    def read_request(body: Mapping[str, Any]) -> Prompt:
        messages = []
        for turn in tables(body.get("messages")):
            content = read_content(turn.get("content") or turn.get("refusal"), _read_image)
            if turn.get("role") in ("tool", "function"):
                messages.append(result_of(turn.get("tool_call_id") or turn.get("name"), content))
                continue
            calls = tables(turn.get("tool_calls"))
            if turn.get("function_call"):  # This and "functions" are the API's older form of tools.
                calls.append({"function": turn["function_call"]})
            messages.append(
                Message(role_of(turn), [*_read_reasoning(turn), *content, *map(_read_call, calls)])
            )
        tools = [read_tool("function", function) for function in tables(body.get("functions"))]
        for tool in map(dict, tables(body.get("tools"))):
            kind = string(tool.get("type")) or "function"
            tools.append(read_tool(kind, table(tool.pop(kind, None)) | tool))
        return Prompt(tuple(messages), tools=tuple(tools))

    @staticmethod
    def write_reply(reply: Reply, body: Mapping[str, Any]) -> bytes:
        """The response of a model that has no server. It is a whole stream if the request asks for one."""
        head = {"id": "chatcmpl-selfgym", "created": 0, "model": reply.model}
        message = _write_message(reply.message)
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        usual = "tool_calls" if "tool_calls" in message else "stop"
        reason = {"length": "length", "refusal": "content_filter"}.get(reply.finish, usual)
        ending = {"index": 0, "finish_reason": reason}
        read, written = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        if not body.get("stream"):
            choices = [{**ending, "message": message}]
            return encode_json({**head, "object": "chat.completion", "choices": choices, "usage": usage})
        chunks: list[dict[str, Any]] = [
            {"choices": [{"index": 0, "finish_reason": None, "delta": message}]},
            {"choices": [{**ending, "delta": {}}]},
        ]
        if table(body.get("stream_options")).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [encode_json({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        return b"".join(b"data: " + event + b"\n\n" for event in (*events, b"[DONE]"))

    def _encoded_system(self, prefix: Prefix) -> bytes:
        if self._is_claude:
            return prefix.encoded("cache_control" in self.extras, _system_for_claude)
        return prefix.encoded(prefix.is_long and "prompt_cache_breakpoint" in self.extras, _system)


def bearer_headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def cache_extras(config: ModelConfig) -> set[str]:
    """The fields that help the provider to cache. Only a recent GPT takes breakpoints."""
    if config.provider is None or not config.provider.takes_cache_key:
        return set()
    version = _GPT.match(config.model_name)
    is_recent = version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS
    return {"prompt_cache_key", "prompt_cache_breakpoint"} if is_recent else {"prompt_cache_key"}


def long_cache_writes(details: Mapping[str, Any]) -> int:
    """OpenAI reports those of twelve hours, and LiteLLM passes on Anthropic's of one hour."""
    if not details:
        return 0
    openais = table(details.get("cache_write_tokens_details")).get("ttl_12h_tokens")
    anthropics = table(details.get("cache_creation_token_details")).get("ephemeral_1h_input_tokens")
    return _first_count(openais, anthropics) or 0


def token_counts(
    input_tokens: int | None,
    output_tokens: int | None,
    total_tokens: int | None,
    cached_tokens: int | None,
    cache_write_tokens: int | None,
) -> Usage:
    """The usage, from the counts that either of OpenAI's APIs reports."""
    if not input_tokens:  # No prompt is empty, so a zero means that the server does not count.
        return Usage(output_tokens=output_tokens or None)
    if total_tokens is not None and total_tokens >= input_tokens:
        # Some servers leave the reasoning out of the output tokens, but not out of the total.
        output_tokens = max(output_tokens or 0, total_tokens - input_tokens)
    return Usage(input_tokens, cached_tokens, cache_write_tokens, output_tokens)


def _first_count(*values: object) -> int | None:
    for value in values:
        if value is not None and (tokens := count(value)) is not None:
            return tokens
    return None


def _system(prefix: Prefix, marked: bool) -> bytes:
    if not marked:
        return encode_json({"role": "system", "content": prefix.text})
    # Only the latest breakpoints are written. The earlier ones find what earlier snapshots wrote.
    parts = [{"type": "text", "text": block, **BREAKPOINT} for block in prefix.blocks()]
    return encode_json({"role": "system", "content": parts})


def _system_for_claude(prefix: Prefix, marked: bool) -> bytes:
    return encode_json(
        {"role": "system", "content": system_blocks(prefix, marked) if marked else prefix.text}
    )


def _first(texts: Sequence[str]) -> str:
    return next(filter(None, texts), "")


def _read_image(block: dict[str, Any]) -> Iterator[Part]:
    if url := string(table(block.get("image_url")).get("url") or block.get("image_url")):
        yield Image(url)


def _read_reasoning(message: Mapping[str, Any]) -> Iterator[Reasoning]:
    if item := {name: message[name] for name in (*_THINKING_FIELDS, _DETAILS, _EXTRA) if message.get(name)}:
        yield Reasoning(_first([string(text) for text in item.values()]), ChatCompletions.name, as_text(item))


def _read_call(call: Mapping[str, Any]) -> ToolCall:
    function = table(call.get("function") or call.get("custom"))
    arguments = as_text(function.get("arguments", function.get("input")))
    signature = table(table(call.get("extra_content")).get("google")).get("thought_signature")
    return ToolCall(string(call.get("id")), string(function.get("name")), arguments, string(signature))


def _write_messages(turns: Sequence[Message]) -> list[dict[str, Any]]:
    """A result cannot hold images here, so those follow the last result, in a message of the user's."""
    messages: list[dict[str, Any]] = []
    images: list[str] = []
    for index, turn in enumerate(turns, 1):
        if turn.role != "tool":
            is_plain = turn.is_one_text
            messages.append(
                {"role": turn.role, "content": turn.content} if is_plain else _write_message(turn)
            )
            continue
        for result in turn.tool_results:
            messages.append({"role": "tool", "tool_call_id": result.call_id, "content": result.text})
            images += result.images
        if images and (index == len(turns) or turns[index].role != "tool"):
            messages.append(_write_message(Message("user", _IMAGES_OF_RESULTS, images)))
            images = []
    return messages


def _write_message(turn: Message) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.content}
    for part in turn.parts:
        if isinstance(part, Text):
            continue
        if isinstance(part, Reasoning):
            message |= item_to_send(part, ChatCompletions.name)
        elif isinstance(part, ToolCall):
            message.setdefault("tool_calls", []).append(_write_call(part))
            message["content"] = message["content"] or None
        elif isinstance(message["content"], str):
            message["content"] = [_write_block(each) for each in turn.parts if isinstance(each, Text | Image)]
    return message


def _write_block(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": part.url}}


def _write_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_to_send(call)}
    signed = {"extra_content": {"google": {"thought_signature": call.signature}}} if call.signature else {}
    return {"id": call.id, "type": "function", "function": function, **signed}
