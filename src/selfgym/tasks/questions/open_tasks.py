"""Reads the tasks whose whole reply is graded: by tests, by a rubric, or by the user's own function."""

import ast
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from selfgym.core.credentials import is_credential_file
from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.core.files import read_bytes
from selfgym.core.text import column_key
from selfgym.graders import Grader
from selfgym.graders.code.reading_tests import SHOWN_TEST
from selfgym.tasks.config import Source
from selfgym.tasks.questions.answers import Draft, Row
from selfgym.tasks.questions.cells import MAX_QUESTION_CHARACTERS, BadCell, cell_text
from selfgym.tasks.questions.choices import read_choices
from selfgym.tasks.questions.code_tests import function_start, read_tests
from selfgym.tasks.questions.doubtful_files import CONTEXT_NAMES
from selfgym.tasks.questions.expectations import read_expectations
from selfgym.tasks.questions.kinds_of_check import EXPECTATION_NAMES, TEST_NAMES, answer_column
from selfgym.tasks.questions.question import Question
from selfgym.tasks.questions.row_paths import listed_keys, value_at
from selfgym.tasks.questions.shapes import PROMPT, Reshaper

_QUESTION_NAMES = ("question", "prompt", "text", "instruction", "problem", "input", "query", "task")
_SETUP_NAMES = ("test_imports", "test_setup_code")
_FURTHER_TESTS = re.compile(
    r"(?:|public|private|hidden|visible|generated|challenge|extra|additional|example|sample|unit|plus|base)"
    r"test(?:s|list|cases|code|s?\d+)?|inputoutput"
)
_SOLUTION_NAMES = ("canonical_solution", "code", "solution", "answer")
_EXPECTATION_NAMES = (*EXPECTATION_NAMES, "expected_output")
# These names help to find the header of a file that has no question and answer.
OPEN_TASK_NAMES = [*_QUESTION_NAMES, *TEST_NAMES, *_EXPECTATION_NAMES]


def open_task_reader(
    grader: Grader | None, shaped: Reshaper, source: Source, folder: Path
) -> "OpenTaskReader | None":
    name = grader.name if grader else ""
    for key, own_grader in (("tests", "code"), ("expectations", "rubric")):
        if getattr(source.columns, key) and name != own_grader:
            raise InputError(
                f'{shaped.table.name}: columns.{key} is for grader = "{own_grader}". Set that, or remove it.'
            )
    if grader is None or grader.reads == "answer":
        return None
    if source.shuffle or source.columns.wrong or source.first_choice is not None:
        raise InputError(
            f"{shaped.table.name}: {name} grades whole replies, not options. Remove the settings on them."
        )
    return {"code": _CodeTasks, "rubric": _RubricTasks}.get(name, OpenTaskReader)(shaped, source, folder)


class OpenTaskReader:
    """This reads for a function of the user's own, which gets each row as it was written."""

    def __init__(self, shaped: Reshaper, source: Source, folder: Path) -> None:
        self.notes: list[str] = []
        self._shaped = shaped
        self._source = source
        self._folder = folder
        if not source.prompt and (column := self._column(_QUESTION_NAMES)):
            shaped.map(question=column)
        self._rows = shaped.each_row(self.graded_row)
        shaped.reshape(needs_answer=False)
        self.asked = shaped.column("question")  # This is the file's own column, before anything is added.
        self._references = shaped.each_row(self.reference)
        self.add_to_prompts()
        shaped.add("(no answer)", "answer", lambda _: None)

    def question(self, stem: str, row: Row, index: int) -> Draft:
        cell = row.get(self._shaped.column("choices") or self._shaped.table.column("options"))
        options: tuple[str, ...] = ()
        with suppress(BadCell):  # Such a column may mean something else to the user's function.
            options = read_choices(cell).texts
        stem = Question("", stem, "", {}, options).text
        return Question("", stem, self._references[index], {}, row=self._rows[index]), ()

    def graded_row(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        return row

    def reference(self, row: Mapping[str, Any]) -> str:
        """A reply that should pass, if the row has one."""
        value = value_at(row, self._shaped.columns.answer or "answer")
        return "" if isinstance(value, Mapping | list) else cell_text(value)

    def add_to_prompts(self) -> None:
        pass

    def _column(self, names: tuple[str, ...]) -> str | None:
        return next(filter(None, map(self._shaped.table.column, names)), None)

    def _stem(self, row: Mapping[str, Any]) -> Any:
        if self._shaped.template:
            return self._shaped.template.fill(row)
        return value_at(row, self._shaped.columns.question or "question")

    def _cells(self, row: Mapping[str, Any], role: str, names: Sequence[str]) -> dict[str, Any]:
        """The row's cell in the mapped column, or else in each of these columns that it has filled in."""
        mapped = getattr(self._source.columns, role)
        cells = {name: _unpacked(value_at(row, name)) for name in ((mapped,) if mapped else names)}
        if not any(cells.values()):
            raise BadCell(
                f"it has no {role}. Its keys are {listed_keys(row)}. Name the right one with "
                f'columns = {{ {role} = "…" }}'
            )
        return {name: cell for name, cell in cells.items() if cell}


class _CodeTasks(OpenTaskReader):
    def graded_row(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        setup = [line for name in _SETUP_NAMES for line in _as_list(value_at(row, name) or [])]
        return read_tests(self._tests(row), setup, value_at(row, "entry_point"), value_at(row, "prompt"))

    def _tests(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A further column that holds only a number or a word, as in `hidden_tests = 3`, has no tests."""
        further = [
            name
            for name, cell in row.items()
            if _FURTHER_TESTS.fullmatch(column_key(name))
            and column_key(name) not in map(column_key, TEST_NAMES)
            if isinstance(cell, list | Mapping) or re.search(r"[\s(\[{]|.{40}", cell_text(cell))
        ]
        return self._cells(row, "tests", [*TEST_NAMES, *sorted(further)])

    def reference(self, row: Mapping[str, Any]) -> str:
        names = (self._source.columns.answer,) if self._source.columns.answer else _SOLUTION_NAMES
        code = next(filter(None, (value_at(row, name) for name in names)), "")
        if not isinstance(code, str) or not code or code.lstrip().startswith("```"):
            return code if isinstance(code, str) else ""
        return f"````python\n{code.rstrip()}\n````".replace("\r\n", "\n")

    def add_to_prompts(self) -> None:
        # A file with a passage must have a prompt, and its tasks still need to name their function.
        has_passage = any(map(self._shaped.table.column, CONTEXT_NAMES))
        if (has_passage or not self._source.prompt) and self._shaped.column("question"):
            self._shaped.add(PROMPT, "question", self._prompt)

    def _prompt(self, row: Mapping[str, Any]) -> str:
        stem = self._stem(row)
        if stem and stem == function_start(value_at(row, "prompt"), value_at(row, "entry_point")):
            return f"Complete this function.\n\n```python\n{stem.strip()}\n```"
        stem, first = cell_text(stem), _as_list(next(iter(self._tests(row).values())))[0]
        if not isinstance(first, str):
            return (
                f"{stem}\n\nWrite a program that reads standard input and prints its result." if stem else ""
            )
        # MBPP's tasks do not name their function, so one test must show it.
        if (
            stem
            and first.startswith("assert")
            and not any(f"{name}(" in stem for name in re.findall(r"(\w+) ?\(", first))
        ):
            return f"{stem}{SHOWN_TEST}{first.splitlines()[0]}"
        return str(stem)


class _RubricTasks(OpenTaskReader):
    def __init__(self, shaped: Reshaper, source: Source, folder: Path) -> None:
        answer = answer_column(shaped.table, source)
        super().__init__(shaped, source, folder)
        if answer:
            self.notes.append(
                f'only the expectations are graded. To check "{answer}" too, make it one of them.'
            )

    def graded_row(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        cells = self._cells(row, "expectations", _EXPECTATION_NAMES)
        if len(cells) > 1:  # It only sums up what the others check.
            cells.pop("expected_output", None)
        first, *others = map(_as_list, cells.values())
        return read_expectations([*first, *(item for items in others for item in items if item not in first)])

    def reference(self, row: Mapping[str, Any]) -> str:
        return ""

    def add_to_prompts(self) -> None:
        shaped = self._shaped
        if shaped.table.column("files") and shaped.column("question"):
            shaped.add(
                PROMPT, "question", lambda row: self._with_files(self._stem(row), value_at(row, "files"))
            )

    def _with_files(self, stem: Any, names: Any) -> str:
        """The text of a task's input files follows its prompt."""
        parts = [cell_text(stem)]
        # In evals/evals.json, paths start at the skill's folder.
        root = self._folder.parent if self._folder.name == "evals" else self._folder
        for name in map(cell_text, _as_list(names or [])):
            path = next(filter(os.path.isfile, (root / name, self._folder / name)), None)
            if path is None:
                raise BadCell(f'there is no file "{name:.200}". Add it, with its path from {root}')
            if not path.resolve().is_relative_to(root.resolve()):
                raise BadCell(f'its file "{name}" lies outside {root}. Move it there')
            if is_credential_file(path.resolve()):
                raise BadCell(f'"{name}" is a file of credentials. Remove it')
            try:
                text = decode_text(read_bytes(path, MAX_QUESTION_CHARACTERS), str(path))
            except InputError as error:
                raise BadCell(
                    f"only text files can be shown with a prompt. {str(error).rstrip('.')}"
                ) from None
            parts.append(f"The file {name}:\n````\n{text.rstrip()}\n````")
        return "\n\n".join(parts)


def _unpacked(value: Any) -> Any:
    """A CSV holds a list or an object as JSON, or in Python's syntax."""
    if isinstance(value, str) and re.match(r"""\[\s*["'{\]]|\{\s*["']""", value):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value)
    return value


def _as_list(value: Any) -> list[Any]:
    value = _unpacked(value)
    return value if isinstance(value, list) else [value]
