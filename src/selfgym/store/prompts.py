"""Storing every request without storing the same text twice.

A request is a chain of links. Each link is named by a hash of its own text and of the link before it, so the
hash of the last link names the whole request, and requests that begin alike share their first links.

A short message is one link. A long one is cut into pieces at places that depend only on the nearby lines.
A history that has grown at its end, or lost its beginning, therefore reuses nearly all its earlier pieces.
"""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Any

import msgspec
from msgspec import Struct

from selfgym.core.errors import InputError
from selfgym.core.messages import Image, Message, Part, Prompt, Request, Role, Text, Tool, characters_in
from selfgym.core.text import encode_json, well_formed
from selfgym.store.database import Database

# A link either starts a message and has its role, or has one of these kinds.
_TOOLS = "offered tools"  # It comes first, and holds their JSON.
_MORE = "more"  # It holds the next piece of the text before it.
# Most messages are images and then a text. The link with the role holds that text, and the images follow.
_IMAGE = "image"
# In any other message the link with the role is empty, and each part follows as its text or its JSON.
_TEXT, _JSON = "text", "json"
_WITHIN_MESSAGE = (_MORE, _IMAGE, _TEXT, _JSON)

# A longer text goes to the table `long_texts`, where it is compressed and kept only once.
_LONGEST_INLINE = 160
_SHORTEST_PIECE = 400
_LONGEST_PIECE = 2_000
_LINE = re.compile(r"[^\n]{1,500}\n?|\n")
_decode_part: Callable[[str], Part] = msgspec.json.Decoder(Part).decode


class _Link(Struct, eq=False):
    hash: bytes
    before: "_Link | None"
    kind: str
    text: str


# By a link's hash: the piece of the same text that last followed it, and the checksum at that one's end.
_NEXT_PIECES: dict[bytes, tuple[_Link, int]] = {}
_MOST_NEXT_PIECES = 20_000


class HashedPrompt(Struct, frozen=True):
    """A request's tools and messages, ready to be stored or to be compared with a stored request."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...]
    links: list[_Link | None]  # The link of the tools, and then the last one of each message.
    tool_characters: int
    characters: int

    @property
    def hash(self) -> bytes:
        return link.hash if (link := self.links[-1]) else b""


def hash_prompt(request: Request, earlier: HashedPrompt | None = None) -> HashedPrompt:
    """The first messages that it shares with an `earlier` request, often nearly all, are not hashed again."""
    messages, tools = request.messages, request.tools
    if earlier is None or tools != earlier.tools:
        offered = _json(tools) if tools else ""
        earlier = HashedPrompt((), tools, [_link_tools(offered) if tools else None], len(offered), 0)
    shared = len(earlier.messages)
    if messages[:shared] != earlier.messages:
        shared = sum(takewhile(bool, map(eq, messages, earlier.messages)))
    links = earlier.links[: shared + 1]
    for index, message in enumerate(messages[shared:], shared):
        is_opening = index == 0 and message.role == "system"
        links.append((_link_system_message if is_opening else _link_message)(links[-1], message))
    offered_size = earlier.tool_characters
    return HashedPrompt(messages, tools, links, offered_size, offered_size + characters_in(messages))


@lru_cache(maxsize=16)
def _link_tools(offered: str) -> _Link:
    return _link(None, _TOOLS, offered)


@lru_cache(maxsize=64)
def _link_system_message(before: _Link | None, message: Message) -> _Link:
    """This is cached because every episode of a snapshot starts with the same, often long, message."""
    return _link_message(before, message)


def _link_message(before: _Link | None, message: Message) -> _Link:
    *leading, last = message.parts or (None,)
    if not leading and type(last) is Text and not last.phase:
        return _link_pieces(before, message.role, last.text)
    is_plain = not last.phase if isinstance(last, Text) else isinstance(last, Image | None)
    if is_plain and all(isinstance(part, Image) for part in leading):
        link = _link_pieces(before, message.role, message.content)
        for part in message.parts:
            if isinstance(part, Image):
                link = _link(link, _IMAGE, well_formed(part.url))
        return link
    link = _link(before, message.role, "")
    for part in message.parts:
        if isinstance(part, Text) and not part.phase:
            link = _link_pieces(link, _TEXT, part.text)
        else:
            link = _link(link, _JSON, _json(part))
    return link


def _link_pieces(before: _Link | None, kind: str, text: str) -> _Link:
    """A text that begins like an earlier one, as a history does, is hashed only from where it differs."""
    if len(text) <= _SHORTEST_PIECE:
        return _link(before, kind, well_formed(text))
    start = checksum = 0
    link = before
    while True:
        end, checksum = _end_of_piece(text, start, checksum)
        piece = _link(link, _MORE if start else kind, well_formed(text[start:end]))
        if end == len(text):
            return piece
        if start and link:
            if len(_NEXT_PIECES) >= _MOST_NEXT_PIECES:
                _NEXT_PIECES.clear()
            _NEXT_PIECES[link.hash] = (piece, checksum)
        link, start = piece, end
        while (known := _NEXT_PIECES.get(link.hash)) and text.startswith(known[0].text, start):
            end = start + len(known[0].text)
            # The end of the text is no cut, and a line break would have belonged to the line before it.
            if end == len(text) or (text[end] == "\n" and text[end - 1] != "\n"):
                break
            (link, checksum), start = known, end


def _link(before: _Link | None, kind: str, text: str) -> _Link:
    return _Link(_link_hash(before.hash if before else None, kind, text), before, kind, text)


def _link_hash(before: bytes | None, kind: str, text: str) -> bytes:
    return _hash((before or bytes(16)) + f"{kind}:{text}".encode())


def _json(value: object) -> str:
    return encode_json(value).decode()


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _end_of_piece(text: str, start: int, previous: int) -> tuple[int, int]:
    """Cuts after about one line in eight, chosen by a checksum of that line and the `previous` one.

    Returns the place of the cut, and the checksum of the line before it.
    """
    for line in _LINE.finditer(text, start):
        checksum = zlib.crc32(well_formed(line[0]).encode())
        length = line.end() - start
        if length >= _LONGEST_PIECE or (length >= _SHORTEST_PIECE and (checksum ^ (previous >> 8)) % 8 == 0):
            return line.end(), checksum
        previous = checksum
    return len(text), previous


_READ_LINKS = f"""
    WITH RECURSIVE links(depth, hash, before, role, text, long_text) AS (
        SELECT 0, hash, before, role, text, long_text FROM prompt_parts WHERE hash = ?1
        UNION ALL
        SELECT depth + 1, p.hash, p.before, p.role, p.text, p.long_text
        FROM links JOIN prompt_parts p ON p.hash = links.before
        WHERE ?2 OR links.role IN {_WITHIN_MESSAGE}
    )
    SELECT links.hash, before, role, text, data FROM links LEFT JOIN long_texts ON long_texts.id = long_text
    ORDER BY depth DESC"""


class Prompts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, prompt: HashedPrompt) -> None:
        """Call this inside a transaction, since it relies on a stored link having all its earlier ones."""
        link = prompt.links[-1]
        while link is not None and self._save_link(link):
            link = link.before

    def _save_link(self, link: _Link) -> bool:
        """Returns False if the link was stored already."""
        is_long = len(link.text) > _LONGEST_INLINE
        row = (
            link.hash,
            link.before.hash if link.before else None,
            link.kind,
            None if is_long else link.text,
            self._save_long_text(link.text) if is_long else None,
        )
        cursor = self._database.execute("INSERT OR IGNORE INTO prompt_parts VALUES (?, ?, ?, ?, ?)", row)
        return cursor.rowcount > 0

    def _save_long_text(self, text: str) -> int:
        data = text.encode()
        text_hash = _hash(data)
        if row := self._database.one("SELECT id FROM long_texts WHERE hash = ?", (text_hash,)):
            return int(row[0])
        sql = "INSERT INTO long_texts (hash, data) VALUES (?, ?)"
        return self._database.insert(sql, (text_hash, zlib.compress(data, 1)))

    def load(self, prompt_hash: bytes) -> Prompt:
        before, prompt = self._read(prompt_hash, whole=True) if prompt_hash else (None, Prompt(()))
        if before is not None:
            raise self._damaged()
        return prompt

    def last_of(self, prompt_hash: bytes) -> tuple[bytes | None, Prompt]:
        """The hash of all that precedes a request's end, and that end: its last message, or else its tools.

        An episode's requests begin alike, so reading them all this way reads each message only once.
        """
        return self._read(prompt_hash, whole=False)

    def _read(self, prompt_hash: bytes, whole: bool) -> tuple[bytes | None, Prompt]:
        """It proves that each link is the one that its hash names."""
        rows = list(self._database.rows(_READ_LINKS, (prompt_hash, whole)))
        joined: list[tuple[Any, list[str]]] = []
        try:
            for own, before, kind, inline, packed in rows:
                text = zlib.decompress(packed).decode() if inline is None else inline
                if _link_hash(before, kind, text) != own:
                    raise self._damaged()
                if kind != _MORE:
                    joined.append((kind, []))
                joined[-1][1].append(text)
            return rows[0][1], _prompt_of((kind, "".join(pieces)) for kind, pieces in joined)
        except (zlib.error, TypeError, IndexError, UnicodeDecodeError):
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"{self._database.folder}: a prompt is damaged. Restore the folder from a copy.")


def _prompt_of(links: Iterable[tuple[Any, str]]) -> Prompt:
    tools: tuple[Tool, ...] = ()
    messages: list[tuple[Role, list[Part], list[str]]] = []
    for kind, text in links:
        if kind == _TOOLS:
            tools = msgspec.json.decode(text, type=tuple[Tool, ...])
        elif kind == _IMAGE:
            messages[-1][2].append(text)
        elif kind in (_TEXT, _JSON):
            messages[-1][1].append(Text(text) if kind == _TEXT else _decode_part(text))
        else:
            messages.append((kind, [Text(text)] if text else [], []))
    return Prompt(tuple(Message(*each) for each in messages), tools=tools)
