"""One connection to an MCP server, however it is reached."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from mcp import Client, MCPError, types

from selfgym.core.errors import Fault
from selfgym.core.messages import Tool, ToolCall, ToolResult
from selfgym.core.text import clip, encode_json
from selfgym.core.tools import Toolbox, ToolError, arguments_of, error_for, result_for, tool_from_schema

_MOST_TOOLS = 1_000
logging.getLogger("mcp").addHandler(logging.NullHandler())  # Its failures are reported below.


@dataclass(frozen=True)
class Server:
    name: str
    connect: Callable[[], AbstractAsyncContextManager[Any]]  # It gives one of the SDK's transports.
    seconds: float
    last_words: Callable[[], str] = str
    censor: Callable[[str], str] = str
    awake: Callable[[], AbstractAsyncContextManager[object]] = nullcontext  # It is around each call.
    # If so, the agent may have broken the server itself, so a failure is only a result with an error.
    is_in_agents_reach: bool = False

    def fault(self, problem: str) -> Fault:
        said = clip(self.last_words().strip(), 1_000)
        return Fault("environment", self.censor(f'The MCP server "{self.name}" {problem}. {said}'.strip()))


class McpToolbox(Toolbox):
    def __init__(self, server: Server, client: Client, listed: list[types.Tool]) -> None:
        self._server = server
        self._client = client
        # Providers take fewer characters in a name than MCP does.
        self._names: dict[str, types.Tool] = {}
        for number, tool in enumerate(listed):
            name = re.sub(r"[^\w-]", "_", tool.name, flags=re.A)[:64]
            self._names[f"{name[:59]}_{number}" if name in self._names else name] = tool
        self.tools = tuple(_offered(name, tool) for name, tool in self._names.items())

    async def call(self, call: ToolCall) -> ToolResult:
        try:
            result = await self._call(self._names[call.name].name, arguments_of(call))
        except ToolError as error:
            return error_for(call, ToolError(self._server.censor(str(error))))
        images = [each for each in result.content if isinstance(each, types.ImageContent)]
        text = "\n".join(filter(None, map(_text_of, result.content)))
        if not text and result.structured_content is not None:
            text = encode_json(result.structured_content).decode()
        addresses = (f"data:{image.mime_type};base64,{image.data}" for image in images)
        return result_for(call, self._server.censor(text), addresses, bool(result.is_error))

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        server = self._server
        async with server.awake():
            try:
                return await asyncio.wait_for(self._client.call_tool(name, arguments), server.seconds)
            except TimeoutError:
                problem = f'did not answer a call of "{name}" within {server.seconds:g} s'
            except MCPError as error:
                if error.code != types.CONNECTION_CLOSED:
                    raise ToolError(error.message) from None
                problem = f'ended at a call of "{name}"'
            except Exception as error:
                problem = f'failed at a call of "{name}": {clip(str(error), 300)}'
        if server.is_in_agents_reach:
            raise ToolError(f"The server {problem}.")
        raise server.fault(problem)


@asynccontextmanager
async def open_toolbox(server: Server) -> AsyncIterator[Toolbox]:
    """The SDK's scopes must end in the task in which they began, so the connection has a task of its own."""
    ready: asyncio.Future[Toolbox] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with Client(server.connect()) as client:
            ready.set_result(McpToolbox(server, client, await _all_tools(client)))
            await asyncio.Future()

    holding = asyncio.create_task(hold())
    try:
        async with server.awake():
            waited: list[asyncio.Future[Any]] = [ready, holding]
            await asyncio.wait(waited, timeout=server.seconds, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            error = holding.exception() if holding.done() else None
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise server.fault(
                f"cannot start: {error}" if error else f"did not start within {server.seconds:g} s"
            )
        yield ready.result()
    finally:
        holding.cancel()
        await asyncio.wait([holding])
        with suppress(asyncio.CancelledError):
            holding.exception()


async def _all_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= _MOST_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if not 0 < len(tools) <= _MOST_TOOLS:
        raise ValueError(f"it must have 1 to {_MOST_TOOLS:,} tools")
    return tools


def _offered(name: str, tool: types.Tool) -> Tool:
    return tool_from_schema({"name": name, "description": tool.description, "parameters": tool.input_schema})


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    return "" if isinstance(block, types.ImageContent) else f"[{block.type}, which cannot be shown]"
