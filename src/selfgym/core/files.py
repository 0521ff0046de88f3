"""Finding and reading users' files, and writing files whole."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from selfgym.core.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
MAX_PATH_CHARACTERS = 4_000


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


def read_tail(path: Path, size: int) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace")
