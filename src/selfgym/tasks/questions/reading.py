"""Reading a question file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from msgspec.structs import replace

from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.core.tables import Table, read_table
from selfgym.core.text import column_key, counted
from selfgym.tasks.config import Source
from selfgym.tasks.questions.cells import BadCell, cell_text, has_image, read_image, read_reference, read_stem
from selfgym.tasks.questions.choices import (
    Choices,
    by_label,
    by_position,
    by_text,
    inline_answer,
    read_choices,
)
from selfgym.tasks.questions.columns import expected_names, find_layout
from selfgym.tasks.questions.matching import matches
from selfgym.tasks.questions.normal import plain
from selfgym.tasks.questions.numbers import with_point
from selfgym.tasks.questions.question import Question
from selfgym.tasks.task import Attributes, checked_id

MAX_QUESTIONS = 1_000_000
_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d{1,6})?")


@dataclass
class QuestionSet:
    questions: list[Question] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # the ids of questions whose images are not sent
    notes: list[str] = field(default_factory=list)


def read_questions(path: Path, source: Source, name: str, send_images: bool) -> QuestionSet:
    table = read_table(path, expected_names(source.columns))
    if not table.frame.height:
        raise InputError(f"{path} holds no questions. Add a row for each.")
    if table.frame.height > MAX_QUESTIONS:
        raise InputError(f"{path} has more than {MAX_QUESTIONS:,} questions. Use a sample of them.")
    return _Reader(table, source, name, path.parent if send_images else None).read()


def _with_point(reference: str) -> str:
    text = plain(reference)
    return pointed if (pointed := with_point(text, surely=True)) != text else reference


class _Reader:
    def __init__(self, table: Table, source: Source, name: str, image_folder: Path | None) -> None:
        self.table = table.as_shown()
        self.source, self.name, self.image_folder = source, name, image_folder
        self.layout = find_layout(table, source.columns)
        self.values = None if table.shown is None else table.frame[self.layout.answer]
        self.result = QuestionSet()
        # Rows mostly have the same attributes.
        self.shared: dict[tuple[tuple[str, ...], ...], Attributes] = {}
        self.answers_are_texts = False
        self.decimal_commas = False

    def read(self) -> QuestionSet:
        self.decimal_commas = self.has_decimal_commas()
        self.answers_are_texts = self.names_options_by_text()
        found: dict[str, Question] = {}
        first_rows: dict[str, int] = {}
        skipped = repeated = 0
        for index, row in self.rows():
            try:
                if self.image_folder is None and has_image(row.get(self.layout.image)):
                    self.result.left_out.add(cell_text(row.get(self.layout.id)))
                    skipped += 1
                    continue
                question = self.question(row, index)
            except BadCell as error:
                raise InputError(f"{self.table.place(index)}: {error}.") from None
            if (first := first_rows.setdefault(question.id, index)) != index:
                question = self.merge(found[question.id], question, first, index)
                repeated += 1
            found[question.id] = question
        if not found:
            raise InputError(
                f'{self.table.name}: every question has an image. Set images = "send" in [tasks].'
            )
        numeric = all(
            question.choices or _NUMBER.fullmatch(question.reference) for question in found.values()
        )
        while found:
            question = found.popitem()[1]
            self.result.questions.append(replace(question, numeric=numeric and not question.choices))
        if skipped:
            self.note(
                f'left out {counted(skipped, "question")} with an image. To send images, set images = "send".'
            )
        if repeated:
            self.note(f"left out {counted(repeated, 'row')} repeating an earlier question.")
        for column in self.layout.unseen:
            self.note(f'the column "{column}" holds long text that the agent does not see.')
        return self.result

    def rows(self) -> Iterator[tuple[int, dict[Any, Any]]]:
        layout = self.layout
        parts = [layout.id, layout.question, layout.answer, layout.image, layout.answer_type, *layout.choices]
        names = list(dict.fromkeys(filter(None, [*parts, *layout.attributes.values()])))
        for index, row in enumerate(self.table.frame[names].iter_rows(named=True)):
            if any(value not in (None, "") for value in row.values()):
                yield index, row

    def question(self, row: dict[Any, Any], index: int) -> Question:
        answer = row[self.layout.answer]
        if self.values is not None and answer is None:
            raise BadCell(
                "the answer is empty. Fill it in or, if it is a formula, save the workbook in Excel"
            )
        stem, reference = read_stem(row[self.layout.question]), read_reference(answer)
        value = "" if self.values is None else self.values[index]
        unrounded = value if value not in ("", answer) and not matches(value, reference) else ""
        choices, inline, has_comma = self.choices(row), False, False
        if choices.texts:
            reference = LETTERS[self.right_option(reference, choices)]
        elif listed := self.listed_options(stem, reference, row):
            choices, inline, reference = Choices(listed[0]), True, LETTERS[listed[1]]
        elif self.decimal_commas and (pointed := _with_point(reference)) != reference:
            reference, has_comma = pointed, True
        picture = row.get(self.layout.image)
        image = read_image(picture, self.image_folder) if self.image_folder and has_image(picture) else ""
        if self.layout.id:
            own_id = cell_text(row[self.layout.id])
            task_id = (
                own_id
                if own_id.isalnum() and len(own_id) < 99
                else checked_id(own_id, self.table.place(index))
            )
        else:
            task_id = "q-" + digest("\0".join([" ".join(stem.split()), *choices.texts, image]).encode())[:16]
        return Question(
            task_id, stem, reference, self.attributes(row), choices.texts, inline, image, has_comma, unrounded
        )

    def choices(self, row: dict[Any, Any]) -> Choices:
        cells = [row[name] for name in self.layout.choices]
        return read_choices(cells[0] if len(cells) == 1 else cells) if cells else Choices()

    def right_option(self, reference: str, choices: Choices) -> int:
        if self.source.first_choice is not None:
            index = by_position(reference, choices, self.source.first_choice)
        elif self.answers_are_texts or (index := by_label(reference, choices)) is None:
            index = by_text(reference, choices)
        if index is None:
            raise BadCell(
                f'the answer "{reference:.80}" is none of the {len(choices.texts)} options. Give its '
                "letter or its text. Where answers are positions, set the source's first_choice to 0 or 1"
            )
        return index

    def listed_options(
        self, stem: str, reference: str, row: dict[Any, Any]
    ) -> tuple[tuple[str, ...], int] | None:
        kind = column_key(cell_text(row.get(self.layout.answer_type)))
        return inline_answer(stem, reference, bool(kind)) if kind in ("", "multiplechoice") else None

    def names_options_by_text(self) -> bool:
        """The answer "A" may be a letter or a blood group. Only the whole file tells."""
        if not self.layout.choices or self.source.first_choice is not None:
            return False
        all_letters = True
        for _, row in self.rows():
            try:
                reference, choices = read_reference(row[self.layout.answer]), self.choices(row)
            except BadCell:
                continue
            if choices.texts:
                if by_text(reference, choices) is None:
                    return False
                all_letters &= by_label(reference, choices) is not None
        return not all_letters

    def has_decimal_commas(self) -> bool:
        """Spreadsheets that separate cells by semicolons write 3,5 for three and a half."""
        if self.table.separator != ";":
            return False
        answers = self.table.frame[self.layout.answer].drop_nulls()
        commas = [answer for answer in answers if "," in answer and _with_point(answer) != answer]
        if not commas or answers.str.contains(r"^-?\d+\.(\d{1,2}|\d{4,})$").any():
            return False
        if all(with_point(plain(answer)) == plain(answer) for answer in commas):
            raise InputError(
                f'{self.table.name}: the comma in the answer "{commas[0]}" may mark decimals or thousands. '
                "Write it with a decimal point, or with no separator."
            )
        self.note(f'answers such as "{min(commas):.40}" are read as numbers with a decimal comma.')
        return True

    def attributes(self, row: dict[Any, Any]) -> Attributes:
        cells = (row[column] for column in self.layout.attributes.values())
        key = tuple(tuple(filter(None, map(cell_text, c if isinstance(c, list) else [c]))) for c in cells)
        if key not in self.shared:
            own = {name: values for name, values in zip(self.layout.attributes, key, strict=True) if values}
            self.shared[key] = own | {"source": tuple(dict.fromkeys((self.name, *own.get("source", ()))))}
        return self.shared[key]

    def merge(self, earlier: Question, later: Question, first: int, index: int) -> Question:
        """One question for two rows, the same whichever came first."""
        place, other = self.table.place(index), self.table.place(first).rpartition(", ")[2]
        if self.layout.id:
            raise InputError(
                f'{place}: the id "{later.id}" is already on {other}. Give each question its own.'
            )
        if earlier.reference != later.reference:
            raise InputError(f"{place}: {other} has the same question with another answer. Remove one.")
        return min(earlier, later, key=lambda question: (question.stem, sorted(question.attributes.items())))

    def note(self, text: str) -> None:
        self.result.notes.append(f"{self.name}: {text}")
