"""Finds which column of a question file holds the question, which the answer, and so on."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key
from selfgym.tables import Table
from selfgym.tasks.config import Columns

MAX_ATTRIBUTE_CHARACTERS = 200
# A role is what a column is used for. These are the names under which each is found without a mapping.
_USUAL_NAMES = {
    "id": ("id", "task_id", "question_id"),
    "question": ("question",),
    "answer": ("answer",),
    "choices": ("choices", "options"),
    "image": ("image",),
    "rationale": ("rationale",),
    "answer_type": ("answer_type",),
    "wrong": (),
    "tests": (),
    "expectations": (),
}
_REQUIRED_ROLES = ("question", "answer")
# These names are only suggested in an error, since a wrong guess would grade against the wrong column.
_LIKELY_NAMES = {
    "question": "question|prompt|problem|input|query",
    "answer": "answer|solution|target|correct|gold|output",
}
# A column with such a name may give the answer away, so it never becomes an attribute.
_REVEALING_NAME = re.compile(
    r"answer|rationale|solution|explanation|^(?:reasoning|reference|correct|gold|canary)$"
)


@dataclass(frozen=True)
class Layout:
    """The column for each role, in the file's own spelling."""

    id: str | None
    question: str
    answer: str
    choices: tuple[str, ...]
    wrong: tuple[str, ...]
    image: str | None
    answer_type: str | None
    attributes: dict[str, str]  # The column for each attribute.
    unseen: tuple[str, ...]  # Unused columns of long text, which the user may expect the agent to see.


def expected_names(columns: Columns) -> list[str]:
    """Every column name that may be looked for. They help to find the header."""
    mapped = [name for _, names in columns for name in as_tuple(names)]
    usual = [name for names in _USUAL_NAMES.values() for name in names]
    return mapped + usual


def find_layout(table: Table, columns: Columns) -> Layout:
    by_role = {role: _columns_for(table, role, mapped) for role, mapped in columns}
    if by_role["wrong"]:
        by_role["choices"] = ()
    elif columns.choices is None and not by_role["choices"]:
        by_role["choices"] = _option_columns(table)
    missing = {role: role for role in _REQUIRED_ROLES if not by_role[role]}
    if missing:
        raise _missing_columns_error(table, missing)
    revealed = set(by_role["answer"] + by_role["rationale"]) & set(by_role["question"] + by_role["choices"])
    if revealed:
        raise InputError(
            f'{table.name}: the column "{min(revealed)}" would show the agent the answer. The options must '
            "be in columns of their own, in an order that does not give the right one away."
        )
    attributes, unseen = _other_columns(table, by_role)
    return Layout(
        id=next(iter(by_role["id"]), None),
        question=by_role["question"][0],
        answer=by_role["answer"][0],
        choices=by_role["choices"],
        wrong=by_role["wrong"],
        image=next(iter(by_role["image"]), None),
        answer_type=next(iter(by_role["answer_type"]), None),
        attributes=attributes,
        unseen=tuple(unseen),
    )


def as_tuple(mapped: str | tuple[str, ...] | None) -> tuple[str, ...]:
    names = (mapped,) if isinstance(mapped, str) else mapped or ()
    return tuple(name for name in names if name)


def _columns_for(table: Table, role: str, mapped: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """The columns that the user mapped to a role, or else the first that has a usual name for it."""
    if mapped is None:
        for name in _USUAL_NAMES[role]:
            if column := table.column(name):
                return (column,)
    columns = []
    for name in as_tuple(mapped):
        column = table.column(name)
        if column is None:
            raise _missing_columns_error(table, {role: name})
        columns.append(column)
    return tuple(columns)


def _option_columns(table: Table) -> tuple[str, ...]:
    """Columns that hold one option each, such as A, B, C or option_1, option_2."""
    numbers = [str(number) for number in range(27)]
    schemes = [
        [prefix + label for label in labels]
        for prefix in ("option", "choice")
        for labels in (ascii_lowercase, numbers, numbers[1:])
    ]
    schemes.append(list(ascii_lowercase))
    for names in schemes:
        columns = []
        for name in names:
            column = table.column(name)
            if column is None:
                break
            columns.append(column)
        if len(columns) > 1:
            return tuple(columns)
    return ()


def _other_columns(table: Table, by_role: dict[str, tuple[str, ...]]) -> tuple[dict[str, str], list[str]]:
    """Sorts the columns that have no role into attributes and unused long text."""
    used = {name for names in by_role.values() for name in names}
    answers = table.frame[by_role["answer"][0]]
    attributes = {}
    unseen = []
    for name in table.frame.columns:
        # The type of answer gives nothing away, so it is an attribute as well.
        if name not in by_role["answer_type"] and (name in used or _REVEALING_NAME.search(column_key(name))):
            continue
        column = table.frame[name]
        if column.dtype == pl.String and (column.str.len_chars() > MAX_ATTRIBUTE_CHARACTERS).any():
            unseen.append(name)
        elif _has_attribute_type(column) and not _copies_answers(column, answers):
            attributes[re.sub(r"[\s-]+", "_", name.strip()).lower()] = name
    return attributes, unseen


def _has_attribute_type(column: pl.Series) -> bool:
    dtype = column.dtype.inner if isinstance(column.dtype, pl.List) else column.dtype
    return dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date) or dtype.is_numeric()


def _copies_answers(column: pl.Series, answers: pl.Series) -> bool:
    return column.equals(answers, check_dtypes=True) and column.n_unique() > 1


def _missing_columns_error(table: Table, name_by_role: dict[str, str]) -> InputError:
    columns = [name for name in table.frame.columns if not name.startswith("(")]
    suggestions = []
    for role in name_by_role:
        likely = (name for name in columns if re.search(_LIKELY_NAMES.get(role, role), column_key(name)))
        suggestions.append(f'{role} = "{next(likely, "…"):.40}"')
    wanted = " or ".join(f'"{name}"' for name in name_by_role.values())
    present = ", ".join(f'"{name:.40}"' for name in columns[:20]) or "none"
    no_header = ""
    if table.separator and any(len(name) > 30 or name.endswith("?") for name in columns):
        no_header = ". If its first row is a question, set header = false there."
    return InputError(
        f"{table.name} has no column {wanted}. Its columns are: {present}. Rename the right ones, or name "
        f'them in the experiment file: sources = [{{ path = "…", columns = {{ {", ".join(suggestions)} }} }}]'
        + no_header
    )
