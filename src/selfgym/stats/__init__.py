"""Intervals, tests and verdicts. These functions know nothing of runs, learners or files.

SciPy is imported as `scipy`, which loads its slow `special` only when that is first used.
"""
