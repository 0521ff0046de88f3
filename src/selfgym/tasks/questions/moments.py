"""Reading an answer as a date or a time, in the spellings that leave no doubt."""

import re

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {name: n for n, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])}
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_DATES = (
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"),
    re.compile(rf"{_DAY}[ -](?:of )?{_MONTH},?[ -](?P<year>\d{{4}})"),
    re.compile(rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})"),
)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?")


def read_moment(text: str) -> tuple[str, int, int, int] | None:
    if found := _TIME.fullmatch(text):
        return "time", int(found[1]), int(found[2]), int(found[3] or 0)
    for pattern in _DATES:
        if found := pattern.fullmatch(text.lower()):
            month = int(found["month"]) if found["month"].isdigit() else _NUMBERS.get(found["month"])
            return ("date", int(found["year"]), month, int(found["day"])) if month else None
    return None
