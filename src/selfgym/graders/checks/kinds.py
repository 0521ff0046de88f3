"""The kinds of check that a case may have. Code decides all but `Judged`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import regex
from msgspec import Struct

from selfgym.core.grade import Transcript, Work
from selfgym.core.text import clip, counted
from selfgym.graders.checks.patterns import search

_AROUND = 60
_SHELLS = {"bash", "shell", "shell_command", "exec_command", "terminal", "powershell"}
_JSON_START = regex.compile(r"[{\[]")
_MOST_JSON_STARTS = 2_000


class Played(NamedTuple):
    """What a check looks at."""

    reply: str
    transcript: Transcript
    work: Work
    seconds: float  # The time that one check may take.


Finding = tuple[bool, str]  # Whether what the check describes is so, and the evidence.


class Test(Struct, frozen=True, tag=True):
    """What a check asks, before any negation."""

    async def find(self, played: Played) -> Finding:
        raise NotImplementedError


class Expectation(Struct, frozen=True):
    name: str
    test: Test
    weight: float = 1.0
    is_negated: bool = False
    turn: int = -1  # In a conversation, the reply that it is about.
    is_advice: bool = False  # If so, it passes whatever is found.


class Judged(Test, frozen=True):
    """The judge decides, by the expectation's name."""


class Matches(Test, frozen=True):
    pattern: str
    files: str | None = None  # With this glob, those files are searched, and not the reply.

    async def find(self, played: Played) -> Finding:
        texts = {"the reply": played.reply}
        if self.files is not None:
            found = _files_like(self.files, played)
            texts = {path: played.work.files[path].decode(errors="replace") for path in found}
        for name, text in texts.items():
            if match := await search(self.pattern, text, played.seconds):
                return True, f"In {name}: {_around(text, *match.span())}"
        if self.files is None:
            return False, f"It is not in the reply: {_quoted(played.reply)}"
        return False, f"It is not in {', '.join(texts):.200}." if texts else f"No file is like {self.files}."


class Contains(Test, frozen=True):
    texts: tuple[str, ...]
    needs: Literal["any", "all"] = "all"
    ignores_case: bool = False

    async def find(self, played: Played) -> Finding:
        fold = str.lower if self.ignores_case else str
        reply = fold(played.reply)
        lacking = [text for text in self.texts if fold(text) not in reply]
        if len(lacking) == len(self.texts) or (lacking and self.needs == "all"):
            return False, f"The reply lacks {', '.join(map(_quoted, lacking))}: {_quoted(played.reply)}"
        first = fold(next(text for text in self.texts if text not in lacking))
        start = reply.index(first)
        return True, f"In the reply: {_around(played.reply, start, start + len(first))}"


class Words(Test, frozen=True):
    fewest: float = 1
    most: float = float("inf")

    async def find(self, played: Played) -> Finding:
        count = len(played.reply.split())
        return self.fewest <= count <= self.most, f"The reply has {counted(count, 'word')}."


class Json(Test, frozen=True):
    schema: Mapping[str, Any] | None = None
    is_whole: bool = True  # If not, an object anywhere in the reply will do.

    async def find(self, played: Played) -> Finding:
        problem = f"The reply {'is not' if self.is_whole else 'holds no'} JSON: {_quoted(played.reply)}"
        for value in self._values(played.reply):
            if self.schema is None or not (error := _schema_error(self.schema, value)):
                return True, f"The reply has the JSON {clip(json.dumps(value), 200)}"
            problem = f"The JSON does not fit: {error:.300}"
        return False, problem

    def _values(self, text: str) -> Iterator[Any]:
        decoder, end = json.JSONDecoder(parse_constant=_refuse), 0
        starts = [0] if self.is_whole else [each.start() for each in _JSON_START.finditer(text)]
        for start in starts[:_MOST_JSON_STARTS]:
            try:
                if self.is_whole:
                    yield decoder.decode(text)
                elif start >= end and text[start] == "{":
                    value, end = decoder.raw_decode(text, start)
                    yield value
            except (ValueError, RecursionError):
                continue


class FileExists(Test, frozen=True):
    glob: str

    async def find(self, played: Played) -> Finding:
        found = _files_like(self.glob, played)
        there = ", ".join(found or played.work.files) or "no files"
        return bool(found), f"The folder has {there:.300}."


class CommandEnds(Test, frozen=True):
    """The command is run in the working folder, once the agent has finished."""

    command: str
    status: int = 0

    async def find(self, played: Played) -> Finding:
        status, output = played.work.commands[self.command]
        return status == self.status, f"It ended with status {status}. {clip(output, 300)}".strip()


class ToolUsed(Test, frozen=True):
    tool: str

    async def find(self, played: Played) -> Finding:
        used = dict.fromkeys(call.name for call in played.transcript.tool_calls)
        names = _SHELLS if self.tool.lower() in _SHELLS else {self.tool.lower()}
        is_used = any(name.lower().rpartition("__")[2] in names for name in used)
        return is_used, f"The agent called {', '.join(used) or 'no tool'}."


class FileUsed(Test, frozen=True):
    """The agent has named this file in a call, as it does to run or to read it."""

    path: str

    async def find(self, played: Played) -> Finding:
        name = PurePosixPath(self.path).name
        for call in played.transcript.tool_calls:
            if name in call.arguments:
                return True, f"The agent called {call.name}({clip(call.arguments, 200)})."
        return False, f"No call names {name}."


class SkillLoaded(Test, frozen=True):
    skills: tuple[str, ...]  # Any of them will do.

    async def find(self, played: Played) -> Finding:
        loaded = played.transcript.loaded_skills
        return not set(loaded).isdisjoint(self.skills), f"The agent loaded {', '.join(loaded) or 'no skill'}."


class RepliesAtMost(Test, frozen=True):
    count: int

    async def find(self, played: Played) -> Finding:
        count = sum(message.role == "assistant" for message in played.transcript.messages)
        return count <= self.count, f"The agent took {counted(count, 'turn')}."


def _files_like(glob: str, played: Played) -> list[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = regex.split(r"(\*\*/?|[*?])", glob.removeprefix("./"))
    pattern = regex.compile("".join(wildcards.get(part) or regex.escape(part) for part in parts))
    return [path for path in played.work.files if pattern.fullmatch(path, timeout=played.seconds)]


def _schema_error(schema: Mapping[str, Any], value: Any) -> str:
    from selfgym.graders.checks.schemas import first_error  # Most checks need none of its library.

    return first_error(schema, value)


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _quoted(text: str) -> str:
    return f'"{" ".join(text[:200].split())}{"…" if len(text) > 200 else ""}"'


def _around(text: str, start: int, end: int) -> str:
    return _quoted(text[max(0, start - _AROUND) : end + _AROUND])
