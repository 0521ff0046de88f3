"""OpenAI's Responses API. Each request carries the whole conversation, and the server keeps none of it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from selfgym.core.messages import Message
from selfgym.models.apis.base import Answer, Dialect, encode
from selfgym.models.apis.chat import BREAKPOINT, bearer_headers, has_cache_breakpoints, token_counts
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.prefixes import Prefix
from selfgym.models.apis.wire import count, string, table, tables
from selfgym.models.config import ModelConfig

_FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")
_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")


class _Response(Answer):
    def __init__(self, max_output_tokens: int | None) -> None:
        super().__init__(max_output_tokens)
        self._usage: dict[str, Any] = {}
        self._was_refused = False

    def take(self, event: dict[str, Any]) -> None:
        kind = string(event.get("type"))
        if kind in _TEXT_EVENTS:
            self.add(string(event.get("delta")))
            if kind == "response.refusal.delta":
                self._was_refused = True
        elif kind in _REASONING_EVENTS:
            self.add("", string(event.get("delta")))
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

    def usage(self) -> dict[str, Any]:
        details = table(self._usage.get("input_tokens_details"))
        return token_counts(
            input_tokens=count(self._usage.get("input_tokens")),
            output_tokens=count(self._usage.get("output_tokens")),  # This includes the reasoning tokens.
            total_tokens=count(self._usage.get("total_tokens")),
            cached_tokens=count(details.get("cached_tokens")),
            cache_write_tokens=count(details.get("cache_write_tokens")),
        )

    def _take_response(self, response: dict[str, Any], status: str) -> None:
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
        written = self.usage().get("output_tokens")
        return (
            written is not None and self.max_output_tokens is not None and written >= self.max_output_tokens
        )

    def _take_output(self, items: list[dict[str, Any]]) -> None:
        """The final response repeats what was streamed. It replaces that, unless a gateway left it empty."""
        texts, thoughts = [], []
        has_final_answer = any(item.get("phase") == "final_answer" for item in items)
        for item in items:
            parts = tables(item.get("content"))
            if item.get("type") == "reasoning":
                thoughts += [string(part.get("text")) for part in parts or tables(item.get("summary"))]
            elif item.get("type") == "message":
                text = "".join(string(part.get("text") or part.get("refusal")) for part in parts)
                if has_final_answer and item.get("phase") == "commentary":
                    thoughts.append(text)
                else:
                    texts.append(text)
                if any(part.get("type") == "refusal" for part in parts):
                    self._was_refused = True
        self.replace("\n\n".join(filter(None, texts)), "\n\n".join(filter(None, thoughts)))


class Responses(Dialect):
    path = "/responses"
    key_variable = "OPENAI_API_KEY"
    answer = _Response
    refused_options = {
        **Dialect.refused_options,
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
        self.habits |= {"prompt_cache_key"}
        if has_cache_breakpoints(config):
            self.habits |= {"prompt_cache_breakpoint"}

    def headers(self, key: str) -> dict[str, str]:
        return bearer_headers(key)

    def body(
        self, model: str, prefix: Prefix | None, turns: Sequence[Message], max_output_tokens: int | None
    ) -> bytes:
        items: list[Any] = [_message(turn) for turn in turns]
        body: dict[str, Any] = {"model": model, "store": False}  # OpenAI stores replies unless told not to.
        if max_output_tokens is not None:
            body["max_output_tokens"] = max_output_tokens
        if "stream" in self.habits:
            body["stream"] = True
        if prefix is not None:
            marked = prefix.is_long and "prompt_cache_breakpoint" in self.habits
            items.insert(0, Raw(prefix.encoded(marked, _system)))
            if prefix.is_long and "prompt_cache_key" in self.habits:
                body["prompt_cache_key"] = prefix.key
        return encode({**body, **self.settings, "input": items})


def _system(prefix: Prefix, marked: bool) -> bytes:
    """The system prompt is a message, since the field `instructions` cannot hold cache breakpoints."""
    if not marked:
        return encode(_message(Message("system", prefix.text)))
    parts = [{"type": "input_text", "text": block, **BREAKPOINT} for block in prefix.blocks()]
    return encode({"type": "message", "role": "system", "content": parts})


def _message(message: Message) -> dict[str, Any]:
    if not message.images:
        return {"type": "message", "role": message.role, "content": message.content}
    images = [{"type": "input_image", "image_url": image, "detail": "auto"} for image in message.images]
    parts = [*images, {"type": "input_text", "text": message.content}]
    return {"type": "message", "role": message.role, "content": parts}
