"""Finds imports such as `@docs/style.md` in an agent's instructions."""

import re
from collections.abc import Iterator

# Only code is told from text. Emphasis would break up a name such as __init__.py.
_RULES = ["fence", "code", "list", "blockquote", "heading", "backticks", "newline"]
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_MENTION = re.compile(r"(?<![^\s(\[*_\"'“‘])@((?:\\ |\S){1,1000})")
_PUNCTUATION = ".,;:!?)]*_\"'”’"


def find_imports(text: str) -> Iterator[list[str]]:
    """Yields the paths that each mention may mean, the longest first. Code and comments hold no imports."""
    if "@" not in text:
        return
    from markdown_it import MarkdownIt

    for block in MarkdownIt("zero").enable(_RULES).parse(text):
        prose = "".join(token.content if token.type == "text" else "\n" for token in block.children or ())
        for line in _COMMENT.sub("", prose).splitlines():
            for mention in _MENTION.finditer(line):
                word = mention[1].replace("\\ ", " ")
                whole_line = [line[1:].strip()[:1000]] if mention.start() == 0 else []
                yield [*whole_line, word, word.partition("#")[0].rstrip(_PUNCTUATION)]
