"""Reaching a provider through any-llm, which translates Chat Completions into that provider's own API."""

import asyncio
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from selfgym.core.censor import Censor
from selfgym.core.errors import InputError
from selfgym.core.text import encode_json
from selfgym.models.address import describe_address, is_loopback, secrets_of
from selfgym.models.apis import embeddings
from selfgym.models.apis.failures import Failure, from_json
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import Body, count, parse, table, tables
from selfgym.models.config import LIBRARY, ModelConfig
from selfgym.models.remote.channel import Channel, Route, Watcher

_GRACE_SECONDS = 5  # The library's own timeout comes first, where it has one.


class LibraryChannel(Channel):
    """Some of the providers' SDKs block, so the library runs on an event loop and on threads of its own."""

    def __init__(self, config: ModelConfig, place: str) -> None:
        if config.base_url and not (config.api_key_env or is_loopback(urlsplit(config.base_url))):
            raise InputError(
                f'{place}: {LIBRARY} would send the provider\'s own credentials to "base_url". Name the '
                'variable that holds that server\'s key in "api_key_env".'
            )
        super().__init__(config)
        self.host = config.library_provider or ""
        self.address = describe_address(config) or ""
        self.key_variable = config.api_key_env or f"the variable that {LIBRARY} reads for {self.host}"
        self.key = os.environ.get(config.api_key_env or "", "").strip()
        self.needs_key = bool(config.api_key_env)
        self.censor = self.errors_censor = Censor(secrets_of(config))
        self._loop: asyncio.AbstractEventLoop | None = None
        self._client: Any = None

    def lacks(self) -> str:
        return "" if find_spec("any_llm") else f'{self._config.name} needs selfgym\'s extra "{LIBRARY}".'

    async def _exchange(self, body: Body, reader: ReplyReader, watcher: Watcher, route: Route | None) -> None:
        request = table(parse(b"".join(body)))
        wants_stream = request.pop("stream", False)
        request.pop("stream_options", None)
        try:
            data = await self._run(
                self._embed if route and route.path == embeddings.PATH else self._chat, request
            )
        except Failure as failure:
            error = {"error": {"message": self.censor(failure.message)}}
            watcher.arrived(failure.status or 400, encode_json(error))
            raise
        piece = _as_stream(data) if wants_stream else encode_json(data)
        watcher.arrived(200, piece)
        reader.feed(piece)
        reader.close()
        if reader.finish is None:
            raise Failure("broken", "no reply")

    async def fetch(self, path: str, seconds: float, data: Any = None, beside_api: bool = False) -> None:
        """It asks the provider nothing, but shows whether the library has its SDK and its credentials."""
        await self._run(self._connect, {})

    async def close(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = self._client = None

    async def _run(self, method: Any, request: dict[str, Any]) -> Any:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(ThreadPoolExecutor(self._config.concurrency))
            threading.Thread(target=_serve, args=[self._loop], daemon=True).start()
        try:
            async with asyncio.timeout(self._timeout + _GRACE_SECONDS):
                return await asyncio.wrap_future(
                    asyncio.run_coroutine_threadsafe(method(request), self._loop)
                )
        except Failure:
            raise
        except Exception as error:
            raise _failure(error, self._timeout) from None

    async def _connect(self, _: dict[str, Any]) -> Any:
        if self._client is None:
            try:
                self._client = self._new_client()
            except Exception as error:
                raise Failure("stop", f"no client. {error}") from None
        return self._client

    def _new_client(self) -> Any:
        from any_llm import AnyLLM

        logging.getLogger("any_llm").setLevel(logging.ERROR)  # It warns at every call that blocks.
        kind, address = AnyLLM.get_provider_class(self.host), self._config.base_url
        options: dict[str, Any] = {"unified_exceptions": True}
        if kind.MAX_RETRIES_SUPPORT != "unsupported":
            options["max_retries"] = 0  # Ours are counted, and keep to the rate limits.
        if self.host == "bedrock":
            from botocore.config import Config

            connections = self._config.concurrency
            options["config"] = Config(retries={"total_max_attempts": 1}, max_pool_connections=connections)
        if address and self.host == "vertexai":
            # It ignores `api_base`. Given an address, its SDK ignores these two variables.
            options["http_options"] = {"base_url": address}
            for name in ("project", "location"):
                options[name] = os.environ.get(f"GOOGLE_CLOUD_{name.upper()}")
        return AnyLLM.create(self.host, self.key or None, address, **options)

    async def _chat(self, request: dict[str, Any]) -> Any:
        client = await self._connect(request)
        if client.TIMEOUT_SUPPORT != "unsupported":
            request["timeout"] = self._timeout
        data = (await client.acompletion(**request)).model_dump(mode="json", exclude_none=True)
        # Bedrock's reply names no model, and the library then writes this.
        return data | {"model": request["model"]} if data.get("model") in ("", "unknown") else data

    async def _embed(self, request: dict[str, Any]) -> Any:
        client = await self._connect(request)
        response = await client.aembedding(request["model"], request["input"])
        return response.model_dump(mode="json", exclude_none=True)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
    finally:
        loop.close()


def _as_stream(completion: dict[str, Any]) -> bytes:
    """An agent that asks for a stream gets the whole reply in one event, and its usage in the next."""
    head = completion | {"object": "chat.completion.chunk", "usage": None}
    for choice in tables(completion.get("choices")):
        choice["delta"] = choice.pop("message", {})
        for index, call in enumerate(tables(choice["delta"].get("tool_calls"))):
            call["index"] = index
    events = [encode_json(head), encode_json(head | {"choices": [], "usage": completion.get("usage")})]
    return b"".join(b"data: " + event + b"\n\n" for event in (*events, b"[DONE]"))


def _failure(error: Exception, seconds: float) -> Failure:
    """Each SDK keeps the HTTP status in another place, and has its own classes for a failed connection."""
    original = getattr(error, "original_exception", None) or error
    amazons = table(table(getattr(original, "response", None)).get("ResponseMetadata")).get("HTTPStatusCode")
    status = count(getattr(error, "status_code", None) or amazons or getattr(original, "code", None))
    if status and status >= 300:
        return from_json(status, {"message": str(original), "code": getattr(error, "code", None)})
    kinds = " ".join(kind.__name__ for kind in type(original).__mro__)
    if "Timeout" in kinds:
        return Failure("busy", f"no answer for {seconds:g} s", timed_out=True)
    if "Connect" in kinds:
        return Failure("unreachable", str(original))
    if "Config" in kinds:
        return Failure("stop", f"no reply. {original}")
    if any(word in kinds for word in ("Credentials", "Auth", "ApiKey")):
        return Failure("key", str(original))
    if any(word in kinds for word in ("InvalidRequest", "Unsupported", "Validation", "NotImpl", "TypeError")):
        return Failure("rejected", str(original))
    return Failure("broken", f"a broken response ({type(original).__name__}: {original})")
