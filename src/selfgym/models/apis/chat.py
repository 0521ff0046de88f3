"""The Chat Completions API, as OpenAI and its many imitators speak it."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from selfgym.core.messages import Message
from selfgym.models.apis.base import Answer, Dialect, encode
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.messages import CACHE_CONTROL, system_blocks
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.wire import count, string, table, tables
from selfgym.models.config import ModelConfig

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_CLAUDE = re.compile(r"/anthropic/|[/.]claude-", re.I)
_GPT = re.compile(r"(?:openai/)?gpt-([5-9]|[12][0-9])(?:\.([0-9]{1,2}))?(?![0-9])")
_FIRST_WITH_BREAKPOINTS = (5, 6)
_FAILED = ("error", "abort", "insufficient_system_resource", "network_error")
_CUT_OFF = ("length", "model_length", "max_tokens", "repetition")  # vLLM ends a looping reply with the last.
_REFUSED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive")


class _Completion(Answer):
    _usage: dict[str, Any] = {}

    def take(self, event: dict[str, Any]) -> None:
        if usage := event.get("usage"):
            self._usage = table(usage)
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
        message = table(choice.get("delta") or choice.get("message"))
        content = message.get("content")
        self.add(string(content), string(message.get("reasoning_content") or message.get("reasoning")))
        for part in tables(content):
            thoughts = "".join(string(item.get("text")) for item in tables(part.get("thinking")))
            self.add(string(part.get("text")), thoughts)
        if refusal := string(message.get("refusal")):
            self.add(refusal)
            self.finish = "refusal"
        if reason := string(choice.get("finish_reason")).lower():
            if reason in _FAILED:
                raise Failure("broken", f'a reply with the finish reason "{reason}"')
            if reason.startswith(_REFUSED):
                self.finish = "refusal"
            elif self.finish is None:
                self.finish = "length" if reason in _CUT_OFF else "stop"

    def usage(self) -> dict[str, Any]:
        usage = self._usage
        details = table(usage.get("prompt_tokens_details"))
        # DeepSeek has a name of its own for cache reads, and LiteLLM passes on Anthropic's for writes.
        cached = _first_count(details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"))
        written = _first_count(details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens"))
        return token_counts(
            input_tokens=count(usage.get("prompt_tokens")),
            output_tokens=count(usage.get("completion_tokens")),
            total_tokens=count(usage.get("total_tokens")),
            cached_tokens=cached,
            cache_write_tokens=written,
        )


class ChatCompletions(Dialect):
    path = "/chat/completions"
    key_variable = "OPENAI_API_KEY"
    answer = _Completion

    def __init__(self, config: ModelConfig, place: str) -> None:
        super().__init__(config, place)
        self.habits |= {"prompt_cache_key"}
        if self.has_custom_address:
            self.habits |= {"max_tokens"}
        if has_cache_breakpoints(config):
            self.habits |= {"prompt_cache_breakpoint"}
        # Claude caches only what is marked, also behind a gateway such as OpenRouter.
        self._is_claude = _CLAUDE.search(config.name) is not None
        if self._is_claude:
            self.habits |= {"cache_control"}

    def headers(self, key: str) -> dict[str, str]:
        return bearer_headers(key)

    def body(
        self, model: str, prefix: Prefix | None, turns: Sequence[Message], max_output_tokens: int | None
    ) -> bytes:
        messages: list[Any] = [_message(turn) for turn in turns]
        # Writing to the cache costs extra, which pays only where the conversation goes on.
        if "cache_control" in self.habits and len(turns) > 1 and turns[-1].content.strip():
            messages[-1]["content"] = _parts(turns[-1])
            messages[-1]["content"][-1]["cache_control"] = CACHE_CONTROL
        body: dict[str, Any] = {"model": model}
        if max_output_tokens is not None:
            field = "max_tokens" if "max_tokens" in self.habits else "max_completion_tokens"
            body[field] = max_output_tokens
        if "stream" in self.habits:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if prefix is not None:
            messages.insert(0, Raw(self._encoded_system(prefix)))
            if prefix.is_long and "prompt_cache_key" in self.habits:
                body["prompt_cache_key"] = prefix.key
        return encode({**body, **self.settings, "messages": messages})

    def _encoded_system(self, prefix: Prefix) -> bytes:
        if self._is_claude:
            return prefix.encoded("cache_control" in self.habits, _system_for_claude)
        return prefix.encoded(prefix.is_long and "prompt_cache_breakpoint" in self.habits, _system)


def bearer_headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def has_cache_breakpoints(config: ModelConfig) -> bool:
    """Whether the model is a GPT recent enough to take `prompt_cache_breakpoint`."""
    version = _GPT.match(config.name.partition("/")[2])
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS


def token_counts(
    input_tokens: int | None,
    output_tokens: int | None,
    total_tokens: int | None,
    cached_tokens: int | None,
    cache_write_tokens: int | None,
) -> dict[str, Any]:
    """The token counts of a Reply, from those that either of OpenAI's APIs reports."""
    if not input_tokens:  # No prompt is empty, so a zero means that the server does not count.
        return {"output_tokens": output_tokens or None}
    if total_tokens is not None and total_tokens >= input_tokens:
        # Some servers leave the reasoning out of the output tokens, but not out of the total.
        output_tokens = max(output_tokens or 0, total_tokens - input_tokens)
    return {
        "input_tokens": input_tokens,
        "cached_tokens": cached_tokens,
        "cache_write_tokens": cache_write_tokens,
        "output_tokens": output_tokens,
    }


def _first_count(*values: object) -> int | None:
    return next((tokens for tokens in map(count, values) if tokens is not None), None)


def _system(prefix: Prefix, marked: bool) -> bytes:
    if not marked:
        return encode({"role": "system", "content": prefix.text})
    # Only the latest breakpoints are written. The earlier ones find what earlier snapshots wrote.
    parts = [{"type": "text", "text": block, **BREAKPOINT} for block in prefix.blocks()]
    return encode({"role": "system", "content": parts})


def _system_for_claude(prefix: Prefix, marked: bool) -> bytes:
    return encode({"role": "system", "content": system_blocks(prefix, marked) if marked else prefix.text})


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.role, "content": _parts(message) if message.images else message.content}


def _parts(message: Message) -> list[dict[str, Any]]:
    images = [{"type": "image_url", "image_url": {"url": image}} for image in message.images]
    return [*images, {"type": "text", "text": message.content}]
