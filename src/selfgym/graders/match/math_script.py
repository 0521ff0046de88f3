"""Compares two pieces of LaTeX in a `LastingWorker`. The library only parses them, and runs neither."""

from typing import Any

from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse, verify

# The library would take a last letter, as of 5t, for a unit and drop it.
_NORMALIZATION = LatexNormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all", equations=False
)


def read(latex: str) -> Any:
    # The library's other extractor would pick a number out of any text. The worker keeps the time.
    extraction = LatexExtractionConfig(normalization_config=_NORMALIZATION)
    return parse(f"\\boxed{{{latex}}}", [extraction], "no_fallback", "first_match", None)


def answer(request: dict[str, Any]) -> bool:
    given = read(request["answer"])
    return any(is_equal(read(each), given) for each in request["references"])


def is_equal(references: Any, answers: Any) -> bool:
    """The library takes all tiny numbers for equal, and reads only the right side of 2 + 2 = 5."""
    if not verify(references, answers, float_rounding=12, timeout_seconds=None):
        return False
    reference, given = references[0], answers[0]
    sides = given.args if getattr(given, "is_Equality", False) else (given,)
    if not getattr(reference, "is_number", False) or not reference.is_finite:
        return True
    numbers = [side for side in sides if getattr(side, "is_number", False)]
    return all(
        abs((side - reference).evalf(30)) <= abs(reference.evalf(30)) * 1e-9 + 1e-100 for side in numbers
    )
