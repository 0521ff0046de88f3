"""Tool calls written as text, for a server or a chat template that has none of its own."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from selfgym.core.messages import Message, Part, Reply, Text, Tool, ToolCall
from selfgym.core.seeds import digest
from selfgym.core.text import well_formed
from selfgym.core.thinking import without_thinking

_INSTRUCTIONS = """# Tools
Each line below describes a tool that you can call.
{tools}
To call one, write this, and then wait for its result. A reply may hold several calls.
<tool_call>
{{"name": "NAME", "arguments": {{"PARAMETER": "VALUE"}}}}
</tool_call>"""
TAGS = _OPENING, _CLOSING = "<tool_call>", "</tool_call>"
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"'\n]{1,100})""")
_ID_CHARACTERS = 9  # Mistral's templates take no other length.
_DECODER = json.JSONDecoder(strict=False)


def with_tools_described(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[Message, ...]:
    """The tools open the system message, so that what has been learned still ends it."""
    lines = (
        _json({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        for tool in tools
    )
    section = _INSTRUCTIONS.format(tools="\n".join(lines))
    if messages[0].role == "system":
        return Message("system", f"{section}\n\n{messages[0].content}"), *messages[1:]
    return Message("system", section), *messages


def as_text(message: Message) -> Message:
    """The message with its calls or results written out."""
    if results := message.tool_results:
        text = "\n".join(f"<tool_response>\n{result.text}\n</tool_response>" for result in results)
        return Message("user", text, message.images)
    if calls := message.tool_calls:
        return Message(message.role, "\n".join(filter(None, [message.content, *map(_written, calls)])))
    return message


def read_tagged_calls(message: Message, seed: int) -> Message:
    """Turns what stands between the tags into calls. One within a thought is only considered, and no call."""
    text = message.content
    visible = without_thinking(text)
    if _OPENING not in visible:
        return message
    first, *blocks = visible.split(_OPENING)
    thought = text[: text.rfind(visible)] if text.endswith(visible) else ""
    calls = (call for block in blocks for call in _calls_in(block))
    return with_calls(message, thought + first, calls, seed)


def read_bare_calls(message: Message, seed: int) -> Message:
    """Some models write nothing but the JSON of their calls, or mark it only by a special token."""
    try:
        calls = _named(json.loads(without_thinking(message.content)))
    except (ValueError, RecursionError):
        return message
    return with_calls(message, "", calls, seed) if calls else message


def with_calls(message: Message, text: str, calls: Iterable[tuple[str, str]], seed: int) -> Message:
    """Each call is a name and its arguments. Its id comes from the seed, so that a replay gives the same."""
    parts: list[Part] = [part for part in message.parts if not isinstance(part, Text)]
    parts += [Text(text.strip())] if text.strip() else []
    for number, (name, arguments) in enumerate(calls):
        call_id = digest(f"{seed} {number}".encode())[:_ID_CHARACTERS]
        parts.append(ToolCall(call_id, well_formed(name), well_formed(arguments)))
    return Message(message.role, parts)


def with_message(reply: Reply, message: Message) -> Reply:
    """The reply, once calls have been read in its text."""
    has_only_calls = reply.finish == "stop" and message.tool_calls and not message.content
    return dataclasses.replace(reply, message=message, finish="tool_call" if has_only_calls else reply.finish)


def _calls_in(block: str) -> list[tuple[str, str]]:
    """What cannot be read is still a call, so that the model is told what is wrong with it."""
    body = block.rpartition(_CLOSING)[0] or block
    try:
        if calls := _named(
            _DECODER.raw_decode(body.strip().removeprefix("```json").lstrip())[0], strict=False
        ):
            return calls
    except (ValueError, RecursionError):
        pass
    name = _NAME.search(body)
    return [(name[1] if name else "unnamed", body.strip() or "?")]


def _named(value: Any, strict: bool = True) -> list[tuple[str, str]]:
    calls = []
    for each in value if isinstance(value, list) else [value]:
        if not isinstance(each, dict) or not isinstance(each.get("name"), str):
            return []
        arguments = each.get("arguments", each.get("parameters", None if strict else {}))
        if arguments is None and strict:
            return []
        calls.append((each["name"], arguments if isinstance(arguments, str) else _json(arguments or {})))
    return calls


def _written(call: ToolCall) -> str:
    body = f'{{"name": {_json(call.name)}, "arguments": {call.arguments.strip() or "{}"}}}'
    return f"{_OPENING}\n{call.arguments if _is_unread(call) else body}\n{_CLOSING}"


def _is_unread(call: ToolCall) -> bool:
    """The arguments of a call that could not be read hold all of its text."""
    name = _NAME.search(call.arguments)
    return call.name == (name[1] if name else "unnamed")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
