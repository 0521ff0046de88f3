"""Reading TOML and JSON, with errors that name the line and the fix."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from selfgym.core.decoding import read_text
from selfgym.core.errors import InputError

MAX_JSON_BYTES = 200_000_000
MAX_TOML_BYTES = 1_000_000
MAX_KEY_PARTS = 100  # tomllib takes quadratic time and memory over a dotted key
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^[ \t]*+\[{{0,2}}|[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_PARTS}}}", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, MAX_TOML_BYTES), str(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise InputError(f"{name}: a key has more than {MAX_KEY_PARTS} parts. Shorten it.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, where = str(error).rpartition(" (at ")
        lines = text.rstrip("\n").split("\n")
        number = min(int(found[0]), len(lines)) if (found := re.search(r"\d+", where)) else len(lines)
        line = lines[number - 1].strip(" \t")[:200]
        raise InputError(
            f"{name}, line {number}: this is not valid TOML ({problem:.200}). {_toml_fix(problem, line)}"
            f"\n    {line}"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}: a value is too long or nested too deeply. Simplify it.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_JSON_BYTES), str(path))


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """The value of JSON text that starts on `first_line` of the file `name`."""
    try:
        return json.loads(text, strict=False, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1}, column {error.colno}: "
            f"this is not valid JSON ({problem}). {_json_fix(error)}"
        ) from None
    except KeyError as error:
        raise InputError(f"{name}: an object has the key {error!s:.80} twice. Remove one.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}: a value is too long or nested too deeply. Simplify it.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise KeyError(key)
    return found


def _typing_fix(text: str) -> str:
    if re.search("[“”‘’„]", text):
        return 'Replace the curly quotes with straight ones (").'
    if re.search("[\xa0\u200b\u202f\u3000]", text):
        return "Replace the invisible or non-breaking space with an ordinary one."
    return ""


def _toml_fix(problem: str, line: str) -> str:
    if "\\" in line and re.search("Unescaped|hex value|scalar", problem):
        return "Write a Windows path with forward slashes, or put it in single quotes."
    if re.search("overwrite|twice", problem):
        return "Give each key and each [table] only once."
    if fix := _typing_fix(line):
        return fix
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "Write true and false in lower case."
    if re.search(r"=\s*\d+,\d", line):
        return "Write numbers with a decimal point and no thousands separator."
    if problem == "Invalid value":
        return 'Put text in quotes, as in key = "text".'
    return "Write each setting as key = value, and close every quote and bracket."


def _json_fix(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos :].lstrip()[:2]
    if "escape" in error.msg:
        return "Double each backslash, or write paths with forward slashes."
    if fix := _typing_fix(error.doc[error.pos : error.pos + 1]):
        return fix
    if "trailing comma" in error.msg or (before == "," and after[:1] in ("]", "}")):
        return "Remove the comma after the last item."
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment."
    if after.startswith("'"):
        return 'Use double quotes (").'
    if not after or "Unterminated" in error.msg:
        return "It ends too early: check that it was saved whole."
    return "Check the quotes, commas and brackets there."
