"""When a call may be sent: how many at once, how many a minute, and none once the run stops."""

import asyncio
import time
from collections import deque

from selfgym.core.errors import RunStopped
from selfgym.models.config import ModelConfig

_CUT = 0.75
_RECOVERY = 0.25  # slots regained with each reply
_FEWEST_RESTING = 16


class Traffic:
    def __init__(self, config: ModelConfig) -> None:
        self.stopped = ""
        self._ceiling = config.concurrency
        self._limit = float(config.concurrency)
        self._in_flight = self._resting = self._until_next_cut = 0
        self._new: deque[asyncio.Future[None]] = deque()
        self._again: deque[asyncio.Future[None]] = deque()
        self._sleepers: set[asyncio.Future[None]] = set()
        self._per_request = 60 / config.requests_per_minute if config.requests_per_minute else 0.0
        self._per_token = 60 / config.tokens_per_minute if config.tokens_per_minute else 0.0
        self._next_request = self._next_token = 0.0

    async def enter(self, tokens: int, is_retry: bool) -> None:
        """Waits for a slot, which `leave` gives back. A retry goes before the calls that are new."""
        self.proceed()
        if self._new or self._again or not self._has_room(is_retry):
            await self._queue(self._again if is_retry else self._new)
        else:
            self._in_flight += 1
        try:
            self.proceed()
            if self._per_request or self._per_token:
                await self._pace(tokens)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._until_next_cut -= 1
        # Not at once: the caller may be about to stop the run, or to rest.
        if self._new or self._again:
            asyncio.get_running_loop().call_soon(self._admit)

    def answered(self, unexpected_tokens: int) -> None:
        self._limit = min(self._ceiling, self._limit + _RECOVERY)
        self._next_token += unexpected_tokens * self._per_token

    def slow_down(self) -> None:
        """At most once for each round of calls, so that one burst of refusals counts once."""
        if self._until_next_cut <= 0:
            self._limit = max(1.0, self._limit * _CUT)
            self._until_next_cut = int(self._limit)

    async def rest(self, seconds: float) -> None:
        """Backs off. While many calls do, no new one starts, so an outage costs few of them their retries."""
        self._resting += 1
        try:
            await self._sleep(seconds)
        finally:
            self._resting -= 1
            asyncio.get_running_loop().call_soon(self._admit)

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        for sleeper in self._sleepers:
            _wake(sleeper)
        self._admit()

    def proceed(self) -> None:
        if self.stopped:
            raise RunStopped(self.stopped)

    def _has_room(self, is_retry: bool) -> bool:
        is_calm = is_retry or self._resting < max(self._ceiling, _FEWEST_RESTING)
        return is_calm and self._in_flight < int(self._limit)

    async def _queue(self, queue: deque[asyncio.Future[None]]) -> None:
        queue.append(turn := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it had just been given a slot
                self.leave()
            raise

    def _admit(self) -> None:
        for queue in (self._again, self._new):
            while queue and (self.stopped or self._has_room(queue is self._again)):
                if not (turn := queue.popleft()).done():
                    self._in_flight += 1
                    turn.set_result(None)

    async def _pace(self, tokens: int) -> None:
        """Spreads calls evenly, since providers enforce a minute's limit over shorter spans too."""
        now = time.monotonic()
        start = max(now, self._next_request, self._next_token)
        self._next_request = start + self._per_request
        self._next_token = start + tokens * self._per_token
        if start > now:
            await self._sleep(start - now)

    async def _sleep(self, seconds: float) -> None:
        self.proceed()
        loop = asyncio.get_running_loop()
        self._sleepers.add(sleeper := loop.create_future())
        timer = loop.call_later(seconds, _wake, sleeper)
        try:
            await sleeper
        finally:
            timer.cancel()
            self._sleepers.remove(sleeper)
        self.proceed()


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)
