"""One exchange with a server. Whatever goes wrong is raised as a Failure."""

import asyncio
import errno
import os
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from io import BytesIO
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from selfgym.core.censor import Censor
from selfgym.core.credentials import secrets_in_settings
from selfgym.core.text import clip, printable
from selfgym.models.address import api_root, is_loopback, may_get_providers_key, public_url, secrets_in
from selfgym.models.apis.base import Answer, Dialect, encode
from selfgym.models.apis.failures import MAX_ERROR_BYTES, Failure, from_json, from_response
from selfgym.models.apis.wire import Splitter, parse
from selfgym.models.config import ModelConfig
from selfgym.models.remote.tool_calls import ToolCalls

MAX_DOCUMENT_BYTES = 32_000_000
MAX_STREAM_BYTES = 256_000_000
_SENT_AT_ONCE = 2**20  # bytes; aiohttp wants more than that as a file
_CONNECT_SECONDS = 30
_IDLE_SECONDS = 4  # uvicorn, and so vLLM, drops an idle connection after 5
_KEEP_ALIVE_TIMEOUTS = 6  # how long mere signs of life may go on
# A reasoning model sends thousands of tiny pieces, and waking up for each costs more than reading it. So a
# long stream is left unread for a share of the time that it has taken, which is all the delay that this adds.
_PIECES_READ_AT_ONCE = 50
_PAUSE_SHARE = 0.015
_LONGEST_PAUSE = 0.25  # In seconds. What arrives meanwhile must fit into the socket's buffer.
_TOOL_SIGN = re.compile(rb"_call|tool_use|partial_json")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class Connection:
    def __init__(self, config: ModelConfig, dialect: Dialect) -> None:
        self._root = root = api_root(config)
        self._timeout = config.timeout
        self.key_variable = config.api_key_env or dialect.key_variable
        self.may_send_key = bool(config.api_key_env) or may_get_providers_key(config)
        self.key = os.environ.get(self.key_variable, "").strip() if self.may_send_key else ""
        self.host = root.netloc.rpartition("@")[2]
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        self._headers |= dialect.headers(self.key)
        login = ""
        if root.username:
            login = b64encode(unquote(f"{root.username}:{root.password or ''}").encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        own_secrets = [self.key, login, *secrets_in(root.geturl())]
        self._sends_secret = bool(Censor(own_secrets).secrets)
        # Looked up once. With trust_env, aiohttp would do so in a thread for every call.
        self._proxy = _proxy_for(root, self._sends_secret)
        in_options = [secret.telltale for secret in secrets_in_settings(config.options)]
        self.censor = Censor([*own_secrets, *in_options, *secrets_in(self._proxy or "")])
        self.address = self.censor(public_url(root.geturl()))
        self._call_path = dialect.path
        self._call_url: URL | None = None
        self._session: aiohttp.ClientSession | None = None

    def exposure(self) -> str:
        """A warning if a secret leaves this machine without TLS, or else an empty string."""
        if not self._sends_secret or self._root.scheme == "https" or is_loopback(self._root):
            return ""
        readers = f"the proxy {public_url(self._proxy)}" if self._proxy else "anyone on the network"
        secret = f"The key in {self.key_variable}" if self.key else "The secret in the model's address"
        return (
            f"{secret} is sent to {self.address} without encryption, so {readers} can read it. "
            "Use an https address, or leave it out if the server needs none."
        )

    async def call(self, body: bytes, answer: Answer, on_event: Callable[[], None] | None) -> bool:
        """Reads the response into `answer`. True if it came as a stream."""
        splitter = Splitter()
        data = body if len(body) <= _SENT_AT_ONCE else BytesIO(body)
        try:
            self._call_url = self._call_url or self._url(self._call_path)
            async with (
                asyncio.timeout(self._timeout) as clock,
                self._request("POST", self._call_url, data) as response,
            ):
                if response.status >= 300:
                    raise await _error(response)
                await self._read(response, splitter, answer, clock, on_event)
        except _NETWORK_ERRORS as error:
            if splitter.pending and not splitter.is_stream:  # Part of a whole reply had arrived.
                answer.has_begun = True
            # A reply that was finished is paid for, even if its usage never comes.
            if answer.finish is None:
                raise self._failure(error, self._timeout) from None
        if answer.finish is None:
            raise Failure(
                "broken", "a stream that ended early" if splitter.is_stream else "no reply in a 200"
            )
        return bool(splitter.is_stream)

    @asynccontextmanager
    async def post(
        self, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.Timeout]]:
        """Sends an agent's request with our key. Gives the response, and the clock that limits silence."""
        url = self._url(path).extend_query(query) if query else self._url(path)
        merged = CIMultiDict(self._headers)
        merged.update(headers)
        data = body if len(body) <= _SENT_AT_ONCE else BytesIO(body)
        try:
            async with (
                asyncio.timeout(self._timeout) as clock,
                self._open().post(url, data=data, headers=merged, allow_redirects=False) as response,
            ):
                yield response, clock
        except _NETWORK_ERRORS as error:
            raise self._failure(error, self._timeout) from None

    def extend(self, clock: asyncio.Timeout, last_event: float) -> None:
        """Gives a response more time after a sign of life. `last_event` is by the event loop's clock."""
        now = asyncio.get_running_loop().time()
        clock.reschedule(min(now, last_event + _KEEP_ALIVE_TIMEOUTS * self._timeout) + self._timeout)

    async def fetch(self, path: str, seconds: float, data: Any = None, beside_api: bool = False) -> Any:
        """Gets JSON, or posts `data`. A path `beside_api` lies outside /v1."""
        method, body = ("GET", None) if data is None else ("POST", encode(data))
        try:
            url = self._url(path, beside_api)
            async with (
                asyncio.timeout(seconds),
                self._request(method, url, body) as response,
            ):
                if response.status >= 300:
                    raise await _error(response)
                return parse(await start_of(response, MAX_DOCUMENT_BYTES))
        except _NETWORK_ERRORS as error:
            raise self._failure(error, seconds) from None

    def describe(self, failure: Failure) -> str:
        said = " ".join(printable(clip(self.censor(failure.message), 600)).split()).rstrip(".")
        via = f" through the proxy {public_url(self._proxy)} (see NO_PROXY)" if self._proxy else ""
        if failure.kind in ("unreachable", "certificate", "no_tls"):
            return f"{self.address} cannot be reached{via}: {said}."
        return f"{self.address}{via} {f'answered {failure.status}:' if failure.status else 'gave'} {said}."

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()

    def _url(self, path: str, beside_api: bool = False) -> URL:
        root = self._root.path.removesuffix("/v1") if beside_api else self._root.path
        return URL(self._root._replace(netloc=self.host, path=root + path).geturl())

    def _request(
        self, method: str, url: URL, body: bytes | BytesIO | None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # The headers hold the key, so they must not be the session's: aiohttp copies those into the
        # clear-text CONNECT that it sends to a proxy. A redirect would take them to another host.
        return self._open().request(method, url, data=body, headers=self._headers, allow_redirects=False)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            uses_tls = self._root.scheme == "https" or (self._proxy or "").startswith("https:")
            # True is aiohttp's own context, which read SSL_CERT_FILE at import and misses a later change.
            tls = _tls_context() if uses_tls else True
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=self._proxy,
            )
        return self._session

    async def _read(
        self,
        response: aiohttp.ClientResponse,
        splitter: Splitter,
        answer: Answer,
        clock: asyncio.Timeout,
        on_event: Callable[[], None] | None,
    ) -> None:
        now = asyncio.get_running_loop().time
        began = last_event = now()
        tools = ToolCalls()
        size = pieces = 0
        while piece := await response.content.readany():
            size += len(piece)
            pieces += 1
            if size > MAX_STREAM_BYTES or len(splitter.pending) > MAX_DOCUMENT_BYTES:
                raise Failure("oversized", f"a response of more than {size:,} bytes, past the limit")
            for data in (events := splitter.feed(piece)):
                if data.startswith((b"{", b"[")):  # anything else is a gateway's ping
                    _take(data, answer, tools)
            if events:
                last_event = now()
                if on_event is not None:
                    on_event()
            if not response.content.at_eof():
                self.extend(clock, last_event)
                if events and pieces > _PIECES_READ_AT_ONCE and answer.finish is None:
                    pause = min(_PAUSE_SHARE * (now() - began), _LONGEST_PAUSE, self._timeout / 20)
                    await _leave_unread(response, pause)
        for data in splitter.finish():
            _take(data, answer, tools)
        if not splitter.is_stream:
            answer.end()
        if answer.finish or not splitter.is_stream:
            answer.add_tool_calls(tools.all())

    def _failure(self, error: Exception, seconds: float) -> Failure:
        # aiohttp's own wording can hold the whole address, and so a secret.
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return Failure("unreachable", f"no connection within {_CONNECT_SECONDS} s")
        if isinstance(error, TimeoutError):
            return Failure("busy", f"no answer for {seconds:g} s", timed_out=True)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Failure("certificate", _certificate_problem(error.certificate_error))
        if isinstance(error, aiohttp.ClientConnectorSSLError) and "WRONG_VERSION" in str(error.os_error):
            return Failure("no_tls", "it did not answer in TLS")
        if isinstance(error, aiohttp.ClientConnectorError):
            if error.errno == errno.EMFILE:
                return Failure("busy", "no connection, since this process may open no more files")
            refused = isinstance(error.os_error, ConnectionRefusedError)
            return Failure("unreachable", "the connection was refused" if refused else str(error.os_error))
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Failure("unreachable", f"the proxy answered {error.status}")
        if self._proxy and urlsplit(self._proxy).scheme not in ("http", "https"):
            return Failure("unreachable", "only HTTP proxies are supported")
        return Failure("broken", f"a broken response ({type(error).__name__})")


async def _leave_unread(response: aiohttp.ClientResponse, seconds: float) -> None:
    """Lets pieces gather in the operating system's buffer, so that one read takes them all."""
    transport = response.connection.transport if response.connection else None
    if transport is None or not transport.is_reading():
        return
    transport.pause_reading()
    try:
        await asyncio.sleep(seconds)
    finally:
        if not transport.is_closing():
            transport.resume_reading()


def _proxy_for(root: SplitResult, sends_secret: bool) -> str | None:
    """The proxy that the environment names for this address."""
    if proxy_bypass(root.netloc.rpartition("@")[2]):
        return None
    # A proxy can read plain HTTP, and a key that is meant for this machine need not leave it.
    if sends_secret and root.scheme == "http" and is_loopback(root):
        return None
    proxies = getproxies()
    proxy = proxies.get(root.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()  # It reads SSL_CERT_FILE and SSL_CERT_DIR.
    context.set_alpn_protocols(["http/1.1"])
    return context


def _certificate_problem(error: Exception) -> str:
    reason = getattr(error, "verify_message", None) or str(error)
    problem = f"its TLS certificate is not trusted ({reason.rstrip('.')})"
    file = os.environ.get("SSL_CERT_FILE")
    if file and not os.path.isfile(file):  # OpenSSL ignores a missing file without a word.
        problem += f", and the file that SSL_CERT_FILE names, {file}, does not exist"
    return problem


def take_event(data: bytes, answer: Answer) -> dict[str, Any]:
    """Gives one JSON document of a response to the answer, and returns it."""
    if data == b"[DONE]":
        answer.end()
        return {}
    event = parse(data)
    if isinstance(event, list):
        raise from_json(200, event)
    if not isinstance(event, dict):
        raise Failure("broken", from_response(200, {}, data[:MAX_ERROR_BYTES]).message, 200)
    answer.take(event)
    answer.has_begun = True
    return event


def _take(data: bytes, answer: Answer, tools: ToolCalls) -> None:
    event = take_event(data, answer)
    if _TOOL_SIGN.search(data):  # Looking into every event of a long stream would be slow.
        tools.take(event)


async def _error(response: aiohttp.ClientResponse) -> Failure:
    return from_response(response.status, response.headers, await start_of(response, MAX_ERROR_BYTES))


async def start_of(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while len(body) < limit and (piece := await response.content.read(limit - len(body))):
        body += piece
    return bytes(body)
