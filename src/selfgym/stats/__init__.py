"""Intervals, tests and verdicts. These functions know nothing of runs, learners or files.

SciPy is imported as `scipy`, which loads its slow `special` only when that is first used.
"""

import lazy_loader
import numpy

# SciPy asks NumPy for every name that it has, and would spend a third of its start on these two unused ones.
for _name in ("f2py", "testing"):
    setattr(numpy, _name, lazy_loader.load(f"numpy.{_name}", suppress_warning=True))
