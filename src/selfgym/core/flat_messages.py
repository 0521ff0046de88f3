"""Messages and tools as exports and middleware show them, in the layout that chat templates take."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from selfgym.core.messages import Message, Part, Reasoning, Role, Text, Tool, ToolCall, ToolResult


class _Function(Struct):
    name: str
    arguments: str


class _Call(Struct, omit_defaults=True, tag="function"):
    id: str
    function: _Function
    signature: str = ""


class _Thought(Struct, omit_defaults=True):
    text: str
    api: str = ""
    item: str = ""


class _FlatMessage(Struct, omit_defaults=True):
    role: Role
    content: str
    images: list[str] = []
    reasoning: list[_Thought] = []
    tool_calls: list[_Call] = []
    tool_call_id: str | None = None
    is_error: bool = False


def flat_messages(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Each has `role` and `content`, and other keys only where they hold something. A result is a message."""
    flat = []
    for message in messages:
        for result in (results := message.tool_results):
            images = list(result.images)
            flat.append(_FlatMessage("tool", result.text, images, [], [], result.call_id, result.is_error))
        if not results:
            thoughts = [
                _Thought(part.text, part.api, part.item)
                for part in message.parts
                if isinstance(part, Reasoning)
            ]
            calls = [_flat_call(call) for call in message.tool_calls]
            flat.append(_FlatMessage(message.role, message.content, list(message.images), thoughts, calls))
    return list(msgspec.to_builtins(flat))


def flat_calls(calls: Iterable[ToolCall]) -> list[dict[str, Any]]:
    return list(msgspec.to_builtins([_flat_call(call) for call in calls]))


def flat_tool(tool: Tool) -> dict[str, Any]:
    named = {"name": tool.name, "description": tool.description}
    if tool.type == "function":
        return {"type": "function", "function": {**named, "parameters": tool.parameters}}
    return {"type": tool.type, **{key: text for key, text in named.items() if text}, **tool.parameters}


def read_flat_messages(data: bytes) -> tuple[Message, ...]:
    """Raises msgspec.DecodeError unless the data is the JSON of what `flat_messages` gives."""
    return tuple(map(_typed, msgspec.json.decode(data, type=list[_FlatMessage])))


def _flat_call(call: ToolCall) -> _Call:
    return _Call(call.id, _Function(call.name, call.arguments), call.signature)


def _typed(flat: _FlatMessage) -> Message:
    if flat.role == "tool":
        if flat.tool_call_id is None:
            raise msgspec.ValidationError('A message of the role "tool" needs a "tool_call_id"')
        result = ToolResult(flat.tool_call_id, flat.content, tuple(flat.images), flat.is_error)
        return Message("tool", [result])
    parts: list[Part] = [Reasoning(each.text, each.api, each.item) for each in flat.reasoning]
    parts += [Text(flat.content)] if flat.content else []
    parts += [
        ToolCall(call.id, call.function.name, call.function.arguments, call.signature)
        for call in flat.tool_calls
    ]
    return Message(flat.role, parts, flat.images)
