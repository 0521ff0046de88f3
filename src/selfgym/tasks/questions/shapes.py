"""Bringing the shapes that published data sets have into plain columns of questions, options and answers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key
from selfgym.tables import Table, read_table
from selfgym.tables.json_rows import to_series
from selfgym.tasks.config import Columns, Source
from selfgym.tasks.questions.cells import BadCell, cell_text
from selfgym.tasks.questions.chats import is_message, read_chat
from selfgym.tasks.questions.columns import as_tuple, expected_names
from selfgym.tasks.questions.row_paths import Template, first_object, listed_keys, parsed, value_at

PROMPT = "(prompt)"  # The column that a template's text is put in.
_SAMPLE_ROWS = 100
_LIST_OF_TEXTS = r"""(?s)^\[\s*['"].*['"]\s*\]$"""
_CHAT_NAMES = ("question", "messages", "input", "prompt")
_WRONG_OPTION = re.compile(r"(?:incorrectanswer|wronganswer|distractor)s?\d*")


def open_table(path: Path, source: Source, expected: list[str]) -> Table:
    """A file of questions, options and a letter, as MMLU's are, is known to have no header."""
    expected = expected_names(source.columns) + expected
    if not source.header:
        return read_table(path, has_header=False)
    try:
        table = read_table(path, expected)
    except InputError:  # Its first row may have two equal options, which no header could.
        if headless := _as_headless(path, expected):
            return headless
        raise
    is_unknown = table.separator and not any(map(table.column, expected)) and not source.prompt
    return (_as_headless(path, expected) if is_unknown else None) or table


def _as_headless(path: Path, expected: list[str]) -> Table | None:
    try:
        table = read_table(path, has_header=False)
    except InputError:
        return None
    options = table.frame.width - 2
    if table.separator is None or not 2 <= options <= 26 or set(table.frame.row(0)) & set(expected):
        return None
    letters = table.frame[:, -1].fill_null("").str.contains(f"^[A-{chr(ord('A') + options - 1)}]$")
    return table if letters.all() else None


class Reshaper:
    """Its `table` has a real column for each path in its `columns`."""

    def __init__(self, table: Table, source: Source) -> None:
        self.table = table
        self.columns = source.columns
        self.shown: set[str] = set()  # The columns that a template shows.
        self.template = Template(source.prompt, table.name) if source.prompt else None
        self._source = source

    def reshape(self, needs_answer: bool) -> None:
        self._map_known_names()
        if not self.template:
            self._unpack_chat(needs_answer)
        for _, paths in self.columns:
            for path in as_tuple(paths):
                self._add_path(path)
        question = self.column("question")
        if question and (found := self._first_object(question)) is not None:
            self._unpack_question(question, found)
        answer = self.column("answer")
        if needs_answer and answer and (found := self._first_object(answer)) is not None:
            self._unpack_answer(answer, found)
        if self.template:
            self._add_prompt(self.template)

    def column(self, role: str) -> str | None:
        return self.table.column(getattr(self.columns, role) or role)

    def map(self, **columns: Any) -> None:
        """What the user has mapped comes first."""
        self.columns = Columns(**(columns | self.columns.model_dump(exclude_none=True)))

    def add(self, name: str, role: str, make: Callable[[Mapping[str, Any]], Any]) -> None:
        """Adds a column that is made from each row, and gives it a role."""
        self._set(name, self.each_row(make))
        self.columns = self.columns.model_copy(update={role: name})

    def each_row(self, make: Callable[[Mapping[str, Any]], Any]) -> list[Any]:
        """An empty row gives None."""
        values = []
        for index, row in enumerate(self.table.as_shown().rows()):
            try:
                values.append(make(row) if any(cell not in (None, "") for cell in row.values()) else None)
            except BadCell as error:
                raise InputError(f"{self.table.place(index)}: {error}.") from None
        return values

    def _set(self, name: str, values: list[Any]) -> None:
        has_bytes = any(isinstance(value, bytes) for value in values[:_SAMPLE_ROWS])
        series = (pl.Series(values) if has_bytes else to_series(values)).alias(name)
        table = self.table
        self.table = replace(
            table,
            frame=table.frame.with_columns(series),
            shown=None if table.shown is None else table.shown.with_columns(series),
            is_text=None if table.is_text is None else table.is_text.with_columns(pl.lit(True).alias(name)),
        )

    def _map_known_names(self) -> None:
        """Only names that leave no doubt are mapped unasked."""
        table, names = self.table, self.table.frame.columns
        if names == [str(number + 1) for number in range(len(names))] and not self.columns.question:
            self.map(
                question=names[0], answer=names[-1], choices=tuple(names[1:-1]) if len(names) > 3 else None
            )
        if self.column("answer") or self.columns.answer:
            return
        wrong = tuple(name for name in names if _WRONG_OPTION.fullmatch(column_key(name)))
        if wrong and table.column("correct_answer") and not self.columns.choices:
            self.map(answer="correct_answer", wrong=wrong)
        elif table.column("answerKey"):
            self.map(answer="answerKey")
            if table.column("question_stem") and not table.column("question"):
                self.map(question="question_stem")
        elif table.column("target_scores") and table.column("input"):
            self.map(question="input", answer="target_scores")
        elif table.column("input") and table.column("ideal"):  # OpenAI's evals
            self.map(question="input", answer="ideal")

    def _unpack_chat(self, needs_answer: bool) -> None:
        """A path to every message's content, such as "input.content", stands for the conversation too."""
        names = [self.columns.question] if self.columns.question else _CHAT_NAMES
        path = next((name for name in names if self.table.column(name)), names[0])
        column = self.table.column(path) or self.table.column(path.removesuffix(".content"))
        if column is None or not self.table.frame.height:
            return

        def cell(row: Mapping[str, Any]) -> Any:
            return parsed(value_at(row, column)) if self.table.has_only_text else value_at(row, column)

        if not any(is_message(first_object(cell(row))) for row in islice(self.table.rows(), _SAMPLE_ROWS)):
            return
        if needs_answer and not (self.columns.answer or self.column("answer")):
            replies = self.each_row(lambda row: read_chat(cell(row)).reply)
            if any(replies):
                self._set("(reply)", replies)
                self.map(answer="(reply)")
        self._set(column, self.each_row(lambda row: read_chat(cell(row)).question))
        self.columns = self.columns.model_copy(update={"question": column})

    def unpack_answer_lists(self) -> None:
        """Where only some rows list several answers, the frame has those lists as text."""
        table, column = self.table, self.column("answer")
        if column is None or (cells := table.frame[column]).dtype != pl.String:
            return
        if not cells.str.starts_with("[").any():
            return
        has_options = self.column("choices") or table.column("options")
        if table.has_only_text and cells.str.contains(_LIST_OF_TEXTS).all() and not has_options:
            raise InputError(
                f"{table.name}: each answer is a list, such as {cells.drop_nulls()[0]:.60}, of which one "
                "item may be needed, or all. Save the file as JSON Lines or Parquet. There any item of a "
                "list counts, and a text must be given whole."
            )
        answers = self.each_row(lambda row: value_at(row, column))
        if any(map(_lists_answers, answers)):
            self._set(
                column,
                [each if _lists_answers(each) else [text] for each, text in zip(answers, cells, strict=True)],
            )

    def _add_path(self, path: str) -> None:
        if "." in path and self.table.column(path) is None:
            self._require_path(path, "In columns")
            self._set(path, self.each_row(lambda row: value_at(row, path)))

    def _require_path(self, path: str, where: str) -> None:
        if self.table.column(path) or any(value_at(row, path) is not None for row in self.table.rows()):
            return
        row = next(iter(self.table.rows()))
        parent = path.rpartition(".")[0]
        inner = first_object(value_at(row, parent)) if parent else None
        keys = listed_keys(row) if inner is None else listed_keys(inner, f"{parent}.")
        raise InputError(f'{self.table.name} has no "{path:.80}". {where}, name one of: {keys}.')

    def _first_object(self, column: str) -> Mapping[Any, Any] | None:
        """The first of a column's cells that is an object. Text that only looks like one is left alone."""
        cells = self.table.frame[column]
        cells = cells.list.first() if isinstance(cells.dtype, pl.List) else cells
        if not (cells.dtype == pl.Struct or (cells.dtype == pl.String and cells.str.starts_with("{").any())):
            return None
        objects = (first_object(value_at(row, column)) for row in self.table.rows())
        return next((found for found in objects if found is not None), None)

    def _unpack_question(self, column: str, found: Mapping[Any, Any]) -> None:
        if "choices" in found and not self.column("choices"):
            self.add(f"{column}.choices", "choices", lambda row: value_at(row, f"{column}.choices"))
        if "stem" in found:
            self.add(f"{column}.stem", "question", lambda row: value_at(row, f"{column}.stem"))
        elif not self._source.prompt:
            raise self._unmapped("question", column, found)

    def _unpack_answer(self, column: str, found: Mapping[Any, Any]) -> None:
        if "aliases" in found and "value" in found:  # TriviaQA
            paths = [f"{column}.value", f"{column}.aliases"]
            self.add(
                f"{column}.accepted", "answer", lambda row: _joined([value_at(row, path) for path in paths])
            )
        elif "text" in found and "answer_start" in found:  # SQuAD
            self.add(f"{column}.text", "answer", lambda row: value_at(row, f"{column}.text"))
        elif "score" in column_key(column) or "target" in column_key(column):  # BIG-bench and TruthfulQA
            self.add(f"{column}.options", "choices", lambda row: list(_scores(value_at(row, column))))
            self.add(f"{column}.best", "answer", lambda row: _best_letters(_scores(value_at(row, column))))
        else:
            raise self._unmapped("answer", column, found)

    def _unmapped(self, role: str, column: str, found: Mapping[Any, Any]) -> InputError:
        key = next((key for key in ("content", "text", "value") if key in found), next(iter(found), "…"))
        example = f"{column}.{key!s:.40}"
        return InputError(
            f'{self.table.name}: "{column}" is an object, with the keys {listed_keys(found)}. Name the one '
            f'that holds the {role}, in this source, as in: columns = {{ {role} = "{example}" }}'
        )

    def _add_prompt(self, template: Template) -> None:
        hidden = [self.column(role) for role in ("answer", "rationale")]
        for path in template.paths:
            self._require_path(path, "Double a brace that is meant as text. Or in the prompt")
            column = self.table.column(path)
            if column is not None and column in hidden:
                raise InputError(f"{self.table.name}: {{{path}}} would show the agent the answer. Remove it.")
            self.shown.add(column or self.table.column(path.partition(".")[0]) or path)
        self.add(PROMPT, "question", template.fill)


def _lists_answers(cell: Any) -> bool:
    """Among single answers, a list of different numbers is more likely one answer than several."""
    if not isinstance(cell, list) or any(isinstance(item, list | dict) for item in cell):
        return False
    try:
        return len(set(map(float, cell))) == 1
    except (ValueError, TypeError, OverflowError):
        return True


def _joined(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value]) if item]


def _scores(cell: Any) -> dict[str, float]:
    """Each option's score, from {option: score} or from lists of choices and labels."""
    has_labels = isinstance(cell, Mapping) and isinstance(cell.get("labels"), list)
    if has_labels:
        options = cell["choices"] if isinstance(cell.get("choices"), list) else ()
        cell = dict(zip(map(cell_text, options), cell["labels"], strict=False))
    scores = (
        {key: value for key, value in cell.items() if value is not None} if isinstance(cell, Mapping) else {}
    )
    if not scores or not all(isinstance(score, int | float) for score in scores.values()):
        raise BadCell(
            "the answer is an object that does not give each option a score. Name a key of it in columns"
        )
    best = [option for option, score in scores.items() if score == max(scores.values())]
    if len(best) == len(scores):
        raise BadCell("every option has the same score, so none is right. Fix the row, or remove it")
    if isinstance(cell, Mapping) and not has_labels:
        # In BIG-bench any of the best options is right, so one is enough to show.
        return {option: score for option, score in scores.items() if option not in best[1:]}
    return scores


def _best_letters(scores: Mapping[str, float]) -> str:
    best = max(scores.values())
    letters = [chr(ord("A") + index) for index, score in enumerate(scores.values()) if score == best]
    return ", ".join(f"({letter})" for letter in letters)
