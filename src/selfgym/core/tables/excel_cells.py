"""An Excel cell as text: its value with all its digits, and as its format shows it."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from selfgym.core.text import MONTHS

# Literal text, colours and locales, padding, and currency signs.
_DRESS = re.compile(r'"[^"]*+"|\[[^\[\]]*+\]|[\\_*].|[ ()$€£¥+-]')
_DIGITS = re.compile(r"(?P<whole>[#0,]*[#0])(?:\.(?P<needed>0*+)(?P<optional>#*+))?(?P<percent>%?)")
_LITERAL = re.compile(r'"[^"]*+"|\[[^\[\]]{3,}+\]|\\.|am/pm')
_MOMENT_PART = re.compile("y+|m+|d+|h+|s+")
_CLOCK = re.compile(r"(-?\d+):(\d\d):(\d\d)")
_LONGEST_FORMAT = 255


def value_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # all that Excel keeps, without the noise of a formula's last bit
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # A carriage return is stored in this form.
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")


def shown_text(value: object, format: str | None) -> str:
    """Rounded, padded with zeros, as a percentage or as a time. Any other format leaves the value."""
    text, format = value_text(value), (format or "")[:_LONGEST_FORMAT].partition(";")[0]
    if isinstance(value, time | datetime | timedelta):
        return _shown_moment(value, format.lower()) or text
    if isinstance(value, bool) or not isinstance(value, int | float) or not (found := _digits(format)):
        return text
    needed, optional = len(found["needed"] or ""), len(found["optional"] or "")
    number = Decimal(text).scaleb(2 * len(found["percent"]))
    number = number.quantize(Decimal(1).scaleb(-needed - optional), ROUND_HALF_UP, Context(prec=999))
    whole, _, part = f"{abs(number):f}".partition(".")
    part = part.rstrip("0").ljust(needed, "0")
    whole = whole.zfill(found["whole"].count("0"))
    return f"{'-' * (number < 0)}{whole}{'.' * bool(part)}{part}{found['percent']}"


def _shown_moment(value: time | datetime | timedelta, format: str) -> str:
    """A time or a month. A whole date stays in the ISO form, since the order of its parts is the reader's."""
    parts = {part[0] + "mm" * (part[:3] == "mmm") for part in _MOMENT_PART.findall(_LITERAL.sub("", format))}
    if isinstance(value, datetime) and parts & {"y", "d", "mmm"}:
        if parts == {"mmm", "y"}:
            return f"{MONTHS[value.month - 1].capitalize()} {value.year}"
        clock = f" {value:%H:%M}" + f":{value:%S}" * ("s" in parts)
        return value.date().isoformat() + clock * ("h" in parts and value.time() != time())
    if not (found := _CLOCK.search(value_text(value))) or not parts & {"h", "s"}:
        return ""
    hours, minutes, seconds = found.groups()
    if "h" not in parts:
        return f"{int(hours) * 60 + int(minutes):02}:{seconds}"
    clock = minutes + f":{seconds}" * ("s" in parts)
    if "am/pm" in format:
        return f"{(int(hours) - 1) % 12 + 1}:{clock} {'AM' if int(hours) < 12 else 'PM'}"
    return f"{hours}:{clock}"


@lru_cache(maxsize=256)
def _digits(format: str) -> re.Match[str] | None:
    return _DIGITS.fullmatch(_DRESS.sub("", format))
