"""Counting the uses of the tools that a provider runs itself, and bills for apart from tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from selfgym.core.messages import Tool
from selfgym.models.apis.wire import count, string, table

WEB_SEARCH, FILE_SEARCH, CODE_EXECUTION = "web_search", "file_search", "code_execution"
_OF_ITEMS = {
    "file_search_call": FILE_SEARCH,
    "code_interpreter_call": CODE_EXECUTION,
    "image_generation_call": "image_generation",
}
_OF_GROQ = {"search": WEB_SEARCH, "python": CODE_EXECUTION}
_SEARCHING_MODEL = re.compile(r"gpt-.{1,20}-search-(api|preview)")  # These search once in every call.
_FIRST_WITH_FREE_CODE = 20260209


def uses_in_output(items: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """For the Responses API. Opening a page that a search has found is no search."""
    uses = Counter[str]()
    for item in items:
        kind = string(item.get("type"))
        if kind == "web_search_call" and table(item.get("action")).get("type", "search") == "search":
            uses[WEB_SEARCH] += 1
        elif kind == "shell_call" and table(item.get("environment")).get("type") == "container_reference":
            uses[CODE_EXECUTION] += 1
        elif kind in _OF_ITEMS:
            uses[_OF_ITEMS[kind]] += 1
    return dict(uses)


def uses_in_message(
    usage: Mapping[str, Any], blocks: Iterable[Mapping[str, Any]], has_container: bool
) -> dict[str, int]:
    """For the Messages API. A container that was only given files is billed too."""
    names = [string(block.get("name")) for block in blocks if block.get("type") == "server_tool_use"]
    runs = sum(name.endswith(CODE_EXECUTION) for name in names) or int(has_container)
    return _used({WEB_SEARCH: _counted_searches(usage), CODE_EXECUTION: runs})


def uses_in_completion(usage: Mapping[str, Any], model: str, executed: Iterable[str]) -> dict[str, int]:
    """For Chat Completions. Groq lists the types of the tools that it has `executed`."""
    searches = _counted_searches(usage) or int(_SEARCHING_MODEL.search(model) is not None)
    uses = {WEB_SEARCH: searches} if searches else {}
    for kind in executed:
        name = _OF_GROQ.get(kind) or re.sub(r"[^a-z]+", "_", kind[:30].lower()) or "tool"
        uses[name] = uses.get(name, 0) + 1
    return uses


def billed_uses(uses: dict[str, int], offered: Iterable[Tool]) -> dict[str, int]:
    """Leaves out what is free, given the request's tools."""
    if CODE_EXECUTION in uses and any(map(_makes_code_free, offered)):
        return _used(uses | {CODE_EXECUTION: 0})
    return uses


def _makes_code_free(tool: Tool) -> bool:
    """Anthropic does not bill for running code beside its newer tools for the web."""
    version = re.fullmatch(r"web_(?:search|fetch)_([0-9]{8})", tool.type)
    return version is not None and int(version[1]) >= _FIRST_WITH_FREE_CODE


def _counted_searches(usage: Mapping[str, Any]) -> int:
    return count(table(usage.get("server_tool_use")).get("web_search_requests")) or 0


def _used(uses: Mapping[str, int]) -> dict[str, int]:
    return {name: number for name, number in uses.items() if number}
