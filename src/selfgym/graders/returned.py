"""Reading what a user's own grading code has returned."""

import numbers
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from selfgym.core import own_grade
from selfgym.core.environment import is_usable_reward
from selfgym.core.errors import Fault
from selfgym.core.grade import Check, Grade
from selfgym.core.text import clip, printable, well_formed

MEND_IT = "Mend it and run the same command. No reply is paid for again."
_LONGEST_TEXT = 8_000
_LONGEST_NAME = 200


def returned_grade(result: Any, name: str) -> Grade:
    """`name` is that of the function. A dict holds named checks, and its score is their mean."""
    if not isinstance(result, Mapping) or not result:
        score, text = _score_and_text(result, name, result)
        if score is None:
            return Grade(None, note=f"{name} gave no score. {text}".strip())
        return Grade(score, text, note=clip(text, 300))
    checks, scores = [], []
    for key, value in result.items():
        score, text = _score_and_text(value, name, result)
        label = printable(clip(str(key), _LONGEST_NAME))
        if score is None:
            return Grade(None, note=f'{name} gave no score for "{label}". {text}'.strip())
        if not 0 <= score <= 1:
            raise Fault("grader", f'{name} gave the check "{label}" {score:g}. Give it 0 to 1. {MEND_IT}')
        checks.append(Check(label, score == 1, text))
        scores.append(score)
    lines = (
        f"{'Passed' if each.passed else 'Failed'}: {each.name}. {each.evidence}".strip() for each in checks
    )
    return Grade(fmean(scores), clip("\n".join(lines), _LONGEST_TEXT), checks=tuple(checks))


def _score_and_text(value: Any, name: str, whole: object) -> tuple[float | None, str]:
    grade = value if isinstance(value, own_grade.Grade) else own_grade.Grade(value)
    score: Any = grade.score
    if type(score).__module__ == "numpy" and score.ndim == 0:
        score = score.item()
    is_score = score is None or (isinstance(score, numbers.Real) and is_usable_reward(score))  # type: ignore[arg-type]
    if not is_score or not isinstance(grade.text, str):
        raise Fault(
            "grader",
            f"{name} returned {whole!r:.100}. It must return a finite number, a bool, None or "
            f'selfgym.Grade(score, "text"), or a dict of named checks that have such values. {MEND_IT}',
        )
    return None if score is None else float(score), well_formed(clip(grade.text, _LONGEST_TEXT))
