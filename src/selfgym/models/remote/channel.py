"""A way to send a request to a provider: our own HTTP connection, or a library's."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from selfgym.core.censor import Censor
from selfgym.core.text import clip, printable
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import Body
from selfgym.models.config import ModelConfig

SILENT_SECONDS = 20  # A shorter wait for a reply is not worth showing.


class Route(NamedTuple):
    """Where an outside agent has sent its request, and with which headers."""

    path: str
    query: str
    headers: Mapping[str, str]


class Watcher(Protocol):
    """Follows a response as it comes."""

    def arrived(self, status: int, piece: bytes) -> None:
        """Is called with each piece of the body, before it is read."""

    async def was_read(self, reader: ReplyReader) -> None:
        """Is called after each piece in which the reader found no error."""


class Channel(ABC):
    """Whatever goes wrong in an exchange is raised as a Failure."""

    host: str
    address: str  # It is safe to show.
    detour = ""  # What lies between us and the address, as the end of a sentence.
    key: str
    key_variable: str
    needs_key: bool
    may_send_key = True
    censor: Censor  # This is for replies.
    errors_censor: Censor  # This also hides the values of headers that are no keys.

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._timeout = config.seconds_to_wait
        self._waiting = 0  # The calls that are out.
        self._silent_since = 0.0

    async def call(
        self, body: Body, reader: ReplyReader, watcher: Watcher, route: Route | None = None
    ) -> None:
        """Sends a request, and feeds the response to `reader`. An outside agent's request has a `route`."""
        if not self._waiting:
            self._heard()
        self._waiting += 1
        try:
            await self._exchange(body, reader, watcher, route)
        finally:
            self._waiting -= 1
            if reader.finish is not None:
                self._heard()

    @abstractmethod
    async def _exchange(
        self, body: Body, reader: ReplyReader, watcher: Watcher, route: Route | None
    ) -> None: ...

    @abstractmethod
    async def fetch(self, path: str, seconds: float, data: Any = None, beside_api: bool = False) -> Any:
        """Gets JSON, or posts `data`. A path `beside_api` lies outside /v1."""

    @abstractmethod
    async def close(self) -> None:
        """A later call opens it again."""

    def lacks(self) -> str:
        """Says what must be installed first, if anything."""
        return ""

    def exposure(self) -> str:
        """A warning if a secret leaves this machine without TLS, or else an empty string."""
        return ""

    def describe(self, failure: Failure) -> str:
        said = " ".join(printable(clip(self.errors_censor(failure.message), 600)).split()).rstrip(".")
        if failure.kind in ("unreachable", "certificate", "no_tls"):
            return f"{self._subject} cannot be reached{self.detour}: {said}."
        verb = f"answered {failure.status}:" if failure.status else "gave"
        return f"{self._subject}{self.detour} {verb} {said}."

    def silence(self) -> str:
        seconds = time.monotonic() - self._silent_since
        if not self._waiting or seconds < SILENT_SECONDS:
            return ""
        return (
            f"{self._subject} has sent no reply for {seconds:.0f} s. It may be thinking, or hung. "
            f"A call is given up after {self._timeout:g} s."
        )

    def _heard(self) -> None:
        self._silent_since = time.monotonic()

    @property
    def _subject(self) -> str:
        return f"{self._config.name} at {self.address}"  # A sweep has several models.
