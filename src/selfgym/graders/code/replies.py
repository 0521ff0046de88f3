"""Finding the Python code in a reply."""

import re
from functools import partial
from itertools import islice
from textwrap import dedent, indent

from selfgym.core.markdown import fenced_blocks
from selfgym.graders.code.syntax import BUILTINS, defined_names, global_names, is_python

_PYTHON_LABEL = re.compile(r"\{?\.?(?:python[\d.]*|py3?)\b")
_FENCE_AFTER_WORDS = re.compile(r"^([^`\n]{0,200}[:>.] ?)(?=```\w)", re.M)
_FENCE_AFTER_CODE = re.compile(
    r"(?<=[^`\s])[ \t]{0,8}(`{3,8})[ \t,.]{0,8}$|^(`{3,8})[,. ][^`\n]{0,200}$", re.M
)
_INDENTED_BLOCK = re.compile(r"^([ \t]{4,40})(`{3,8})\w{0,20}\n(?:(?:\1(?!\2).*+)?\n)*+\1\2$", re.M)
_SCORE_LINE = re.compile(r"\n[*_]{0,2}Score\W{1,4} ?\d[^\n]{0,40}\s*+\Z")
_FUTURE_IMPORT = re.compile(r"^from __future__ import [\w, ]+$", re.M)
_MOST_BLOCKS = 30
_MOST_MENDED_BLOCKS = 3
_MOST_INNER_FENCES = 12


def code_in(reply: str, tests: str) -> str:
    """The last block that defines what the tests name, with the other blocks that it needs.

    If none does, it is the last block, or else the reply.
    """
    reply = reply.replace("\r\n", "\n")
    wanted = set(re.findall(r"\w+", tests)) - defined_names(tests)
    bare = _SCORE_LINE.sub("", reply)
    if "```" in bare and is_python(bare):  # Its fences are all within strings.
        return bare
    blocks = _python_blocks(reply)
    if (regular := _with_regular_fences(reply)) != reply:
        blocks = max(blocks, _python_blocks(regular), key=partial(_merit, wanted))
    if not blocks:
        return bare
    defining = [index for index, block in enumerate(blocks) if wanted & defined_names(block)]
    return _with_helpers(blocks, defining[-1] if defining else len(blocks) - 1, wanted)


def completed(code: str, start: str | None, entry_point: str | None) -> str:
    """Where a task gives the start of a function, a reply may be the whole function or just its body."""
    if start and entry_point in defined_names(code):
        # The start may have imports and helpers that the reply takes for granted.
        body = "" if start.rstrip().endswith(('"' * 3, "'" * 3)) else "    pass"
        code = f"{start.rstrip()}\n{body}\n{code}"
    elif start:
        is_indented = code.lstrip("\n")[:1].isspace()
        code = f"{start.rstrip()}\n{code if is_indented else indent(code, '    ')}"
    # Python takes these only at the very top.
    return "\n".join([*dict.fromkeys(_FUTURE_IMPORT.findall(code)), _FUTURE_IMPORT.sub("", code)])


def _python_blocks(reply: str) -> list[str]:
    """A block with no label counts if it defines something or none is labelled, since it may show output."""
    blocks: list[tuple[bool, str]] = []
    lines = reply.split("\n")
    found = fenced_blocks(reply)[-_MOST_BLOCKS:]
    mended = 0
    while found:
        block = found.pop(0)
        is_labelled, code = _PYTHON_LABEL.match(block.language) is not None, block.code
        if not (is_labelled or not block.language) or not code.strip():
            continue
        if is_labelled and mended < _MOST_MENDED_BLOCKS and not is_python(code):
            mended += 1
            if end := _real_end(lines, block.start, block.end):
                code, lines = dedent("\n".join(lines[block.start + 1 : end])), lines[end + 1 :]
                found = fenced_blocks("\n".join(lines))[-_MOST_BLOCKS:]
        blocks.append((is_labelled, code))
    has_label = any(is_labelled for is_labelled, _ in blocks)
    kept = [code for is_labelled, code in blocks if is_labelled or not has_label or defined_names(code)]
    return kept if has_label else [code for code in kept if _does_something(code)] or kept


def _real_end(lines: list[str], start: int, end: int) -> int | None:
    """A fence in a string ends a block for Markdown, so a later fence is tried where that breaks the code."""
    later = (index for index in range(end, len(lines)) if lines[index].strip() in ("```", "~~~"))
    ends = islice(later, _MOST_INNER_FENCES)
    return next((index for index in ends if is_python("\n".join(lines[start + 1 : index]))), None)


def _does_something(code: str) -> bool:
    return is_python(code) and re.search(r"\w\(|\breturn\b", code) is not None


def _with_regular_fences(reply: str) -> str:
    """Models also open a block after some words, close it after the code, or indent it outside any list."""
    reply = _INDENTED_BLOCK.sub(lambda found: dedent(found[0]), reply)
    return _FENCE_AFTER_CODE.sub(r"\n\1\2", _FENCE_AFTER_WORDS.sub(r"\1\n", reply))


def _merit(wanted: set[str], blocks: list[str]) -> tuple[int, int, int]:
    sound = [block for block in blocks if is_python(block)]
    return len(wanted & defined_names("\n".join(sound))), len(sound), len(blocks)


def _with_helpers(blocks: list[str], main: int, wanted: set[str]) -> str:
    """Each name that is still lacking is taken from the last block that has it."""
    names = [global_names(block) for block in blocks]
    chosen = {main}
    for _ in blocks:
        given = {name for index in chosen for name in names[index][0]}
        lacking = {name for index in chosen for name in names[index][1]} - given - BUILTINS
        helpers = []
        for index, (own, needed) in enumerate(names):
            # The variables of a block that only tries the code out are no part of it.
            is_example = not needed.isdisjoint((given | wanted) - BUILTINS)
            offered = _definitions_and_imports(blocks[index]) & own
            if index not in chosen and (
                offered & (wanted - given) or lacking & (offered if is_example else own)
            ):
                helpers.append(index)
        if not helpers:
            break
        chosen.add(helpers[-1])
    # A later block comes first, so that the main one can run, unless it builds on that one.
    after = {index for index in chosen if index > main and _builds_on(blocks[index], names[main][0])}
    return "\n".join(blocks[index] for index in [*sorted(chosen - after - {main}), main, *sorted(after)])


def _definitions_and_imports(code: str) -> set[str]:
    imports = " ".join(re.findall(r"^(?:from \S+ )?import (.*)", code, re.M))
    return defined_names(code) | set(re.findall(r"\w+", imports))


def _builds_on(code: str, names: set[str]) -> bool:
    """Whether it uses one of the names outside its functions."""
    outside = re.sub(r"(?m)^(?:async )?def .*+(?:\n(?:[ \t].*+)?+$)*+", "", code)
    return not names.isdisjoint(global_names(outside)[1])
