"""The options of multiple-choice questions, and which of them a file calls right."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from selfgym.tasks.questions.cells import BadCell, cell_text
from selfgym.tasks.questions.matching import chosen, with_text
from selfgym.tasks.questions.normal import plain

MAX_CHOICES_CHARACTERS = 100_000
_LABEL = re.compile(r"\(?([A-Za-z])(?:\)|[.:](?=\s))\s*(.*)", re.DOTALL)
_LINE_LABEL = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:]", re.MULTILINE)
_ANY_LABEL = re.compile(r"(?<!\S)\(?([A-Z])[).:]")


class Choices(NamedTuple):
    texts: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # the file's own, where it has them


def read_choices(cell: Any) -> Choices:
    """From a list, from labels and texts, or from either of them written out in one cell."""
    value = _parsed(cell) if isinstance(cell, str) else cell
    labels: Any = ()
    if isinstance(value, dict):
        value, labels = (
            (value["text"], value.get("label")) if "text" in value else ([*value.values()], [*value])
        )
    if value is None:
        return Choices()
    if not isinstance(value, list | tuple) or not isinstance(labels or (), list | tuple):
        raise BadCell('the options are not a list. Write them as ["first", "second"], or a column for each')
    items = [
        _parsed(item) if isinstance(item, str) and re.match(r'\{"(text|label)"', item) else item
        for item in value
    ]
    if items and all(isinstance(item, dict) and "text" in item for item in items):
        items, labels = [item["text"] for item in items], [item.get("label") for item in items]
    texts = [cell_text(item) for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) == 1 or len(texts) > len(LETTERS) or not all(texts):
        raise BadCell(f"a question needs 2 to {len(LETTERS)} options, none of them empty. Mend its options")
    if sum(map(len, texts)) > MAX_CHOICES_CHARACTERS:
        raise _too_long()
    return Choices(_without_labels(texts), tuple(cell_text(label) for label in (labels or ())[: len(texts)]))


def inline_choices(text: str, anywhere: bool = False) -> tuple[str, ...]:
    """The last run of options A, B, … that a question lists: one a line, or else `anywhere`."""
    run: list[re.Match[str]] = []
    best = run
    for label in (_ANY_LABEL if anywhere else _LINE_LABEL).finditer(text):
        if label[1] in "Aa" and not (run and run[0][1] == "A" and label[1] == "a"):  # which starts parts of A
            run = [label]
        elif run and ord(label[1]) - ord(run[0][1]) == len(run):
            run.append(label)
            best = run
    ends = [label.start() for label in best[1:]] + [len(text)]
    return tuple(
        text[label.end() : end].strip().split("\n\n")[0] for label, end in zip(best, ends, strict=False)
    )


def inline_answer(stem: str, reference: str, is_choice: bool) -> tuple[tuple[str, ...], int] | None:
    """The options within a question's own text, as in HLE, and the right one. None if it has none."""
    if (right := by_label(reference, Choices(tuple(LETTERS)))) is not None:
        unlisted = ("",) * len(LETTERS) * is_choice
        readings = (inline_choices(stem), inline_choices(stem, anywhere=True), unlisted)
        return next(((options, right) for options in readings if right < len(options)), None)
    options = inline_choices(stem) or inline_choices(stem, anywhere=True)
    text = label[2] if (label := _LABEL.fullmatch(reference)) else reference
    fitting = with_text(plain(text), [option.partition("\n")[0] for option in options]) if options else []
    return (options, fitting[0]) if len(fitting) == 1 and (text in options or not text.isdigit()) else None


def by_label(reference: str, choices: Choices) -> int | None:
    if reference in choices.labels:
        return choices.labels.index(reference)
    found = re.fullmatch(r"\(?([A-Za-z])[).]?", reference)
    return index if found and (index := LETTERS.index(found[1].upper())) < len(choices.texts) else None


def by_text(reference: str, choices: Choices) -> int | None:
    if reference in choices.texts:
        return choices.texts.index(reference)
    if reference.isdigit():  # it may be a position, so "2" is not taken for "2 hours"
        return None
    fitting = with_text(plain(reference), choices.texts)
    if len(fitting) == 1:
        return fitting[0]
    return chosen(reference, choices.texts) if by_label(reference, choices) is None else None


def by_position(reference: str, choices: Choices, first: int) -> int | None:
    found = re.fullmatch(r"([0-9]{1,2})(?:\.0)?", reference)
    return index if found and 0 <= (index := int(found[1]) - first) < len(choices.texts) else None


def _without_labels(texts: Sequence[str]) -> tuple[str, ...]:
    found = [label for text in texts if (label := _LABEL.fullmatch(text)) and label[2]]
    if "".join(label[1].upper() for label in found) == LETTERS[: len(texts)]:
        return tuple(label[2] for label in found)
    return tuple(texts)


def _parsed(text: str) -> Any:
    if len(text) > MAX_CHOICES_CHARACTERS:
        raise _too_long()
    if not (text := text.strip()):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if text[0] not in "[{":
        return inline_choices(text) or inline_choices(text, anywhere=True) or text
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas writes a list as Python does
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _too_long() -> BadCell:
    return BadCell(f"the options have more than {MAX_CHOICES_CHARACTERS:,} characters. Shorten them")
