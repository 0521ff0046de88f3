"""One cell of a question file as text, as a reference answer or as an image."""

import base64
import re
import unicodedata
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.files import read_bytes
from selfgym.core.text import well_formed
from selfgym.tasks.config import as_text
from selfgym.tasks.questions.normal import last_boxed

MAX_QUESTION_CHARACTERS = 1_000_000
MAX_REFERENCE_CHARACTERS = 5_000
MAX_IMAGE_BYTES = 20_000_000
_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_SHEET_ERROR = re.compile(r"#{3,}|#(?:REF!|VALUE!|NAME\?|DIV/0!|NUM!|N/A)")


class BadCell(Exception):
    """The problem and its fix. Whoever catches it knows the place."""


def cell_text(value: Any) -> str:
    if value is None or value != value:  # NaN is how data frames write an empty cell
        return ""
    text = value.decode(errors="replace").strip() if isinstance(value, bytes) else as_text(value)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", well_formed(text))


def read_stem(value: Any) -> str:
    if isinstance(value, list | dict):
        raise BadCell("the question is not text. Map the column that holds its text")
    if not (text := cell_text(value)):
        raise BadCell("the question is empty. Fill it in, or remove the row")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise BadCell(f"the question has more than {MAX_QUESTION_CHARACTERS:,} characters. Shorten it")
    return text


def read_reference(value: Any) -> str:
    """The final answer alone, where the cell holds a worked solution that marks it."""
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        raise BadCell("the answer holds several values. Give one reference answer, as text")
    text = cell_text(value)
    if _SHEET_ERROR.fullmatch(text):
        raise BadCell(f"the answer is a spreadsheet's error, {text:.20}. Mend the cell")
    if "####" in text and "\n" not in (final := text.rpartition("####")[2].strip()):
        text = final
    elif text.count("\\boxed") == 1:
        text = (last_boxed(text) or text).strip()
    if not text:
        raise BadCell("the answer is empty. Fill it in, or remove the row")
    if len(text) > MAX_REFERENCE_CHARACTERS:
        raise BadCell(
            f"the answer has more than {MAX_REFERENCE_CHARACTERS:,} characters. Give the final one alone"
        )
    return text


def has_image(value: Any) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value) and value == value and value != " "


def read_image(value: Any, folder: Path) -> str:
    """A data URI, from one, from a picture's bytes, or from the path of a picture beside the file."""
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if not isinstance(value, bytes):
        text = cell_text(value)
        if re.match(r"data:image/[\w.+-]+;base64,", text):
            if len(text) * 3 // 4 > MAX_IMAGE_BYTES:
                raise _too_large()
            return text
        if len(text) > 1_000 or re.match(r"\w{2,}:", text):
            raise BadCell("the image is neither a base64 data URI nor a file's path. Give one of those")
        try:
            value = read_bytes(folder / text.replace("\\", "/"), MAX_IMAGE_BYTES)
        except InputError as error:
            raise BadCell(str(error).rstrip(".")) from None
    kind = next((kind for mark, kind in _IMAGE_TYPES.items() if value.startswith(mark)), None)
    if kind is None:
        raise BadCell("the image is not a PNG, JPEG, GIF or WebP picture. Convert it")
    if len(value) > MAX_IMAGE_BYTES:
        raise _too_large()
    return f"data:image/{kind};base64,{base64.b64encode(value).decode()}"


def _too_large() -> BadCell:
    return BadCell(f"the image is larger than {MAX_IMAGE_BYTES:,} bytes. Make it smaller")
