"""A real HTTP server on loopback that speaks the Chat Completions, Responses and Messages APIs."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field
from typing import Any

import msgspec
from aiohttp import web

from support.trial import is_trial, right_marks

_PIECES = 3
_CHARACTERS_PER_TOKEN = 4


@dataclass
class Raw:
    """A response sent as it is. The body is text, bytes, JSON data, or an async iterator of pieces.

    With `drop`, the connection is cut once the body is out.
    """

    status: int
    body: Any = ""
    headers: dict = field(default_factory=dict)
    drop: bool = False


class Body(dict):
    """A request's decoded body, with its `path` and `headers`."""

    path: str
    headers: Any


def messages(body):
    """A request's messages as (role, text) pairs, whichever the provider."""
    system = [("system", _text(body["system"]))] if "system" in body else []
    turns = body["input"] if "input" in body else body["messages"]
    return system + [(message["role"], _text(message["content"])) for message in turns]


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def sse(*events):
    """Server-sent events that carry these values, a string as it is."""
    return "".join(f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in events)


def named_events(*events):
    """Server-sent events that are named after their type, as the Responses and Messages APIs send them."""
    return "".join(f"event: {event['type']}\n{sse(event)}" for event in events)


class Server:
    """`with Server(respond) as server:` serves at `server.url` and keeps `server.requests`.

    `respond(body)`, plain or async, returns the reply's text or a `Raw`. It runs on the server's own loop, so
    it should wait with `asyncio.sleep`. What it raises is raised again on leaving the block. `routes` maps
    other paths, such as "/v1/models", to functions like it; their requests are kept in `server.others`.
    With `tls`, an SSL context, it serves HTTPS. With `passes_trial`, it answers a judge's trial by itself,
    and only counts those calls, in `server.trials`.
    """

    def __init__(self, respond, keep=True, routes=None, port=0, tls=None, passes_trial=True):
        self.passes_trial, self.trials = passes_trial, 0
        self.respond, self.keep, self.port, self.tls = respond, keep, port, tls
        self.routes = {"/v1/models": lambda _: Raw(200, {"object": "list", "data": []}), **(routes or {})}
        self.requests, self.others, self._errors = [], [], []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}/v1"
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._errors:
            raise self._errors[0]

    async def _start(self):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096, ssl_context=self.tls).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _handle(self, request):
        data = await request.read()
        is_form = request.content_type == "application/x-www-form-urlencoded" and data[:1] != b"{"
        body = Body({} if not data or is_form else msgspec.json.decode(data))
        body.path, body.headers = request.path, request.headers
        is_call = request.path.endswith(("/chat/completions", "/responses", "/messages"))
        if self.passes_trial and is_trial(data):
            self.trials += 1
            return await _send(_wrap(right_marks(messages(body)), body), request)
        if self.keep:
            (self.requests if is_call else self.others).append(body)
        respond = self.respond if is_call else self.routes.get(request.path, lambda _: Raw(404, "Not Found"))
        try:
            answer = respond(body)
            if inspect.isawaitable(answer):
                answer = await answer
            if not isinstance(answer, Raw):
                answer = _wrap(answer, body)
        except Exception as error:
            self._errors.append(error)
            answer = Raw(401, {"error": {"message": f"the test's respond() raised {error!r}"}})
        return await _send(answer, request)


async def _send(raw, request):
    if not raw.drop and not hasattr(raw.body, "__aiter__"):
        kind = "application/json" if isinstance(raw.body, dict | list) else "text/plain"
        headers = {"Content-Type": kind, **raw.headers}
        return web.Response(status=raw.status, body=_bytes(raw.body), headers=headers)
    response = web.StreamResponse(status=raw.status, headers=raw.headers)
    await response.prepare(request)
    try:
        if hasattr(raw.body, "__aiter__"):
            async for piece in raw.body:
                await response.write(_bytes(piece))
        else:
            await response.write(_bytes(raw.body))
    except ConnectionError:
        return response
    if raw.drop:
        request.transport.close()
    return response


def _bytes(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def _wrap(text, body):
    read = sum(len(content) for _, content in messages(body)) // _CHARACTERS_PER_TOKEN + 1
    written = len(text) // _CHARACTERS_PER_TOKEN + 1
    size = len(text) // _PIECES + 1
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    writers = {"completions": _completion, "responses": _response, "messages": _message}
    answer = writers[body.path.rpartition("/")[2]](body, pieces, read, written)
    return Raw(200, answer, {"Content-Type": "text/event-stream"} if body.get("stream") else {})


def _completion(body, pieces, read, written):
    head = {"id": "chatcmpl-1", "model": body["model"]}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    if not body.get("stream"):
        message = {"role": "assistant", "content": "".join(pieces)}
        return {
            **head,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": usage,
        }
    choices = [{"delta": {"content": piece}, "finish_reason": None} for piece in pieces]
    choices.append({"delta": {}, "finish_reason": "stop"})
    events = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
    if body.get("stream_options", {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return sse(*events, "[DONE]")


def _response(body, pieces, read, written):
    head = {"id": "resp_1", "object": "response", "model": body["model"], "error": None}
    content = [{"type": "output_text", "text": "".join(pieces), "annotations": []}]
    output = [{"id": "msg_1", "type": "message", "role": "assistant", "content": content}]
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    response = {**head, "status": "completed", "output": output, "usage": usage}
    if not body.get("stream"):
        return response
    return named_events(
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": piece} for piece in pieces),
        {"type": "response.output_text.done", "text": "".join(pieces)},
        {"type": "response.output_item.done", "item": output[0]},
        {"type": "response.completed", "response": response},
    )


def _message(body, pieces, read, written):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    if not body.get("stream"):
        content = [{"type": "text", "text": "".join(pieces)}]
        usage = {"input_tokens": read, "output_tokens": written}
        return {**head, "content": content, "stop_reason": "end_turn", "usage": usage}
    start = {**head, "content": [], "stop_reason": None, "usage": {"input_tokens": read, "output_tokens": 1}}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": written}},
        {"type": "message_stop"},
    ]
    return named_events(*events)
