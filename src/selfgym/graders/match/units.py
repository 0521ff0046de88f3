"""The units that may follow a number, and which of them a question asks for."""

import re
from functools import lru_cache

from selfgym.graders.match.normal import plain

# Each line holds the units of one kind of quantity. Each group between bars lists the spellings of one unit,
# and the first is the one that is compared.
_SPELLINGS = {
    "share": "% percent percentage pct",
    "money": "$ us$ usd dollar buck|€ eur euro|£ gbp|¥ yen|₹ rs rupee|kr|zł|¢ cent|pence penny pennies",
    "angle": "° deg degree|rad radian",
    "temperature": "°c celsius|°f fahrenheit|K kelvin",
    "length": "nm nanometer nanometre|μm micrometer micrometre micron|mm millimeter millimetre|Mm|"
    "cm centimeter centimetre|dm|m meter metre|km kilometer kilometre|ft foot feet|in inch inches|"
    "yd yard|mi mile|ly|au|pt|px|bp|ha hectare|acre",
    "mass": "μg microgram|mg milligram|Mg|g gram gm|kg kilogram kilo|ton tonne|lb pound|oz ounce",
    "volume": "μl|ml milliliter millilitre|cl|dl|l liter litre|cc|qt quart|gal gallon|pint",
    "time": "ns nanosecond|μs microsecond|ms millisecond|s sec second|min minute|h hr hour|day|wk week|"
    "mo month|yr year|decade|century centuries",
    "speed": "mph|km/h kmph kph|m/s",
    "frequency": "mHz|hz hertz|khz kilohertz|MHz megahertz|ghz gigahertz",
    "energy": "mJ|J joule|kj kilojoule|MJ|meV|ev|kev|MeV|gev|erg|cal calorie|kcal|mWh|wh|kwh|MWh",
    "power": "mW milliwatt|W watt|kw kilowatt|MW megawatt|gw gigawatt|hp",
    "voltage": "mV millivolt|V volt|kv kilovolt|MV megavolt",
    "current": "pA|mA milliamp milliampere|amp ampere",
    "resistance": "mΩ|Ω ohm|kω|MΩ",
    "conductance": "nS|μS|mS",
    "force": "mN|N newton|kn kilonewton|MN",
    "torque": "Nm",
    "pressure": "mPa|pa pascal|kpa|MPa|atm",
    "amount": "mmol|mol mole|nM|μM|mM|M",
    "data": "bit|byte|kb Kb kilobit|kB KB kilobyte|Mb megabit|MB mb megabyte|Gb gigabit|GB gb gigabyte|"
    "Tb terabit|TB tb terabyte|Mbps mbps|MBps|Gbps gbps|GBps",
}
_GROUPS = [(kind, group.split()) for kind, line in _SPELLINGS.items() for group in line.split("|")]
_KINDS = {names[0]: kind for kind, names in _GROUPS}
_UNITS = {name: names[0] for _, names in _GROUPS for name in names}
_UNITS |= {"mhz": "MHz", "mw": "mW", "MM": "mm"}
_SPEEDS = {"mi": "mph", "km": "km/h", "m": "m/s"}
_PARTS = {"mph": {"mi", "h"}, "km/h": {"km", "h"}, "m/s": {"m", "s"}}
_SPEED = re.compile(r"\b(mile|kilomet(?:er|re)|met(?:er|re))s?(?: per | an? |/)(hour|second)\b", re.I)
_WORD = re.compile(r"°[CFcf]?|[%$€£¥₹¢]|km/h|m/s|[^\W\d_]+")
# What follows these words names the unit of the answer.
_REQUEST = re.compile(
    r"\b(?:how many|number of|in|into|as an?|to the nearest|what) (?=((?:\S++ ?){1,4}))", re.I
)
_QUALIFIERS = {
    "more",
    "fewer",
    "less",
    "total",
    "whole",
    "square",
    "cubic",
    "extra",
    "units",
    "unit",
    "of",
    "us",
}
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z])")
_ASKS = re.compile(
    r"\?|\b(?:how|what|give|find|express|calculate|compute|convert|answer|determine|state)\b", re.I
)
# A dollar sign that no number follows, or that is closed after one, marks LaTeX.
_LATEX = re.compile(r"(?<!\\)\$((?![\d ])[^$]{1,200}|[^$\s]{1,30})\$(?!\d)")
# These words ask for a unit without naming it.
_IMPLIED = {
    "yr": r"\b(?:old|older|younger|ages?)\b",
    "°": r"angle|∠|\barcs?\b|temperature",
    "money": r"\b(?:cost|price|pa(?:y|id)|spen[dt]|money|earn|profit|salary|worth|charge|sell|owe)",
}
_LONGEST_QUESTION = 4_000  # What it asks for stands near its end.


def known_unit(word: str) -> str | None:
    """The standard spelling. Letter case counts only where it tells two units apart, as in mW and MW."""
    for spelling in (word, word.lower()):
        if spelling in _UNITS:
            return _UNITS[spelling]
    return _UNITS.get(word.lower().removesuffix("s")) if len(word) > 2 else None


def with_short_speeds(text: str) -> str:
    """Writes "miles per hour" as "mph"."""

    def short(found: re.Match[str]) -> str:
        length = known_unit(found[1]) or ""
        return _SPEEDS[length] if (length == "m") == (found[2].lower() == "second") else found[0]

    return _SPEED.sub(short, text)


def units_after_numbers(text: str) -> list[str]:
    """The symbols that follow its numbers, which a comparison without letter case would confuse."""
    units = map(known_unit, re.findall(r"(?<=\d) ?([^\W\d_]{2,4}|(?<= )[mM])\b", text))
    return [unit for unit in units if unit]


def asks_for(question: str, unit: str) -> bool:
    """Whether a bare number that answers the question is in this known unit.

    A unit that the question requests by name rules out the others. Otherwise, one that it uses will do.
    """
    requested, used = _units_in(question)
    kind = _KINDS[unit]
    if unit == "°":  # "Degrees" is also short for those of a temperature.
        return "rad" not in requested and (bool(used & {"°", "°c", "°f"}) or _implies(question, unit))
    if requested:
        return unit in requested or (unit == "£" and "lb" in requested)
    if kind == "share":  # A percentage that is given says nothing about the answer.
        return False
    if kind == "money":
        currencies = {each for each in used if _KINDS[each] == "money"}
        main = currencies - {"¢", "pence"} or currencies
        return unit in main if main else unit not in ("¢", "pence") and _implies(question, kind)
    if kind == "speed":
        return unit in used or any(_KINDS[part] == "length" for part in _PARTS[unit] & used)
    return unit in used or _implies(question, unit)


def requests_unit(question: str) -> bool:
    return bool(_units_in(question)[0])


def _implies(question: str, key: str) -> bool:
    return key in _IMPLIED and re.search(_IMPLIED[key], question[-_LONGEST_QUESTION:], re.I) is not None


@lru_cache(maxsize=256)
def _units_in(question: str) -> tuple[frozenset[str], frozenset[str]]:
    """The units that the question requests for its answer, and all that it uses."""
    text = with_short_speeds(plain(_LATEX.sub(r"\1", question[-_LONGEST_QUESTION:])))
    used = {unit for found in _WORD.finditer(text) if (unit := _unit_at(found))}
    used |= {part for speed, parts in _PARTS.items() if speed in used for part in parts}
    sentences = _SENTENCE_END.split(text)
    asking = " ".join([sentence for sentence in sentences if _ASKS.search(sentence)] or sentences[-1:])
    requested = {unit for found in _REQUEST.finditer(asking) if (unit := _leading_unit(found[1]))}
    if re.search(r"(?<![\d ]) ?(?:%|percent)", asking, re.I):
        requested.add("%")
    return frozenset(requested), frozenset(used | requested)


def _unit_at(word: re.Match[str]) -> str | None:
    """A word such as "in" or the s of "Tom's" is a unit only after a number."""
    follows_number = word.string[max(0, word.start() - 2) : word.start()].rstrip()[-1:].isdigit()
    is_ordinary = word[0].lower() == "in" or (len(word[0]) == 1 and word[0].isalpha())
    return known_unit(word[0]) if follows_number or not is_ordinary else None


def _leading_unit(words: str) -> str | None:
    first = next((word for word in words.split() if word.lower() not in _QUALIFIERS), "")
    found = _WORD.match(first.lstrip("("))
    is_amount = found is not None and first[found.end() :][:1].isdigit()  # As in "in $5 bills".
    return known_unit(found[0]) if found and not is_amount and found[0] != "in" else None
