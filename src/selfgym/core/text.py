"""Counts, shortens and cleans text that came from a model or a user."""

import re
import unicodedata
from dataclasses import is_dataclass
from functools import lru_cache

import msgspec

# This splits English, digits and boards of symbols much as byte-pair tokenisers do.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|.", re.DOTALL)
# Control characters other than tab and newline, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# These are a terminal's commands: those for colours and the cursor, those for titles and links, and the rest.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_ERASE_LINE = re.compile(r"(?:\r|\x1b\[[01]?G)\x1b\[0?[KJ]|\x1b\[2K")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CACHED_CHARACTERS = 4_000
# The calendar module would give these in the user's language.
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = tuple(_MONTH_NAMES.split())


def count_tokens(text: str) -> int:
    """Estimates the tokens in a text without a tokeniser. Limits on prompts and snapshots use this count."""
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
    """Shortens a text of more than `limit` characters to its start and end, and marks the gap."""
    if len(text) <= limit:
        return text
    half = max(1, limit // 2)
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def well_formed(text: str) -> str:
    """The text with lone surrogates replaced, so that it can be encoded."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """The text with every character replaced that a terminal would take for a command."""
    return _CONTROL.sub("\ufffd", well_formed(text).replace("\r\n", "\n"))


def as_displayed(output: str) -> str:
    """A program's output without colour codes and the like, and without what it erased, such as a spinner."""
    if "\x1b" not in output:
        return output
    lines = (_ERASE_LINE.split(line)[-1] for line in output.split("\n"))
    return "\n".join(_ESCAPE.sub("", line).lstrip("\r") for line in lines)


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The form in which column names are compared: without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b]+", "", unicodedata.normalize("NFC", name)).casefold()


def spelling_key(name: str) -> str:
    """The same for names that differ only as slips of typing do, such as "Frozen" and "frozen."."""
    # NFKC turns full-width letters and non-breaking spaces into ordinary ones.
    return " ".join(unicodedata.normalize("NFKC", name).lower().removesuffix(".").split())


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as "1 task" or "1,200 tasks"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def encode_json(value: object) -> bytes:
    """JSON in which a lone surrogate, which UTF-8 cannot hold, is replaced."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(well_formed_data(value))


def well_formed_data(value: object) -> object:
    if isinstance(value, msgspec.Struct) or is_dataclass(value):
        value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        return {well_formed_data(key): well_formed_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed_data(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
