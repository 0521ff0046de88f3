"""Removing the thinking that a reasoning model writes into its reply."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from selfgym.core.markdown import fenced_blocks

# Square brackets count only in capitals, as Mistral's models write them, since prose uses them too.
# A tag between quotes is a string in some code.
THINK_TAG = re.compile(
    r"(?!(?<=['\"])<[^<>]{5,15}>['\"])(?:<|\[(?=/?(?-i:THINK)\]))(/?)(?:seed:)?think(?:ing)?[>\]]", re.I
)
# This matches code in backticks, and a string that is assigned, returned or passed as an argument.
_INLINE_CODE = re.compile(
    r"(?<!`)(`{1,2})(?!`)[^\n]{1,200}?(?<!`)\1(?!`)|(?:[(=,\[]|\breturn) ?[rfb]{0,2}(['\"])[^\n]{0,200}?\2"
)
_MOST_PARSED_PARTS = 8  # Each needs a parse of all the text after it.


def without_thinking(reply: str) -> str:
    """The text outside `<think>` blocks.

    A block with no opening tag starts at the start of the reply, and one with no closing tag runs to its end.
    """
    if "<" not in reply and "THINK]" not in reply:
        return reply
    outside: list[str] = []
    start, is_thinking = 0, False
    for tag in think_tags(reply):
        if not is_thinking and _closes(tag):
            outside.clear()
        elif not is_thinking:
            outside.append(reply[start : tag.start()])
        start, is_thinking = tag.end(), not _closes(tag)
    return "\n".join(filter(None, [*outside, "" if is_thinking else reply[start:]]))


def think_tags(reply: str) -> Iterator[re.Match[str]]:
    """The tags that open or close thinking. One in code is only text."""
    start, is_thinking = 0, False
    # A tag ends the Markdown before it, so the text after each is parsed afresh.
    for _ in range(_MOST_PARSED_PARTS):
        tag = _next_tag(reply, start, is_thinking)
        if tag is None:
            return
        yield tag
        start, is_thinking = tag.end(), not _closes(tag)
    yield from THINK_TAG.finditer(reply, start)


def _next_tag(reply: str, start: int, is_thinking: bool) -> re.Match[str] | None:
    tags = list(THINK_TAG.finditer(reply, start))
    if not tags or not reply[start : tags[0].start()].strip():
        return next(iter(tags), None)
    inline = [edge for found in _INLINE_CODE.finditer(reply, start) for edge in found.span()]
    tags = [tag for tag in tags if not _is_within(inline, tag)]
    if not tags or not re.search("```|~~~", reply[start : tags[0].start()]):
        return next(iter(tags), None)
    fenced, is_left_open = _fenced_edges(reply, start)
    for tag in tags:
        if not _is_within(fenced, tag):
            return tag
    # Thinking may end in the middle of a draft whose fence was never closed.
    return tags[0] if _closes(tags[0]) and (is_thinking or is_left_open) else None


def _fenced_edges(reply: str, start: int) -> tuple[list[int], bool]:
    """Where each fenced block starts and ends, and whether one holds the opening of another."""
    text = reply[start:]
    line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=start))
    blocks = fenced_blocks(text)
    is_left_open = any(re.search(r"^```\w", block.code, re.M) for block in blocks)
    return [line_starts[line] for block in blocks for line in (block.start, block.end)], is_left_open


def _is_within(edges: list[int], tag: re.Match[str]) -> bool:
    return bisect_right(edges, tag.start()) % 2 == 1


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag[1])
