"""The other end of a `ScriptWorker`. It reads a line of JSON for each request, and ends when its input does.

Its arguments are the source of the script that answers, and 1 if it runs in a sandbox. It imports nothing of
selfgym's.
"""

import ctypes
import json
import math
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 4 << 30
MOST_RESULT_BYTES = 200_000_000
PR_SET_DUMPABLE = 4


def failure(error: BaseException) -> list[str]:
    return ["error", f"{type(error).__name__}: {error!s:.500}"]


def work(answer: Callable[[Any], Any], request: Any, seconds: float, result: int) -> None:
    """This runs in the fork. A signal ends it when its time is up, since libraries catch exceptions."""
    limit = math.ceil(seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    try:
        text = json.dumps(["value", answer(request)])
    except MemoryError:
        return
    except BaseException as error:
        text = json.dumps(failure(error))
    with open(result, "w") as file:
        file.write(text)


def in_fork(answer: Callable[[Any], Any], request: Any, limits: dict[str, float], own: list[int]) -> Any:
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            for descriptor in (read_end, *own):
                os.close(descriptor)
            work(answer, request, limits["seconds"], write_end)
        finally:
            os._exit(0)
    os.close(write_end)
    data, deadline = b"", time.monotonic() + limits["longest wait"]
    while (
        len(data) < MOST_RESULT_BYTES
        and select.select([read_end], [], [], max(0, deadline - time.monotonic()))[0]
    ):
        piece = os.read(read_end, 1 << 20)
        if not piece:
            break
        data += piece
    os.close(read_end)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    try:
        kind, value = json.loads(data)
    except (ValueError, TypeError):
        return ["slow", None]
    return [kind, value]


def end_all_others() -> None:
    """In its sandbox this is process 1, so this ends whatever a request has left behind."""
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def main() -> None:
    source, in_sandbox = sys.argv[1], sys.argv[2] == "1" and os.getpid() == 1
    if in_sandbox:  # No fork may then read or write this process's memory or pipes.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    # Libraries print and read as they like, so the requests get descriptors of their own.
    own = [os.dup(0), os.dup(1)]
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    script: dict[str, Any] = {"__name__": "script"}
    exec(source, script)
    os.dup2(nothing, 2)
    with open(own[0]) as requests, open(own[1], "w") as results:
        for line in requests:
            limits, request = json.loads(line)
            try:
                if "prepare" in script:
                    script["prepare"](request)
                result = in_fork(script["answer"], request, limits, own)
            except Exception as error:
                result = failure(error)
            if in_sandbox:
                end_all_others()
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main()
