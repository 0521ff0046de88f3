"""Runs an engine's build, and ends it if selfgym gives it up or dies. It needs the standard library alone.

The arguments are a pipe whose other end only selfgym holds, 1 for Podman or else 0, and the command.
Docker cancels a build when its client ends. Podman would leave the current step running, so there the step
is killed first, and Podman then removes the container of what it takes for a failed build.
"""

import glob
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_SECONDS_TO_CLEAN_UP = 20


def main() -> None:
    build = subprocess.Popen(sys.argv[3:])
    threading.Thread(target=end_when_closed, args=(build,), daemon=True).start()
    os._exit(1 if build.wait() else 0)


def end_when_closed(build: "subprocess.Popen[bytes]") -> None:
    os.read(int(sys.argv[1]), 1)
    deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
    while sys.argv[2] == "1" and time.monotonic() < deadline:
        kill_steps(build.pid)
        time.sleep(0.05)
    build.kill()


def kill_steps(parent: int) -> None:
    """Kill those of a process's descendants that are in a container."""
    for path in glob.glob(f"/proc/{parent}/task/*/children"):
        with suppress(OSError), open(path) as children:
            for child in map(int, children.read().split()):
                if os.readlink(f"/proc/{child}/ns/pid") == os.readlink("/proc/self/ns/pid"):
                    kill_steps(child)
                else:
                    os.kill(child, signal.SIGKILL)


if __name__ == "__main__":
    main()
