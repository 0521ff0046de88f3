"""Waiting for a process, on a clock that stands still while it waits for a processor or a disk."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable

_LOOK_SECONDS = 0.025
_SAMPLE_SECONDS = 0.05


def wait_for(child: int, seconds: float, look: Callable[[], None] = lambda: None) -> int:
    """Returns its status as `subprocess` gives it, having killed it if its time is up.

    The clock runs while the sandbox's other processes compute, and while all sleep or are blocked. Every so
    often `look` is called.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    used_before, sampled_at = None, time.monotonic()
    while (ended := os.waitpid(-1, os.WNOHANG))[0] != child:
        if not ended[0]:
            signal.sigtimedwait([signal.SIGCHLD], _LOOK_SECONDS)
        if (passed := time.monotonic() - sampled_at) >= _LOOK_SECONDS:
            look()
        if passed >= _SAMPLE_SECONDS:
            used, is_busy = _sample()
            spent = 0 if used_before is None else max(0, used - used_before)
            seconds -= min(passed, spent) if is_busy else passed
            used_before, sampled_at = used, sampled_at + passed
        if seconds <= 0:
            os.kill(child, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return os.waitstatus_to_exitcode(ended[1])


def was_stopped(status: int) -> bool:
    """Whether a limit on time or memory has ended the process."""
    return -status in (signal.SIGXCPU, signal.SIGKILL)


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
