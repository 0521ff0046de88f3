"""Comparing what a program has printed with what it should print."""

import math
import re

_NUMBER = re.compile(r"[+-]?\d{1,15}(?:\.\d+)?(?:e[+-]?\d{1,2})?", re.I)
_TOLERANCE = 1e-6


def same_output(printed: str, right: str) -> bool:
    """Spaces at the ends of lines do not count, and decimals may differ by a millionth."""
    given_lines, right_lines = _lines(printed), _lines(right)
    return len(given_lines) == len(right_lines) and all(map(_same_line, given_lines, right_lines))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


def _same_line(given: str, right: str) -> bool:
    if given == right:
        return True
    given_words, right_words = given.split(" "), right.split(" ")
    return len(given_words) == len(right_words) and all(map(_same_word, given_words, right_words))


def _same_word(given: str, right: str) -> bool:
    if "." in right and _NUMBER.fullmatch(right) and _NUMBER.fullmatch(given):
        return math.isclose(float(given), float(right), rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return given == right
