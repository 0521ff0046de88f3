"""The JSON or YAML of an eval file, in a form that all later code can take."""

from typing import Any

from selfgym.core.documents import parse_json, parse_yaml
from selfgym.core.errors import InputError
from selfgym.core.text import well_formed_data

_DEEPEST = 100


def parse_document(text: str, name: str, is_json: bool, first_line: int = 1) -> Any:
    """Its text can be encoded, and it is shallow enough for any recursion. The YAML parser sees to both."""
    if not is_json:
        return parse_yaml(text, name)
    level = [document := parse_json(text, name, first_line)]
    for _ in range(_DEEPEST):
        holders = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, list | dict)
        )
        if not (level := [inner for holder in holders for inner in holder]):
            return well_formed_data(document) if "\\ud" in text.lower() else document
    raise InputError(f"{name} has more than {_DEEPEST} levels of lists and objects. Flatten it.")
