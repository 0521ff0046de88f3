"""Reads a row's options and its reference answer."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

import polars as pl

from selfgym.core.errors import InputError
from selfgym.core.text import column_key
from selfgym.graders.match.matching import matches
from selfgym.graders.match.options import inline_choices
from selfgym.tables import Table
from selfgym.tasks.config import Source
from selfgym.tasks.questions.cells import BadCell, cell_text, read_references, refuse_nan
from selfgym.tasks.questions.choices import (
    Choices,
    by_label,
    by_labels,
    by_position,
    by_text,
    inline_answer,
    read_choices,
)
from selfgym.tasks.questions.columns import Layout
from selfgym.tasks.questions.decimal_commas import decimal_comma_example, in_point_notation
from selfgym.tasks.questions.question import Question
from selfgym.tasks.questions.shuffling import shuffled

# A row's cells by column. The layout has None for a column that the file lacks, and `get` then gives None.
Row = dict[Any, Any]
# A question that still lacks its id and attributes, and the options from which an id may be made.
Draft = tuple[Question, tuple[str, ...]]


class AnswerReader:
    """Some things, such as the decimal mark, are decided for the whole file beforehand."""

    def __init__(
        self,
        table: Table,
        layout: Layout,
        source: Source,
        seed: int,
        rows: Callable[[], Iterator[tuple[int, Row]]],
    ) -> None:
        self._layout = layout
        self._source = source
        self._seed = seed
        self._is_text = None if table.is_text is None else table.is_text[layout.answer]
        # A workbook's answers with all their digits, where the rows have them as they are shown.
        self._exact_answers = None if table.shown is None else table.frame[layout.answer]
        self.notes: list[str] = []
        example = decimal_comma_example(table, layout.answer)
        if example is not None:
            self.notes.append(f'answers such as "{example:.40}" are read as numbers with a decimal comma.')
        self._has_decimal_commas = example is not None
        self._answers_are_option_texts = self._names_options_by_text(rows())
        if not layout.choices:
            _refuse_lists_of_numbers(table, layout.answer)
        if source.shuffle and not (layout.choices or layout.wrong):
            raise InputError(f'{table.name} has no column of options to shuffle. Remove "shuffle".')

    def question(self, stem: str, row: Row, index: int) -> Draft:
        cell = row[self._layout.answer]
        if self._exact_answers is not None and cell is None:
            raise BadCell(
                "the answer is empty. Fill it in or, if it is a formula, save the workbook in Excel"
            )
        if self._layout.wrong:
            return self._with_wrong_options(stem, row)
        references = read_references(cell)
        reference, *alternatives = references
        unrounded = self._unrounded(index, cell, reference)
        choices = self._choices(row)
        if choices.texts:
            right = _flagged(cell, choices) or self._right_options(references, choices)
            question = Question("", stem, _letters(right), {}, choices.texts, unrounded=unrounded)
            return shuffled(question, self._seed) if self._source.shuffle else question, choices.texts
        if listed := self._options_in_stem(stem, references, row):
            options, right = listed
            return Question("", stem, _letters(right), {}, options, inline=True, unrounded=unrounded), options
        refuse_nan(cell)
        written = reference
        if self._has_decimal_commas and (self._is_text is None or self._is_text[index]):
            reference = in_point_notation(written)
        question = Question(
            "",
            stem,
            reference,
            {},
            decimal_comma=reference != written,
            unrounded=unrounded,
            alternatives=tuple(alternatives),
        )
        return question, ()

    def _with_wrong_options(self, stem: str, row: Row) -> Draft:
        cells = [row[column] for column in self._layout.wrong]
        wrong = [cell_text(item) for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
        right = cell_text(row[self._layout.answer])
        options = (right, *sorted(set(wrong) - {"", right}))
        if not right or not 2 <= len(options) <= len(LETTERS):
            raise BadCell(
                f"a question needs a right option, and 1 to {len(LETTERS) - 1} wrong ones. Fix the row"
            )
        return shuffled(Question("", stem, "A", {}, options), self._seed), tuple(sorted(options))

    def _unrounded(self, index: int, shown: Any, reference: str) -> str:
        """A workbook cell's exact value if the cell shows something else, and otherwise ""."""
        if self._exact_answers is None:
            return ""
        exact: str = self._exact_answers[index]
        return "" if exact == shown or matches(exact, reference) else exact

    def _choices(self, row: Row) -> Choices:
        cells = [row[column] for column in self._layout.choices]
        if not cells:
            return Choices()
        return read_choices(cells[0] if len(cells) == 1 else cells)

    def _right_options(self, references: Sequence[str], choices: Choices) -> list[int]:
        indices = [self._right_option(reference, choices) for reference in references]
        found = sorted({index for index in indices if index is not None})
        if None not in indices:
            return found
        if self._source.first_choice is None and (several := by_labels(references, choices)):
            return several
        unknown = references[indices.index(None)]
        raise BadCell(
            f'the answer "{unknown:.80}" is none of the {len(choices.texts)} options. Give its '
            "letter or its text. Where answers are positions, set the source's first_choice to 0 or 1"
        )

    def _right_option(self, reference: str, choices: Choices) -> int | None:
        if self._source.first_choice is not None:
            return by_position(reference, choices, self._source.first_choice)
        index = None if self._answers_are_option_texts else by_label(reference, choices)
        if (
            index is None
            and reference not in choices.texts
            and "," in reference
            and by_labels([reference], choices)
        ):
            return None
        return by_text(reference, choices) if index is None else index

    def _options_in_stem(
        self, stem: str, references: Sequence[str], row: Row
    ) -> tuple[tuple[str, ...], list[int]] | None:
        """The options in the question's own text and the indices of the right ones, if it lists any."""
        answer_type = column_key(cell_text(row.get(self._layout.answer_type)))
        if answer_type not in ("", "multiplechoice"):
            return None
        if len(references) > 1:
            options = inline_choices(stem) or inline_choices(stem, anywhere=True)
            several = by_labels(references, Choices(options))
            return (options, several) if several else None
        found = inline_answer(stem, references[0], answer_type == "multiplechoice")
        return found and (found[0], [found[1]])

    def _names_options_by_text(self, rows: Iterator[tuple[int, Row]]) -> bool:
        """Whether every answer is the text of an option, and some could not be an option's letter.

        The answer "A" may be a letter or a blood group, and only the whole file can tell which.
        """
        if not self._layout.choices or self._source.first_choice is not None:
            return False
        some_are_not_letters = False
        for _, row in rows:
            try:
                reference = read_references(row[self._layout.answer])[0]
                choices = self._choices(row)
            except BadCell:  # It is reported, with its place, when the row is read as a question.
                continue
            if not choices.texts:
                continue
            if by_text(reference, choices) is None:
                return False
            if by_label(reference, choices) is None:
                some_are_not_letters = True
        return some_are_not_letters


def _flagged(cell: Any, choices: Choices) -> list[int]:
    """A list with a 0 or a 1 for each of three options or more marks the right ones."""
    flags = [cell_text(item).lower() for item in cell] if isinstance(cell, list) else []
    if len(flags) != len(choices.texts) or len(flags) < 3 or not set(flags) <= {"0", "1", "false", "true"}:
        return []
    return [index for index, flag in enumerate(flags) if flag in ("1", "true")]


def _letters(indices: Sequence[int]) -> str:
    return "".join(LETTERS[index] for index in indices)


def _refuse_lists_of_numbers(table: Table, column: str) -> None:
    """Where lists hold nothing but different numbers, each list is more likely one answer than several."""
    cells = table.frame[column]
    if not isinstance(cells.dtype, pl.List) or cells.dtype.inner.is_nested():
        return
    numbers = cells.cast(pl.List(pl.String)).cast(pl.List(pl.Float64), strict=False)
    differing = (numbers.list.n_unique() > 1).arg_true()
    if len(differing) > cells.count() / 2 and not numbers.drop_nulls().explode().has_nulls():
        raise InputError(
            f"{table.place(differing[0])}: the answer is a list of numbers, which may be one answer or "
            f'several accepted ones. Write it as text, name one with columns = {{ answer = "{column}.0" }}, '
            "or use a grader of your own."
        )
