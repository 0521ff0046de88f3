"""From bytes to text, in whichever encoding and with whichever line ends a file was saved."""

import codecs
import re
from pathlib import Path

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES, read_bytes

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
