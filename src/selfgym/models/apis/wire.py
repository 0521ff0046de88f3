"""Reading JSON and server-sent events that cannot be trusted to have any particular shape."""

import json
from typing import Any

import msgspec

from selfgym.core.text import encode_json

_MOST_TOKENS = 1_000_000_000
_GAP = b"\0"  # No JSON holds this byte.
GAP = msgspec.Raw(_GAP)
Body = tuple[bytes, ...]  # The pieces of a request's JSON.
_decode = msgspec.json.Decoder().decode


def parse(data: bytes | bytearray) -> Any:
    """The JSON value, or None. Its strings may hold lone surrogates until they are `mended`."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        try:
            return json.loads(data.decode("utf-8-sig", errors="replace"), strict=False)
        except (ValueError, RecursionError):
            return None


def encode_around(body: object, system: bytes) -> Body:
    """A request's JSON, with that of its `system` prompt in place of GAP. That is long, and not copied."""
    head, gap, tail = encode_json(body).partition(_GAP)
    return (head, system, tail) if gap else (head,)


def mended(text: str) -> str:
    """Joins surrogates that a stream split, and replaces those that are alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def overlaid(base: object, changes: object) -> Any:
    """Tables merge key by key, at any depth. A table of another `type` takes other keys, so it replaces."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if "type" in changes and base.get("type", changes["type"]) != changes["type"]:
        return changes
    return base | {key: overlaid(base.get(key), value) for key, value in changes.items()}


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_text(value: object) -> str:
    """A string as it is, None as nothing, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else encode_json(value).decode()


def count(value: object) -> int | None:
    if (type(value) is int or type(value) is float) and 0 <= value <= _MOST_TOKENS:
        return int(value)
    return None


class Splitter:
    """Cuts a body into its JSON documents: the data of each event, or else the whole of it.

    The first bytes tell which it is, since servers mislabel the type and ignore requests to stream.
    """

    def __init__(self) -> None:
        self.is_stream: bool | None = None
        self.pending = bytearray()

    def feed(self, piece: bytes) -> list[bytes]:
        if self.is_stream is None:
            piece = bytes(self.pending + piece).removeprefix(b"\xef\xbb\xbf").lstrip()
            self.pending.clear()
            if len(piece) >= len(b"event:"):
                self.is_stream = piece.startswith((b"data:", b"event:", b":", b"id:", b"retry:"))
        if not self.is_stream or b"\n" not in piece:
            self.pending += piece
            return []
        *lines, rest = (bytes(self.pending) + piece).split(b"\n")
        self.pending = bytearray(rest)
        # An event's data could span lines, but no server of these APIs does that, and some omit the gaps.
        return [data for line in lines if line and (data := _data(line))]

    def finish(self) -> list[bytes]:
        rest = bytes(self.pending)
        last = _data(rest) if self.is_stream else rest.strip()
        return [last] if last else []


def _data(line: bytes) -> bytes:
    if line.startswith(b"data:"):
        return line[5:].strip()
    if line.startswith(b"error:"):  # older llama.cpp
        return b'{"error":' + line[6:] + b"}"
    return line.strip() if line.startswith(b"{") else b""
