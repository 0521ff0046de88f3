"""When memory that is no longer used is freed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 50_000  # With Python's own threshold, a small run takes a quarter longer.
_VARIABLE = "_RJEM_MALLOC_CONF"


@contextmanager
def returning_memory_at_once() -> Iterator[None]:
    """Polars keeps freed memory for a second, which adds a fifth to the peak at the end of a large run.

    This has an effect only if Polars is first imported within the block. It slows Polars on large tables, so
    it is not for commands that only read results, and later imports and programs do not inherit it.
    """
    if _VARIABLE in os.environ:  # The user has chosen, or has imported Polars, which sets it.
        yield
        return
    os.environ[_VARIABLE] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)
