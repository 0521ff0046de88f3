"""Finding the fenced blocks of code in Markdown."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


class FencedBlock(NamedTuple):
    language: str  # It is in lower case, and empty if the fence has no label.
    code: str
    start: int  # This is the index of the line with its opening fence.
    end: int  # This is the index of the first line after the block.


def fenced_blocks(text: str) -> list[FencedBlock]:
    """The blocks as CommonMark reads them, also in lists and quotes. Only a line feed ends a line."""
    if "```" not in text and "~~~" not in text:
        return []
    return [
        FencedBlock(next(iter(token.info.lower().split()), ""), token.content, token.map[0], token.map[1])
        for token in _parser().parse(text.replace("\r", " "))
        if token.type == "fence" and token.map
    ]


@cache
def _parser() -> "MarkdownIt":
    """It knows no HTML, since models put fences inside tags such as `<answer>`."""
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["fence", "list", "blockquote", "code"]).disable("inline")
