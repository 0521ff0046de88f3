"""A user's own model: any class with `complete(prompt)`, held to what the engine expects."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import msgspec

from selfgym.core.censor import Censor
from selfgym.core.errors import Fault, InputError, RunStopped, SelfgymError
from selfgym.core.messages import Prompt, Reply, Request
from selfgym.core.model import Model
from selfgym.core.plugins import short_name
from selfgym.core.settings import validate_options
from selfgym.core.text import clip, printable, well_formed
from selfgym.models.address import secrets_of
from selfgym.models.config import MAX_REPLY_CHARACTERS, ModelConfig


def settings_taken(factory: Callable[..., Any]) -> set[str]:
    """The keys of the `[model]` table that the constructor asks for by name."""
    return {*inspect.signature(factory).parameters} & {*ModelConfig.model_fields} - {"name", "options"}


def wrap(factory: Callable[..., Any], config: ModelConfig, place: str) -> Model:
    if isinstance(factory, type) and not callable(getattr(factory, "complete", None)):
        raise InputError(f"{place}: {config.name} has no method complete(self, prompt). Add it.")
    settings = {key: value for key in settings_taken(factory) if (value := getattr(config, key)) is not None}
    options = validate_options(factory, {**settings, **config.options}, f"{place}: options of {config.name}")
    return _Plugin(lambda: factory(**options), config, place)


class _Plugin(Model):
    def __init__(self, make: Callable[[], Any], config: ModelConfig, place: str) -> None:
        self._make, self._name, self._place = make, short_name(config.name), place
        self._made: Any = None
        self._slots = asyncio.Semaphore(config.concurrency)
        self._threads = ThreadPoolExecutor(config.concurrency)
        self._stopped = ""
        self._censor = Censor(secrets_of(config))

    async def complete(self, request: Request) -> Reply:
        async with self._slots:
            if self._stopped:
                raise RunStopped(self._stopped)
            started = time.monotonic()
            reply = self._as_reply(
                await self._call("complete", Prompt(request.messages, request.seed, request.tools))
            )
        return replace(reply, seconds=reply.seconds or time.monotonic() - started)

    async def check(self) -> int | None:
        try:
            window = await self._call("check")
        except (Fault, RunStopped) as error:
            raise InputError(f"{self._place}: {getattr(error, 'message', error)}") from None
        return window if type(window) is int and window > 0 else None

    def halt(self) -> None:
        self._stopped = self._stopped or "The run is stopping."

    async def close(self) -> None:
        try:
            if self._made is not None:
                await self._call("close")
        except SelfgymError as error:
            logging.getLogger("selfgym").warning("Closing the model failed. %s", error)
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _call(self, name: str, *arguments: object) -> Any:
        try:
            # Made only now, so that planning does not load what the constructor loads.
            if self._made is None:
                self._made = self._make()
            if (method := getattr(self._made, name, None)) is None:
                return None
            if inspect.iscoroutinefunction(method):
                return await method(*arguments)
            answer, error = await asyncio.wrap_future(self._threads.submit(_caught, method, arguments))
            if error is not None:
                raise error
            return await answer if inspect.isawaitable(answer) else answer
        except (RunStopped, InputError) as error:
            self._stopped = self._clean(str(error)) or f"{self._name} stopped the run."
            raise RunStopped(self._stopped) from None
        except Fault as fault:
            raise Fault(fault.party, self._clean(fault.message)) from None
        except (Exception, SystemExit) as error:
            message = f"{self._name} raised {type(error).__name__}: {self._clean(str(error))}"
            raise Fault("provider", message) from None

    def _as_reply(self, answer: object) -> Reply:
        def clean(text: str) -> str:
            return self._censor(well_formed(str(text)))

        try:
            if not isinstance(answer, Reply | str):
                raise TypeError(f"It returned a value of the type {type(answer).__name__}.")
            given = answer if isinstance(answer, Reply) else Reply(answer)
            reply = replace(
                given,
                message=given.message.rewritten(clean),
                model=clean(given.model) or self._name,
                provider=clean(given.provider),
                decoder=clean(given.decoder),
            )
            reply = msgspec.convert(msgspec.to_builtins(reply), Reply)  # This checks every field's type.
        except (TypeError, msgspec.ValidationError) as error:
            raise Fault("provider", f"{self._name}.complete must return text or a Reply. {error}") from None
        if reply.message.characters > MAX_REPLY_CHARACTERS:
            raise Fault("provider", f"The reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters.")
        return reply

    def _clean(self, message: str) -> str:
        return printable(clip(self._censor(message), 1_000))


def _caught(method: Callable[..., Any], arguments: Sequence[object]) -> tuple[Any, BaseException | None]:
    """A future cannot carry StopIteration, which a spent iterator of replies raises."""
    try:
        return method(*arguments), None
    except (Exception, SystemExit) as error:
        return None, error
