"""Grading by running a row's tests on the reply's Python code, in the sandbox."""

from selfgym.graders.code.grader import CodeGrader

__all__ = ["CodeGrader"]
