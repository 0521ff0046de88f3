"""Telling a test that has failed from one that could not be run."""

from __future__ import annotations

import traceback

SOLUTION = "solution.py"
TESTS = "tests.py"


class CannotCheck(BaseException):
    """A test could not be run, through no fault of the reply."""


def is_from_tests(error: BaseException) -> bool:
    """Whether the tests raised it, or something that they called other than the reply."""
    return all(frame.filename != SOLUTION for frame in traceback.extract_tb(error.__traceback__))


def why_unchecked(error: BaseException) -> str | None:
    """The cause, if the error says nothing about the reply."""
    if isinstance(error, CannotCheck):
        return str(error)
    if not is_from_tests(error):
        return None
    if isinstance(error, ModuleNotFoundError):
        return (
            f'The tests import "{error.name}". Install it beside selfgym. The reply is the module "solution".'
        )
    if isinstance(error, ImportError) and error.name not in ("solution", "__main__"):
        return f"An import of the tests has failed: {error}"
    if isinstance(error, SyntaxError) and error.filename == TESTS:
        return f"The tests are not valid on this Python: {error}"
    if type(error).__name__ in ("Skipped", "SkipTest"):
        return f"A test was skipped: {error}"
    return None


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The lines of the tests and of the reply that led to the error."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if frame.filename in (SOLUTION, TESTS)]


def described(error: BaseException) -> str:
    lines = traceback.format_list(own_frames(error)[-5:])
    return "".join([*lines, *traceback.format_exception_only(type(error), error)])
