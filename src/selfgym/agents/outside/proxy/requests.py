"""Reading an agent's request in any of the three APIs: its messages, and what it asks of the server."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from selfgym.core.messages import Message
from selfgym.models.apis.base import encode
from selfgym.models.apis.wire import mended, string, tables

_ROLES = ("system", "developer", "user", "assistant", "tool")
# Through these an agent reaches the web, or state on the server that episodes share.
_WAYS_OUT = ("conversation", "container", "mcp_servers", "web_search_options")
_TOOLS_THAT_LEAD_OUT = ("web_search", "web_fetch", "file_search", "mcp")
_HOSTED_TOOLS = (*_TOOLS_THAT_LEAD_OUT, "code_interpreter", "code_execution")


def messages_of(body: Mapping[str, Any]) -> tuple[Message, ...]:
    """The tools come first, under the role "tools". Whatever in a message is not text is kept as JSON."""
    found = [("tools", _json(body["tools"]))] if body.get("tools") else []
    found += [("system", _text(body[key])) for key in ("system", "instructions") if body.get(key)]
    turns = body.get("messages") or body.get("input")
    if isinstance(turns, str):
        found.append(("user", turns))
    for turn in tables(turns):
        if "role" not in turn:  # The Responses API has items that are no messages, such as tool calls.
            is_result = string(turn.get("type")).endswith("_output")
            found.append(("tool", _text(turn.get("output"))) if is_result else ("assistant", _json(turn)))
        else:
            parts = [_text(turn.get("content")), *map(_json, tables(turn.get("tool_calls")))]
            found.append((turn["role"] if turn["role"] in _ROLES else "user", "\n".join(filter(None, parts))))
    return tuple(Message(cast(Any, role), mended(text)) for role, text in found)


def ways_out(body: Mapping[str, Any]) -> Iterator[str]:
    """The parts of a request through which an agent could find answers, or tell another episode something."""
    yield from (key for key in _WAYS_OUT if body.get(key) is not None and body[key] != [])
    for tool in tables(body.get("tools")):
        if string(tool.get("type")).startswith(_TOOLS_THAT_LEAD_OUT) or string(tool.get("container")):
            yield string(tool.get("type"))[:60]


def hosted_tools(body: Mapping[str, Any]) -> Iterator[str]:
    """The tools that the provider runs, and bills apart from tokens."""
    yield from (key for key in ("web_search_options",) if key in body)
    for tool in tables(body.get("tools")):
        if string(tool.get("type")).startswith(_HOSTED_TOOLS):
            yield tool["type"][:60]


def _text(content: object) -> str:
    if not isinstance(content, list):
        return string(content)
    parts = []
    for part in tables(content):
        if part.get("type") == "tool_result":
            parts.append(_text(part.get("content")))
        else:
            parts.append(part["text"] if isinstance(part.get("text"), str) else _json(part))
    return "\n".join(parts)


def _json(value: object) -> str:
    return encode(value).decode()
