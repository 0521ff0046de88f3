"""One exchange with a server. Whatever goes wrong is raised as a Failure."""

import asyncio
import errno
import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
from yarl import URL

from selfgym.core.censor import Censor
from selfgym.core.text import encode_json
from selfgym.models.address import (
    api_root,
    is_loopback,
    keys_in_settings,
    may_get_providers_key,
    public_url,
    real_provider,
    secrets_in,
)
from selfgym.models.apis.base import Api
from selfgym.models.apis.failures import MAX_ERROR_BYTES, Failure, from_response
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import Body, parse
from selfgym.models.config import ModelConfig
from selfgym.models.remote.channel import Channel, Route, Watcher

MAX_DOCUMENT_BYTES = 32_000_000
MAX_STREAM_BYTES = 256_000_000
_SENT_AT_ONCE = 150_000  # Copying more bytes than these costs more than sending them apart.
_CONNECT_SECONDS = 30
_IDLE_SECONDS = 4  # uvicorn, and so vLLM, drops an idle connection after 5
_KEEP_ALIVE_TIMEOUTS = 6  # how long mere signs of life may go on
# A reasoning model sends thousands of tiny pieces, and waking up for each costs more than reading it. So a
# long stream is left unread for a share of the time that it has taken, which is all the delay that this adds.
_PIECES_READ_AT_ONCE = 50
_PAUSE_SHARE = 0.015
_LONGEST_PAUSE = 0.25  # In seconds. What arrives meanwhile must fit into the socket's buffer.
_BETAS = "anthropic-beta"
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class _InPieces(aiohttp.Payload):
    _autoclose = True  # It holds nothing that needs closing.

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        self._size = sum(map(len, body))

    async def write(self, writer: AbstractStreamWriter) -> None:
        for piece in self._value:
            await writer.write(piece)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)


class Connection(Channel):
    def __init__(self, config: ModelConfig, api: Api) -> None:
        super().__init__(config)
        self._root = root = api_root(config)
        provider = real_provider(config)
        assert config.provider is not None
        assert provider is not None
        self.key_variable = config.api_key_env or config.provider.key_variable
        is_at_provider = not api.has_custom_address and not config.provider.is_self_hosted
        self.needs_key = bool(config.api_key_env) or is_at_provider
        self.may_send_key = bool(config.api_key_env) or may_get_providers_key(config)
        self.key = os.environ.get(self.key_variable, "").strip() if self.may_send_key else ""
        self.host = root.netloc.rpartition("@")[2]
        self._headers = CIMultiDict({"Content-Type": "application/json", "Accept-Encoding": "identity"})
        self._headers.update(api.headers(self.key))
        if provider.timeout_header and config.tier == "flex":
            self._headers[provider.timeout_header] = str(round(self._timeout))
        login = ""
        if root.username:
            login = b64encode(unquote(f"{root.username}:{root.password or ''}").encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        self._chosen_headers = CIMultiDict(config.filled_headers())
        self._headers.update(self._chosen_headers)
        own_secrets = [self.key, login, *secrets_in(root.geturl())]
        self._sends_secret = bool(Censor([*own_secrets, *self._chosen_headers.values()]).secrets)
        # Looked up once. With trust_env, aiohttp would do so in a thread for every call.
        self._proxy = _proxy_for(root, self._sends_secret)
        self.censor = Censor([*own_secrets, *keys_in_settings(config), *secrets_in(self._proxy or "")])
        self.errors_censor = Censor([*self.censor.secrets, *self._chosen_headers.values()])
        self.address = self.censor(public_url(root.geturl()))
        self.detour = f" through the proxy {public_url(self._proxy)} (see NO_PROXY)" if self._proxy else ""
        self._call_path = api.path
        self._session: aiohttp.ClientSession | None = None

    def exposure(self) -> str:
        if not self._sends_secret or self._root.scheme == "https" or is_loopback(self._root):
            return ""
        readers = f"the proxy {public_url(self._proxy)}" if self._proxy else "anyone on the network"
        secret = f"The key in {self.key_variable}" if self.key else "The secret in the model's settings"
        return (
            f"{secret} is sent to {self.address} without encryption, so {readers} can read it. "
            "Use an https address, or leave it out if the server needs none."
        )

    async def _exchange(self, body: Body, reader: ReplyReader, watcher: Watcher, route: Route | None) -> None:
        data = b"".join(body) if sum(map(len, body)) <= _SENT_AT_ONCE else _InPieces(body)
        splitter = reader.splitter
        try:
            url, headers = self._own_route if route is None else self._with_our_key(route)
            async with (
                asyncio.timeout(self._timeout) as clock,
                self._request("POST", url, data, headers) as response,
            ):
                if response.status >= 300:
                    error_page = await _start_of(response, MAX_ERROR_BYTES)
                    watcher.arrived(response.status, error_page)
                    raise from_response(response.status, response.headers, error_page)
                reader.tier = response.headers.get("X-Gemini-Service-Tier", "")
                await self._read(response, clock, reader, watcher)
        except _NETWORK_ERRORS as error:
            if splitter.pending and not splitter.is_stream:  # Part of a whole reply had arrived.
                reader.has_begun = True
            # A reply that was finished is paid for, even if its usage never comes. An agent needs all of it.
            if reader.finish is None or route is not None:
                raise self._failure(error, self._timeout) from None
        if reader.finish is None:
            raise Failure(
                "broken", "a stream that ended early" if splitter.is_stream else "no reply in a 200"
            )

    async def fetch(self, path: str, seconds: float, data: Any = None, beside_api: bool = False) -> Any:
        method, body = ("GET", None) if data is None else ("POST", encode_json(data))
        try:
            url = self._url(path, beside_api)
            async with (
                asyncio.timeout(seconds),
                self._request(method, url, body, self._headers) as response,
            ):
                if response.status >= 300:
                    raise from_response(
                        response.status, response.headers, await _start_of(response, MAX_ERROR_BYTES)
                    )
                return parse(await _start_of(response, MAX_DOCUMENT_BYTES))
        except _NETWORK_ERRORS as error:
            raise self._failure(error, seconds) from None

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()

    @cached_property
    def _own_route(self) -> tuple[URL, Mapping[str, str]]:
        return self._url(self._call_path), self._headers

    def _with_our_key(self, route: Route) -> tuple[URL, Mapping[str, str]]:
        url, headers = self._url(route.path), CIMultiDict(self._headers)
        headers.update(route.headers)
        betas = [value for value in (headers.get(_BETAS), self._chosen_headers.get(_BETAS)) if value]
        headers.update(self._chosen_headers)
        if betas:  # The agent needs its own too.
            headers[_BETAS] = ",".join(dict.fromkeys(",".join(betas).replace(" ", "").split(",")))
        return url.extend_query(route.query) if route.query else url, headers

    def _url(self, path: str, beside_api: bool = False) -> URL:
        root = self._root.path.removesuffix("/v1") if beside_api else self._root.path
        return URL(self._root._replace(netloc=self.host, path=root + path).geturl())

    def _request(
        self, method: str, url: URL, body: bytes | _InPieces | None, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # The headers hold the key, so they must not be the session's: aiohttp copies those into the
        # clear-text CONNECT that it sends to a proxy. A redirect would take them to another host.
        return self._open().request(method, url, data=body, headers=headers, allow_redirects=False)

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
        self, response: aiohttp.ClientResponse, clock: asyncio.Timeout, reader: ReplyReader, watcher: Watcher
    ) -> None:
        now = asyncio.get_running_loop().time
        began = last_event = now()
        size = pieces = 0
        while piece := await response.content.readany():
            size += len(piece)
            pieces += 1
            if size > MAX_STREAM_BYTES or len(reader.splitter.pending) > MAX_DOCUMENT_BYTES:
                raise Failure("oversized", f"a response of more than {size:,} bytes, past the limit")
            watcher.arrived(response.status, piece)
            if has_events := reader.feed(piece):
                last_event = now()
                self._heard()
            await watcher.was_read(reader)
            if not response.content.at_eof():
                clock.reschedule(
                    min(now(), last_event + _KEEP_ALIVE_TIMEOUTS * self._timeout) + self._timeout
                )
                if has_events and pieces > _PIECES_READ_AT_ONCE and reader.finish is None:
                    pause = min(_PAUSE_SHARE * (now() - began), _LONGEST_PAUSE, self._timeout / 20)
                    await _leave_unread(response, pause)
        reader.close()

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


async def _start_of(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while len(body) < limit and (piece := await response.content.read(limit - len(body))):
        body += piece
    return bytes(body)
