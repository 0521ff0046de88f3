"""Putting a question's options in an order that says nothing about the right one."""

import re
from collections import Counter
from collections.abc import Iterable
from string import ascii_uppercase as LETTERS

from msgspec.structs import replace

from selfgym.core.rng import Rng
from selfgym.tasks.questions.question import Question

_FEWEST_QUESTIONS = 10
_SUSPICIOUS_SHARE = 0.9
_NAMES_OTHER_OPTIONS = re.compile(r"(?i:\bthe (?:above|below)\b)|\b[A-F]\)?(?:,| and| or| nor| &) \(?[A-F]\b")


def usual_letter(questions: Iterable[Question]) -> str | None:
    """The letter that is right in nearly all the questions with options, if there is one."""
    letters = Counter(question.reference for question in questions if question.choices)
    if letters.total() < _FEWEST_QUESTIONS:
        return None
    [(letter, count)] = letters.most_common(1)
    return letter if count >= _SUSPICIOUS_SHARE * letters.total() else None


def can_shuffle(question: Question) -> bool:
    """Options keep their places if the question's own text lists them, or if one is like "both A and B"."""
    is_fixed = question.inline or any(map(_NAMES_OTHER_OPTIONS.search, question.choices))
    return bool(question.choices) and not is_fixed


def shuffled(question: Question, seed: int) -> Question:
    order = Rng(seed, "options", question.stem).shuffled(range(len(question.choices)))
    letters = sorted(LETTERS[order.index(LETTERS.index(letter))] for letter in question.reference)
    options = tuple(question.choices[index] for index in order)
    return replace(question, reference="".join(letters), choices=options)
