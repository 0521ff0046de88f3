"""Finding the fenced blocks of shell commands in a reply."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

FENCE = re.compile(r"(?P<ticks>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)")
_SHELL_LABELS = {"bash", "sh", "shell", "zsh"}
_UNCLEAR_LABELS = {"", "console"}  # Such a block may hold commands, or only show output.
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?['"\\]?([A-Za-z_]\w{0,40})""")


class ShellBlock(NamedTuple):
    is_labelled: bool  # Whether its opening fence names a shell.
    start: int  # This is the index of the line with its opening fence.
    end: int  # This is the index of the line with its closing fence.


class _OpenFence(NamedTuple):
    line: int
    ticks: str
    language: str


def shell_blocks(lines: Sequence[str]) -> Iterator[ShellBlock]:
    """The closed, outermost blocks that may hold commands. A fence in a here-document is only text."""
    open_fences: list[_OpenFence] = []
    last_index_of = {line.strip(): index for index, line in enumerate(lines)}
    here_document_end = None
    for index, line in enumerate(map(str.strip, lines)):
        if here_document_end is not None:
            if line == here_document_end:
                here_document_end = None
            continue
        fence = FENCE.fullmatch(line)
        if fence is None:
            here_document = _HERE_DOCUMENT.search(line) if open_fences else None
            # If the delimiter never follows, the `<<` was something else, such as a bit shift.
            if here_document and last_index_of.get(here_document[1], 0) > index:
                here_document_end = here_document[1]
        elif open_fences and len(fence["ticks"]) < len(open_fences[-1].ticks):
            continue  # A shorter fence is part of the block's content.
        elif not open_fences or fence["language"]:
            open_fences.append(_OpenFence(index, fence["ticks"], fence["language"].lower()))
        else:
            opening = open_fences.pop()
            if not open_fences and opening.language in _SHELL_LABELS | _UNCLEAR_LABELS:
                yield ShellBlock(opening.language in _SHELL_LABELS, opening.line, index)
