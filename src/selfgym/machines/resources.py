"""The cores and memory that a container asks for, and how much of a host that is."""

import os
import sys
from fractions import Fraction
from typing import NamedTuple


class Resources(NamedTuple):
    cores: float
    memory: int  # It is in bytes.

    def share_of(self, host: "Resources") -> Fraction:
        """The share of whichever is scarcer. What asks for more than there is takes the whole host."""
        cores = Fraction(self.cores).limit_denominator(1_000) / Fraction(host.cores)
        return min(Fraction(1), max(cores, Fraction(self.memory, host.memory)))


def host_resources() -> Resources:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize
    )
    return Resources(cores or 1, memory)
