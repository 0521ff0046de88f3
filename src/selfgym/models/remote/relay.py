"""Passing an outside agent's own request on to a server, under the model's rate limits and retries."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Raw

from selfgym.core.errors import SelfgymError
from selfgym.core.messages import Reply, Request
from selfgym.core.text import encode_json
from selfgym.models.apis.chat import ChatCompletions
from selfgym.models.apis.embeddings import EmbeddingsReader
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import mended, overlaid, parse, string, table
from selfgym.models.remote.channel import Route
from selfgym.models.remote.client import RemoteModel
from selfgym.models.remote.transport import Call

# These failures are about what the agent asked, so the agent hears of them, as it would without a proxy.
_AGENTS_OWN = ("rejected", "overflow", "filtered", "cut_off")
_LONG_WAIT = 1.0  # Seconds for which a call may wait for its turn before it counts as delayed.


class Declined(SelfgymError):
    """The server would not answer this request, and the agent has been told so."""

    def __init__(self, message: str, is_rejection: bool = False) -> None:
        super().__init__(message)
        self.is_rejection = is_rejection  # If so, the cause is unknown, and it may be the server's.


class BrokeOff(SelfgymError):
    """A reply failed after part of it had reached the agent, so only the agent can ask again."""


class Listener(ABC):
    """The agent's end of a call."""

    has_heard = False
    had_left = False  # Whether the agent had hung up before the response began.

    @abstractmethod
    async def send(self, status: int, is_stream: bool, data: bytes) -> None:
        """Passes on the next part of the response. It raises nothing if the agent has gone."""


@dataclass(frozen=True)
class AgentRequest:
    """A request as the agent made it."""

    reader: type[ReplyReader]
    route: Route
    fields: Mapping[str, Raw]  # The body, whose values are never decoded and encoded again.


class RelayedCall(Call):
    """`request` is what the store keeps of `sent`. The call may also end in Declined or BrokeOff."""

    def __init__(
        self, model: RemoteModel, request: Request, sent: AgentRequest, listener: Listener, keep_model: bool
    ) -> None:
        self._fields: dict[str, object] = dict(sent.fields)
        if sent.reader is not EmbeddingsReader:  # The settings are those of a chat model.
            for key, value in model.api.settings.items():
                self._fields[key] = overlaid(_decoded(sent.fields, key), value)
        tier = string(_decoded(sent.fields, "speed") or _decoded(sent.fields, "service_tier"))
        super().__init__(
            request, sent.reader, "" if sent.reader is EmbeddingsReader else model.config.tier or tier
        )
        self._model = model
        self._connection = model.transport.connection
        self._route = sent.route
        self._listener = listener
        if keep_model:
            self.asked = mended(string(_decoded(sent.fields, "model")))[:200]
        else:
            self._fields["model"] = model.transport.model_name
        options = table(_decoded(sent.fields, "stream_options"))
        is_chat_stream = sent.route.path == ChatCompletions.path and _decoded(sent.fields, "stream") is True
        # A stream has its usage only on request, and some agents crash on the extra chunk.
        self._hides_usage = is_chat_stream and not options.get("include_usage") and model.takes_stream_options
        if self._hides_usage:
            self._fields["stream_options"] = options | {"include_usage": True}
        elif not model.api.takes_stream_options:
            self._fields.pop("stream_options", None)
        self._held = bytearray()  # What has come from the server, and has not been passed on yet.
        self._status, self._is_stream = 200, False
        self._asked = time.monotonic()
        self._was_sent = False
        self.was_delayed = False  # Whether it was retried, or had to wait for its turn.

    async def complete(self, request: Request) -> Reply:
        """Stands in for the model's own method. The recorder has added its callback to the request."""
        self.request = request
        return await self._model.transport.complete(self)

    async def attempt(self, reader: ReplyReader) -> None:
        self.was_delayed = self._was_sent or time.monotonic() - self._asked > _LONG_WAIT
        self._was_sent, self._held = True, bytearray()
        try:
            await self._connection.call((encode_json(self._fields),), reader, self, self._route)
        finally:
            self._is_stream = bool(reader.splitter.is_stream)
        await self._pass_on(len(self._held))

    def arrived(self, status: int, piece: bytes) -> None:
        self._status = status
        self._held += piece

    async def was_read(self, reader: ReplyReader) -> None:
        self._is_stream = bool(reader.splitter.is_stream)
        if self._is_stream and (whole_lines := self._held.rfind(b"\n") + 1):
            await self._pass_on(whole_lines)

    def adapt(self, failure: Failure) -> bool:
        if not (self._hides_usage and failure.kind == "rejected" and failure.names("stream_options")):
            return False
        self._hides_usage = self._model.takes_stream_options = False
        del self._fields["stream_options"]
        return True

    async def settle(self, failure: Failure) -> Reply | None:
        # A server that chats may well have no embeddings, which no retry mends.
        lacks_route = self.reader is EmbeddingsReader and failure.status in (404, 405, 501)
        is_declined = failure.kind in _AGENTS_OWN or lacks_route
        if not is_declined and not self._listener.has_heard:
            return None
        await self._pass_on(len(self._held))
        reason = self._connection.describe(failure)
        raise Declined(reason, failure.kind == "rejected" or lacks_route) if is_declined else BrokeOff(reason)

    async def _pass_on(self, length: int) -> None:
        data = bytes(self._held[:length])
        del self._held[:length]
        if self._hides_usage and self._is_stream and b'"usage"' in data:
            data = b"".join(line for line in data.splitlines(keepends=True) if not _is_usage_alone(line))
        censor = self._connection.censor
        if censor.secrets:
            data = censor(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        await self._listener.send(self._status, self._is_stream, data)


def _decoded(fields: Mapping[str, Raw], key: str) -> object:
    return parse(bytes(fields[key])) if key in fields else None


def _is_usage_alone(line: bytes) -> bool:
    event = table(parse(line.removeprefix(b"data:"))) if b'"usage"' in line else {}
    return bool(event.get("usage")) and not event.get("choices")
