"""Reaching an MCP server at an address that only a task's machine can reach.

Each request is one command there, which needs nothing but bash and base64.
"""

import base64
import http.client
import io
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

RunScript = Callable[[str], Awaitable[bytes]]
_LONGEST_REQUEST = 90_000  # In base64, it must fit in one argument of a command.


@asynccontextmanager
async def connect_within(url: str, run: RunScript) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(transport=_ThroughCommands(run), follow_redirects=True) as client,
        streamable_http_client(url, http_client=client, terminate_on_close=False) as streams,
    ):
        yield streams


class _ThroughCommands(httpx2.AsyncBaseTransport):
    def __init__(self, run: RunScript) -> None:
        self._run = run

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method != "POST":  # A stream that the server may write to at any time would never end.
            return httpx2.Response(405)
        request.headers.update({"Connection": "close", "Accept-Encoding": "identity"})
        lines = [
            b"POST %s HTTP/1.1" % request.url.raw_path,
            *(b"%s: %s" % each for each in request.headers.raw),
        ]
        sent = b"\r\n".join([*lines, b"", await request.aread()])
        if len(sent) > _LONGEST_REQUEST:
            return httpx2.Response(413)
        address = shlex.quote(f"/dev/tcp/{request.url.host}/{request.url.port or 80}")
        script = f"exec 3<>{address} && echo {base64.b64encode(sent).decode()} | base64 -d >&3 && base64 <&3"
        printed = await self._run(f"bash -c {shlex.quote(script)} 2>/dev/null")
        try:
            received: Any = SimpleNamespace(makefile=lambda _: io.BytesIO(base64.b64decode(printed)))
            response = http.client.HTTPResponse(received)
            response.begin()
            body = response.read()
        except (http.client.HTTPException, OSError, ValueError):
            return httpx2.Response(502)
        headers = [each for each in response.getheaders() if each[0].lower() != "transfer-encoding"]
        return httpx2.Response(response.status, headers=headers, content=body)
