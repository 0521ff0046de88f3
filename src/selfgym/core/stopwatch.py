"""Measuring the time of work that may overlap."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """It runs while at least one of its blocks does, so blocks that overlap count once."""

    def __init__(self) -> None:
        self._blocks = 0
        self._began = 0.0
        self._seconds = 0.0

    def seconds(self) -> float:
        return self._seconds + (time.monotonic() - self._began if self._blocks else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self._blocks:
            self._began = time.monotonic()
        self._blocks += 1
        try:
            yield
        finally:
            self._blocks -= 1
            if not self._blocks:
                self._seconds += time.monotonic() - self._began
