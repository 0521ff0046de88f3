"""Noticing that a server silently drops the start of a prompt that does not fit, as Ollama does.

Token counts are estimated without the model's tokeniser, so a low count is only a suspicion. It is settled
by sending the prompt again with its oldest message made longer. A server that reads that message counts
more tokens, and one that dropped it counts exactly as many as before.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from selfgym.core.errors import RunStopped
from selfgym.core.messages import Message, Text
from selfgym.core.text import count_tokens

Messages = tuple[Message, ...]
# Sends a prompt for the shortest possible reply, and returns the server's count of its tokens, if any.
CountTokens = Callable[[Messages], Awaitable[int | None]]

_ADVICE = (
    "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or lower "
    '"max_input_tokens", then run the same command again.'
)
_PADDING = " This sentence only makes the message longer." * 8
_SHORT_PROMPT = (Message("user", "Hi"),)
_SHORTEST_CHECKED = 2_000  # characters; no context window is too small for less
_SMALLEST_WINDOW = 1_024  # tokens
_REMEMBERED_PROMPTS = 16_384
_MOST_FALSE_ALARMS = 5  # A check may cost money, so a server that keeps passing it is believed.
_SUSPECT_CHARACTERS_PER_TOKEN = 6.5
_LEAST_SHORTFALL = 16  # tokens
_content = attrgetter("content")


class _Size(NamedTuple):
    characters: int
    tokens: int  # as the server counted them


class TruncationCheck:
    def __init__(self, address: str) -> None:
        self._address = address
        self._sizes: OrderedDict[int, _Size] = OrderedDict()  # by the key of a prompt
        # The first two different counts that looked real, and the longest prompt whose count did.
        self._plausible_counts: set[int] = set()
        self._longest_plausible = 0
        self._largest_count = 0
        self._largest_whole_estimate = 0
        self._suspect_ratio = _SUSPECT_CHARACTERS_PER_TOKEN
        self._false_alarms = 0
        self._constant_count: int | None = None  # A server that does not count gives this to any prompt.
        self._finding = ""
        self._one_at_a_time = asyncio.Lock()

    async def check(
        self,
        messages: Messages,
        counted: int,
        ollama_window: int | None,
        states_window: bool,
        count: CountTokens,
    ) -> None:
        """Raises RunStopped if the server, which counted so many tokens, did not read all the messages.

        `ollama_window` is the context window that Ollama says it runs the model with. A server that states
        its window should reject a longer prompt, but a gateway may state more than the server behind it has.
        """
        size = _Size(_characters(messages), counted)
        if self._can_test(size, ollama_window):
            is_near_window = ollama_window is not None and self._may_exceed(messages, ollama_window)
            may_be_cut = not states_window and self._grew_too_little(messages, size)
            if is_near_window or may_be_cut or self._is_far_too_low(messages, size):
                await self._test(messages, size, ollama_window, count)
        self._remember(messages, size)

    def _can_test(self, size: _Size, ollama_window: int | None) -> bool:
        if size.characters < _SHORTEST_CHECKED:
            return False
        if ollama_window is not None:  # The model runs on the user's own server, so a test is free.
            return True
        # A server that has given every prompt the same count may not really count, or may have cut them all.
        may_count = size.tokens >= _SMALLEST_WINDOW or bool(self._plausible_counts - {size.tokens})
        return may_count and size.tokens != self._constant_count and self._false_alarms < _MOST_FALSE_ALARMS

    def _is_far_too_low(self, messages: Messages, size: _Size) -> bool:
        if size.characters <= self._longest_plausible:
            return False
        if size.characters <= size.tokens * self._suspect_ratio:  # Estimating is too slow for every call.
            return False
        if size.tokens < 0.6 * _estimate(messages):
            return True
        self._suspect_ratio = 1.2 * size.characters / size.tokens
        return False

    def _grew_too_little(self, messages: Messages, size: _Size) -> bool:
        """Compares a conversation's count with its count one turn earlier."""
        before = self._sizes.get(_key(messages[:-2], size.characters - _characters(messages[-2:])))
        if before is None or not before.characters:
            return False
        expected = before.tokens * size.characters / before.characters
        if expected <= self._largest_count or expected - size.tokens < _LEAST_SHORTFALL:
            return False
        # Windows are mostly powers of two, so a count that stays just under one needs less to be suspect.
        next_power_of_two = 1 << (max(self._largest_count, size.tokens) - 1).bit_length()
        share = 0.85 if expected > next_power_of_two else 0.5
        return size.tokens - before.tokens < share * (expected - before.tokens)

    def _may_exceed(self, messages: Messages, window: int) -> bool:
        """Whether the prompt is near the window, and not clearly smaller than one that passed the test."""
        estimate = _estimate(messages)
        return estimate > 0.9 * self._largest_whole_estimate and 1.5 * estimate > window

    async def _test(
        self, messages: Messages, size: _Size, ollama_window: int | None, count: CountTokens
    ) -> None:
        counted = size.tokens
        async with self._one_at_a_time:
            if self._finding:
                raise RunStopped(self._finding)
            if not self._can_test(size, ollama_window):  # Other calls were tested while this one waited.
                return
            if await count(_with_longer_start(messages)) == counted:
                short_count = await count(_SHORT_PROMPT)
                if short_count is not None and short_count < counted:
                    self._finding = (
                        f"{self._address} read only {counted:,} tokens of a prompt of about "
                        f"{_estimate(messages):,}. It silently dropped the oldest part, so its reply was "
                        f"not used. {_ADVICE}"
                    )
                    raise RunStopped(self._finding)
                self._constant_count = short_count
            self._false_alarms += 1
            self._largest_whole_estimate = max(self._largest_whole_estimate, _estimate(messages))

    def _remember(self, messages: Messages, size: _Size) -> None:
        if size.tokens <= size.characters <= size.tokens * _SUSPECT_CHARACTERS_PER_TOKEN:
            self._longest_plausible = max(self._longest_plausible, size.characters)
            if len(self._plausible_counts) < 2:
                self._plausible_counts.add(size.tokens)
        self._largest_count = max(self._largest_count, size.tokens)
        self._sizes[_key(messages, size.characters)] = size
        if len(self._sizes) > _REMEMBERED_PROMPTS:
            self._sizes.popitem(last=False)


def _characters(messages: Messages) -> int:
    return sum(map(len, map(_content, messages)))


def _key(messages: Messages, characters: int) -> int:
    """This tells conversations apart without hashing all of their messages at every turn."""
    return hash((characters, len(messages), *map(_content, messages[:1] + messages[-1:])))


@lru_cache(maxsize=8)
def _estimate(messages: Messages) -> int:
    return sum(count_tokens(message.content) for message in messages)


def _with_longer_start(messages: Messages) -> Messages:
    """Pads the oldest message that could have been dropped. Ollama always keeps system messages."""
    index = next((index for index, message in enumerate(messages) if message.role != "system"), 0)
    longer = Message(messages[index].role, (Text(_PADDING.lstrip()), *messages[index].parts))
    return (*messages[:index], longer, *messages[index + 1 :])
