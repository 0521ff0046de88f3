"""Reads TOML, JSON and YAML. The parsers' own messages say what is wrong, after the file's name."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from selfgym.core.decoding import read_text
from selfgym.core.errors import InputError

MAX_JSON_BYTES = 200_000_000
MAX_TOML_BYTES = 1_000_000
MAX_YAML_BYTES = 10_000_000

# tomllib needs quadratic time and memory for a dotted key, and a task.toml may come from anyone.
MAX_KEY_PARTS = 100
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^[ \t]*+\[{{0,2}}|[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_PARTS}}}", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, MAX_TOML_BYTES), str(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise InputError(f"{name}: a key has more than {MAX_KEY_PARTS} parts. Shorten it.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        refuse_code_fence(text, name)
        raise InputError(
            f"{name} is not valid TOML: {error!s:.300}. Write each setting as key = value, with ordinary "
            "spaces, text in straight quotes and paths with forward slashes."
        ) from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_JSON_BYTES), str(path))


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """The value of JSON text that starts on `first_line` of the file `name`."""
    try:
        return json.loads(text, strict=False, object_pairs_hook=_object_without_conflicts)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise InputError(f"{name} is empty. Save or export it again.") from None
        refuse_code_fence(text, name)
        place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(
            f"{place}: this is not valid JSON ({error.msg}). Check the quotes, commas and brackets there. "
            "JSON allows no comments, and no comma after the last item."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} cannot be read as JSON: {error!s:.300}.") from None


def parse_yaml(text: str, name: str) -> Any:
    from selfgym.core.yaml_loader import YAMLError, load_yaml  # Most commands need no YAML.

    try:
        return load_yaml(text)
    except (YAMLError, ValueError, LookupError, RecursionError) as error:
        refuse_code_fence(text, name)
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}, column {mark.column + 1}" if mark else name
        raise InputError(
            f"{place}: this is not valid YAML ({getattr(error, 'problem', error)!s:.200}). Indent with "
            'spaces, and put text that holds ": " or " #" in quotes.'
        ) from None


def refuse_code_fence(text: str, name: str) -> None:
    """Names a usual reason why text that was copied from a chat or a manual cannot be parsed."""
    if text.lstrip().startswith("```"):
        raise InputError(
            f"{name} is inside a Markdown code fence. Remove the lines that start with ```."
        ) from None


def _object_without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a key with two different values, of which the json module would silently keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        # NaN is not equal to itself, but the parser gives the same object for every NaN.
        if key in result and result[key] is not value and result[key] != value:
            raise ValueError(f"an object has the key {key!r:.80} twice. Remove one")
        result.setdefault(key, value)
    return result
