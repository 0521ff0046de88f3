"""Noticing that a game uses the global generators of Python or NumPy."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class SharedLuck:
    is_used: bool = False


@contextmanager
def watch_shared_luck() -> Iterator[SharedLuck]:
    """Afterwards the result is known, and the generators are as they were before."""
    numpy = sys.modules.get("numpy.random")
    python_state, numpy_state = random.getstate(), numpy and numpy.get_state()
    # After a draw, seeding a generator again does not leave it as it was.
    for generator in filter(None, (random, numpy)):
        generator.random()
    before, luck = _states(), SharedLuck()
    try:
        yield luck
    finally:
        luck.is_used = _states() != before
        random.setstate(python_state)
        if numpy:
            numpy.set_state(numpy_state)


def _states() -> object:
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and pickle.dumps(numpy.get_state())
