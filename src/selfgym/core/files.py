"""Reading text, TOML and JSON files as people really save them, and writing files whole."""

import codecs
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from selfgym.core.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
MAX_JSON_BYTES = 200_000_000
MAX_TOML_BYTES = 1_000_000
MAX_PATH_CHARACTERS = 4_000
MAX_KEY_PARTS = 100  # tomllib takes quadratic time and memory over a dotted key

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_WIDE_BY_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"]
_CODE_PAGES += ["cp932", "gb18030", "cp949", "cp950", "mac_roman"]
_SAMPLE_BYTES = 100_000
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^[ \t]*+\[{{0,2}}|[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_PARTS}}}", re.MULTILINE)


def find_path(folder: Path, written: str) -> Path:
    """A path from a file in `folder`, which may use "~", backslashes, or accents composed another way."""
    if "\0" in written or len(written) > MAX_PATH_CHARACTERS:
        raise InputError(f"{written[:80]!a} is no path. Check it.")
    written = os.path.expanduser(written)
    slashed = written.replace("\\", "/")
    spellings = [written, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    return folder / next((text for text in spellings if os.path.exists(folder / text)), written)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.stat().st_size <= limit:
            with path.open("rb") as file:
                # A pipe or a device has no size to check beforehand.
                data = file.read() if path.is_file() else file.read(limit + 1)
            if len(data) <= limit:
                return data
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    raise InputError(f"{path} is larger than the limit of {limit:,} bytes. Use a smaller file.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place only once it is whole."""
    in_place = path.exists() and not path.is_file()  # such as /dev/stdout
    draft = path if in_place else path.with_name(f".{path.name[:100]}.{os.getpid()}")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        file = draft.open("wb")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    try:
        with file:
            yield file
        if not in_place:
            draft.replace(path)
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, name: str) -> str:
    """The text in any usual encoding, with no byte-order mark and with "\\n" for every line end."""
    text = _decode(data, name)
    if "\0" in text:
        raise _not_text(name)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files joined end to end keep their marks, and DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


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


def _decode(data: bytes, name: str) -> str:
    zeros = "".join("x" if byte else "0" for byte in data[:4])
    stated = next((codec for mark, codec in _MARKS if data.startswith(mark)), _WIDE_BY_ZEROS.get(zeros))
    try:
        return data.decode(stated or "utf-8")
    except UnicodeDecodeError as error:
        if not stated and b"\0" in data:
            raise _not_text(name) from None
        line = data[: error.start].decode(stated or "utf-8", errors="replace").count("\n") + 1
    if not stated and (guessed := _decode_code_page(data)) is not None:
        return guessed
    raise InputError(f"{name}, line {line}: the text is damaged or mixes encodings. Save it again as UTF-8.")


def _decode_code_page(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    lines = [line for line in data.splitlines() if not line.isascii()]
    if any(_is_utf8_text(line) for line in lines):
        return None
    sample = b"\n".join(lines)
    if len(sample) > _SAMPLE_BYTES and (end := sample.find(b"\n", _SAMPLE_BYTES)) > 0:
        sample = sample[:end]
    matches = from_bytes(sample, cp_isolation=_CODE_PAGES, threshold=0.5, preemptive_behaviour=False)
    best = matches.best()
    # A few accents fit many code pages equally, and the Western one is by far the likeliest.
    western = next((match for match in matches if "cp1252" in match.could_be_from_charset), None)
    if best and western and western.chaos <= best.chaos + 0.02 and _reads_as_western(str(western)):
        best = western
    try:
        return data.decode(best.encoding if best else "cp1252")
    except UnicodeDecodeError:
        return None


def _is_utf8_text(line: bytes) -> bool:
    """Whether the line holds UTF-8 that a code page's bytes would hardly form by chance."""
    try:
        return re.search("[\xa0-\xff\u2000-\u2bff]", line.decode()) is not None and len(line) > 20
    except UnicodeDecodeError:
        return False


def _reads_as_western(text: str) -> bool:
    """Other alphabets come out of code page 1252 as runs of accents, or as symbols inside words."""
    return not re.search(r"[À-ÿ]{4}|[a-z][³¹¿¾][a-z]", text)


def _not_text(name: str) -> InputError:
    return InputError(f"{name} is not a text file. Save it as plain text, in UTF-8.")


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
