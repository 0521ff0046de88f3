"""Reads a Dockerfile into instructions, and expands their words as Docker does."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from selfgym.core.errors import InputError

_KEYWORDS = frozenset(
    {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL"}
    | {"MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"}
)
_FLAG = re.compile(r"--([a-z-]+)(?:=(\S*))?\s*")
# Quoted text is matched too, so that a << inside it is not taken for a here-document.
_QUOTED_OR_HEREDOC = re.compile(
    r"""\\.|'[^']*'?|"(?:[^"\\]|\\.)*"?"""
    r"""|(?<!\S)\d?<<(?P<strip_tabs>-?)(?P<quote>["']?)(?P<name>[A-Za-z_][\w.-]*)(?P=quote)"""
)
# It matches $NAME, ${NAME}, ${NAME:-default} and ${NAME:+alternative}. The colon is optional.
_VARIABLE = (
    r"\$(?:(?P<name>[A-Za-z_]\w*)"
    r"|\{(?P<braced_name>\w+)(?:(?P<operator>:?[-+])(?P<operand>(?:[^${}]|\$\w+|\$\{\w+\})*+))?\})"
)
_IN_QUOTES = re.compile(rf'{_VARIABLE}|\\(?P<escaped>[$"\\])')
_IN_HEREDOC = re.compile(rf"{_VARIABLE}|\\(?P<escaped>[$\\])")
_PIECE = re.compile(
    rf"""{_VARIABLE}|\\(?P<escaped>.)|'(?P<single_quoted>[^']*)'?|"(?P<double_quoted>(?:[^"\\]|\\.)*)"?"""
)
_WORD = re.compile(r"""(?:\\.?|'[^']*'?|"(?:[^"\\]|\\.)*"?|[^\s\\'"])+""")
MAX_VALUE = 100_000  # The most characters in one variable. Linux allows little more.
_MOST_INSTRUCTIONS = 2_000
_MAX_HEREDOC = 10_000_000
_UNUSABLE = re.compile(r"[\0\ud800-\udfff]")  # JSON can spell these, and no argument can hold them.


@dataclass(frozen=True)
class Heredoc:
    marker: str  # This is as the Dockerfile writes it, such as <<'EOF'.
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
        is_usable = items and all(isinstance(item, str) and not _UNUSABLE.search(item) for item in items)
        return items if is_usable else None


def parse(text: str, place: str) -> list[Instruction]:
    if "\0" in text:
        raise InputError(f"{place} holds a NUL character. Save it as plain text.")
    lines = enumerate(text.split("\n"), 1)
    instructions: list[Instruction] = []
    for number, line in lines:
        if _is_blank(line):
            continue
        keyword, rest = split_first_word(_continued(line, lines))
        keyword = keyword.upper()
        flags: dict[str, str] = {}
        start = 0
        while flag := _FLAG.match(rest, start):
            flags[flag[1]] = ",".join(filter(None, [flags.get(flag[1]), flag[2]]))  # --mount may be repeated.
            start = flag.end()
        rest = rest[start:].strip()
        if keyword not in _KEYWORDS or not rest:
            raise InputError(
                f"{place}, line {number}: {line.strip()[:60]!r} is not a whole Dockerfile instruction. "
                "If it continues the line above, end that line with a backslash."
            )
        if len(instructions) == _MOST_INSTRUCTIONS:
            raise InputError(
                f"{place} has over {_MOST_INSTRUCTIONS:,} instructions. Move some into a script."
            )
        markers = _QUOTED_OR_HEREDOC.finditer(rest) if keyword in ("RUN", "COPY", "ADD") else ()
        heredocs = tuple(
            _heredoc(found, lines, f"{place}, line {number}") for found in markers if found["name"]
        )
        instructions.append(Instruction(number, keyword, flags, rest, heredocs))
    return instructions


def split_first_word(text: str) -> tuple[str, str]:
    """The first word and the text after it. Either may be empty."""
    words = text.split(maxsplit=1)
    if len(words) < 2:
        return text.strip(), ""
    return words[0], words[1]


def _is_blank(line: str) -> bool:
    """Whether the line is empty or a comment."""
    return line.lstrip()[:1] in ("", "#")


def _continued(line: str, lines: Iterator[tuple[int, str]]) -> str:
    """The line joined with the following ones, for as long as each ends with a backslash."""
    parts = []
    while line.rstrip().endswith("\\"):
        parts.append(line.rstrip()[:-1])
        line = next((text for _, text in lines if not _is_blank(text)), "")
    return "".join([*parts, line])


def _heredoc(marker: re.Match[str], lines: Iterator[tuple[int, str]], place: str) -> Heredoc:
    name = marker["name"]
    body: list[str] = []
    for _, written in lines:
        line = written.lstrip("\t") if marker["strip_tabs"] else written
        if line == name:
            return Heredoc(marker[0], name, "".join(body), quoted=bool(marker["quote"]))
        body.append(f"{line}\n")
    raise InputError(f"{place}: the here-document never ends. Add a line that holds only {name[:60]}.")


def split(text: str) -> list[str]:
    """The words, still with their quotes."""
    return _WORD.findall(text)


def assignments(text: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Reads words of the form NAME=value. It stops once they hold more than any command could be given."""
    found, size = {}, 0
    for name, equals, value in (word.partition("=") for word in split(text)):
        if equals and name and size <= MAX_VALUE:
            found[name] = expand(value, variables)
            size += len(found[name])
    return found


def expand(word: str, variables: Mapping[str, str]) -> str:
    """The word with its variables filled in, and its quotes and backslashes taken out."""

    def piece(found: re.Match[str]) -> str:
        if found["double_quoted"] is not None:
            return _replaced(_IN_QUOTES, lambda inner: _value(inner, variables), found["double_quoted"])
        if found["single_quoted"] is not None:
            return found["single_quoted"]
        return _value(found, variables)

    return _replaced(_PIECE, piece, word)


def expand_heredoc(heredoc: Heredoc, variables: Mapping[str, str]) -> str:
    if heredoc.quoted:
        return heredoc.body
    text = _replaced(_IN_HEREDOC, lambda found: _value(found, variables), heredoc.body, _MAX_HEREDOC)
    if len(text) == _MAX_HEREDOC:
        raise InputError(f"the here-document grows to {_MAX_HEREDOC:,} characters or more.")
    return text


def _replaced(
    pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str, most: int = MAX_VALUE
) -> str:
    """The first `most` characters of `pattern.sub`. Repeated variables could fill the memory."""
    size = 0

    def limited(found: re.Match[str]) -> str:
        nonlocal size
        replacement = replace(found) if size < most else ""
        size += len(replacement)
        return replacement

    return pattern.sub(limited, text)[:most]


def _value(found: re.Match[str], variables: Mapping[str, str]) -> str:
    """What an escaped character or a variable stands for."""
    if found["escaped"] is not None:
        return found["escaped"]
    value = variables.get(found["name"] or found["braced_name"])
    operator = found["operator"] or ""
    # With a colon, an empty variable counts as not set.
    is_set = bool(value) if operator.startswith(":") else value is not None
    if operator.endswith("+"):
        return expand(found["operand"], variables) if is_set else ""
    if operator.endswith("-") and not is_set:
        return expand(found["operand"], variables)
    return value or ""
