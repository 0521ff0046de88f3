"""Runs a command on the host, and ends all its processes once it has ended or selfgym has.

The arguments are the number of a pipe's reading end, and the command. Only selfgym holds the other end, so
the pipe closes however selfgym ends. This program needs the standard library alone.
"""

import ctypes
import glob
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    if sys.platform == "linux":  # Orphans become this process's children, even those that leave their group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = subprocess.Popen(sys.argv[2:], start_new_session=True)
    threading.Thread(target=kill_when_closed, args=(int(sys.argv[1]), command.pid), daemon=True).start()
    while (ended := os.wait())[0] != command.pid:
        pass
    kill_group(command.pid)
    with suppress(ChildProcessError):  # It is raised once no child is left.
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill_children()
                os.wait()
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def kill_when_closed(pipe: int, group: int) -> None:
    os.read(pipe, 1)
    kill_group(group)


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def kill_children() -> None:
    for path in glob.glob("/proc/[0-9]*/stat"):
        with suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                os.kill(int(path.split("/")[2]), signal.SIGKILL)


if __name__ == "__main__":
    main()
