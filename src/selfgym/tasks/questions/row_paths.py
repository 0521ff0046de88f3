"""Reaching into a row by a dotted path, and filling a prompt's template from it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.text import column_key
from selfgym.tasks.questions.cells import BadCell, cell_text

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}\n]{1,200})\}")
_MOST_KEYS_SHOWN = 20


def parsed(value: Any) -> Any:
    """A CSV holds an object or a list as JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def value_at(value: Any, path: str) -> Any:
    """None if there is nothing there. A number picks one item of a list, and a name goes into every item."""
    value = parsed(value)
    step, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        if path in value:
            return value[path]
        key = (
            step
            if step in value
            else next((key for key in value if column_key(str(key)) == column_key(step)), None)
        )
        found = value.get(key)
    elif not isinstance(value, list):
        return None
    elif step.isdecimal():
        found = value[int(step)] if int(step) < len(value) else None
    else:
        return [item for each in value if (item := value_at(each, path)) is not None] or None
    return value_at(found, rest) if rest else found


def listed_keys(value: Mapping[Any, Any], prefix: str = "") -> str:
    return ", ".join(f'"{prefix}{key!s:.40}"' for key in list(value)[:_MOST_KEYS_SHOWN]) or "none"


def first_object(value: Any) -> Mapping[Any, Any] | None:
    """The value if it is an object, or its first item if it is a list of them."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, Mapping) else None


class Template:
    """Text with paths in braces. A doubled brace stands for itself."""

    def __init__(self, text: str, place: str) -> None:
        self._text = text
        self.paths = list(
            dict.fromkeys(found[1].strip() for found in _PLACEHOLDER.finditer(text) if found[1])
        )
        if not self.paths:
            raise InputError(
                f'{place}: its prompt names no column. Write one in braces, as in "{{question}}".'
            )

    def fill(self, row: Mapping[str, Any]) -> str:
        return _PLACEHOLDER.sub(
            lambda found: _text_at(row, found[1].strip()) if found[1] else found[0][0], self._text
        )


def _text_at(row: Mapping[str, Any], path: str) -> str:
    value = value_at(row, path)
    if (inner := first_object(value)) is not None:
        raise BadCell(
            f"{{{path}}} is an object. In the prompt, name one of: {listed_keys(inner, f'{path}.')}"
        )
    return "\n".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)
