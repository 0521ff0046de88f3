"""Asking a learner's model: prompts that fit, replies as JSON, and many calls side by side."""

import asyncio
import json
import re
from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Feedback, Lab, Trajectory
from selfgym.core.text import count_tokens, first_tokens, well_formed
from selfgym.learners.transcript import SCORE_MEANINGS, transcript

T = TypeVar("T")
_OPENING = re.compile(r'\{\s*"')
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,\s*+(?=[}\]])', re.S)
# Models leave the backslashes of LaTeX and of regular expressions unescaped.
_BACKSLASH = re.compile(r'(\\(?:["\\/nrt]|u[0-9a-fA-F]{4}))|\\')
_MOST_TRIES = 20
_SLACK = 20  # tokens, since pieces of text count slightly differently once joined


def about_episode(
    template: str, trajectory: Trajectory, feedback: Feedback, lab: Lab, **fields: object
) -> str:
    """Fills in {rules}, {meaning} and the fields, then as much of the {episode} as fits."""
    fields |= {"rules": trajectory.briefing.rules, "meaning": SCORE_MEANINGS[feedback]}
    room = lab.prompt_room - count_tokens(template.format(episode="", **fields)) - _SLACK
    return template.format(episode=transcript(trajectory, feedback, room, reasoning=True), **fields)


def with_items(template: str, items: Sequence[str], room: int, **fields: object) -> str:
    """Fills in the fields, then the {items}. If those do not fit, the longest are cut."""
    room -= count_tokens(template.format(items="", **fields)) + _SLACK + 2 * len(items)
    sizes, share = sorted(map(count_tokens, items)), 0
    for index, size in enumerate(sizes):
        share = room // (len(sizes) - index)
        if size > share:
            break
        room -= size
    return template.format(items="\n\n".join(first_tokens(item, share) for item in items), **fields)


def read_json(reply: str, kind: type[T]) -> T:
    """The last JSON object in the reply that is a `kind`, with or without prose or a fence around it."""
    reply = _BACKSLASH.sub(lambda found: found[1] or "\\\\", reply)
    text = _TRAILING_COMMA.sub(lambda found: found[1] or "", reply[max(0, reply.find("{")) :])
    found, problem = None, "It holds no JSON object."
    for attempt in dict.fromkeys((reply, text)):
        for value in _objects(attempt):
            try:
                found = msgspec.convert(value, kind, strict=False)
            except msgspec.ValidationError as error:
                problem = f"{error}."
        if found is not None:
            return found
    raise UnusableReply(f"The reply is not the JSON that was asked for. {problem}")


def _objects(text: str) -> Iterable[Any]:
    decoder, start, failures = json.JSONDecoder(strict=False), 0, 0
    while (opening := _OPENING.search(text, start)) and failures < _MOST_TRIES:
        try:
            value, start = decoder.raw_decode(text, opening.start())
            yield json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
        except (ValueError, RecursionError):
            start, failures = opening.end(), failures + 1


async def usable(calls: Iterable[Awaitable[T]], lab: Lab, what: str) -> list[T]:
    """The results of the calls whose replies could be used. Raises UnusableReply if none could."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if not isinstance(error, UnusableReply):
            raise error
    if errors:
        message = f"{len(errors)} of {len(results)} {what} could not be used. {errors[0]}"
        if len(errors) == len(results):
            raise UnusableReply(message)
        lab.note(message)
    return [result for result in results if not isinstance(result, BaseException)]
