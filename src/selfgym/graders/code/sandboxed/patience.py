"""Waiting for a reply's code, on a clock that stands still while the code waits for a processor or a disk."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SAMPLE_SECONDS = 0.05
_LONGEST_PAUSE = 0.01


def ends_within(seconds: float, has_ended: Callable[[], bool]) -> bool:
    """The clock runs while the sandbox's other processes compute, and while all sleep or are blocked."""
    used_before, _ = _sample()
    sampled_at, pause = time.monotonic(), 0.0005
    while not has_ended():
        if seconds <= 0:
            return False
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
        if (passed := time.monotonic() - sampled_at) >= _SAMPLE_SECONDS:
            used, is_busy = _sample()
            seconds -= min(passed, max(0, used - used_before)) if is_busy else passed
            used_before, sampled_at = used, sampled_at + passed
    return True


def _sample() -> tuple[float, bool]:
    """The processor time that the code has used, and whether any of its threads has work to do."""
    ticks, is_busy = 0, False
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            times = [int(field) for field in _status(process)[11:15]]
            if int(process) in (1, os.getpid()):  # Of these two, only the children that have ended count.
                ticks += sum(times[2:])
                continue
            ticks += sum(times)
            threads = os.listdir(f"/proc/{process}/task")
            is_busy = is_busy or any(_status(f"{process}/task/{each}")[0] in b"RD" for each in threads)
        except (OSError, IndexError):  # It has just ended.
            continue
    return ticks / os.sysconf("SC_CLK_TCK"), is_busy


def _status(name: str) -> list[bytes]:
    with open(f"/proc/{name}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
