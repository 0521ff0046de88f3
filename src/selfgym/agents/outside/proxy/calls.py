"""The model calls of one episode of an outside agent, and what has become of them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from selfgym.agents.outside.config import AgentConfig
from selfgym.agents.outside.proxy.conversations import AnsweredCall, summarized
from selfgym.agents.outside.proxy.embeddings import embed
from selfgym.agents.outside.proxy.hosted_tools import hosted_tools, ways_out
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.core.adapter import Adapter
from selfgym.core.errors import BadSetup, Fault, Overflow
from selfgym.core.messages import Message, Prompt, Request
from selfgym.core.seeds import derive_seed
from selfgym.core.stopwatch import Stopwatch
from selfgym.core.text import encode_json
from selfgym.models.apis.base import Api
from selfgym.models.apis.chat import ChatCompletions
from selfgym.models.apis.embeddings import Input
from selfgym.models.apis.messages import Messages
from selfgym.models.apis.responses import Responses
from selfgym.models.providers import PROVIDERS
from selfgym.models.remote.client import RemoteModel
from selfgym.models.remote.relay import AgentRequest, BrokeOff, Declined, Listener, RelayedCall

APIS: dict[str, type[Api]] = {api.path: api for api in (ChatCompletions, Responses, Messages)}
_EMBEDDINGS_A_CALL = 50  # A memory embeds each note and each query, so these have a limit of their own.


@cache
def served_apis(model_name: str) -> tuple[str, ...]:
    """Nothing is translated, so an agent must speak an API that the model's own server has."""
    provider = PROVIDERS.get(model_name.partition("/")[0])
    return tuple(path for path, api in APIS.items() if api.name in (provider.apis if provider else ["chat"]))


def wrong_api(path: str, model_name: str) -> str:
    served = " and ".join(APIS[each].title for each in served_apis(model_name))
    return (
        f"The agent speaks the {APIS[path].title} API, and {model_name} has only {served}. "
        f'Name a model "{"anthropic" if path == "/messages" else "openai"}/…".'
    )


class ProxiedCalls:
    def __init__(
        self, engine: RelayedCalls, max_calls: int, config: AgentConfig, adapter: Adapter | None
    ) -> None:
        self._engine = engine
        self._max_calls = max_calls
        self._keep_model = config.keep_model
        self._has_network = config.network or config.isolation == "none"
        self._adapter = adapter
        self._count = self._embeddings = 0
        self._broken: dict[tuple[Message, ...], str] = {}  # Why replies broke off, by their request.
        self._failure: tuple[Exception, Request | None] | None = None
        self._given_up: dict[str, Request] = {}  # Calls that were delayed until the agent hung up, by key.
        self._rejections: dict[str, str] = {}  # The server's reasons, by the call's key.

        self.waiting = Stopwatch()  # This time does not count as the agent's.
        self.answered: list[AnsweredCall] = []
        self.declined = ""  # The latest reason why a request was turned away.
        self.limit = ""  # Why the agent must be stopped, if it must.

    async def make(
        self, sent: AgentRequest, body: Mapping[str, Any], prompt: Prompt, listener: Listener
    ) -> None:
        """`body` is the decoded form of what was `sent`, and `prompt` is what that shows the model."""
        if self._count >= self._max_calls and not self.limit:
            self.limit = f"it made more than {self._max_calls:,} calls."
        if not self._has_network and (way_out := next(ways_out(body, prompt.tools), None)):
            self._stop_run_over(way_out)
        if self.limit:
            await send_error(listener, 400, f"The episode is over: {self.limit}")
            return
        key = str(self._count)
        self._count += 1
        for name in hosted_tools(body, prompt.tools):
            self._engine.warn(
                f'The agent uses "{name}", which works on the provider\'s side, and may cost more '
                "than its tokens."
            )
        request = Request(prompt.messages, prompt.tools, derive_seed(self._engine.seed, key))
        try:
            with self.waiting.running():
                await self._answer(key, request, sent, body, listener)
        except Declined as error:
            self.declined = str(error)
            if error.is_rejection:
                self._rejections[key] = str(error)
        except BrokeOff as error:
            self._broken[request.messages] = str(error)
        except Exception as error:
            await self._end_over(error, request, listener)

    async def embed(
        self, sent: AgentRequest, body: Mapping[str, Any], inputs: Sequence[Input], listener: Listener
    ) -> None:
        most = _EMBEDDINGS_A_CALL * max(1, self._max_calls)
        if self._embeddings >= most and not self.limit:
            self.limit = f"it asked for embeddings more than {most:,} times."
        if self.limit:
            await send_error(listener, 400, f"The episode is over: {self.limit}")
            return
        self._embeddings += 1
        try:
            with self.waiting.running():
                await embed(self._engine, self._embeddings - 1, sent, body, inputs, listener)
        except Declined as error:
            self.declined = str(error)
        except Exception as error:
            if isinstance(error, BadSetup):
                error.was_paid_for = self._count + self._embeddings > 1
            await self._end_over(error, None, listener)

    async def _end_over(self, error: Exception, request: Request | None, listener: Listener) -> None:
        """It is not the agent's doing, so the episode cannot count."""
        self._failure = self._failure or (error, request)
        self.limit = "its model could not be reached."
        await send_error(listener, 400, f"The episode is over: {self.limit}")

    def _stop_run_over(self, way_out: str) -> None:
        """The episode is not scored, since the agent has not played as it was built to."""
        self.limit = f'it has no network, and asked for "{way_out}".'
        error = BadSetup(
            f'The agent asks the provider for "{way_out}", through which it could find answers or reach '
            "other episodes. Turn that off in the agent, or set network = true under [agent] and choose "
            "another --out.",
            was_paid_for=self._count > 0,
        )
        self._failure = self._failure or (error, None)

    async def raise_any_failure(self, was_stopped: bool) -> None:
        """A reply that broke off counts as a failure too, unless the agent asked again and got it.

        So does a last call that our own retries or rate limits delayed for longer than the agent would wait.
        """
        if self._failure:
            error, request = self._failure
            if request is not None and isinstance(error, Fault) and error.party == "provider":
                await self._engine.give_up(error.message, request)
            raise error
        for messages, reason in self._broken.items():
            await self._engine.give_up(reason, Request(messages))
        if self._last_key in self._given_up and not was_stopped:
            reason = (
                "The agent hung up while its call waited for a retry or a rate limit. Raise its own timeout."
            )
            await self._engine.give_up(reason, self._given_up[self._last_key])

    async def require_working_server(self) -> None:
        """A rejection from which the agent has not recovered is scored, unless the server rejects all."""
        if rejection := self._rejections.get(self._last_key):
            await self._engine.require_working_server(rejection)
            self._engine.warn(
                "The server rejected the last request of some episodes, which are scored as they ended. "
                "Their notes say why."
            )

    @property
    def _last_key(self) -> str:
        return str(self._count - 1)

    async def _answer(
        self, key: str, request: Request, sent: AgentRequest, body: Mapping[str, Any], listener: Listener
    ) -> None:
        model = self._engine.model
        if isinstance(model, RemoteModel):
            relay = RelayedCall(model, request, sent, listener, self._keep_model)
            reply = await self._engine.relay(key, request, relay.complete)
            if relay.was_delayed and listener.had_left:
                self._given_up[key] = request
        else:
            messages = tuple(map(_in_usual_role, request.messages))
            plain = Request(messages, request.tools, request.seed, adapter=self._adapter)
            try:
                reply = await self._engine.relay(key, plain, model.complete)
            except Overflow as error:
                await send_error(listener, 400, error.message, "context_length_exceeded")
                raise Declined(error.message) from None
            await listener.send(200, bool(body.get("stream")), ChatCompletions.write_reply(reply, body))
        if self._broken:
            self._broken.pop(request.messages, None)
        self.answered.append(summarized(key, Prompt(request.messages, tools=request.tools), reply))


async def send_error(listener: Listener, status: int, message: str, code: str | None = None) -> None:
    """The body has the fields that the clients of all three APIs look for."""
    error = {"type": "invalid_request_error", "code": code, "message": message}
    if not listener.has_heard:
        await listener.send(status, False, encode_json({"type": "error", "error": error}))


def _in_usual_role(message: Message) -> Message:
    return Message("system", message.parts) if message.role == "developer" else message
