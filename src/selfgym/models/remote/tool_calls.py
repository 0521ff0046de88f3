"""Collecting the tool calls of a reply, whole or event by event, in any of the three APIs."""

from typing import Any, NamedTuple

from selfgym.models.apis.base import encode
from selfgym.models.apis.wire import mended, string, table, tables


class ToolCall(NamedTuple):
    name: str
    arguments: str  # This is usually JSON.

    def __str__(self) -> str:
        return f"[tool call] {self.name} {self.arguments}"


class ToolCalls:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._pieces: dict[object, list[str]] = {}

    def take(self, event: dict[str, Any]) -> None:
        for choice in tables(event.get("choices"))[:1]:  # Chat Completions
            for place, call in enumerate(
                tables(table(choice.get("delta") or choice.get("message")).get("tool_calls"))
            ):
                function = table(call.get("function"))
                self._add(str(call.get("index", place)), function.get("name"), function.get("arguments"))
        for item in (table(event.get("item")), *tables(event.get("output"))):  # Responses
            if (
                string(item.get("type")).endswith("_call")
                and event.get("type") != "response.output_item.added"
            ):
                arguments = item.get("arguments") or item.get("input") or item.get("action")
                self._add(len(self._names), item.get("name") or item["type"], arguments)
        for block in tables(event.get("content")):  # Messages
            if block.get("type") == "tool_use":
                self._add(len(self._names), block.get("name"), block.get("input"))
        if (block := table(event.get("content_block"))).get("type") == "tool_use":
            self._add(str(event.get("index")), block.get("name"), block.get("input"))
        if str(event.get("index")) in self._names:
            self._add(str(event.get("index")), "", table(event.get("delta")).get("partial_json"))

    def all(self) -> list[ToolCall]:
        return [
            ToolCall(mended(name), mended("".join(self._pieces[key]))) for key, name in self._names.items()
        ]

    def _add(self, key: object, name: object, arguments: object) -> None:
        self._names[key] = self._names.get(key) or string(name)
        pieces = self._pieces.setdefault(key, [])
        if arguments:
            pieces.append(arguments if isinstance(arguments, str) else encode(arguments).decode())
