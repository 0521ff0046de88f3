"""Reading an answer as one exact number with an optional unit."""

import re
from fractions import Fraction
from typing import NamedTuple

_DIGITS = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})++|(?: \d{3})++)|\d++)"
_QUANTITY = re.compile(
    r"(?:[~≈] ?|(?:about|approximately) )?(?P<sign>[+-]?) ?"
    r"(?P<money>(?:US)?\$|[€£¥₹]|Rs\.?|USD|EUR|GBP)? ?(?P<late_sign>-?)"
    rf"(?:(?:(?P<whole>\d++) )?(?P<top>\d++) ?/ ?(?P<bottom>\d++)|(?P<decimal>{_DIGITS}(?:\.\d++)?|\.\d++))"
    r"(?:e(?P<e>[+-]?\d{1,3})| ?[*x] ?10 ?\^ ?\(?(?P<power>[+-]?\d{1,3})\)?)?(?P<tail>.*)",
    re.IGNORECASE | re.ASCII,
)
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SMALL = {word: str(value) for value, word in enumerate(_WORDS.split())}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SPELLINGS = (
    "% percent|$ us$ usd dollar|€ eur euro|£ gbp|¥ yen|₹ rs rupee|° deg degree|°c|°f|"
    "mm millimeter millimetre|cm centimeter centimetre|m meter metre|km kilometer kilometre|"
    "mg milligram|g gram|kg kilogram|"
    "ml milliliter millilitre|l liter litre|s sec second|min minute|h hr hour|ft foot feet|in inch inches|"
    "mi mile|lb pound|oz ounce|mph|km/h kmph kph|m/s|hz|ev|mol|yd yard|yr year|mo month|"
    "wk week|hp|gm|ly|au|kr|zł|"
    "nm|μm|dm|ms|μs|ns|μg|μl|cl|dl|cc|qt|pt|px|bp|kb|mb|gb|ha|N newton|J joule|K kelvin|V volt|W watt|Ω ohm"
)
_UNITS = {name: names.split()[0] for names in _SPELLINGS.split("|") for name in names.split()}
_SPEEDS = {
    f"{length}s per {time}": unit
    for unit, time, lengths in (
        ("mph", "hour", ("mile",)),
        ("km/h", "hour", ("kilometer", "kilometre")),
        ("m/s", "second", ("meter", "metre")),
    )
    for length in lengths
}
_RATE = re.compile(r" ?/ ?(?=(?:hour|hr|day|week|month|year)$)")
# After a number, these words change it or hedge it. Any other word is taken for what was counted.
_NO_UNIT = re.compile(
    r"\b(?:[b-zα-ω]|or|and|not|no|to|but|if|maybe|than|least|most|plus|minus|over|divided|times \w+|"
    r"squared|cubed|"
    r"factorial|pi|sqrt|root|ln|log|exp|sin|cos|tan|infty|alpha|beta|gamma|theta|lambda|sigma|omega|am|pm|bce?|"
    r"delta|epsilon|zeta|eta|kappa|mu|nu|xi|rho|tau|phi|varphi|chi|hbar|"
    r"bn|mn|dozens?|lakhs?|crores?|half|halves|thirds?|quarters|(?:four|fif|six|seven|eigh|nin|ten)ths?|"
    rf"(?:{'|'.join(_SCALES)})(?:th)?s?|{_WORDS.replace(' ', '|')})\b"
)
_DECIMAL_COMMA = re.compile(
    r"(?P<lead>[^\d,.]{0,12})(?P<whole>[1-9]\d{0,2}(?:[. ]\d{3})++|\d++)(?P<part>,\d++)?+"
    r"(?P<tail>(?![\d.])[^,]*)"
)
_LONGEST = 200
_FLOAT_DIGITS = 15


class Quantity(NamedTuple):
    value: Fraction
    unit: str
    rate: str  # such as "hour" in $5 per hour
    optional: bool  # whether the number means the same without its unit, which "4 July" does not
    digits: int  # significant ones, if it is written with a decimal point


def with_point(text: str, surely: bool = False) -> str:
    """A number with a decimal comma as one with a point. 1,234 and 1.234 change only if it is `surely` so."""
    found = _DECIMAL_COMMA.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        return text
    whole, part = found["whole"], found["part"] or ""
    if not surely and (not part or re.fullmatch(r"[1-9]\d{0,2},\d{3}", whole + part)):
        return text
    pointed = f"{found['lead']}{re.sub('[. ]', '', whole)}{part.replace(',', '.')}{found['tail']}"
    return pointed if read_quantity(pointed) else text


def read_quantity(text: str) -> Quantity | None:
    """The number that a plain text consists of, if it is one."""
    first, space, rest = text.partition(" ")
    text = _SMALL.get(first.lower(), first) + space + rest
    found = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST else None
    if not found or (found["sign"] and found["late_sign"]) or (value := _magnitude(found)) is None:
        return None
    tail = found["tail"]
    if (words := tail.split()) and words[0].lower() in _SCALES:
        value, tail = value * _SCALES[words[0].lower()], " ".join(["", *words[1:]])
    unit = _unit(tail)
    if unit is None:
        return None
    optional = unit in _UNITS or (tail.islower() and len(tail.split()) == 1 and len(tail) > len(" mv"))
    rate = unit.removeprefix("per ").replace("hr", "hour") if unit.startswith("per ") else ""
    if found["money"]:
        unit, optional = _UNITS[found["money"].lower().rstrip(".")], True
    decimal = found["decimal"] or ""
    digits = len(re.sub(r"\D", "", decimal).lstrip("0")) if "." in decimal else 0
    return Quantity(
        -value if "-" in (found["sign"], found["late_sign"]) else value, unit, rate, optional, digits
    )


def same_quantity(answer: Quantity, reference: Quantity) -> bool:
    if answer.unit != reference.unit and reference.unit and (answer.unit or not reference.optional):
        return False
    if answer.rate and reference.rate and answer.rate != reference.rate:
        return False
    pairs = [(answer.value, reference.value)]
    if {answer.unit, reference.unit} == {"%", ""}:  # 50% is 50 where a percentage was asked for, or else 0.5
        pairs.append(
            (answer.value / 100, reference.value) if answer.unit else (answer.value * 100, reference.value)
        )
    noise = _noise(answer, reference)
    return any(abs(given - right) <= noise * abs(right) for given, right in pairs)


def _noise(*both: Quantity) -> Fraction:
    """The last of a float's digits is noise. A spreadsheet keeps 15, which must do for a third."""
    digits = max(quantity.digits for quantity in both)
    endless = (pow(10, _LONGEST, quantity.value.denominator) for quantity in both)
    if digits == _FLOAT_DIGITS and any(endless):
        return Fraction(10, 10**_FLOAT_DIGITS)
    return Fraction(digits > _FLOAT_DIGITS, 10**_FLOAT_DIGITS)


def _magnitude(found: re.Match[str]) -> Fraction | None:
    if digits := found["decimal"]:
        if re.fullmatch(r"0\d{3,}", digits):  # a postcode or a bit string; contests pad only to three digits
            return None
        whole, _, part = digits.replace(",", "").replace(" ", "").partition(".")
        value = Fraction(int(whole + part), 10 ** len(part))
    elif int(found["bottom"]):
        value = int(found["whole"] or 0) + Fraction(int(found["top"]), int(found["bottom"]))
    else:
        return None
    exponent = found["e"] or found["power"]
    return value * Fraction(10) ** int(exponent) if exponent else value


def _unit(tail: str) -> str | None:
    """The usual spelling of what follows a number, or None if that is no unit."""
    if tail[:1] == " " and tail[1:].isupper() and tail[1:] in _UNITS:  # 2 N is a force, and 2n is algebra
        return tail[1:]
    tail = _RATE.sub(" per ", tail) if tail.lstrip().startswith("/") else tail
    name = tail.strip().lower().replace("° ", "°")
    name = _SPEEDS.get(name, name)
    if not name:
        return ""
    if tail in ("M", " M"):  # a million, or molar
        return None
    first, _, rest = name.partition(" ")
    base, power = (first[:-2], first[-2:]) if first.endswith(("^2", "^3")) else (first, "")
    known = _UNITS.get(base) or (len(base) > 2 and _UNITS.get(base.removesuffix("s")))
    if known:
        first, name = known + power, rest
    elif not tail.startswith(" "):
        return None
    if (
        not re.fullmatch(r"(?:[^\W\d_]|[ /'])*", name)
        or name.startswith("/")
        or name == "a"
        or _NO_UNIT.search(name)
    ):
        return None
    return (
        " ".join([first, *(word.removesuffix("s") for word in rest.split())])
        if known
        else name.removesuffix("s")
    )
