"""Grading by normalised match: text, number, date, time or choice letter."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from selfgym.tasks.questions.moments import read_moment
from selfgym.tasks.questions.normal import last_boxed, plain, text_key
from selfgym.tasks.questions.numbers import read_quantity, same_quantity, with_point

_NAMED = re.compile(r"([A-Za-z](?:_\w{1,8})?) ?[=≈] ?([^=]+)")
_LABELLED = re.compile(r"(?i:(?:option|choice|letter) )?[(\[]? ?([A-Za-z])(?:( ?[)\].:]\.?| -) ?| |$)(.*)")
_POINTED = re.compile(r"\d\.\d++(?![.,]\d)")
_OTHER_LABEL = re.compile(r"(?:^|\b(?:or|and) |[,;/&] ?)\(?([A-Z])(?:[).:]|$)")


def matches(answer: str, reference: str, decimal_comma: bool = False) -> bool:
    """With `decimal_comma`, the answer 1,234 may be a little over one, and 1.234 over a thousand."""
    given, right = _read(answer), plain(reference)
    if answer == reference or _same(given, right):
        return True
    if decimal_comma:
        return _same(with_point(given, surely=True), right)
    # 3,0 may be a list, so it is a number only beside one with a decimal point.
    if _POINTED.search(right):
        return _same(with_point(given), right)
    return bool(_POINTED.search(given)) and _same(given, with_point(right))


def matches_choice(answer: str, reference: str, choices: Sequence[str]) -> bool:
    """Whether the answer picks the option that has the reference's letter, or one with the same text."""
    picked, right = chosen(answer, choices), LETTERS.index(reference)
    return picked is not None and (picked == right or choices[picked] == choices[right] != "")


def chosen(answer: str, choices: Sequence[str]) -> int | None:
    """The one option that an answer names, by letter, by text or by both."""
    text = _read(answer).replace("**", "")
    found = _LABELLED.fullmatch(text)
    index = LETTERS.index(found[1].upper()) if found else len(choices)
    if found and index < len(choices) and not found[3]:
        return index
    if fitting := with_text(text, choices):
        return fitting[0] if len({choices[fit] for fit in fitting}) == 1 else None
    if not found or index >= len(choices):
        return None
    rest = plain(found[3])
    bracketed = rest.startswith("(") and rest.endswith(")")
    if fitting := with_text(rest, choices) or (with_text(rest[1:-1], choices) if bracketed else []):
        return index if index in fitting else None
    others = {LETTERS.index(letter) for letter in _OTHER_LABEL.findall(rest[1:-1] if bracketed else rest)}
    hedged = any(other != index and other < len(choices) for other in others)
    return index if (found[2] or bracketed) and found[1].isupper() and not hedged else None


def with_text(text: str, choices: Sequence[str]) -> list[int]:
    """The options that say what a plain text says. Those spelt the same way come first."""
    options = [plain(choice) for choice in choices]
    exact = [index for index, option in enumerate(options) if option and option == text]
    return exact or [index for index, option in enumerate(options) if option and _same(text, option)]


def _read(answer: str) -> str:
    boxed = last_boxed(answer) if answer.count("\\boxed") == 1 else None
    text = plain(answer)
    # Words may lead up to a box. Anything after it, such as a unit or a second guess, is part of the answer.
    if (
        boxed
        and (inside := plain(boxed))
        and re.fullmatch(r"[A-Za-z :$]*\bis[ :$]*", text.rstrip("$ ").removesuffix(inside))
    ):
        return inside
    return text


def _same(answer: str, reference: str) -> bool:
    if not answer:
        return False
    given_name, right_name = _NAMED.fullmatch(answer), _NAMED.fullmatch(reference)
    if given_name and (not right_name or given_name[1] == right_name[1]):
        answer, reference = given_name[2], right_name[2] if right_name else reference
    elif right_name and read_quantity(right_name[2]):
        reference = right_name[2]
    if (right := read_quantity(reference)) and (given := read_quantity(answer)):
        return same_quantity(given, right)
    if (moment := read_moment(reference)) and moment == read_moment(answer):
        return True
    # "1,000" is a number and "1, 000" a list, though they differ only by a space.
    return text_key(answer) == text_key(reference) and not (right and ", " in answer)
