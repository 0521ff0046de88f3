"""Reading an answer as one exact number with an optional unit."""

import re
from fractions import Fraction
from typing import NamedTuple

from selfgym.graders.match.units import asks_for, known_unit, requests_unit, with_short_speeds

_DIGITS = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})++|(?: \d{3})++)|\d++)"
_QUANTITY = re.compile(
    r"(?:[~≈] ?|(?:about|approximately) )?(?P<sign>[+-]?) ?"
    r"(?P<money>(?:US)?\$|[€£¥₹]|Rs\.?|USD|EUR|GBP)? ?(?P<late_sign>-?)"
    rf"(?:(?:(?P<whole>\d++) )?(?P<numerator>\d++) ?/ ?(?P<denominator>\d++)"
    rf"|(?P<decimal>{_DIGITS}(?:\.\d++)?|\.\d++))"
    r"(?:e(?P<e>[+-]?\d{1,3})| ?[*x] ?10 ?\^ ?\(?(?P<power>[+-]?\d{1,3})\)?)?(?P<tail>.*)",
    re.IGNORECASE | re.ASCII,
)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS_OF_WORD = {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split())}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_AREA_OR_VOLUME = re.compile(r"(?:square|sq|cubic) [a-z]+|(?:[ck]?m|mm|ft|in|unit)\^[23]")
_RATE = re.compile(r" ?/ ?(?=(?:hour|hr|day|week|month|year)$)")
# After a number, these words change its value or hedge it. Any other word names what was counted.
_NOT_A_UNIT = re.compile(
    r"\b(?:[b-zα-ω]|or|and|not|no|to|but|if|maybe|than|least|most|plus|minus|over|divided|times \w+|"
    r"squared|cubed|"
    r"factorial|pi|sqrt|root|ln|log|exp|sin|cos|tan|infty|alpha|beta|gamma|theta|lambda|sigma|omega|am|pm|bce?|"
    r"delta|epsilon|zeta|eta|kappa|mu|nu|xi|rho|tau|phi|varphi|chi|hbar|"
    r"bn|mn|dozens?|lakhs?|crores?|half|halves|thirds?|quarters|(?:four|fif|six|seven|eigh|nin|ten)ths?|"
    rf"(?:{'|'.join(_SCALES)})(?:th)?s?|{_NUMBER_WORDS.replace(' ', '|')})\b"
)
# These words change the value too, unless they describe something that follows, as in "5 negative roots".
_ENDS_IN_SIGN = re.compile(r"\b(?:negative|below|under|short|inverse|reciprocal|doubled|halved|tripled)$")
_FILLER = re.compile(r"(?: (?:in total|in all|total|altogether|overall|exactly))+$", re.I)
_PLURAL = re.compile(r"\b(?:[^\W\d_]{2,}(?<![sui])s|people|children|men|women|teeth|mice|geese|sheep|fish)\b")
_CHANCE = re.compile(r"probability|chance|likel|\brate\b", re.I)
_DECIMAL_COMMA = re.compile(
    r"(?P<lead>[^\d,.]{0,12})(?P<whole>[1-9]\d{0,2}(?:[. ]\d{3})++|\d++)(?P<part>,\d++)?+"
    r"(?P<tail>(?![\d.])[^,]*)"
)
_MAX_CHARACTERS = 200
_FLOAT_DIGITS = 15
_SHORT_UNIT_CHARACTERS = 3  # This is a space and two letters, as in " mv".


class Quantity(NamedTuple):
    value: Fraction
    unit: str
    rate: str  # In "$5 per hour", this is "hour".
    unit_is_optional: bool  # This is true of "4 apples", but not of "4 July", which "4" does not match.
    digits: int  # This counts the significant digits if it has a decimal point, and is otherwise 0.
    words: str  # This is the text after the number, as it was written.


def with_point(text: str, surely: bool = False) -> str:
    """Rewrite a number that has a decimal comma with a decimal point. Any other text is returned as it is.

    1,234 and 1.234 are ambiguous, so they change only if the text is `surely` in the decimal-comma style.
    """
    found = _DECIMAL_COMMA.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    if not found:
        return text
    whole = found["whole"]
    decimals = found["part"] or ""
    is_ambiguous = not decimals or re.fullmatch(r"[1-9]\d{0,2},\d{3}", whole + decimals)
    if is_ambiguous and not surely:
        return text
    rewritten = f"{found['lead']}{re.sub('[. ]', '', whole)}{decimals.replace(',', '.')}{found['tail']}"
    return rewritten if read_quantity(rewritten) else text


def read_quantity(text: str) -> Quantity | None:
    """Parse a plain text that is one number, with or without a unit. None for any other text."""
    first, space, rest = text.partition(" ")
    text = _DIGITS_OF_WORD.get(first.lower(), first) + space + rest
    found = _QUANTITY.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    if not found or (found["sign"] and found["late_sign"]):
        return None
    value = _magnitude(found)
    if value is None:
        return None
    if "-" in (found["sign"], found["late_sign"]):
        value = -value
    tail = found["tail"]
    words = tail.split()
    if words and words[0].lower() in _SCALES:
        value *= _SCALES[words[0].lower()]
        tail = " ".join(["", *words[1:]])
    tail = _FILLER.sub("", tail)
    unit = _unit(tail)
    if unit is None or _ENDS_IN_SIGN.search(tail.lower()):
        return None
    # One lower-case word names what was counted, unless it is so short that it may be an unknown unit.
    is_noun = tail.islower() and len(tail.split()) == 1 and len(tail) > _SHORT_UNIT_CHARACTERS
    unit_is_optional = known_unit(unit) is not None or is_noun or _AREA_OR_VOLUME.fullmatch(unit) is not None
    rate = unit.removeprefix("per ").replace("hr", "hour") if unit.startswith("per ") else ""
    if found["money"]:
        if unit == "¢":
            return None
        unit = known_unit(found["money"].rstrip(".")) or ""
        unit_is_optional = True
    decimal = found["decimal"] or ""
    digits = len(re.sub(r"\D", "", decimal).lstrip("0")) if "." in decimal else 0
    return Quantity(value, unit, rate, unit_is_optional, digits, tail.strip())


def is_counted_noun(words: str) -> bool:
    """Whether these words after a number name things, and neither a unit nor a scale."""
    unit = _unit(f" {words}") or ""
    return bool(unit) and not known_unit(unit) and len(words) > 2 and not _AREA_OR_VOLUME.fullmatch(unit)


def same_quantity(answer: Quantity, reference: Quantity, question: str | None = None) -> bool:
    """Units are never converted. One may be added or left out only where the question asks for it.

    With no question, as for two spellings of one reference, any unit may.
    """
    omits_optional_unit = not answer.unit and reference.unit_is_optional
    if reference.unit and answer.unit != reference.unit and not omits_optional_unit:
        return False
    if answer.rate and reference.rate and answer.rate != reference.rate:
        return False
    with_unit = answer if answer.unit else reference
    is_asked = answer.unit == reference.unit or question is None or _is_asked(with_unit, question)
    readings = [answer.value] if is_asked else []
    if {answer.unit, reference.unit} == {"%", ""}:
        # 50% is 0.5. But where a percentage is asked for, a bare number up to 1 may be one itself.
        is_bare_percentage = question is not None and is_asked and abs(with_unit.value) <= 1
        if not is_bare_percentage:
            readings.append(answer.value / 100 if answer.unit else answer.value * 100)
    allowed_error = _tolerance(answer, reference) * abs(reference.value)
    return any(abs(value - reference.value) <= allowed_error for value in readings)


def _is_asked(quantity: Quantity, question: str) -> bool:
    """Whether the quantity means the same without its unit. The name of what was counted is no unit."""
    if quantity.words == "$":  # It closes LaTeX that was opened before `Answer:`.
        return True
    if re.match(r"in (?:the|a|each|his|her|their) ", quantity.words):  # This is a place, and no inches.
        return True
    first = re.sub(r"^(?:square|sq|cubic) |\^[23]", "", quantity.unit).partition(" ")[0]
    if unit := known_unit(first):
        # No chance is over 1, so such a number must be a percentage.
        is_chance = unit == "%" and quantity.value > 1 and _CHANCE.search(question) is not None
        return is_chance or asks_for(question, unit)
    if first in ("unit", "per", "each") or re.search(rf"\b{re.escape(first)}(?:e?s)?\b", question, re.I):
        return True
    return _PLURAL.search(quantity.words.lower()) is not None and not requests_unit(question)


def _tolerance(*quantities: Quantity) -> Fraction:
    """The relative error to allow. It is 0 unless a number has so many digits that it came from a float."""
    digits = max(quantity.digits for quantity in quantities)
    if digits > _FLOAT_DIGITS:
        return Fraction(1, 10**_FLOAT_DIGITS)
    # A spreadsheet keeps 15 digits, so its 0.333333333333333 must match 1/3.
    if digits == _FLOAT_DIGITS and any(_has_endless_decimals(quantity.value) for quantity in quantities):
        return Fraction(10, 10**_FLOAT_DIGITS)
    return Fraction(0)


def _has_endless_decimals(value: Fraction) -> bool:
    """A fraction's decimals end only if its denominator divides a power of ten."""
    return pow(10, _MAX_CHARACTERS, value.denominator) != 0


def _magnitude(found: re.Match[str]) -> Fraction | None:
    if digits := found["decimal"]:
        # This is a postcode or a bit string, not a number. Contests pad their answers only to three digits.
        if re.fullmatch(r"0\d{3,}", digits):
            return None
        whole, _, part = digits.replace(",", "").replace(" ", "").partition(".")
        value = Fraction(int(whole + part), 10 ** len(part))
    elif int(found["denominator"]):
        value = int(found["whole"] or 0) + Fraction(int(found["numerator"]), int(found["denominator"]))
    else:
        return None
    exponent = found["e"] or found["power"]
    return value * Fraction(10) ** int(exponent) if exponent else value


def _unit(tail: str) -> str | None:
    """The standard spelling of the text after a number, or None if that text is not a unit."""
    tail = _RATE.sub(" per ", tail) if tail.lstrip().startswith("/") else tail
    written = with_short_speeds(tail.strip().replace("° ", "°"))
    name = written.lower()
    if not name:
        return ""
    if tail in ("M", " M"):  # This may mean million or molar, but not metres.
        return None
    first, _, rest = written.partition(" ")
    if first == "in" and known_unit(rest):
        first, rest = rest, ""
    rest = rest.lower()
    power = first[-2:] if first.endswith(("^2", "^3")) else ""
    known = known_unit(first.removesuffix(power))
    if known and known.isupper() and len(first) == 1 and not tail.startswith(" "):
        return None  # 2 N is a force, but 2N is algebra.
    if known:
        if not _could_be_unit_words(rest):
            return None
        return " ".join([known + power, *(word.removesuffix("s") for word in rest.split())])
    # An unknown word must be set off by a space, or else it is algebra, as in 2ab.
    return name.removesuffix("s") if tail.startswith(" ") and _could_be_unit_words(name) else None


def _could_be_unit_words(text: str) -> bool:
    if text == "a" or text.startswith("/") or _NOT_A_UNIT.search(text):
        return False
    return re.fullmatch(r"(?:[^\W\d_]|[ /'])*", text) is not None
