"""Gives an Excel cell as text in two ways: its value with all its digits, and what its format shows."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from selfgym.core.text import MONTHS

_MAX_FORMAT_CHARACTERS = 255
# The parts of a number format that do not change the digits: quoted text, colours, padding and currencies.
_NUMBER_DECORATION = re.compile(r'"[^"]*+"|\[[^\[\]]*+\]|[\\_*].|[ ()$€£¥+-]')
# After the point, each 0 is a digit that is always shown, and each # one that is shown unless it is zero.
_NUMBER_FORMAT = re.compile(r"(?P<whole>[#0,]*[#0])(?:\.(?P<required>0*+)(?P<optional>#*+))?(?P<percent>%?)")
# The parts of a date or time format whose letters are no fields.
_TIME_DECORATION = re.compile(r'"[^"]*+"|\[[^\[\]]{3,}+\]|\\.|am/pm')
_TIME_FIELD = re.compile("y+|m+|d+|h+|s+")
_CLOCK = re.compile(r"(-?\d+):(\d\d):(\d\d)")


def value_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel keeps 15 digits. Any more are noise from a formula.
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        sign = "-" if value.days < 0 else ""
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # A workbook stores a carriage return as _x000D_.
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def shown_text(value: object, cell_format: str | None) -> str:
    """The value rounded, padded with zeros, or as a percentage or a time. Other formats leave it as it is."""
    text = value_text(value)
    # Any further sections of a format are for negative numbers, zero and text.
    first_section = (cell_format or "")[:_MAX_FORMAT_CHARACTERS].partition(";")[0]
    if isinstance(value, time | datetime | timedelta):
        return _shown_date_or_time(value, first_section.lower())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _shown_number(text, first_section)
    return text


@lru_cache(maxsize=256)
def _parse_number_format(cell_format: str) -> re.Match[str] | None:
    return _NUMBER_FORMAT.fullmatch(_NUMBER_DECORATION.sub("", cell_format))


def _shown_number(text: str, cell_format: str) -> str:
    parts = _parse_number_format(cell_format)
    if parts is None:
        return text
    min_decimals = len(parts["required"] or "")
    max_decimals = min_decimals + len(parts["optional"] or "")
    number = Decimal(text).scaleb(2) if parts["percent"] else Decimal(text)
    number = number.quantize(Decimal(1).scaleb(-max_decimals), ROUND_HALF_UP, Context(prec=999))
    whole, _, decimals = f"{abs(number):f}".partition(".")
    whole = whole.zfill(parts["whole"].count("0"))
    decimals = decimals.rstrip("0").ljust(min_decimals, "0")
    sign = "-" if number < 0 else ""
    point = "." if decimals else ""
    return f"{sign}{whole}{point}{decimals}{parts['percent']}"


def _shown_date_or_time(value: time | datetime | timedelta, cell_format: str) -> str:
    # Each field is known by its first letter, except that "mmm" is a month's name.
    written_fields = _TIME_FIELD.findall(_TIME_DECORATION.sub("", cell_format))
    fields = {"mmm" if field.startswith("mmm") else field[0] for field in written_fields}
    if isinstance(value, datetime) and fields & {"y", "d", "mmm"}:
        return _shown_date(value, fields)
    clock = _CLOCK.search(value_text(value))
    if clock is None or not fields & {"h", "s"}:
        return value_text(value)
    hours, minutes, seconds = clock.groups()
    if "h" not in fields:
        return f"{int(hours) * 60 + int(minutes):02}:{seconds}"
    after_hours = f"{minutes}:{seconds}" if "s" in fields else minutes
    if "am/pm" in cell_format:
        return f"{(int(hours) - 1) % 12 + 1}:{after_hours} {'AM' if int(hours) < 12 else 'PM'}"
    return f"{hours}:{after_hours}"


def _shown_date(value: datetime, fields: set[str]) -> str:
    """A whole date is given in the ISO form, since Excel orders day and month by the reader's country."""
    if fields == {"mmm", "y"}:
        return f"{MONTHS[value.month - 1].capitalize()} {value.year}"
    date = value.date().isoformat()
    if "h" not in fields or value.time() == time():
        return date
    return f"{date} {value:%H:%M:%S}" if "s" in fields else f"{date} {value:%H:%M}"
