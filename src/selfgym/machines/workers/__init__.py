"""Lasting processes for work that is slow to start, and may hang or run what it is given.

A worker's script is a module that defines `answer(request)`. Its source is sent to the worker, with that of
the modules that it imports by `from selfgym.… import` at its top. Their packages are not run there.
"""

from selfgym.machines.workers.forking import ForkingWorker
from selfgym.machines.workers.lasting import LastingWorker
from selfgym.machines.workers.process import WAITING_FACTOR, Ended, Overloaded, Raised, TooSlow

__all__ = ["WAITING_FACTOR", "Ended", "ForkingWorker", "LastingWorker", "Overloaded", "Raised", "TooSlow"]
