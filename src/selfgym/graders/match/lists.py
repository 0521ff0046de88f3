"""Answers that have several parts: lists, and sets of options."""

import re

from selfgym.graders.match.matching import matches
from selfgym.graders.match.normal import plain
from selfgym.graders.match.numbers import read_quantity

_BRACKETED = re.compile(r"([\[(])([^\[\]()]*)([\])])")
_BETWEEN_LETTERS = re.compile(r"\band\b|\boptions?\b|[\s,;&+、()\[\].*]", re.I)


def same_list(answer: str, reference: str, question: str) -> bool:
    """Whether both list the same items in the same order, whatever their quotes and separators."""
    given, right = plain(answer), plain(reference)
    if read_quantity(right):  # Neither 1,000 nor 1 000 is a list.
        return False
    given_brackets, given_items = _items(given)
    right_brackets, right_items = _items(right)
    # Brackets tell a pair from an interval, so they may be left out only around quoted items.
    may_omit_brackets = not given_brackets and right.startswith(("['", '["'))
    if given_brackets != right_brackets and not may_omit_brackets:
        return False
    if "," not in right:  # This is a list only if it is words or numbers alone.
        right_items = right.split() if re.fullmatch(r"[\w&'. -]+", right) and " - " not in right else []
    if len(right_items) < 2 or len(given_items) != len(right_items):
        return False
    return all(_same_item(*pair, question) for pair in zip(given_items, right_items, strict=True))


def _items(text: str) -> tuple[str, list[str]]:
    found = _BRACKETED.fullmatch(text)
    inside = found[2] if found else text
    separator = "," if found else ", "  # Without a space or brackets, 2,10 may be a decimal.
    items = [item.strip() for item in inside.split(separator)]
    return found[1] + found[3] if found else "", items


def _same_item(given: str, right: str, question: str) -> bool:
    return bool(given) and matches(given, right, question=question)


def named_letters(answer: str) -> set[str] | None:
    """The options that an answer such as "A, C" or "(A) and (C)" names. None if it says anything else."""
    letters = _BETWEEN_LETTERS.sub("", plain(answer))
    is_spelt_out = letters.isupper() or not re.search(r"[a-z]{2}", plain(answer).replace("and", ""))
    return set(letters.upper()) if re.fullmatch("[A-Za-z]+", letters) and is_spelt_out else None
