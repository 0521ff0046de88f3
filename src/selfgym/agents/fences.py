"""Finding the fenced blocks of shell commands in a reply."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

FENCE = re.compile(r"(?P<ticks>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)")
_SHELLS = {"bash", "sh", "shell", "zsh"}
_MAYBE_SHELLS = {"", "console"}  # or else output that is shown
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?['"\\]?([A-Za-z_]\w{0,40})""")


class Block(NamedTuple):
    labelled: bool  # as a shell's
    start: int  # the lines of its fences
    end: int


def shell_blocks(lines: Sequence[str]) -> Iterator[Block]:
    """Those that are closed. A block inside one, as in a here-document, is part of it."""
    opened: list[tuple[int, str, str]] = []
    last_seen = {line.strip(): number for number, line in enumerate(lines)}
    delimiter = ""
    for number, line in enumerate(map(str.strip, lines)):
        if delimiter:
            delimiter *= line != delimiter
        elif not (fence := FENCE.fullmatch(line)):
            here = _HERE_DOCUMENT.search(line) if opened else None
            delimiter = here[1] if here and last_seen.get(here[1], 0) > number else ""
        elif opened and len(fence["ticks"]) < len(opened[-1][1]):
            continue
        elif not opened or fence["language"]:
            opened.append((number, fence["ticks"], fence["language"].lower()))
        else:
            start, _, language = opened.pop()
            if not opened and language in _SHELLS | _MAYBE_SHELLS:
                yield Block(language in _SHELLS, start, number)
