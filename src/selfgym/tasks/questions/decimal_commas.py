"""Decides whether a question file writes its answers with decimal commas, as in 3,5 and 1.234,5.

It matters most for an answer such as 1.200, which is twelve hundred in such a file and 1.2 in any other.
"""

import re

from selfgym.core.errors import InputError
from selfgym.graders.match.normal import plain
from selfgym.graders.match.numbers import with_point
from selfgym.tables import Table

_NOT_THREE_DECIMALS = re.compile(r"-?\d+\.(?:\d{1,2}|\d{4,})")
_HAS_POINT = re.compile(r"-?[\d,]+\.\d+")


def in_point_notation(answer: str) -> str:
    """The answer with 1.234,5 rewritten as 1234.5. One that is no such number stays as it is."""
    text = plain(answer)
    rewritten = with_point(text, surely=True)
    return answer if rewritten == text else rewritten


def decimal_comma_example(table: Table, column: str) -> str | None:
    """An answer that shows that the file uses decimal commas, or None if it does not."""
    answers: list[str]
    if table.is_text is not None:
        # A workbook's number cells are the same in every language. Only its text cells can differ.
        answers = table.frame[column].filter(table.is_text[column]).drop_nulls().to_list()
    elif table.separator is not None:
        answers = table.frame[column].drop_nulls().to_list()
    else:
        return None
    with_comma = [answer for answer in answers if "," in answer and in_point_notation(answer) != answer]
    if not with_comma or any(_NOT_THREE_DECIMALS.fullmatch(answer) for answer in answers):
        return None
    # 12,5 cannot be a number in thousands, but 1,234 can.
    not_thousands = [answer for answer in with_comma if with_point(plain(answer)) != plain(answer)]
    if table.separator == ";":
        # Spreadsheets separate cells by semicolons in just those languages that have a decimal comma.
        if not not_thousands:
            raise InputError(
                f'{table.name}: the comma in the answer "{with_comma[0]}" may mark decimals or thousands. '
                "Write it with a decimal point, or with no separator."
            )
        return min(with_comma)
    return _example_without_semicolons(answers, not_thousands, is_workbook=table.is_text is not None)


def _example_without_semicolons(
    answers: list[str], not_thousands: list[str], is_workbook: bool
) -> str | None:
    """Nothing but the answers hints at the language here, and 12,5 may be a list, so more proof is needed."""
    with_points = {answer for answer in answers if "." in answer and in_point_notation(answer) != answer}
    # 12,5 and 1.234,5 are matched correctly as they stand. Only an answer such as 1.200 needs the decision.
    if all("," in answer for answer in with_points):
        return None
    if any(_HAS_POINT.fullmatch(answer) and answer not in with_points for answer in answers):
        return None
    if with_both_marks := with_points.intersection(not_thousands):
        return min(with_both_marks)
    # A spreadsheet that took the point for a decimal point would have stored 1.200 as a number.
    if is_workbook and not_thousands:
        return min(not_thousands)
    return None
