"""Reads an answer as a date or a time of day, but only in spellings that can mean just one thing."""

import re

from selfgym.core.text import MONTHS

_MONTH_NUMBERS = {name: number for number, month in enumerate(MONTHS, 1) for name in (month, month[:3])}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4})"
_DATES = (
    re.compile(rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)"),  # 2024-03-02
    re.compile(rf"{_DAY}[ -](?:of )?{_MONTH},?[ -]{_YEAR}"),  # 2nd of March, 2024
    re.compile(rf"{_MONTH} {_DAY},? {_YEAR}"),  # March 2, 2024
    re.compile(rf"{_MONTH},?[ -]{_YEAR}"),  # March 2024
)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?(?: ?([ap])\.?m)?", re.IGNORECASE)


def read_moment(text: str) -> tuple[str, int, int, int] | None:
    """("time", hour, minute, second) or ("date", year, month, day). A date with no day has the day 0."""
    return _read_time(text) or _read_date(text.lower())


def _read_time(text: str) -> tuple[str, int, int, int] | None:
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    hour_text, minute, second, half_of_day = match.groups()
    hour = int(hour_text)
    if half_of_day:
        hour %= 12
        if half_of_day.lower() == "p":
            hour += 12
    return "time", hour, int(minute), int(second or 0)


def _read_date(text: str) -> tuple[str, int, int, int] | None:
    for pattern in _DATES:
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            month = int(parts["month"]) if parts["month"].isdigit() else _MONTH_NUMBERS.get(parts["month"])
            if not month:
                return None
            return "date", int(parts["year"]), month, int(parts.get("day", 0))
    return None
