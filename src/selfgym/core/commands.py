"""The settings that name a program to run."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_SHELL_SIGN = re.compile(r"[|&;]+$|\d?[<>]")
_ASSIGNMENT = re.compile(r"\w+=")


def _words(value: Any) -> Any:
    """A command that is written as one text is split as a shell would split it."""
    if not isinstance(value, str):
        return value
    words = shlex.split(value)
    for word in shlex.split(value, posix=False):  # This keeps the quotes, so a quoted sign is let through.
        if _SHELL_SIGN.match(word):
            raise ValueError(f'no shell runs it, so {word} has no effect. Write ["sh", "-c", "…"]')
    if words and _ASSIGNMENT.match(words[0]):
        raise ValueError(f"no shell runs it, so {words[0]} has no effect. Set the variable in env")
    return words


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _variables(value: dict[str, str]) -> dict[str, str]:
    for name in value:
        if not name.isidentifier() or name == "HOME":
            raise ValueError(f'"{name}" cannot be set. Remove it')
    return value


Command = Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Variables = Annotated[dict[str, str], AfterValidator(_variables)]
