"""Measuring a whole process."""

import ctypes
import os
import platform
import struct
import subprocess
import sys
import time
from typing import NamedTuple


class Used(NamedTuple):
    cpu: float
    wall: float
    megabytes: float

    def __str__(self):
        return f"{self.cpu:.1f} s CPU, {self.wall:.1f} s wall, {self.megabytes:.0f} MB"


def python(*arguments, statuses=(0,), **options):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"This failed: {arguments}")
    return Used(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def cpu_clock():
    """Returns a clock for the CPU seconds of this thread, and of all threads and processes that it starts.

    It is Linux's task-clock. Unlike wait4, that also counts the processes that end with a sandbox.
    """
    software, task_clock, inherit = 1, 1, 2
    event = struct.pack("IIQ24xQ16x", software, 64, task_clock, inherit)
    perf_event_open = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    counter = ctypes.CDLL(None).syscall(perf_event_open, event, 0, -1, -1, 0)
    if counter < 0:
        sys.exit("This needs root, or kernel.perf_event_paranoid=1.")
    return lambda: struct.unpack("Q", os.read(counter, 8))[0] / 1e9


def selfgym(*arguments):
    return python("-m", "selfgym", *arguments)
