"""Choosing the grader of a file that names none, from the answers, tests or expectations that it holds."""

from collections.abc import Iterable, Mapping

from selfgym.core.errors import InputError
from selfgym.graders.code.syntax import defined_names
from selfgym.tables import Table
from selfgym.tasks.config import Source
from selfgym.tasks.questions.cells import cell_text
from selfgym.tasks.questions.row_paths import value_at

TEST_NAMES = ("test_list", "tests", "test")
EXPECTATION_NAMES = ("expectations", "assertions", "rubric", "rubrics", "criteria")
_ANSWER_NAMES = ("answer", "correct_answer", "answerKey", "ideal")


def implied_grader(table: Table, source: Source) -> str | None:
    """Raises InputError if the file has checks of several kinds, since a grader reads only one."""
    columns = source.columns
    answer = answer_column(table, source)
    sure_tests = (
        columns.tests or table.column("test_list") or (table.column("entry_point") and table.column("test"))
    )
    if answer and _has_tested_solutions(table, answer):
        answer, sure_tests = None, sure_tests or next(filter(None, map(table.column, TEST_NAMES)))
    tests = sure_tests or _with_checks(table, ("tests", "test_cases", "unit_tests"))
    expectations = columns.expectations or _with_checks(table, EXPECTATION_NAMES)
    kinds = {"match": answer, "code": tests, "rubric": expectations}
    if len(choices := [f'"{name}" for "{column}"' for name, column in kinds.items() if column]) > 1:
        raise InputError(
            f"{table.name} has checks of several kinds, and a grader reads only one. Set grader to "
            f"{' or '.join(choices)}. To check them all, grade with a function of your own."
        )
    if answer:
        return None
    if sure_tests:
        return "code"
    names = ("expectations", "assertions", "expected_output") if table.column("prompt") else ("expectations",)
    return "rubric" if columns.expectations or any(map(table.column, names)) else None


def answer_column(table: Table, source: Source) -> str | None:
    return source.columns.answer or next(filter(None, map(table.column, _ANSWER_NAMES)), None)


def _with_checks(table: Table, names: Iterable[str]) -> str | None:
    """The first of these columns that holds more than numbers or labels of one word."""
    for column in filter(None, map(table.column, names)):
        if any(_is_check(value_at(row, column)) for row in table.rows()):
            return column
    return None


def _is_check(cell: object) -> bool:
    return bool(cell) if isinstance(cell, list | Mapping) else " " in cell_text(cell)


def _has_tested_solutions(table: Table, answer: str) -> bool:
    """No reply would match a solution word for word."""
    if not any(map(table.column, TEST_NAMES)):
        return False
    row = next(iter(table.rows()), {})
    has_asserts = any("assert" in str(value_at(row, name)) for name in TEST_NAMES)
    return has_asserts and bool(defined_names(str(value_at(row, answer))))
