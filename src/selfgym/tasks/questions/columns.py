"""Which column of a question file plays which part."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.tables import Table
from selfgym.core.text import column_key
from selfgym.tasks.config import Columns

MAX_ATTRIBUTE_CHARACTERS = 200
_USUAL = {
    "id": ("id", "task_id", "question_id"),
    "question": ("question",),
    "answer": ("answer",),
    "choices": ("choices", "options"),
    "image": ("image",),
    "rationale": ("rationale",),
    "answer_type": ("answer_type",),
}
# Only ever suggested, since a wrong guess would grade against the wrong column.
_LIKELY = {
    "question": "question|prompt|problem|input|query",
    "answer": "answer|solution|target|correct|gold|output",
}
# Columns like these may give the answer away, so they are no attributes even if nobody mapped them.
_TELLING = re.compile(r"answer|rationale|solution|explanation|^(?:reasoning|reference|correct|gold|canary)$")


@dataclass(frozen=True)
class Layout:
    """Each name is in the file's own spelling."""

    id: str | None
    question: str
    answer: str
    choices: tuple[str, ...]
    image: str | None
    answer_type: str | None
    attributes: dict[str, str]  # attribute -> column
    unseen: tuple[str, ...]  # columns of long text, which the user may expect the agent to see


def expected_names(columns: Columns) -> list[str]:
    mapped = [
        name for _, names in columns if names for name in ([names] if isinstance(names, str) else names)
    ]
    return [*mapped, *(name for names in _USUAL.values() for name in names)]


def find_layout(table: Table, columns: Columns) -> Layout:
    found = {part: _find(table, part, names) for part, names in columns}
    if columns.choices is None and not found["choices"]:
        found["choices"] = _option_columns(table)
    if absent := {part: part for part in _LIKELY if not found[part]}:
        raise _no_columns(table, absent)
    if shown := set(found["answer"] + found["rationale"]) & set(found["question"] + found["choices"]):
        raise InputError(
            f'{table.name}: the column "{min(shown)}" would show the agent the answer. The options must be '
            "in columns of their own, in an order that does not give the right one away."
        )
    used = {name for part, names in found.items() if part != "answer_type" for name in names}
    attributes, unseen = {}, []
    for name in table.frame.columns:
        if name not in found["answer_type"] and (name in used or _TELLING.search(column_key(name))):
            continue
        column = table.frame[name]
        if column.dtype == pl.String and (column.str.len_chars() > MAX_ATTRIBUTE_CHARACTERS).any():
            unseen.append(name)
        elif _is_attribute(column) and not _repeats(column, table.frame[found["answer"][0]]):
            attributes[re.sub(r"[\s-]+", "_", name.strip()).lower()] = name
    id_, image, answer_type = (next(iter(found[part]), None) for part in ("id", "image", "answer_type"))
    question, answer = found["question"][0], found["answer"][0]
    return Layout(id_, question, answer, found["choices"], image, answer_type, attributes, tuple(unseen))


def _find(table: Table, part: str, mapped: str | tuple[str, ...] | None) -> tuple[str, ...]:
    if mapped is None:
        return tuple(filter(None, map(table.column, _USUAL[part])))[:1]
    names = []
    for name in filter(None, [mapped] if isinstance(mapped, str) else mapped):
        if (own := table.column(name)) is None:
            raise _no_columns(table, {part: name})
        names.append(own)
    return tuple(names)


def _option_columns(table: Table) -> tuple[str, ...]:
    """Columns such as A, B, C or option_1, option_2."""
    numbers = [str(number) for number in range(27)]
    schemes = [
        (prefix, ends) for prefix in ("option", "choice") for ends in (ascii_lowercase, numbers, numbers[1:])
    ]
    for prefix, ends in [*schemes, ("", ascii_lowercase)]:
        names = []
        for end in ends:
            if (own := table.column(prefix + end)) is None:
                break
            names.append(own)
        if len(names) > 1:
            return tuple(names)
    return ()


def _is_attribute(column: pl.Series) -> bool:
    kind = column.dtype.inner if isinstance(column.dtype, pl.List) else column.dtype
    return kind in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date) or kind.is_numeric()


def _repeats(column: pl.Series, answers: pl.Series) -> bool:
    return column.equals(answers, check_dtypes=True) and column.n_unique() > 1


def _no_columns(table: Table, absent: dict[str, str]) -> InputError:
    """`absent` has the name that was looked for, by its part."""
    own = table.frame.columns
    names = ", ".join(f'"{name:.40}"' for name in own[:20]) or "none"
    guesses = {
        part: next((name for name in own if re.search(_LIKELY.get(part, part), column_key(name))), "…")
        for part in absent
    }
    mapping = ", ".join(f'{part} = "{name:.40}"' for part, name in guesses.items())
    wanted = " or ".join(f'"{name}"' for name in absent.values())
    return InputError(
        f"{table.name} has no column {wanted}. Its columns are: {names}. Rename the right ones, or name "
        f'them in the experiment file: sources = [{{ path = "…", columns = {{ {mapping} }} }}]'
    )
