"""Where verifiers runs: on an event loop of its own, with a loopback server that stands for every model.

A request to that server is handed to the episode that it names, which answers it from selfgym's side.
"""

import asyncio
import atexit
import json
import logging
import secrets
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import verifiers.v1 as vf
from aiohttp import web
from verifiers.v1.clients.base import build_async_openai

from selfgym.core.messages import Message, Prompt, Reply, assistant_message
from selfgym.core.thinking import without_thinking
from selfgym.models.apis.chat import ChatCompletions

T = TypeVar("T")
_LARGEST_REQUEST = 200_000_000
_SECONDS_TO_END = 20
_NO_KEY = "SELFGYM_NO_KEY"  # A variable that is not set. By default a provider's key would be sent along.
_playing: ContextVar[str | None] = ContextVar("playing", default=None)  # The token of the current episode.


@dataclass(frozen=True)
class Asked:
    role: str
    prompt: Prompt
    reply: Future[Reply | None] = field(default_factory=Future)  # With None, the agent has stopped.


class Host:
    def __init__(self) -> None:
        logging.getLogger("verifiers").addHandler(logging.NullHandler())  # Each episode reports its errors.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._stack = AsyncExitStack()
        self._serving: dict[int, asyncio.Future[Any]] = {}
        self._episodes: dict[str, Callable[[Asked], None]] = {}
        self._address = self.run(self._listen()).result()
        atexit.register(self._close)
        for name in ("verifiers.v1.judge", "verifiers.v1.judges.decision"):
            import_module(name).build_async_openai = self._judges_client  # type: ignore[attr-defined]

    def run(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def play(self, env: Any, task: Any, seat: str, on_asked: Callable[[Asked], None]) -> Any:
        """Returns verifiers' record of the episode. `seat` is the name of its agent that ours plays."""
        if id(env) not in self._serving:
            self._serving[id(env)] = asyncio.ensure_future(self._stack.enter_async_context(env.serving()))
        await asyncio.shield(self._serving[id(env)])
        token, traces = secrets.token_hex(16), list[Any]()

        def stop_if_agent_has(reply: Future[Reply | None]) -> None:
            if not reply.cancelled() and reply.result() is None:
                for trace in traces:
                    if trace.agent.name == seat:
                        trace.stop("agent_stopped")

        def hand_over(asked: Asked) -> None:
            asked.reply.add_done_callback(stop_if_agent_has)
            on_asked(asked)

        self._episodes[token] = hand_over
        _playing.set(token)
        client = vf.EvalClientConfig(base_url=f"{self._address}/v1", api_key_var=_NO_KEY)
        try:
            return await env.run_episode(task, vf.ModelContext(token, client), on_trace=traces.append)
        finally:
            del self._episodes[token]

    def _judges_client(self, config: Any) -> Any:
        """A judge's default is a hosted model. Other uses of verifiers in this process stay as they are."""
        if (token := _playing.get()) is None:
            return build_async_openai(config)
        if type(config).__module__.endswith(".decision"):
            raise RuntimeError("its judge calls a hosted service by itself. Choose another in its options")
        own = vf.EvalClientConfig(base_url=f"{self._address}/{token}/v1", api_key_var=_NO_KEY)
        return build_async_openai(own)

    async def _listen(self) -> str:
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_post("/v1/chat/completions", self._answer)
        app.router.add_post("/{judged}/v1/chat/completions", self._answer)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _answer(self, request: web.Request) -> web.Response:
        body, judged = await request.json(), request.match_info.get("judged")
        if (on_asked := self._episodes.get(judged or body.get("model"))) is None:
            raise web.HTTPNotFound
        prompt, schema = ChatCompletions.read_request(body), _schema_of(body)
        if schema:  # Not every model can be held to a schema, so it is asked to keep to it.
            asking = Message("user", f"Reply with nothing but JSON of this schema: {json.dumps(schema)}")
            prompt = Prompt((*prompt.messages, asking), tools=prompt.tools)
        on_asked(asked := Asked("judge" if judged else body["user"], prompt))
        if (reply := await asyncio.wrap_future(asked.reply)) is None:
            raise web.HTTPBadRequest
        text = without_thinking(reply.text).strip()
        if schema:
            text = text[max(0, text.find("{")) : text.rfind("}") + 1]
        message = assistant_message(text, reply.message.tool_calls)
        written = ChatCompletions.write_reply(Reply(message, reply.finish, reply.usage, "selfgym"), body)
        return web.Response(
            body=written, content_type="text/event-stream" if body.get("stream") else "application/json"
        )

    def _close(self) -> None:
        with suppress(Exception):
            self.run(self._stack.aclose()).result(_SECONDS_TO_END)


@cache
def the_host() -> Host:
    return Host()


def _schema_of(body: Mapping[str, Any]) -> object:
    return (body.get("response_format") or {}).get("json_schema", {}).get("schema")
