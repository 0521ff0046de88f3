"""Points out rows of a question file that are valid, but are probably not what their author meant.

They are read as they are written, since each could be meant, and a guess would change the task.
"""

import polars as pl

from selfgym.core.text import spelling_key
from selfgym.tables import Table
from selfgym.tasks.questions.cells import cell_text
from selfgym.tasks.questions.columns import Layout

_SUMMARY_ROW = r"(?i)^(grand total|total|sum|average|mean):?$"
# Answers that a spreadsheet has reformatted, so that an agent's right answer would not match them.
_ADVICE_BY_ANSWER = {
    r"^\([$€£]?(\d{1,3}(,\d{3})+|\d+)\.\d+\)$|^\d[\d,]*\.\d+-$|^\d{2,}-$": (
        "If it is a negative number, put a minus sign before it."
    ),
    r"^(\d\d?/\d\d?/\d{4}|\d\d?\.\d\d?\.\d{4}|\d{4}/\d\d?/\d\d?)$": (
        "If it is a date, write it like 2024-01-31, which other spellings of a date match too."
    ),
}


def doubtful_row_notes(table: Table, layout: Layout) -> list[str]:
    """One note for each kind of doubt, about the first row that raises it."""
    notes = []
    if found := _first_match(table, layout.question, _SUMMARY_ROW):
        position, text = found
        notes.append(f'{position} is asked as the question "{text}". If it sums up the table, remove it.')
    for column in layout.attributes.values():
        if note := _second_spelling_note(table, column):
            notes.append(note)
    if layout.choices:  # The answer only names an option, so its spelling does not matter.
        return notes
    for pattern, advice in _ADVICE_BY_ANSWER.items():
        if found := _first_match(table, layout.answer, pattern):
            position, text = found
            notes.append(f'the answer "{text:.40}" on {position} is matched only as it is written. {advice}')
    return notes


def _second_spelling_note(table: Table, column: str) -> str | None:
    """Points out an attribute's value that is spelt in two ways, which would split one domain in two."""
    cells = table.frame[column]
    if cells.dtype != pl.String:
        return None
    first_spellings: dict[str, str] = {}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        spelling = cell_text(cell)
        first = first_spellings.setdefault(spelling_key(spelling), spelling)
        if spelling != first:
            position = table.position((cells == cell).arg_true()[0])
            return (
                f'the {column} "{spelling:.40}" on {position} is also spelt "{first:.40}". '
                "If they are the same, spell it one way."
            )
    return None


def _first_match(table: Table, column: str, pattern: str) -> tuple[str, str] | None:
    """The position and the text of the first cell that matches."""
    cells = table.frame[column]
    if cells.dtype != pl.String:
        return None
    rows = cells.str.contains(pattern).arg_true()
    if rows.is_empty():
        return None
    return table.position(rows[0]), cells[rows[0]]
