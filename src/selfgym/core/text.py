"""Measuring and taming text that came from a model or a user."""

import re
from functools import lru_cache

# Close to how byte-pair tokenisers cut English, digits and boards of symbols.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|.", re.DOTALL)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CACHED_CHARACTERS = 4_000
_YEAR = "january february march april may june july august september october november december"
MONTHS = tuple(_YEAR.split())  # in English, whatever the locale


def count_tokens(text: str) -> int:
    """An estimate that needs no tokeniser. Token budgets are held to it."""
    return _count_cached(text) if len(text) <= _CACHED_CHARACTERS else _count(text)


def _count(text: str) -> int:
    return len(_TOKEN.findall(text))


_count_cached = lru_cache(maxsize=2048)(_count)


def first_tokens(text: str, limit: int) -> str:
    """The longest start of the text that `count_tokens` puts within the limit."""
    for index, token in enumerate(_TOKEN.finditer(text)):
        if index >= limit:
            return text[: token.start()]
    return text


def clip(text: str, limit: int) -> str:
    """The head and tail of a text of more than `limit` characters, with the gap marked."""
    if len(text) <= limit:
        return text
    half = max(1, limit // 2)
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def well_formed(text: str) -> str:
    """The text with lone surrogates replaced, so that it can be encoded."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return _CONTROL.sub("\ufffd", well_formed(text).replace("\r\n", "\n"))


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b]+", "", name).casefold()


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
