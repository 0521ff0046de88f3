"""When memory that is no longer used is freed."""

import os

OBJECTS_BETWEEN_COLLECTIONS = 50_000  # With Python's own threshold, a small run takes a quarter longer.


def return_memory_at_once() -> None:
    """Polars keeps freed memory for a second, which adds a fifth to the peak at the end of a large run.

    This has an effect only before Polars is imported. It is not for commands that only read results, since it
    slows them on large tables.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
