"""Reads a Dockerfile into instructions, and expands their words as Docker does."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from selfgym.core.errors import InputError

_KEYWORDS = frozenset(
    {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL"}
    | {"MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"}
)
_FLAG = re.compile(r"--([a-z-]+)(?:=(\S*))?\s*")
_QUOTED_OR_HEREDOC = re.compile(
    r"""\\.|'[^']*'?|"(?:[^"\\]|\\.)*"?|(?<!\S)\d?<<(-?)(["']?)([A-Za-z_][\w.-]*)\2"""
)
_VARIABLE = r"\$(?:([A-Za-z_]\w*)|\{(\w+)(?:(:?[-+])((?:[^${}]|\$\w+|\$\{\w+\})*+))?\})"
_IN_QUOTES = re.compile(rf'{_VARIABLE}|\\([$"\\])')
_IN_HEREDOC = re.compile(rf"{_VARIABLE}|\\([$\\])")
_PIECE = re.compile(rf"""{_VARIABLE}|\\(.)|'([^']*)'?|"((?:[^"\\]|\\.)*)"?""")
_WORD = re.compile(r"""(?:\\.?|'[^']*'?|"(?:[^"\\]|\\.)*"?|[^\s\\'"])+""")
MAX_VALUE = 100_000  # characters in one variable; the kernel passes on little more


@dataclass(frozen=True)
class Heredoc:
    marker: str  # as written, such as <<'EOF'
    name: str
    body: str
    quoted: bool


@dataclass(frozen=True)
class Instruction:
    line: int
    keyword: str
    flags: Mapping[str, str]
    text: str
    heredocs: tuple[Heredoc, ...] = ()

    @property
    def exec_form(self) -> list[str] | None:
        """The arguments, if they are written as a JSON list."""
        try:
            items = json.loads(self.text) if self.text.startswith("[") else None
        except (ValueError, RecursionError):
            return None
        return items if items and all(isinstance(item, str) for item in items) else None


def parse(text: str, place: str) -> list[Instruction]:
    if "\0" in text:
        raise InputError(f"{place} holds a NUL character. Save it as plain text.")
    lines = enumerate(text.split("\n"), 1)
    instructions = []
    for number, line in lines:
        if _is_blank(line):
            continue
        keyword, rest = [*_continued(line, lines).split(None, 1), "", ""][:2]
        keyword = keyword.upper()
        if keyword not in _KEYWORDS or not rest:
            raise InputError(
                f"{place}, line {number}: {line.strip()[:60]!r} is not a whole Dockerfile instruction. "
                "If it continues the line above, end that line with a backslash."
            )
        flags, start = {}, 0
        while flag := _FLAG.match(rest, start):
            flags[flag[1]], start = flag[2] or "", flag.end()
        rest = rest[start:].strip()
        markers = _QUOTED_OR_HEREDOC.finditer(rest) if keyword in ("RUN", "COPY", "ADD") else ()
        heredocs = tuple(_heredoc(found, lines, f"{place}, line {number}") for found in markers if found[3])
        instructions.append(Instruction(number, keyword, flags, rest, heredocs))
    return instructions


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _continued(line: str, lines: Iterator[tuple[int, str]]) -> str:
    parts = []
    while line.rstrip().endswith("\\"):
        parts.append(line.rstrip()[:-1])
        line = next((text for _, text in lines if not _is_blank(text)), "")
    return "".join([*parts, line])


def _heredoc(marker: re.Match[str], lines: Iterator[tuple[int, str]], place: str) -> Heredoc:
    body: list[str] = []
    for _, written in lines:
        line = written.lstrip("\t") if marker[1] else written
        if line == marker[3]:
            return Heredoc(marker[0], marker[3], "".join(body), bool(marker[2]))
        body.append(f"{line}\n")
    raise InputError(f"{place}: the here-document never ends. Add a line that holds only {marker[3][:60]}.")


def split(text: str) -> list[str]:
    """The words, still with their quotes."""
    return _WORD.findall(text)


def expand(word: str, variables: Mapping[str, str]) -> str:
    """The word with its variables filled in, and its quotes and backslashes taken out."""

    def piece(found: re.Match[str]) -> str:
        if found[7] is not None:
            return _IN_QUOTES.sub(lambda inner: _value(inner, variables), found[7])
        return found[6] if found[6] is not None else _value(found, variables)

    return _PIECE.sub(piece, word)[:MAX_VALUE]


def expand_heredoc(heredoc: Heredoc, variables: Mapping[str, str]) -> str:
    if heredoc.quoted:
        return heredoc.body
    return _IN_HEREDOC.sub(lambda found: _value(found, variables), heredoc.body)


def _value(found: re.Match[str], variables: Mapping[str, str]) -> str:
    if found[5] is not None:
        return found[5]
    value, operator = variables.get(found[1] or found[2]), found[3] or ""
    is_set = bool(value) if operator.startswith(":") else value is not None
    if operator.endswith("+"):
        return expand(found[4], variables) if is_set else ""
    return expand(found[4], variables) if operator and not is_set else value or ""
