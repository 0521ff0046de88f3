"""Reads one cell of a question file as text, as a question, as a reference answer or as an image."""

import base64
import math
import re
import unicodedata
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.files import read_bytes
from selfgym.core.text import well_formed
from selfgym.graders.match.normal import last_boxed
from selfgym.tasks.config import as_text

MAX_QUESTION_CHARACTERS = 1_000_000
MAX_REFERENCE_CHARACTERS = 5_000
MAX_IMAGE_BYTES = 20_000_000
_MAX_IMAGE_PATH_CHARACTERS = 1_000
_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_BETWEEN_PARTS = re.compile(r"(?:[\s$,]|\\[() ]|\\text\{|\}|\band\b|\b[a-z] ?=)*+")
_PROSE = re.compile(r"(?<![\\a-z])[a-z]{3,} [a-z]{2,}|\. [A-Z][a-z]")
_SHEET_ERROR = re.compile(r"#{3,}|#(?:REF!|VALUE!|NAME\?|DIV/0!|NUM!|N/A)")


class BadCell(Exception):
    """Says what is wrong with a cell and how to fix it. The code that catches it adds the file and row."""


def _is_empty(value: Any) -> bool:
    """NaN counts, since data frames write it for an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_text(value: Any) -> str:
    """The cell as trimmed text, which is the same however its line ends and accents were stored."""
    if _is_empty(value):
        return ""
    text = value.decode(errors="replace").strip() if isinstance(value, bytes) else as_text(value)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", well_formed(text))


def read_stem(value: Any) -> str:
    """The stem is the question without its options."""
    if isinstance(value, list | dict):
        raise BadCell("the question is not text. Map the column that holds its text")
    text = cell_text(value)
    if not text:
        raise BadCell("the question is empty. Fill it in, or remove the row")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise BadCell(f"the question has more than {MAX_QUESTION_CHARACTERS:,} characters. Shorten it")
    return text


def read_references(value: Any) -> list[str]:
    """Every answer that a cell accepts. A list has several."""
    if not isinstance(value, list) or len(value) < 2:
        return [read_reference(value)]
    texts = [item for item in value if cell_text(item)] or [None]
    if any(cell_text(item).startswith("[") for item in texts):
        raise BadCell("the answer is a list of lists. Write it as one text, or as a list of accepted texts")
    return list(dict.fromkeys(map(read_reference, texts)))


def read_reference(value: Any) -> str:
    """The reference answer. Of a worked solution, it is what follows #### or stands in \\boxed{}."""
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        raise BadCell("the answer holds several values. Give one reference answer, as text")
    text = cell_text(value)
    if _SHEET_ERROR.fullmatch(text):
        raise BadCell(f"the answer is a spreadsheet's error, {text:.20}. Fix the cell")
    after_marker = text.rpartition("####")[2].strip()
    if "####" in text and "\n" not in after_marker:
        text = after_marker
    elif text.count("\\boxed") == 1:
        text = (last_boxed(text) or _box_without_braces(text) or text).strip()
    elif "\\boxed" in text:
        text = _of_several_boxes(text)
    if not text:
        raise BadCell("the answer is empty. Fill it in, or remove the row")
    if len(text) > MAX_REFERENCE_CHARACTERS:
        raise BadCell(
            f"the answer has more than {MAX_REFERENCE_CHARACTERS:,} characters. Give the final one alone"
        )
    return text


def _box_without_braces(text: str) -> str | None:
    found = re.search(r"\\boxed (\w+)", text)
    return found[1] if found else None


def _of_several_boxes(solution: str) -> str:
    """Boxes in the solution's last sentence are parts of one answer. Earlier ones are steps, or repeat it."""
    if len(solution) > MAX_QUESTION_CHARACTERS or not _PROSE.search(solution):
        return solution  # It is an answer already, and no solution.
    *earlier, last = solution.split("\\boxed")[1:]
    boxes = [last_boxed(f"\\boxed{last}")]
    for piece in reversed(earlier):
        inside = last_boxed(f"\\boxed{piece}")
        if inside is None or not _BETWEEN_PARTS.fullmatch(piece[len(inside) + 2 :]):
            break
        boxes.insert(0, inside)
    return ", ".join(dict.fromkeys(box.strip() for box in boxes if box)) or solution


def refuse_nan(value: Any) -> None:
    """Refuses the text NaN, which is what an empty cell often becomes when a program saves it."""
    if isinstance(value, list):
        value = value[0]
    if isinstance(value, str) and value.strip() in ("NaN", "nan"):
        raise BadCell(
            "the answer is NaN, which data tools write for an empty cell. Fill it in, or remove the row. "
            "If NaN really is the answer, write \\boxed{NaN}"
        )


def has_image(value: Any) -> bool:
    if isinstance(value, dict):  # Hugging Face stores an image as {"bytes": …, "path": …}.
        return any(value.values())
    return bool(value) and not _is_empty(value) and value != " "


def read_image(value: Any, folder: Path) -> str:
    """The image as a data URI. The cell holds a data URI, the image's bytes, or its path from `folder`."""
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if not isinstance(value, bytes):
        text = cell_text(value)
        if re.match(r"data:image/[\w.+-]+;base64,", text):
            if len(text) * 3 // 4 > MAX_IMAGE_BYTES:  # Base64 takes four characters for three bytes.
                raise _too_large()
            return text
        is_url = re.match(r"\w{2,}:", text)  # A single letter before the colon is a Windows drive.
        if is_url or len(text) > _MAX_IMAGE_PATH_CHARACTERS:
            raise BadCell("the image is neither a base64 data URI nor a file's path. Give one of those")
        try:
            value = read_bytes(folder / text.replace("\\", "/"), MAX_IMAGE_BYTES)
        except InputError as error:
            raise BadCell(str(error).rstrip(".")) from None
    image_type = next((name for start, name in _IMAGE_TYPES.items() if value.startswith(start)), None)
    if image_type is None:
        raise BadCell("the image is not a PNG, JPEG, GIF or WebP picture. Convert it")
    if len(value) > MAX_IMAGE_BYTES:
        raise _too_large()
    return f"data:image/{image_type};base64,{base64.b64encode(value).decode()}"


def _too_large() -> BadCell:
    return BadCell(f"the image is larger than {MAX_IMAGE_BYTES:,} bytes. Make it smaller")
