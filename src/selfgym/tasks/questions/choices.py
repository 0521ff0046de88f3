"""Reading the options of a multiple-choice question, and finding the one that its reference names."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from selfgym.graders.match.matching import options_with_text, picked_option
from selfgym.graders.match.normal import plain
from selfgym.graders.match.options import inline_choices
from selfgym.tasks.questions.cells import BadCell, cell_text
from selfgym.tasks.questions.row_paths import listed_keys

MAX_CHOICES_CHARACTERS = 100_000
_LABEL = re.compile(r"\(?([A-Za-z])(?:\)|[.:](?=\s))\s*(.*)", re.DOTALL)


class Choices(NamedTuple):
    texts: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # These are the file's own labels, if it has any.


def read_choices(cell: Any) -> Choices:
    """Read options from a list, from a table of labels and texts, or from either one written as text."""
    value = _parse_cell(cell) if isinstance(cell, str) else cell
    labels: Any = ()
    if isinstance(value, dict) and "text" in value:
        labels = value.get("label")
        value = value["text"]
    elif isinstance(value, dict):
        labels = list(value)
        value = list(value.values())
    if value is None:
        return Choices()
    if not isinstance(value, list | tuple) or not isinstance(labels or (), list | tuple):
        raise BadCell('the options are not a list. Write them as ["first", "second"], or a column for each')
    items = [
        _parse_cell(item) if isinstance(item, str) and re.match(r'\{"(text|label)"', item) else item
        for item in value
    ]
    if items and all(isinstance(item, dict) and "text" in item for item in items):
        labels = [item.get("label") for item in items]
        items = [item["text"] for item in items]
    for item in items:
        if isinstance(item, str) and item.startswith('{"') and isinstance(_parse_cell(item), dict):
            item = _parse_cell(item)
        if isinstance(item, dict):
            raise BadCell(
                f"each option is an object, with the keys {listed_keys(item)}. Name the one that holds its "
                'text, as in: columns = { choices = "choices.value" }'
            )
    texts = [cell_text(item) for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) == 1 or len(texts) > len(LETTERS) or not all(texts):
        raise BadCell(f"a question needs 2 to {len(LETTERS)} options, none of them empty. Fix its options")
    if sum(map(len, texts)) > MAX_CHOICES_CHARACTERS:
        raise _too_long()
    return Choices(_without_labels(texts), tuple(cell_text(label) for label in (labels or ())[: len(texts)]))


def inline_answer(stem: str, reference: str, is_choice: bool) -> tuple[tuple[str, ...], int] | None:
    """The options that a question lists in its own text, as in HLE, and the index of the right one.

    `is_choice` says that the file marks the question as multiple choice. None if there are no options.
    """
    right = by_label(reference, Choices(tuple(LETTERS)))
    if right is not None:
        candidates = [inline_choices(stem), inline_choices(stem, anywhere=True)]
        if is_choice:  # The options may be in an image, so accept any letter.
            candidates.append(("",) * len(LETTERS))
        return next(((options, right) for options in candidates if right < len(options)), None)
    options = inline_choices(stem) or inline_choices(stem, anywhere=True)
    if not options:
        return None
    label = _LABEL.fullmatch(reference)
    text = label[2] if label else reference
    if text.isdigit() and text not in options:
        return None
    fitting = options_with_text(plain(text), [option.partition("\n")[0] for option in options])
    return (options, fitting[0]) if len(fitting) == 1 else None


def by_label(reference: str, choices: Choices) -> int | None:
    """The index of the option whose label or letter the reference gives."""
    if reference in choices.labels:
        return choices.labels.index(reference)
    found = re.fullmatch(r"\(?([A-Za-z])[).]?", reference)
    if not found:
        return None
    index = LETTERS.index(found[1].upper())
    return index if index < len(choices.texts) else None


def by_labels(references: Sequence[str], choices: Choices) -> list[int] | None:
    """The indices of several right options, given as "AC", as "A, C" or as a list."""
    parts = list(references)
    if len(parts) == 1:
        parts = (
            list(parts[0])
            if re.fullmatch("[A-Z]+", parts[0])
            else re.split(r"(?:[,;、\s]|\band\b)+", parts[0])
        )
    indices = [by_label(part, choices) for part in parts]
    found = sorted({index for index in indices if index is not None})
    return found if len(found) == len(parts) > 1 else None


def by_text(reference: str, choices: Choices) -> int | None:
    """The index of the option whose text the reference gives."""
    if reference in choices.texts:
        return choices.texts.index(reference)
    if reference.isdigit():  # It may be a position, so "2" is not taken to mean "2 hours".
        return None
    fitting = options_with_text(plain(reference), choices.texts)
    if len(fitting) == 1:
        return fitting[0]
    return picked_option(reference, choices.texts) if by_label(reference, choices) is None else None


def by_position(reference: str, choices: Choices, first: int) -> int | None:
    """The index of the option whose number the reference gives, where the options count from `first`."""
    found = re.fullmatch(r"([0-9]{1,2})(?:\.0)?", reference)
    if not found:
        return None
    index = int(found[1]) - first
    return index if 0 <= index < len(choices.texts) else None


def _without_labels(texts: Sequence[str]) -> tuple[str, ...]:
    """Remove leading labels such as "A)", but only if every option has one and they are in order."""
    found = [label for text in texts if (label := _LABEL.fullmatch(text)) and label[2]]
    if "".join(label[1].upper() for label in found) == LETTERS[: len(texts)]:
        return tuple(label[2] for label in found)
    return tuple(texts)


def _parse_cell(text: str) -> Any:
    """Parse a cell as JSON, as a lettered list or as a Python literal. Otherwise return its text."""
    if len(text) > MAX_CHOICES_CHARACTERS:
        raise _too_long()
    text = text.strip()
    if not text:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if text[0] not in "[{":
        return inline_choices(text) or inline_choices(text, anywhere=True) or text
    try:
        with warnings.catch_warnings(action="ignore"):  # Pandas writes a list in Python syntax.
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _too_long() -> BadCell:
    return BadCell(f"the options have more than {MAX_CHOICES_CHARACTERS:,} characters. Shorten them")
