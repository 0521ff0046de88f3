"""Running the code of one episode that is not ours, and letting it ask models."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from selfgym.core.errors import Fault, RunStopped, SelfgymError, Unanswerable
from selfgym.core.messages import Reply, Request
from selfgym.core.model import AskRole
from selfgym.core.thinking import without_thinking
from selfgym.core.threads import OwnThread, described
from selfgym.core.tools import ToolError
from selfgym.graders.returned import MEND_IT


class OwnCode:
    """`owner` is what errors call it. It is made on the event loop, and makes one call at a time."""

    def __init__(self, owner: str, seconds: float, ask: AskRole) -> None:
        self._owner = owner
        self._seconds = seconds
        self._ask = ask
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._thread = OwnThread()
        self._clock: asyncio.Timeout | None = None
        self._asking: set[asyncio.Task[Reply]] = set()
        self._handed_out: list[Coroutine[Any, Any, Any]] = []
        self._is_closed = False
        # It is kept here, so that code that swallows it cannot turn an outage into a score.
        self._failure: SelfgymError | None = None

    async def run(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Lets ToolError through. Any other exception, or a hang, becomes a Fault."""
        call = partial(function, *args, **kwargs)
        try:
            async with asyncio.timeout(self._seconds) as clock:
                self._clock = clock
                result = call() if inspect.iscoroutinefunction(function) else await self._thread.run(call)
                if inspect.isawaitable(result):
                    result = await result
        except (Exception, SystemExit) as error:
            raise self._failure or self._blamed(name, error, clock.expired()) from None
        finally:
            self._clock = None
            forgotten = [
                each for each in self._handed_out if inspect.getcoroutinestate(each) == "CORO_CREATED"
            ]
            self._handed_out.clear()
            for asking in forgotten:
                asking.close()
        if self._failure:
            raise self._failure
        if forgotten:
            raise Fault("environment", f"{self._owner}.{name} is async, so it must await ask. {MEND_IT}")
        return result

    def _blamed(self, name: str, error: BaseException, has_hung: bool) -> Exception:
        if has_hung:
            problem = f"took more than {self._seconds:g} s. Mend it, or raise the class's timeout."
            return Fault("environment", f"{self._owner}.{name} {problem}")
        if isinstance(error, ToolError | SelfgymError):
            return error
        return Fault("environment", f"{self._owner}.{name} raised {described(error)}. {MEND_IT}")

    def ask(self, role: str, request: Request, read: Callable[[Reply], Any] = lambda reply: reply) -> Any:
        """On the event loop this gives an awaitable, and on any other thread it blocks."""
        asking = self._asked(role, request, read)
        if threading.get_ident() == self._loop_thread:
            self._handed_out.append(asking)
            return asking
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result()

    async def _asked(self, role: str, request: Request, read: Callable[[Reply], Any]) -> Any:
        if self._failure or self._is_closed:
            raise self._failure or RunStopped("The episode is over.")
        # A call that is paid for is finished and stored, even if the code that made it is cancelled.
        task = asyncio.create_task(self._answer(role, request))
        self._asking.add(task)
        task.add_done_callback(self._has_answered)
        self._set_clock()
        return read(await asyncio.shield(task))

    async def _answer(self, role: str, request: Request) -> Reply:
        try:
            reply = await self._ask(role, request)
            if not without_thinking(reply.text).strip() and not reply.message.tool_calls:
                fix = f" Raise {role}.max_output_tokens." if reply.finish == "length" else ""
                raise Unanswerable(f"The {role}'s model gave an empty reply.{fix}")
        except SelfgymError as error:
            self._failure = self._failure or error
            raise
        return reply

    def _has_answered(self, task: "asyncio.Task[Any]") -> None:
        self._asking.discard(task)
        self._set_clock()

    def _set_clock(self) -> None:
        if self._clock and not self._clock.expired():
            self._clock.reschedule(None if self._asking else self._loop.time() + self._seconds)

    async def close(self, last_call: Callable[[], Awaitable[Any]] | None = None) -> None:
        """`last_call` may still use `run`, whatever has failed before."""
        self._is_closed, self._failure = True, None
        for task in self._asking:
            task.cancel()
        try:
            if last_call:
                await last_call()
        finally:
            self._thread.close()
