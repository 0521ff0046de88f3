"""Deciding whether an answer means the same as a reference: as text, a number, a date or an option."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from selfgym.graders.match.moments import read_moment
from selfgym.graders.match.normal import last_boxed, plain, text_key
from selfgym.graders.match.numbers import read_quantity, same_quantity, with_point
from selfgym.graders.match.units import units_after_numbers

_EQUATION = re.compile(r"(?P<name>[A-Za-z](?:_\w{1,8})?) ?[=≈] ?(?P<value>[^=]+)")
# This matches an answer that starts with an option's letter, such as "B", "(B) Paris" or "option b".
_LETTERED = re.compile(
    r"(?i:(?:option|choice|letter) )?[(\[]? ?(?P<letter>[A-Za-z])"
    r"(?:(?P<separator> ?[)\].:]\.?| -) ?| |$)(?P<rest>.*)"
)
_DECIMAL_POINT = re.compile(r"\d\.\d++(?![.,]\d)")
# This matches a further letter in an answer that hedges, such as "B) or C)".
_FURTHER_LETTER = re.compile(r"(?:^|\b(?:or|and) |[,;/&] ?)\(?([A-Z])(?:[).:]|$)")
_WORDS_BEFORE_BOX = re.compile(r"[A-Za-z :$]*\bis[ :$]*")


def matches(answer: str, reference: str, decimal_comma: bool = False, question: str | None = None) -> bool:
    """With `decimal_comma`, the answer 1,234 may mean a little over one, and 1.234 over a thousand.

    The `question` decides which unit may be added or left out.
    """
    given = _plain_answer(answer)
    right = plain(reference)
    if answer == reference or _means_the_same(given, right, question):
        return True
    if decimal_comma:
        return _means_the_same(with_point(given, surely=True), right, question)
    # "3,0" may be a list, so it is read as a number only if the other side has a decimal point.
    if _DECIMAL_POINT.search(right):
        return _means_the_same(with_point(given), right, question)
    if _DECIMAL_POINT.search(given):
        return _means_the_same(given, with_point(right), question)
    return False


def matches_choice(answer: str, reference: str, choices: Sequence[str], question: str | None = None) -> bool:
    """Whether the answer picks the option that has the reference's letter, or one with the same text."""
    picked = picked_option(answer, choices, question)
    right = LETTERS.index(reference)
    return picked is not None and (picked == right or choices[picked] == choices[right] != "")


def picked_option(answer: str, choices: Sequence[str], question: str | None = None) -> int | None:
    """The index of the one option that an answer names by letter, by text or by both."""
    text = _plain_answer(answer).replace("**", "")
    lettered = _LETTERED.fullmatch(text)
    if lettered and _letter_index(lettered) >= len(choices):
        lettered = None
    if lettered and not lettered["rest"]:
        return _letter_index(lettered)
    # The whole text is tried before a leading letter, since an option may be "A cat".
    if fitting := options_with_text(text, choices, question):
        return fitting[0] if len({choices[index] for index in fitting}) == 1 else None
    return _option_by_letter(lettered, choices) if lettered else None


def options_with_text(text: str, choices: Sequence[str], question: str | None = None) -> list[int]:
    """The indices of the options that are spelt like a plain text, or else of those that mean the same."""
    options = [plain(choice) for choice in choices]
    exact = [index for index, option in enumerate(options) if option and option == text]
    if exact:
        return exact
    return [
        index
        for index, option in enumerate(options)
        # An option that has a unit asks for it.
        if option and _means_the_same(text, option, question and f"{question} Give it in {_unit_of(option)}.")
    ]


def _unit_of(option: str) -> str:
    quantity = read_quantity(option)
    return quantity.unit if quantity else ""


def _letter_index(lettered: re.Match[str]) -> int:
    return LETTERS.index(lettered["letter"].upper())


def _option_by_letter(lettered: re.Match[str], choices: Sequence[str]) -> int | None:
    """The option of a letter that is followed by more text, unless that text names another option."""
    index = _letter_index(lettered)
    rest = plain(lettered["rest"])
    is_bracketed = rest.startswith("(") and rest.endswith(")")
    fitting = options_with_text(rest, choices)
    if is_bracketed:
        rest = rest[1:-1]
        fitting = fitting or options_with_text(rest, choices)
    if fitting:
        return index if index in fitting else None
    further = {LETTERS.index(letter) for letter in _FURTHER_LETTER.findall(rest)}
    is_hedged = any(other != index and other < len(choices) for other in further)
    # Without a capital and punctuation, the letter may be only the first word of a sentence.
    is_label = lettered["letter"].isupper() and (lettered["separator"] or is_bracketed)
    return index if is_label and not is_hedged else None


def _plain_answer(answer: str) -> str:
    """The answer as plain text. Of "the answer is \\boxed{7}", only the box counts.

    Text after a box, such as a unit or a second guess, is part of the answer, so then all of it counts.
    """
    text = plain(answer)
    boxed = last_boxed(answer) if answer.count("\\boxed") == 1 else None
    inside = plain(boxed) if boxed else ""
    if inside and _WORDS_BEFORE_BOX.fullmatch(text.rstrip("$ ").removesuffix(inside)):
        return inside
    return text


def _means_the_same(answer: str, reference: str, question: str | None) -> bool:
    if not answer:
        return False
    answer, reference = _without_variable_names(answer, reference)
    right_quantity = read_quantity(reference)
    if right_quantity and (given_quantity := read_quantity(answer)):
        return same_quantity(given_quantity, right_quantity, question)
    right_moment = read_moment(reference)
    if right_moment and right_moment == read_moment(answer):
        return True
    # "1,000" is a number and "1, 000" is a list, though they differ only by a space.
    if right_quantity and ", " in answer:
        return False
    return text_key(answer) == text_key(reference) and units_after_numbers(answer) == units_after_numbers(
        reference
    )


def _without_variable_names(answer: str, reference: str) -> tuple[str, str]:
    """Drop a leading "x =" where that loses nothing, so that "x = 3" matches "3"."""
    given = _EQUATION.fullmatch(answer)
    right = _EQUATION.fullmatch(reference)
    if given and not right:
        return given["value"], reference
    if given and right and given["name"] == right["name"]:
        return given["value"], right["value"]
    if right and read_quantity(right["value"]):
        return answer, right["value"]
    return answer, reference
