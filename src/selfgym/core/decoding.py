"""Turns the bytes of a user's file into text, whatever its encoding and line ends."""

import logging
from contextlib import suppress
from pathlib import Path

from selfgym.core.errors import InputError
from selfgym.core.files import MAX_FILE_BYTES, read_bytes

# Unicode, the Windows code pages, and Mac Roman, in which Excel on a Mac saves CSV. The Baltic code page is
# left out because chardet takes Western files with few accents for it.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs", "mac-roman"),
)

_log = logging.getLogger("selfgym")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, name: str) -> str:
    """The text of the file `name`, with no byte-order mark and with "\\n" for every line end."""
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise InputError(f"{name} is damaged or is not a text file. Save it again as UTF-8 text.") from None
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Save it as plain text, in UTF-8.")
    if not encoding.lower().startswith("utf") and not data.isascii():
        _log.warning("%s was read as %s, which is a guess. To be sure, save it as UTF-8.", name, encoding)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _encoding_of(data: bytes) -> str:
    if b"\0" not in data:  # With zeros it may be UTF-16, although it is also valid UTF-8.
        with suppress(UnicodeDecodeError):
            data.decode()
            return "utf-8"
    import chardet

    detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    return detected["encoding"] or "utf-8"  # chardet names none for text with many control characters.
