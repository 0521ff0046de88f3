"""The HTTP server of one episode. Its socket is on the agent's own loopback, so it asks for no key."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from aiohttp import web

from selfgym.agents.outside.proxy.calls import APIS, ProxiedCalls, send_error, served_apis, wrong_api
from selfgym.agents.outside.proxy.mcp import ToolServer
from selfgym.core.censor import Censor
from selfgym.core.messages import Prompt
from selfgym.core.text import count_tokens, encode_json, printable
from selfgym.models.apis import embeddings
from selfgym.models.apis.wire import parse, table
from selfgym.models.remote.channel import Route
from selfgym.models.remote.connection import MAX_DOCUMENT_BYTES
from selfgym.models.remote.relay import AgentRequest, Listener

# These headers are about the agent's own connection or its dummy key. All others are passed on.
_NOT_PASSED_ON = frozenset(
    {
        *("accept-encoding", "connection", "content-encoding", "content-length", "content-type", "expect"),
        *("host", "keep-alive", "te", "transfer-encoding", "upgrade"),
        *("api-key", "authorization", "cookie", "proxy-authorization", "x-api-key"),
    }
)
_MOST_REQUESTS_AT_ONCE = 64
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

Play = Callable[[str], Awaitable[str]]  # It takes the arguments of the command `game`, and gives its output.


class _EventStream(web.StreamResponse):
    _send_headers_immediately = False  # aiohttp then sends them with the first event, in one packet.


class _AgentConnection(Listener):
    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.response: web.StreamResponse = web.Response(status=500)

    async def send(self, status: int, is_stream: bool, data: bytes) -> None:
        is_first, self.has_heard = not self.has_heard, True
        if is_first:
            self.had_left = self._request.transport is None or self._request.transport.is_closing()
        if not is_stream:
            self.response = web.Response(status=status, body=data, content_type="application/json")
            return
        with suppress(ConnectionError):
            if is_first:
                self.response = _EventStream(status=status, headers={"Content-Type": "text/event-stream"})
                await self.response.prepare(self._request)
            if data and self.response.prepared:
                await self.response.write(data)


class Proxy:
    def __init__(self, calls: ProxiedCalls, model_name: str, censor: Censor) -> None:
        self._censor = censor
        self._secrets_in_json = [encode_json(secret)[1:-1] for secret in censor.secrets]
        self._calls = calls
        self._model_name = model_name
        self.play: Play | None = None  # A game sets this.
        self.tools: ToolServer | None = None
        self._prefix = ""
        self._handlers: set[asyncio.Task[object]] = set()
        self._room = asyncio.Semaphore(_MOST_REQUESTS_AT_ONCE)
        self.wrong_api = ""  # What to tell the user if the agent has called an API that its model lacks.
        self.refused_route = ""  # The latest other route that it has called in vain.

    @asynccontextmanager
    async def serving(self, listening: socket.socket, is_shared: bool) -> AsyncIterator[str]:
        """Gives the proxy's address. On a loopback that others share, a secret in it keeps them out."""
        if is_shared:
            self._prefix = f"/{secrets.token_hex(16)}"
        handler = web.Server(self._handle, access_log=None, handler_cancellation=False)
        server = await asyncio.get_running_loop().create_server(handler, sock=listening)
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}{self._prefix}"
            server.close()
            # A call that the agent has not waited for is paid for all the same, so it is read to its end.
            self._calls.limit = self._calls.limit or "it has ended."
            self._drop_connections(handler)
            while self._handlers:
                await asyncio.wait(self._handlers)
        finally:
            server.close()
            self._drop_connections(handler)
            for task in self._handlers:
                task.cancel()
            if self._handlers:
                await asyncio.wait(self._handlers)

    def _drop_connections(self, handler: web.Server) -> None:
        for connection in handler.connections:
            if connection.transport is not None:
                connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """aiohttp runs it as a task of its own, which goes on if the agent hangs up."""
        listener = _AgentConnection(request)
        async with self._room:
            pieces, size = [], 0
            try:
                while size <= MAX_DOCUMENT_BYTES and (piece := await request.content.readany()):
                    pieces.append(piece)
                    size += len(piece)
            except web.RequestPayloadError:
                self._calls.declined = "Its request was not encoded as its headers said."
                await send_error(listener, 400, self._calls.declined)
                request.content.feed_eof()  # Otherwise aiohttp would try to read the rest.
                listener.response.force_close()
                return listener.response
            work = asyncio.current_task()
            assert work is not None
            self._handlers.add(work)
            try:
                await self._route(request, b"".join(pieces), listener)
            finally:
                self._handlers.discard(work)
        return listener.response

    async def _route(self, request: web.BaseRequest, data: bytes, listener: Listener) -> None:
        if not request.path.startswith(f"{self._prefix}/"):
            await send_error(listener, 404, "There is nothing here.")
            return
        path = request.path.removeprefix(self._prefix).removeprefix("/v1").rstrip("/")
        is_post = request.method == "POST"
        if len(data) > MAX_DOCUMENT_BYTES:
            await send_error(listener, 413, f"A request has at most {MAX_DOCUMENT_BYTES:,} bytes.")
        elif is_post and path == "/game" and self.play:
            output = await self.play(self._censor(data.decode(errors="replace")))
            await listener.send(200, False, output.encode(errors="replace"))
        elif self.tools and path in ("/mcp", "/tool"):
            await self._use_tools(self.tools, request, self._censor(data.decode(errors="replace")), listener)
        elif is_post and path in (*APIS, embeddings.PATH):
            await self._call(request, path, data, listener)
        elif is_post and path in ("/messages/count_tokens", "/responses/input_tokens"):
            prompt = APIS[path.rpartition("/")[0]].read_request(table(parse(data)))
            await listener.send(200, False, encode_json({"input_tokens": _estimate_tokens(prompt)}))
        elif request.method == "GET" and path.startswith("/models"):
            name = self._model_name.partition("/")[2] or self._model_name
            model = {"id": name, "object": "model", "type": "model", "created": 0, "owned_by": "selfgym"}
            listing = {"object": "list", "data": [model], "has_more": False}
            await listener.send(200, False, encode_json(listing if path == "/models" else model))
        else:
            route = printable(
                f"{request.method} {self._censor(request.path.removeprefix(self._prefix))[:100]}"
            )
            if is_post:
                self.refused_route = route
            await send_error(listener, 404, f"selfgym's proxy does not serve {route}.")

    async def _use_tools(
        self, tools: ToolServer, request: web.BaseRequest, text: str, listener: Listener
    ) -> None:
        if request.method != "POST":
            await send_error(listener, 405, "This server sends nothing by itself, and has no session.")
        elif request.path.endswith("/tool"):
            name, _, arguments = text.partition(" ")
            await listener.send(200, False, f"{(await tools.call(name, arguments)).text}\n".encode())
        elif response := await tools.answer(parse(text.encode())):
            await listener.send(200, False, encode_json(response))
        else:
            await listener.send(202, False, b"")
        if tools.failure:
            self._calls.limit = self._calls.limit or "its environment has failed."

    async def _call(self, request: web.BaseRequest, path: str, data: bytes, listener: Listener) -> None:
        if path in APIS and path not in served_apis(self._model_name):
            self.wrong_api = wrong_api(path, self._model_name)
            await send_error(listener, 400, self.wrong_api)
            return
        try:
            fields, body = _decode_fields(data), parse(data)
            if self._holds_secret(body):
                body = self._censor.in_data(body)
                fields = _decode_fields(encode_json(body))
            prompt = APIS[path].read_request(body) if path in APIS else None
        except (ValueError, RecursionError):
            self._calls.declined = "Its request was not a JSON object."
            await send_error(listener, 400, "The request is not a JSON object.")
            return
        headers = {
            name: value for name, value in request.headers.items() if name.lower() not in _NOT_PASSED_ON
        }
        route = Route(path, request.rel_url.raw_query_string, headers)
        if prompt is not None:
            await self._calls.make(AgentRequest(APIS[path].reader, route, fields), body, prompt, listener)
            return
        try:
            inputs = embeddings.read_inputs(body)
        except ValueError as error:
            self._calls.declined = f"In a request for embeddings, {error}"
            await send_error(listener, 400, str(error))
            return
        await self._calls.embed(
            AgentRequest(embeddings.EmbeddingsReader, route, fields), body, inputs, listener
        )

    def _holds_secret(self, body: object) -> bool:
        """The body is encoded anew, since the agent's own JSON may spell a secret with other escapes."""
        encoded = encode_json(body) if self._secrets_in_json else b""
        return any(secret in encoded for secret in self._secrets_in_json)


def _estimate_tokens(prompt: Prompt) -> int:
    texts = [message.content + message.reasoning for message in prompt.messages]
    texts += [call.arguments for message in prompt.messages for call in message.tool_calls]
    return sum(map(count_tokens, [*texts, *(encode_json(tool).decode() for tool in prompt.tools)]))
