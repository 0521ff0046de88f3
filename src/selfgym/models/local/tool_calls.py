"""Tool calls through a chat template. What a template can do is found by trying it.

Calls are native if the template writes one so that it can be read back. Otherwise they are text between
tags, and the tools are described by the template if it asks for such tags, and else by us.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from selfgym.core.flat_messages import flat_tool
from selfgym.core.messages import Message, Tool, ToolCall, ToolResult, assistant_message
from selfgym.core.text_calls import (
    TAGS,
    as_text,
    read_bare_calls,
    read_tagged_calls,
    with_calls,
    with_tools_described,
)
from selfgym.core.tools import ToolError, arguments_of

Tokens = tuple[int, ...]
Turn = dict[str, Any]
Render = Callable[[list[Turn], Mapping[str, Any]], str]

_TOOL = Tool(
    "probe_tool", "Probes.", {"type": "object", "properties": {"x": {"type": "string", "description": "X."}}}
)
_CALL = Message("assistant", [ToolCall("probecall", _TOOL.name, '{"x": "y"}')])
_RESULT = Message("tool", [ToolResult("probecall", "probe-result")])
_USER = {"role": "user", "content": "Hello"}
_MARK = "selfgym-probe"
_ENDING_TOKENS = 12


class ToolCalls:
    def __init__(self, tokenizer: Any, render: Render, end_tokens: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._render = render
        self._endings = [tokenizer.decode([token]) for token in end_tokens]
        added = tokenizer.added_tokens_decoder
        self._silent = {token for token, each in added.items() if each.special and each.content not in TAGS}
        offered = self._tried([_USER])
        self._shows_tools = _TOOL.name in offered
        self.is_native = self._shows_tools and self._reads_its_own_calls()
        self._shows_tools &= self.is_native or TAGS[0] in offered

    def offered(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[Sequence[Message], Turn]:
        """The messages, and the template's variables, that show the model these tools."""
        if not self._shows_tools:
            return with_tools_described([*map(as_text, messages)], tools), {}
        variables = {"tools": [flat_tool(tool) for tool in tools]}
        return messages if self.is_native else [*map(as_text, messages)], variables

    def written(self, message: Message) -> str:
        """The text that the model is to write for a reply with these calls."""
        thought, end, text = message.content.rpartition("</think>")
        rest = assistant_message(text.strip(), message.tool_calls)
        written = (self.is_native and self._by_template(rest)) or as_text(rest).content
        return f"{thought}{end}\n\n{written}" if end else written

    def read(self, reply: Tokens, prompt: Tokens, tools: Sequence[Tool], seed: int) -> Message:
        kept = [token for token in reply if token not in self._silent]
        text = self._tokenizer.decode(kept, clean_up_tokenization_spaces=False)
        # If the template has closed the thought, a stray closing tag does not make a thought of a call.
        is_closed = self._tokenizer.decode(prompt[-_ENDING_TOKENS:]).rstrip().endswith("</think>")
        if is_closed and TAGS[0] in text and "<think>" not in text:
            text = text.replace("</think>", "")
        plain = Message("assistant", text)
        if (parsed := self._parsed(reply, prompt, tools, seed)) or (
            parsed := read_tagged_calls(plain, seed)
        ).tool_calls:
            return parsed
        bare = read_bare_calls(plain, seed)
        return bare if {call.name for call in bare.tool_calls} <= {tool.name for tool in tools} else plain

    def _parsed(self, reply: Tokens, prompt: Tokens, tools: Sequence[Tool], seed: int) -> Message | None:
        """What the tokenizer's own `response_template` reads, if it has one and finds calls."""
        try:
            found = self._tokenizer.parse_response(
                list(reply), prefix=list(prompt), tools=[*map(flat_tool, tools)]
            )
            functions = [call.get("function", call) for call in found["tool_calls"]]
            calls = [(each["name"], json.dumps(each.get("arguments") or {})) for each in functions]
        except Exception:
            return None
        return with_calls(Message("assistant"), found.get("content") or "", calls, seed) if calls else None

    def _reads_its_own_calls(self) -> bool:
        if _RESULT.content not in self._tried([_USER, *native_turns(_CALL), *native_turns(_RESULT)]):
            return False
        reply, prompt = (
            tuple(self._tokenizer.encode(text, add_special_tokens=False))
            for text in (self._by_template(_CALL), self._tried([_USER]))
        )
        calls = self.read(reply, prompt, [_TOOL], 0).tool_calls
        return [(call.name, call.arguments) for call in calls] == [
            (_TOOL.name, _CALL.tool_calls[0].arguments)
        ]

    def _by_template(self, message: Message) -> str:
        """What the template writes for a reply, without what is around any. It is "" if that fails."""
        opening = self._tried([_USER, {"role": "assistant", "content": _MARK}]).partition(_MARK)[0]
        whole = self._tried([_USER, *native_turns(message)])
        start = next((each for each in (opening, self._tried([_USER])) if whole.startswith(each)), whole)
        written = whole.removeprefix(start).strip()
        return next((written.removesuffix(end) for end in self._endings if written.endswith(end)), written)

    def _tried(self, turns: list[Turn]) -> str:
        try:
            return self._render(turns, {"tools": [flat_tool(_TOOL)]})
        except Exception:
            return ""


def native_turns(message: Message) -> list[Turn]:
    """A message with calls or results, as templates take it."""
    if results := message.tool_results:
        return [{"role": "tool", "tool_call_id": each.call_id, "content": each.text} for each in results]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _arguments(call)}}
        for call in message.tool_calls
    ]
    return [{"role": "assistant", "content": message.content, "tool_calls": calls}]


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return arguments_of(call)
    except ToolError:  # Templates take nothing but a dict.
        return {"arguments": call.arguments}
