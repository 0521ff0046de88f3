"""The stable start of a prompt: encoded once, and sent by one call before the others follow."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property

from selfgym.core.seeds import digest

LONG = 4_000  # characters; providers cache nothing under about a thousand tokens
_BLOCK = 16_000
_MOST_CHARACTERS = 32_000_000
_MOST_PREFIXES = 1_024
_CACHE_LIFE = 300  # seconds, Anthropic's and the shortest
_LONGEST_READING = 30  # seconds; by then a silent model has read the prompt and is thinking


class Prefix:
    def __init__(self, text: str) -> None:
        self.text = text
        self.is_long = len(text) >= LONG
        self.warming: asyncio.Future[None] | None = None
        self._warm_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._encoded: tuple[bool, bytes] | None = None

    def encoded(self, marked: bool, encode: Callable[["Prefix", bool], bytes]) -> bytes:
        if self._encoded is None or self._encoded[0] != marked:
            self._encoded = marked, encode(self, marked)
        return self._encoded[1]

    @cached_property
    def key(self) -> str:
        """Taken from the start alone, so that a history that grows stays where its start is cached."""
        return digest(self.text[:_BLOCK].encode(errors="replace"))

    def blocks(self) -> list[str]:
        """The text, cut between paragraphs at places that stay the same when more is appended.

        These providers match only whole blocks, so one block would be paid for anew with every snapshot.
        """
        blocks, start, end = [], 0, len(self.text.rstrip())
        while (cut := self.text.find("\n\n", start + _BLOCK, end)) >= 0 and self.text[start:cut].strip():
            blocks.append(self.text[start : cut + 2])
            start = cut + 2
        return [*blocks, self.text[start:]]

    def lead(self) -> bool:
        """True for the one call that should warm the server's cache. It must call `release`."""
        now = time.monotonic()
        is_cold = self.is_long and self.warming is None and now > self._warm_until
        self._warm_until = now + _CACHE_LIFE
        if is_cold:
            self.warming = asyncio.get_running_loop().create_future()
        return is_cold

    def sent(self) -> None:
        if self.warming is not None and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_READING, self.release)

    def release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self.warming is not None:
            self.warming.set_result(None)
        self.warming = self._timer = None


class Prefixes:
    """The prefixes used lately. A string keeps its hash, so meeting the same one again costs nothing."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[str, str], Prefix] = OrderedDict()
        self._characters = 0

    def get(self, adapter: str, text: str) -> Prefix:
        key = adapter, text
        if prefix := self._known.get(key):
            self._known.move_to_end(key)
            return prefix
        self._known[key] = prefix = Prefix(text)
        self._characters += len(text)
        while self._characters > _MOST_CHARACTERS or len(self._known) > _MOST_PREFIXES:
            self._characters -= len(self._known.popitem(last=False)[1].text)
        return prefix

    def release(self) -> None:
        for prefix in self._known.values():
            prefix.release()
