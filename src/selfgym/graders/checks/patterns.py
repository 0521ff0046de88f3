"""Searching for users' patterns, some of which would take all but forever."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import regex

# Only a group that is repeated can make a search take exponential time.
REPEATED_GROUP = regex.compile(r"(?<!\\)\)[*+{]")
_AT_ONCE_SECONDS = 0.01
_TRIAL_SECONDS = 0.25
_TRIAL_LENGTH = 60
_MOST_TRIALS = 120
_TOKEN = regex.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|.", regex.DOTALL)
_COUNT_OR_TOKEN = regex.compile(rf"\{{(?P<count>[0-9]+)(?:,[0-9]*)?\}}|{_TOKEN.pattern}", regex.DOTALL)
_LONGEST_UNROLLED = 500_000
_FROM_JAVASCRIPT = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    r"\s": r"[\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]",
    r"\S": r"[^\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]",
}


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> "regex.Pattern[str]":
    return regex.compile(pattern)


@lru_cache(maxsize=4096)
def why_unusable(pattern: str) -> str | None:
    """It is tried on runs of its own letters and words, on which patterns that backtrack badly get stuck."""
    if _unrolled_length(pattern) > _LONGEST_UNROLLED:
        return f"is too long: with its counted repeats it has more than {_LONGEST_UNROLLED:,} parts"
    try:
        compiled = _compiled(pattern)
    except (regex.error, OverflowError, RecursionError, ValueError, KeyError) as error:
        return f"is not valid: {error}"
    if not REPEATED_GROUP.search(pattern):
        return None
    words = regex.findall(r"(?<!\\)[\w ,;:/=-]+", pattern)
    pieces = dict.fromkeys(["a", "0", " ", "a ", "\n", *words, *"".join(words)])
    start = regex.match(r"(?:\(\?i\))?\^?([\w ,;:/=-]*)", pattern)
    try:
        for piece in islice(pieces, _MOST_TRIALS):
            compiled.search(f"{start[1] if start else ''}{piece * _TRIAL_LENGTH}\0", timeout=_TRIAL_SECONDS)
    except TimeoutError:
        return "can take exponential time, since a repeated group matches the same text in several ways"
    return None


def _unrolled_length(pattern: str) -> int:
    """The library writes out each repeat as often as it must occur, which can take all the memory."""
    lengths, last = [0], 0  # These are the length of each open group, and that of the last part.
    for token in _COUNT_OR_TOKEN.finditer(pattern):
        if token[0] == "(":
            lengths.append(0)
        elif token["count"]:
            lengths[-1] += min(last * int(token["count"][:9]), _LONGEST_UNROLLED)
        else:
            last = lengths.pop() if token[0] == ")" and len(lengths) > 1 else 1
            lengths[-1] += last
    return sum(lengths)


async def search(pattern: str, text: str, seconds: float) -> "regex.Match[str] | None":
    """Raises TimeoutError. Other episodes go on during a search that takes long."""
    with suppress(TimeoutError):
        return _compiled(pattern).search(text, timeout=_AT_ONCE_SECONDS)
    return await asyncio.to_thread(_compiled(pattern).search, text, concurrent=True, timeout=seconds)


def from_javascript(pattern: str) -> str:
    """The pattern that matches what this one does in JavaScript."""
    return "(?a)" + _TOKEN.sub(lambda token: _FROM_JAVASCRIPT.get(token[0], token[0]), pattern)
