"""Reaching an MCP server that is a program on one of our machines, through its standard streams."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import SessionMessage

from selfgym.machines.pipes import OutputPipe

_LONGEST_MESSAGE = 50_000_000
_KEPT_ERRORS = 2_000


class ServerProgram:
    """`start` runs the program on the descriptors that it is given."""

    def __init__(self, start: Callable[[Sequence[int]], object]) -> None:
        self._start = start
        self._errors: OutputPipe | None = None
        self._said = b""

    def last_words(self) -> str:
        return (self._errors.take() if self._errors else self._said).decode(errors="replace")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        ours, theirs = socket.socketpair()
        with ours, closing(OutputPipe(_KEPT_ERRORS)) as errors:
            with theirs:
                self._start((theirs.fileno(), theirs.fileno(), errors.write_end))
            self._errors = errors
            try:
                async with _streams_over(ours) as streams:
                    yield streams
            finally:
                self._said, self._errors = errors.take(), None


@asynccontextmanager
async def _streams_over(connection: socket.socket) -> AsyncIterator[Any]:
    reader, writer = await asyncio.open_connection(sock=connection, limit=_LONGEST_MESSAGE)
    to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
    to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def receive() -> None:
        with to_client, suppress(ValueError, ConnectionError, anyio.BrokenResourceError):
            while line := await reader.readline():
                with suppress(ValueError):  # Many servers also print what is no message.
                    await to_client.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))

    async def send() -> None:
        with from_client:
            async for item in from_client:
                writer.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with closing(writer), from_server, to_server:
        async with anyio.create_task_group() as group:
            group.start_soon(receive)
            group.start_soon(send)
            yield from_server, to_server
            group.cancel_scope.cancel()
