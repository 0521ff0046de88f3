"""Chat Completions for a model that has no server: a local one, or a plug-in."""

from collections.abc import Mapping, Sequence
from typing import Any

from selfgym.core.messages import Message, Reply
from selfgym.models.apis.base import encode
from selfgym.models.apis.wire import table

_FINISH_REASONS = {"length": "length", "refusal": "content_filter"}


def plain_messages(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The conversation in the three roles that every model knows. Such a model is offered no tools."""
    roles: dict[str, Any] = {"system": "system", "developer": "system", "assistant": "assistant"}
    return tuple(
        Message(roles.get(each.role, "user"), each.content) for each in messages if str(each.role) != "tools"
    )


def completion(reply: Reply, body: Mapping[str, Any]) -> bytes:
    """The reply as one JSON document, or as a whole stream if the request asked for one."""
    head = {"id": "chatcmpl-selfgym", "created": 0, "model": reply.model}
    message = {"role": "assistant", "content": reply.text}
    ending = {"index": 0, "finish_reason": _FINISH_REASONS.get(reply.finish, "stop")}
    read, written = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    if not body.get("stream"):
        return encode(
            {**head, "object": "chat.completion", "choices": [{**ending, "message": message}], "usage": usage}
        )
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "finish_reason": None, "delta": message}]},
        {"choices": [{**ending, "delta": {}}]},
    ]
    if table(body.get("stream_options")).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [encode({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return b"".join(b"data: " + event + b"\n\n" for event in (*events, b"[DONE]"))
