"""Reading actions leniently, in linear time."""

import re

# Full-width forms, and dashes that stand for a minus. Unicode normalisation can take quadratic time.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(map(ord, "−–"), ord("-"))
_TOKEN = re.compile(r"-?\d+(?:\.\d+)?|[^\W\d_]+")
_MOST_DIGITS = 6

Token = int | str


def tokens(text: str) -> list[Token]:
    """Whole numbers and lower-case words, without the punctuation around them.

    A fraction or a number too long for any board stays text, so that it matches no action.
    """
    return [_token(found) for found in _TOKEN.findall(text.translate(_PLAIN).lower())]


def word(text: str) -> str:
    """The one word of an action, or "" if it holds anything else."""
    match tokens(text):
        case [str(only)]:
            return only
    return ""


def _token(text: str) -> Token:
    return int(text) if len(text) <= _MOST_DIGITS and text.removeprefix("-").isdecimal() else text
