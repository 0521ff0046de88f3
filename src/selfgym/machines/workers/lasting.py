"""A worker that answers one request after another in the same process, and so keeps its caches warm."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from selfgym.core.errors import Fault
from selfgym.machines.workers.process import (
    OVERLOAD_FACTOR,
    WAITING_FACTOR,
    Ended,
    Launch,
    Process,
    TooSlow,
    exchange,
    host_python,
    in_thread,
    line,
    script_launch,
    threads,
    value_in,
)


class LastingWorker:
    """It is for work that runs none of a model's code. A request that meets a limit ends the process."""

    def __init__(self, launch: Callable[[], Launch], waiting_factor: float = WAITING_FACTOR) -> None:
        self._launch = launch
        self._waiting_factor = waiting_factor
        self._process: Process | None = None
        self._lock = threading.Lock()

    @classmethod
    def on_host(cls, script: str) -> Self:
        """Its process limits its own processor time, so a busy machine may take far longer."""
        return cls(
            lambda: script_launch(host_python(), [script], script=script, forks=False),
            WAITING_FACTOR * OVERLOAD_FACTOR,
        )

    async def ask(self, request: Any, seconds: float) -> Any:
        return await in_thread(partial(self.ask_now, request, seconds), threads(self, 1))

    def ask_now(self, request: Any, seconds: float, given_up: threading.Event | None = None) -> Any:
        """Raises TooSlow, Ended or Raised, or Fault if the process does not start or is killed."""
        given_up = given_up or threading.Event()
        sent = line({"request": request, "seconds": seconds})
        with self._lock:
            if self._process is None or not self._process.is_usable():
                self._process = Process(self._launch(), given_up)
            try:
                result = exchange(
                    self._process.control, sent, seconds * self._waiting_factor, given_up, b"\n"
                )
                if result.endswith(b" \n"):  # It has grown large.
                    self._process.close()
                return value_in(result)
            except TimeoutError:
                self._process.close()
                raise TooSlow from None
            except Ended:
                was_killed = self._process.was_killed()
                self._process.close()
                if was_killed:
                    raise Fault("grader", "The process that grades was killed.") from None
                raise
            except (TooSlow, KeyboardInterrupt):  # A late answer would pass for the next one.
                self._process.close()
                raise
