"""Reading an answer as a date or a time, in the spellings that leave no doubt."""

import re

from selfgym.core.text import MONTHS

_NUMBERS = {name: n for n, month in enumerate(MONTHS, 1) for name in (month, month[:3])}
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_DATES = (
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"),
    re.compile(rf"{_DAY}[ -](?:of )?{_MONTH},?[ -](?P<year>\d{{4}})"),
    re.compile(rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})"),
    re.compile(rf"{_MONTH}(?P<day>),?[ -](?P<year>\d{{4}})"),
)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?(?: ?([ap])\.?m)?", re.I)


def read_moment(text: str) -> tuple[str, int, int, int] | None:
    if found := _TIME.fullmatch(text):
        hours = int(found[1]) % 12 + 12 * (found[4] in "pP") if found[4] else int(found[1])
        return "time", hours, int(found[2]), int(found[3] or 0)
    for pattern in _DATES:
        if found := pattern.fullmatch(text.lower()):
            month = int(found["month"]) if found["month"].isdigit() else _NUMBERS.get(found["month"])
            return ("date", int(found["year"]), month, int(found["day"] or 0)) if month else None
    return None
