"""What an agent's request asks the provider to do besides answering."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from selfgym.core.messages import Tool
from selfgym.models.apis.wire import string

# Through these an agent reaches the web, or state on the server that episodes share.
_WAYS_OUT = ("conversation", "container", "mcp_servers", "web_search_options")
_TOOLS_THAT_LEAD_OUT = ("web_search", "web_fetch", "file_search", "mcp")
_HOSTED_TOOLS = (*_TOOLS_THAT_LEAD_OUT, "code_interpreter", "code_execution")


def ways_out(body: Mapping[str, Any], tools: Sequence[Tool]) -> Iterator[str]:
    """The parts of a request through which an agent could find answers, or tell another episode something."""
    yield from (key for key in _WAYS_OUT if body.get(key) is not None and body[key] != [])
    for tool in tools:
        if tool.type.startswith(_TOOLS_THAT_LEAD_OUT) or string(tool.parameters.get("container")):
            yield tool.type[:60]


def hosted_tools(body: Mapping[str, Any], tools: Sequence[Tool]) -> Iterator[str]:
    """The tools that the provider runs, and bills apart from tokens."""
    yield from (key for key in ("web_search_options",) if key in body)
    yield from (tool.type[:60] for tool in tools if tool.type.startswith(_HOSTED_TOOLS))
