"""A model behind an HTTP API: one call, from its first attempt to its reply or its last failure."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from selfgym.core.errors import Fault, InputError, RunStopped, SelfgymError
from selfgym.core.messages import Message, Reply, Request, Usage
from selfgym.core.model import Model
from selfgym.models.apis.base import Answer, Dialect
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.prefixes import Prefix, Prefixes
from selfgym.models.config import ModelConfig
from selfgym.models.prices import listed_window
from selfgym.models.remote import probe
from selfgym.models.remote.connection import Connection
from selfgym.models.remote.retries import Attempts, Policy
from selfgym.models.remote.streaming import StreamFallback
from selfgym.models.remote.traffic import Traffic
from selfgym.models.remote.truncation import TruncationCheck

_QUIET_SECONDS = 3  # failures that pass sooner are not worth showing
CHARACTERS_PER_TOKEN = 4
_SHORTEST_LIMIT = 16  # tokens; the Responses API takes no lower limit
_COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_log = logging.getLogger("selfgym")


@dataclass(slots=True)
class Call:
    request: Request
    prefix: Prefix | None
    turns: Sequence[Message]
    characters: int
    max_output_tokens: int | None  # None lets the reply take what the context window has left
    leads: bool = False
    spent: Reply | None = None  # the usage that its attempts have reported


class RemoteModel(Model):
    def __init__(self, config: ModelConfig, dialect: Dialect, place: str) -> None:
        self.config, self.place = config, place
        self.name = config.name.partition("/")[2]
        self.connection = Connection(config, dialect)
        self.traffic = Traffic(config)
        self.dialect = dialect
        self.policy = Policy(config, dialect, self.connection)
        self.takes_stream_options = True  # An outside agent's call may find that the server does not.
        self._prefixes = Prefixes()
        self._window: int | None = None  # as the server tells it
        self._is_ollama = False
        self._ollama_window: int | None = None
        self._has_asked_ollama = False
        self._has_called_a_tool = False
        self._stream_fallback = StreamFallback(dialect)
        self._truncation = TruncationCheck(self.connection.address)
        self._failing: tuple[float, Failure] | None = None  # since when, and the latest

    def lacks(self) -> str:
        return self.policy.key_problem()

    async def check(self) -> int | None:
        if problem := self.policy.key_problem():
            raise InputError(f"{self.place}: {problem}")
        if warning := self.connection.exposure():
            _log.warning("%s", warning)
        try:
            offer = await probe.probe(self.connection, self.name, min(probe.SECONDS, self.config.timeout))
        except Failure as failure:
            raise InputError(f"{self.place}: {self.policy.explain(failure)}") from None
        finally:
            await self.connection.close()  # the run may have another event loop
        self.policy.offered, self._window, self._is_ollama = offer
        return offer.window or listed_window(self.config)

    async def complete(self, request: Request) -> Reply:
        call = self._prepare(request)
        try:
            if call.prefix is not None:
                call.leads = call.prefix.lead()
                if not call.leads and call.prefix.warming is not None:
                    await asyncio.shield(call.prefix.warming)
            reply = await self._persist(call)
            if reply.usage.input_tokens is None:
                if call.spent is not None:  # The total is unknown, so it cannot show the earlier attempts.
                    self._report_uncounted(call, "")
                return reply
            self.add_spending(call, reply)
            _let_others_follow(call)
            await self._check_truncation(call, reply.usage.input_tokens)
            return with_usage(reply, call.spent)
        except SelfgymError as error:
            if isinstance(error, RunStopped):
                self._stop(str(error))
            error.spent = call.spent
            raise
        finally:
            _let_others_follow(call)

    def trouble(self) -> str:
        since, failure = self._failing or (0.0, None)
        return (
            self.connection.describe(failure) if failure and time.monotonic() > since + _QUIET_SECONDS else ""
        )

    def halt(self) -> None:
        self._stop("The run is stopping.")

    async def close(self) -> None:
        self._prefixes = Prefixes()  # tens of megabytes, which the report can use
        await self.connection.close()

    async def send(self, call: Call, answer: Answer, name: str) -> bool:
        body = self.dialect.body(name, call.prefix, call.turns, call.max_output_tokens)
        if not call.leads or call.prefix is None:
            return await self.connection.call(body, answer, None)
        call.prefix.sent()
        return await self.connection.call(body, answer, lambda: _let_others_follow(call))

    def _stop(self, reason: str) -> None:
        if not self.traffic.stopped:
            self.traffic.stop(reason)
            self._prefixes.release()

    def _prepare(self, request: Request) -> Call:
        self.traffic.proceed()
        if not self.policy.replies and (problem := self.policy.key_problem()):
            raise RunStopped(problem)
        if request.adapter is not None and self.config.weights is None:
            raise Fault(
                "provider", f'{self.config.name} cannot play a snapshot\'s adapter without "weights".'
            )
        turns, prefix = request.messages, None
        characters = sum(len(turn.content) for turn in turns)
        if len(turns) > 1 and turns[0].role == "system" and not turns[0].images:
            text, turns = turns[0].content, turns[1:]
            if text and not text.isspace():
                prefix = self._prefixes.get(request.adapter.id if request.adapter else "", text)
        # vLLM rejects a limit that is more than the window has left.
        fewest_tokens = characters // (2 * CHARACTERS_PER_TOKEN)
        limited = self._window is None or fewest_tokens + self.config.max_output_tokens < self._window
        return Call(request, prefix, turns, characters, self.config.max_output_tokens if limited else None)

    async def _persist(self, call: Call) -> Reply:
        attempts = Attempts(self.policy.replies)
        while True:
            await self.traffic.enter(call.characters // CHARACTERS_PER_TOKEN, attempts.made > 0)
            habits, answer = self.dialect.habits, self.dialect.answer(call.max_output_tokens)
            attempts.made += 1
            try:
                return await self._attempt(call, answer)
            except Failure as error:
                failure = error.with_traceback(None)
            except asyncio.CancelledError:
                if answer.has_begun:
                    self._report_uncounted(call, _generated(answer))
                raise
            finally:
                self.traffic.leave()
            self.charge_attempt(call, answer, failure.timed_out)
            if failure.kind in ("filtered", "cut_off"):
                return self._reply_for(failure)
            if failure.timed_out:
                self._stream_fallback.timed_out()
            if self._adapts(call, failure, habits):
                continue
            await self.wait_to_retry(failure, attempts)

    async def wait_to_retry(self, failure: Failure, attempts: Attempts) -> None:
        """Raises Fault or RunStopped if there is to be no other attempt."""
        if failure.kind == "busy":
            self.traffic.slow_down()
        self._failing = (self._failing[0] if self._failing else time.monotonic(), failure)
        await self.traffic.rest(self.policy.next_wait(failure, attempts))

    def charge_attempt(self, call: Call, answer: Answer, timed_out: bool = False) -> None:
        """Counts what a failed attempt has cost."""
        self.add_spending(call, answer.reply())
        # A model that is silent for too long may be thinking, which is billed too.
        if (answer.has_begun or timed_out) and not answer.has_final_usage():
            self._report_uncounted(call, _generated(answer))

    def add_spending(self, call: Call, billed: Reply) -> None:
        if billed.usage.input_tokens is None:
            return
        before = call.spent or Reply("", model=self.name, provider=self.connection.host)
        totals = {name: _sum(getattr(before.usage, name), getattr(billed.usage, name)) for name in _COUNTS}
        call.spent = replace(before, usage=Usage(**totals))

    def _report_uncounted(self, call: Call, generated: str) -> None:
        if call.request.on_uncounted is not None:
            call.request.on_uncounted(self.connection.censor(generated))

    def _reply_for(self, failure: Failure) -> Reply:
        """The model's outcome that a provider reported as an error. Its explanation is kept as reasoning."""
        reply = Reply(
            "", reasoning=self.connection.describe(failure), model=self.name, provider=self.connection.host
        )
        if failure.kind == "filtered":
            return replace(reply, finish="refusal", usage=Usage(input_tokens=0, output_tokens=0))
        self.policy.answered()
        return replace(
            reply, finish="length"
        )  # The tokens were generated, but the error does not count them.

    async def _attempt(self, call: Call, answer: Answer) -> Reply:
        started = time.monotonic()
        streamed = await self.send(call, answer, self.name)
        reply = answer.reply()
        if reply.finish == "stop" and reply.usage.output_tokens == 0 and not (reply.text or reply.reasoning):
            raise Failure("broken", "a reply for which no token was generated")
        reply = self.accept(call, reply, time.monotonic() - started)
        if self.config.api == "responses" and reply.finish == "stop" and self._fills_window(reply):
            reply = replace(reply, finish="length")  # llama.cpp reports such a reply as completed.
        if reply.finish == "tool_call" and not self._has_called_a_tool:
            self._has_called_a_tool = True
            _log.warning(
                "%s replied with only a native tool call, although it was offered no tools. Such a reply "
                "holds no answer, and counts as unreadable.",
                self.config.name,
            )
        self._check_room(reply, answer.filled_window)
        self._stream_fallback.observe(streamed, has_usage=reply.usage.input_tokens is not None)
        if answer.is_from_ollama:
            self._is_ollama = True
        return reply

    def accept(self, call: Call, reply: Reply, seconds: float) -> Reply:
        """Notes that the server has answered, and returns the reply with no secret in it."""
        used, expected = reply.usage.input_tokens or 0, call.characters // CHARACTERS_PER_TOKEN
        self.traffic.answered(used + (reply.usage.output_tokens or 0) - expected if used else 0)
        self.policy.answered()
        self._failing = None
        censor = self.connection.censor
        return replace(
            reply,
            message=reply.message.rewritten(censor),
            model=censor(reply.model)[:200] or self.name,
            provider=censor(reply.provider)[:200] or self.connection.host,
            seconds=seconds,
        )

    def _adapts(self, call: Call, failure: Failure, habits: frozenset[str]) -> bool:
        """Whether a different request can be sent at once."""
        if failure.kind == "overflow" and failure.status and call.max_output_tokens and self._window:
            # What is left of the window is less than the limit, so the reply stays within both.
            if any(word in failure.message for word in ("max_tokens", "completion", "output")):
                call.max_output_tokens = None
            return call.max_output_tokens is None
        if failure.kind != "rejected":
            return False
        was_keyed = call.prefix is not None and call.prefix.is_long
        return self.dialect.adapt(failure, habits, self.policy.replies > 0, was_keyed)

    def _fills_window(self, reply: Reply) -> bool:
        used = (reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0)
        return self._window is not None and used >= self._window

    def _check_room(self, reply: Reply, filled_window: bool) -> None:
        """A reply that the prompt left almost no room for is an overflow, not the model's failure."""
        read, written = reply.usage.input_tokens, reply.usage.output_tokens
        if reply.finish != "length" or read is None or written is None:
            return
        is_full = filled_window or (self._window is not None and read + written >= self._window * 0.99)
        if is_full and written < min(self.config.max_output_tokens, (read + written) // 10):
            raise Failure("overflow", f"a reply cut off at {written:,} tokens, after a prompt of {read:,}")

    async def _check_truncation(self, call: Call, counted: int) -> None:
        if not counted:
            return
        if self._is_ollama and not self._has_asked_ollama:
            self._ollama_window = await probe.ollama_window(self.connection, self.name, probe.SECONDS)
            self._has_asked_ollama = True
        if self.dialect.has_custom_address:  # The providers reject a prompt that does not fit.
            count, states_window = partial(self._count_tokens, call), self._window is not None
            await self._truncation.check(
                call.request.messages, counted, self._ollama_window, states_window, count
            )

    async def _count_tokens(self, call: Call, messages: tuple[Message, ...]) -> int | None:
        """The server's count of these messages' tokens. What the request costs is added to `call`."""
        test = self._prepare(structs.replace(call.request, messages=messages))
        test.max_output_tokens = _SHORTEST_LIMIT
        try:
            reply = await self._persist(test)
        except Fault:
            return None
        finally:
            if test.spent is not None:
                self.add_spending(call, test.spent)
        if reply.usage.input_tokens is None:
            self._report_uncounted(call, reply.text)
        self.add_spending(call, reply)
        return reply.usage.input_tokens or None


def _let_others_follow(call: Call) -> None:
    if call.leads and call.prefix is not None:
        call.leads = False
        call.prefix.release()


def with_usage(reply: Reply, spent: Reply | None) -> Reply:
    """The reply with the usage of all its call's attempts, since failed ones are billed too."""
    if spent is None:
        return reply
    totals = {name: getattr(spent.usage, name) for name in _COUNTS}
    if reply.usage.output_tokens is None:  # An unknown total stays unknown.
        totals["output_tokens"] = None
    return replace(reply, usage=Usage(**totals))


def _sum(first: int | None, second: int | None) -> int | None:
    if first is None and second is None:
        return None
    return (first or 0) + (second or 0)


def _generated(answer: Answer) -> str:
    so_far = answer.reply()
    return so_far.reasoning + so_far.text
