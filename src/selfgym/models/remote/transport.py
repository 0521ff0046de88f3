"""One call to a server, from its first attempt to its reply or its last failure, and what it has cost.

Our own calls and those that we relay for an outside agent go the same way. They differ in their `Call`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec import structs

from selfgym.core.charges import Charge, total_usage
from selfgym.core.errors import SelfgymError
from selfgym.core.messages import Message, Reply, Request, characters_in
from selfgym.core.text import encode_json
from selfgym.models.apis.base import Api
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.hosted_tools import billed_uses
from selfgym.models.apis.reading import ReplyReader
from selfgym.models.apis.wire import mended
from selfgym.models.config import ModelConfig
from selfgym.models.remote.channel import Channel
from selfgym.models.remote.retries import Attempts, Policy
from selfgym.models.remote.traffic import Traffic

CHARACTERS_PER_TOKEN = 4
_STANDARD_TIERS = ("auto", "default", "on_demand", "standard")
_QUIET_SECONDS = 3  # Failures that pass sooner are not worth showing.


class Call(ABC):
    def __init__(self, request: Request, reader: type[ReplyReader], tier: str) -> None:
        self.request = request
        self.reader = reader
        self.tier = tier  # The tier that it asks for. That is billed unless the reply names another.
        self.asked = ""  # The model that it asks for, if that is not the one of the settings.
        self.characters = characters_in(request.messages)
        self.characters += len(encode_json(request.tools)) if request.tools else 0
        self.max_output_tokens: int | None = None  # None lets the reply take what the window has left.
        self.charges: list[Charge] = []  # What its attempts have reported.

    @abstractmethod
    async def attempt(self, reader: ReplyReader) -> None:
        """Sends the request once. Raises Failure."""

    @abstractmethod
    def adapt(self, failure: Failure) -> bool:
        """Returns whether it has changed the request, which is then sent again at once."""

    @abstractmethod
    async def settle(self, failure: Failure) -> Reply | None:
        """Ends the call, with a reply or an error, if this failure is not for the transport to retry."""

    def checked(self, reply: Reply, reader: ReplyReader) -> Reply:
        """Has the last word on a reply that has arrived. It may raise Failure."""
        return reply

    async def follow_up(self, reply: Reply) -> None:
        """Is called once the call has its reply. What it adds to `charges` is billed with that."""


class Transport:
    """What all the calls to one model share: the connection, the rate limits and the policy on retries."""

    def __init__(self, config: ModelConfig, api: Api, connection: Channel) -> None:
        self.model_name = config.model_name
        self.connection = connection
        self.traffic = Traffic(config)
        self.policy = Policy(config, api, self.connection)
        self._failing: tuple[float, Failure] | None = None  # Since when, and the latest failure.

    async def complete(self, call: Call) -> Reply:
        """The reply has the usage of all the call's attempts, since failed ones are billed too."""
        try:
            reply = await self._send_with_retries(call)
            if reply.usage.input_tokens is None:
                if call.charges:  # The total is unknown, so it cannot show the earlier attempts.
                    self.report_uncounted(call, "")
                return reply
            call.charges += reply.charges
            await call.follow_up(reply)
        except SelfgymError as error:
            if call.charges:
                name = call.asked or self.model_name
                error.spent = _billed(Reply("", "failed", None, name, self.connection.host), call.charges)
            raise
        return _billed(reply, call.charges) if call.charges else reply

    def trouble(self) -> str:
        since, failure = self._failing or (0.0, None)
        return (
            self.connection.describe(failure) if failure and time.monotonic() > since + _QUIET_SECONDS else ""
        )

    def report_uncounted(self, call: Call, generated: str) -> None:
        if call.request.on_uncounted is not None:
            call.request.on_uncounted(self.connection.censor(generated))

    async def _send_with_retries(self, call: Call) -> Reply:
        attempts = Attempts(self.policy.replies)
        while True:
            await self.traffic.enter(call.characters // CHARACTERS_PER_TOKEN, attempts.made > 0)
            attempts.made += 1
            reader = call.reader(call.max_output_tokens, bool(call.request.tools))
            started = time.monotonic()
            try:
                await call.attempt(reader)
                return call.checked(self._accept(call, reader, time.monotonic() - started), reader)
            except Failure as error:
                failure = error.with_traceback(None)
            except asyncio.CancelledError:
                if reader.has_begun:
                    self.report_uncounted(call, _generated(reader))
                raise
            finally:
                self.traffic.leave()
            if reader.usage().input_tokens is not None:
                call.charges += self._charges(call, reader)
            # A model that is silent for too long may be thinking, which is billed too.
            if (reader.has_begun or failure.timed_out) and not reader.has_final_usage():
                self.report_uncounted(call, _generated(reader))
            if call.adapt(failure):
                continue
            if reply := await call.settle(failure):
                return reply
            if failure.kind == "busy":
                self.traffic.slow_down()
            self._failing = (self._failing[0] if self._failing else time.monotonic(), failure)
            await self.traffic.rest(self.policy.next_wait(failure, attempts))

    def _accept(self, call: Call, reader: ReplyReader, seconds: float) -> Reply:
        """Notes that the server has answered, and returns the reply with no secret in it."""
        reply = reader.reply()
        used, expected = reply.usage.input_tokens or 0, call.characters // CHARACTERS_PER_TOKEN
        self.traffic.answered(used + (reply.usage.output_tokens or 0) - expected if used else 0)
        self.policy.answered()
        self._failing = None
        censor = self.connection.censor
        return Reply(
            reply.message.rewritten(censor) if censor.secrets else reply.message,
            reply.finish,
            reply.usage,
            self._safe(reply.model) or call.asked or self.model_name,
            self._safe(reply.provider) or self.connection.host,
            seconds=seconds,
            charges=self._charges(call, reader),
        )

    def _charges(self, call: Call, reader: ReplyReader) -> tuple[Charge, ...]:
        """What the reply leaves open is taken to be as the request asked."""

        def completed(charge: Charge) -> Charge:
            tier = (charge.tier or reader.tier or call.tier).lower()
            return structs.replace(
                charge,
                model=self._safe(charge.model or reader.model) or call.asked or self.model_name,
                asked=self._safe(charge.asked) or call.asked,
                tier="" if tier in _STANDARD_TIERS else self._safe(tier),
                region=self._safe(charge.region),
                tools=billed_uses(charge.tools, call.request.tools),
            )

        return tuple(map(completed, reader.charges()))

    def _safe(self, name: str) -> str:
        return name and self.connection.censor(mended(name))[:200]


def _billed(reply: Reply, charges: Sequence[Charge]) -> Reply:
    usage = charges[0].usage if len(charges) == 1 else total_usage(charge.usage for charge in charges)
    if reply.finish != "failed" and reply.usage.output_tokens is None:  # An unknown total stays unknown.
        usage = structs.replace(usage, output_tokens=None)
    # An attempt that broke off before it had counted its output is billed for its prompt.
    known = [
        structs.replace(charge, usage=structs.replace(charge.usage, output_tokens=0))
        if charge.usage.output_tokens is None and usage.output_tokens is not None
        else charge
        for charge in charges
    ]
    billed_by = () if known == [Charge(usage, reply.model)] else tuple(known)
    source = (reply.model, reply.provider, reply.decoder, reply.seconds)
    return Reply(reply.message, reply.finish, usage, *source, charges=billed_by)


def _generated(reader: ReplyReader) -> str:
    so_far = Message("assistant", reader.parts())
    return so_far.reasoning + so_far.content + "".join(call.arguments for call in so_far.tool_calls)
