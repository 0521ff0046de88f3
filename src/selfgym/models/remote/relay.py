"""Passing an outside agent's own request on to a server, under the model's rate limits and retries."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import aiohttp
from msgspec import Raw

from selfgym.core.errors import SelfgymError
from selfgym.core.messages import Message, Reasoning, Reply, Request, Text
from selfgym.models.apis.base import Answer, Dialect, encode
from selfgym.models.apis.chat import ChatCompletions
from selfgym.models.apis.failures import MAX_ERROR_BYTES, Failure, from_response
from selfgym.models.apis.messages import Messages
from selfgym.models.apis.responses import Responses
from selfgym.models.apis.wire import Splitter, parse, table
from selfgym.models.remote.client import CHARACTERS_PER_TOKEN, Call, RemoteModel, with_usage
from selfgym.models.remote.connection import MAX_DOCUMENT_BYTES, MAX_STREAM_BYTES, start_of, take_event
from selfgym.models.remote.retries import Attempts
from selfgym.models.remote.tool_calls import ToolCall, ToolCalls

DIALECTS: dict[str, type[Dialect]] = {each.path: each for each in (ChatCompletions, Responses, Messages)}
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
class OwnRequest:
    """A request as the agent made it."""

    path: str  # It is a key of DIALECTS.
    query: str
    headers: Mapping[str, str]
    fields: Mapping[str, Raw]  # The body, whose values are never decoded and encoded again.


class Relay:
    """One call. `request` is its form for the store."""

    def __init__(self, model: RemoteModel, own: OwnRequest, listener: Listener, keep_model: bool) -> None:
        self._model = model
        self._own = own
        self._listener = listener
        self._fields: dict[str, object] = {**own.fields, **model.dialect.settings}
        if not keep_model:
            self._fields["model"] = model.name
        options = table(parse(bytes(own.fields.get("stream_options", b""))))
        is_chat_stream = own.path == ChatCompletions.path and bytes(own.fields.get("stream", b"")) == b"true"
        # A stream has its usage only on request, and some agents crash on the extra chunk.
        self._hides_usage = is_chat_stream and not options.get("include_usage") and model.takes_stream_options
        if self._hides_usage:
            self._fields["stream_options"] = options | {"include_usage": True}
        self._tools = ToolCalls()
        self._held = b""  # What has come from the server, and has not been passed on yet.
        self._status = 200
        self._splitter = Splitter()
        self.was_delayed = False  # Whether it was retried, or had to wait for its turn.

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._tools.all()

    async def complete(self, request: Request) -> Reply:
        """Returns the reply with its tool calls as text. Raises Declined, BrokeOff, Fault or RunStopped."""
        characters = sum(len(message.content) for message in request.messages)
        call = Call(request, None, (), characters, None)
        try:
            return await self._persist(call)
        except SelfgymError as error:
            error.spent = call.spent
            raise

    async def _persist(self, call: Call) -> Reply:
        model = self._model
        attempts, asked = Attempts(model.policy.replies), time.monotonic()
        while True:
            await model.traffic.enter(call.characters // CHARACTERS_PER_TOKEN, attempts.made > 0)
            attempts.made += 1
            answer, started = DIALECTS[self._own.path].answer(None), time.monotonic()
            self.was_delayed = attempts.made > 1 or started - asked > _LONG_WAIT
            try:
                await self._attempt(answer)
                return self._reply(call, answer, time.monotonic() - started)
            except Failure as error:
                failure = error.with_traceback(None)
            except asyncio.CancelledError:
                model.charge_attempt(call, answer)
                raise
            finally:
                model.traffic.leave()
            model.charge_attempt(call, answer, failure.timed_out)
            if self._hides_usage and failure.kind == "rejected" and failure.names("stream_options"):
                self._hides_usage = model.takes_stream_options = False
                del self._fields["stream_options"]
                continue
            if failure.kind in _AGENTS_OWN or self._listener.has_heard:
                await self._pass_on(self._held)
                reason = model.connection.describe(failure)
                if failure.kind in _AGENTS_OWN:
                    raise Declined(reason, failure.kind == "rejected")
                raise BrokeOff(reason)
            await model.wait_to_retry(failure, attempts)

    async def _attempt(self, answer: Answer) -> None:
        own, connection = self._own, self._model.connection
        self._tools, self._splitter, self._held = ToolCalls(), Splitter(), b""
        try:
            async with connection.post(own.path, own.query, own.headers, encode(self._fields)) as (
                response,
                clock,
            ):
                self._status = response.status
                if response.status >= 300:
                    self._held = await start_of(response, MAX_ERROR_BYTES)
                    raise from_response(response.status, response.headers, self._held)
                await self._read(response, clock, answer)
        except Failure as failure:
            is_cut = not failure.status and failure.kind in ("broken", "busy")
            if is_cut and self._splitter.pending and not self._splitter.is_stream:
                answer.has_begun = True  # Part of a whole reply had arrived.
            raise
        if not self._splitter.is_stream:
            answer.end()
        if answer.finish is None and (self._splitter.is_stream or not self.tool_calls):
            raise Failure(
                "broken", "a stream that ended early" if self._splitter.is_stream else "no reply in a 200"
            )
        await self._pass_on(self._held)

    async def _read(self, response: aiohttp.ClientResponse, clock: asyncio.Timeout, answer: Answer) -> None:
        splitter, size = self._splitter, 0
        last_event = asyncio.get_running_loop().time()
        while piece := await response.content.readany():
            size += len(piece)
            self._held += piece
            if size > MAX_STREAM_BYTES or len(self._held) > MAX_DOCUMENT_BYTES:
                raise Failure("oversized", f"a response of more than {size:,} bytes, past the limit")
            for data in splitter.feed(piece):
                last_event = asyncio.get_running_loop().time()
                if data.startswith((b"{", b"[")):
                    self._tools.take(take_event(data, answer))
            if splitter.is_stream and (end := self._held.rfind(b"\n") + 1):
                lines, self._held = self._held[:end], self._held[end:]
                await self._pass_on(lines)
            if not response.content.at_eof():
                self._model.connection.extend(clock, last_event)
        for data in splitter.finish():
            self._tools.take(take_event(data, answer))

    async def _pass_on(self, data: bytes) -> None:
        if self._hides_usage and self._splitter.is_stream and b'"usage"' in data:
            data = b"".join(line for line in data.splitlines(keepends=True) if not _is_usage_alone(line))
        censor = self._model.connection.censor
        if censor.secrets:
            data = censor(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        await self._listener.send(self._status, bool(self._splitter.is_stream), data)

    def _reply(self, call: Call, answer: Answer, seconds: float) -> Reply:
        reply = self._model.accept(call, answer.reply(), seconds)
        text = "\n".join(filter(None, [reply.text, *map(str, self.tool_calls)]))
        parts: list[Reasoning | Text] = [
            Reasoning(reply.reasoning),
            Text(self._model.connection.censor(text)),
        ]
        reply = replace(reply, message=Message("assistant", parts))
        if reply.usage.input_tokens is None:
            return reply
        self._model.add_spending(call, reply)
        return with_usage(reply, call.spent)


def _is_usage_alone(line: bytes) -> bool:
    event = table(parse(line.removeprefix(b"data:"))) if b'"usage"' in line else {}
    return bool(event.get("usage")) and not event.get("choices")
