"""Reads a table into questions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.core.text import column_key, counted
from selfgym.graders import Grader
from selfgym.tables import Table
from selfgym.tasks.config import Source
from selfgym.tasks.questions.answers import AnswerReader, Row
from selfgym.tasks.questions.cells import BadCell, cell_text, has_image, read_image, read_stem
from selfgym.tasks.questions.columns import find_layout
from selfgym.tasks.questions.doubtful_files import CONTEXT_NAMES, doubtful_file_notes
from selfgym.tasks.questions.doubtful_rows import doubtful_row_notes
from selfgym.tasks.questions.open_tasks import open_task_reader
from selfgym.tasks.questions.question import Question
from selfgym.tasks.questions.shapes import Reshaper
from selfgym.tasks.questions.shuffling import can_shuffle, shuffled, usual_letter
from selfgym.tasks.task import Attributes, checked_id

MAX_QUESTIONS = 1_000_000
HASHED_ID = "q-"  # An id that was made from a question's text starts with this.
_SHORT_ID_CHARACTERS = 99
_SHORTEST_PASSAGE = 25  # A shorter text is a label, such as the name of a table.
_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d{1,6})?")


@dataclass(frozen=True)
class QuestionSource:
    """How one table is to be read."""

    settings: Source
    name: str
    folder: Path  # Paths in its cells start here.
    sends_images: bool
    cluster: str | None
    seed: int
    grader: Grader | None


@dataclass
class QuestionSet:
    questions: list[Question] = field(default_factory=list)
    # The ids of questions that have an image which is not sent, or whose repeats disagree.
    left_out: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def read_questions(table: Table, source: QuestionSource) -> QuestionSet:
    if not table.frame.height:
        raise InputError(f"{table.name} holds no questions. Add a row for each.")
    if table.frame.height > MAX_QUESTIONS:
        raise InputError(f"{table.name} has more than {MAX_QUESTIONS:,} questions. Use a sample of them.")
    return _QuestionReader(table, source).read()


class _QuestionReader:
    def __init__(self, table: Table, source: QuestionSource) -> None:
        self.source = source
        self.result = QuestionSet()
        shaped = Reshaper(table, source.settings)
        open_tasks = open_task_reader(source.grader, shaped, source.settings, source.folder)
        if open_tasks is None:
            shaped.reshape(needs_answer=True)
            shaped.unpack_answer_lists()
        table = shaped.table
        self.table = table.as_shown()
        self.layout = layout = find_layout(table, shaped.columns)
        self.unused = [
            name for name in (*layout.attributes.values(), *layout.unseen) if name not in shaped.shown
        ]
        self.passage_columns = sorted(
            name for name in shaped.shown if column_key(name) in CONTEXT_NAMES and table.column(name)
        )
        cluster_column = table.column(source.cluster) if source.cluster else None
        for name, column in list(layout.attributes.items()):
            # What the prompt shows is mostly different in each row, and so is no use as an attribute.
            if (
                column in shaped.shown
                and column != cluster_column
                and table.frame[column].n_unique() > table.frame.height / 2
            ):
                del layout.attributes[name]
        if source.cluster and cluster_column and cluster_column in layout.unseen:
            # Long text, such as a passage, is an attribute only where it tells the clusters apart.
            layout.attributes[source.cluster] = cluster_column
        # Most rows have the same attributes, and sharing them saves memory.
        self.known_attributes: dict[tuple[tuple[str, ...], ...], Attributes] = {}
        self.open_tasks = open_tasks
        self.answers = open_tasks or AnswerReader(table, layout, source.settings, source.seed, self.rows)
        for note in self.answers.notes:
            self.note(note)

    def read(self) -> QuestionSet:
        questions = self.questions_by_id()
        if not questions:
            raise InputError(
                f'{self.table.name}: every question has an image. Set images = "send" in [tasks].'
            )
        self.require_passages_shown()
        if self.open_tasks is None:
            self.spread_right_options(questions)
        all_numeric = all(
            question.choices or _NUMBER.fullmatch(question.reference) for question in questions.values()
        )
        has_several = any(question.choices and len(question.reference) > 1 for question in questions.values())
        # Each question is dropped once it is copied, so that a large file is not held twice.
        while questions:
            _, question = questions.popitem()
            is_numeric = all_numeric and not question.choices
            self.result.questions.append(replace(question, numeric=is_numeric, may_have_several=has_several))
        if self.open_tasks is None:
            for column in self.layout.unseen:
                if column in self.unused:
                    self.note(f'the column "{column}" holds long text that the agent does not see.')
            for note in doubtful_row_notes(self.table, self.layout):
                self.note(note)
        for note in doubtful_file_notes(self.result.questions, self.unused):
            self.note(note)
        return self.result

    def require_passages_shown(self) -> None:
        """A question may need its passage, or the agent may be meant to find it. Only the user knows."""
        if self.source.settings.prompt:
            return
        rows = self.table.frame
        asked = (self.open_tasks and self.open_tasks.asked) or self.layout.question
        for column in self.unused:
            if column_key(column) not in CONTEXT_NAMES or column_key(column) == column_key(
                self.source.cluster or ""
            ):
                continue
            cells = zip(map(cell_text, rows[column]), map(cell_text, rows[self.layout.question]), strict=True)
            if any(len(text) >= _SHORTEST_PASSAGE and text not in stem for text, stem in cells):
                raise InputError(
                    f'{self.table.name}: the agent would not see the column "{column}". To show it, give '
                    f'this source prompt = "{{{column}}}\\n\\n{{{asked}}}". To hide it, give it '
                    f'prompt = "{{{asked}}}".'
                )

    def spread_right_options(self, questions: dict[str, Question]) -> None:
        """A learner could pick up a letter that is nearly always right, and pass that off as a gain."""
        letter = usual_letter(questions.values())
        if letter is None or "shuffle" in self.source.settings.model_fields_set:
            return
        movable = [question for question in questions.values() if can_shuffle(question)]
        for question in movable:
            questions[question.id] = shuffled(question, self.source.seed)
        if movable:
            self.note(f"the right option is nearly always {letter}, so the options are shuffled by the seed.")

    def questions_by_id(self) -> dict[str, Question]:
        questions: dict[str, Question] = {}
        first_rows: dict[str, int] = {}
        conflicts: dict[str, tuple[int, int]] = {}  # Two rows that give one question different answers.
        with_image = 0
        repeated = 0
        for index, row in self.rows():
            if not self.source.sends_images and has_image(row.get(self.layout.image)):
                self.result.left_out.add(cell_text(row.get(self.layout.id)))
                with_image += 1
                continue
            question = self.question(row, index)
            if earlier := questions.get(question.id):
                self.require_own_id(earlier, question, first_rows[question.id], index)
                if earlier.right_answer() != question.right_answer():
                    conflicts.setdefault(question.id, (first_rows[question.id], index))
                # The choice between the two must not depend on their order.
                question = min(
                    earlier, question, key=lambda each: (each.stem, sorted(each.attributes.items()))
                )
                repeated += 1
            else:
                first_rows[question.id] = index
            questions[question.id] = question
        if with_image:
            count = counted(with_image, "question")
            self.note(f'left out {count} with an image. To send images, set images = "send".')
        if repeated:
            self.note(f"left out {counted(repeated, 'row')} repeating an earlier question.")
        if conflicts:
            self.leave_out(conflicts, questions)
        return questions

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row that is not empty, with its index in the table."""
        layout = self.layout
        columns = [layout.id, layout.question, layout.answer, layout.image, layout.answer_type]
        columns += [*layout.choices, *layout.wrong, *layout.attributes.values(), *self.passage_columns]
        present = list(dict.fromkeys(column for column in columns if column is not None))
        for index, row in enumerate(self.table.frame[present].iter_rows(named=True)):
            if any(cell not in (None, "") for cell in row.values()):
                yield index, row

    def question(self, row: Row, index: int) -> Question:
        try:
            stem = read_stem(row[self.layout.question])
            cell = row.get(self.layout.image)
            image = read_image(cell, self.source.folder) if has_image(cell) else ""
            question, options = self.answers.question(stem, row, index)
        except BadCell as error:
            raise InputError(f"{self.table.place(index)}: {error}.") from None
        task_id = self.task_id(row, index, stem, options, image)
        passage = "".join(cell_text(row[column]) for column in self.passage_columns)
        return replace(
            question,
            id=task_id,
            attributes=self.attributes(row),
            image=image,
            grader=self.source.grader,
            passage=passage and digest(passage.encode())[:16],
        )

    def task_id(self, row: Row, index: int, stem: str, options: tuple[str, ...], image: str) -> str:
        """The id in the file, or else a hash of the question, which stays the same if rows are reordered."""
        task_id = cell_text(row[self.layout.id]) if self.layout.id else ""
        if not task_id:
            content = "\0".join([" ".join(stem.split()), *options, image])
            return HASHED_ID + digest(content.encode())[:16]
        if task_id.isalnum() and len(task_id) < _SHORT_ID_CHARACTERS:  # The full check is slower.
            return task_id
        return checked_id(task_id, self.table.place(index))

    def attributes(self, row: Row) -> Attributes:
        values = tuple(_attribute_values(row[column]) for column in self.layout.attributes.values())
        if values not in self.known_attributes:
            attributes = {name: own for name, own in zip(self.layout.attributes, values, strict=True) if own}
            # The file's name is always a source, beside any that a column gives.
            attributes["source"] = tuple(dict.fromkeys((self.source.name, *attributes.get("source", ()))))
            self.known_attributes[values] = attributes
        return self.known_attributes[values]

    def require_own_id(
        self, earlier: Question, later: Question, earlier_index: int, later_index: int
    ) -> None:
        if (
            self.layout.id
            and not later.id.startswith(HASHED_ID)
            and earlier.fingerprint() != later.fingerprint()
        ):
            raise InputError(
                f'{self.table.place(later_index)}: the id "{later.id}" is already on '
                f"{self.table.position(earlier_index)}. Give each question its own."
            )

    def leave_out(self, conflicts: dict[str, tuple[int, int]], questions: dict[str, Question]) -> None:
        """A few such questions are slips. Where they are most, what tells them apart is not being shown."""
        first, second = next(iter(conflicts.values()))
        if len(conflicts) > len(questions) / 2:
            differing = (
                name for name in self.unused if self.table.frame[name][[first, second]].n_unique() > 1
            )
            fix = "Remove one"
            if column := next(differing, None):
                fix = (
                    f'Show the agent what tells them apart, as in: prompt = "{{{column}}}\\n\\n{{question}}"'
                )
            raise InputError(
                f"{self.table.place(second)}: {self.table.position(first)} has the same question with "
                f"another answer. {fix}."
            )
        for task_id in conflicts:
            del questions[task_id]
        self.result.left_out |= conflicts.keys()
        self.note(
            f"left out {counted(len(conflicts), 'question')} whose repeats give conflicting answers, such as "
            f"{self.table.position(first)} and {self.table.position(second)}."
        )

    def note(self, text: str) -> None:
        self.result.notes.append(f"{self.source.name}: {text}")


def _attribute_values(cell: Any) -> tuple[str, ...]:
    texts = map(cell_text, cell if isinstance(cell, list) else [cell])
    return tuple(text for text in texts if text)
