"""Runs a reply as a program, once for each input.

It prints "started", and then a line of JSON for each run: the output, the error, and whether it met a limit.
"""

from __future__ import annotations

import json
import math
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from .patience import ends_within

_KEPT_ERROR = 1_000


def run(given: str, longest: int, seconds: int, waiting: float) -> tuple[str, str, bool]:
    # Files and no pipes, since programs ask for the size of their input.
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as errors,
    ):
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        with subprocess.Popen(
            [sys.executable, "-I", "solution.py"],
            stdin=stdin,
            stdout=out,
            stderr=errors,
            start_new_session=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1)),
        ) as program:
            if not ends_within(waiting, lambda: program.poll() is not None):
                program.kill()
                return "", "", True
        status = program.returncode
        out.seek(0)
        errors.seek(max(0, errors.seek(0, 2) - _KEPT_ERROR))
        output, error = out.read(longest + 1), errors.read(_KEPT_ERROR).decode(errors="replace").strip()
    if len(output) > longest:
        return "", "It printed far too much.", False
    error = (error or f"It ended with the status {status}.") if status else ""
    return output.decode(errors="replace"), error, -status in (signal.SIGXCPU, signal.SIGKILL)


def main() -> None:
    job = json.load(sys.stdin)
    print("started", flush=True)
    Path("solution.py").write_bytes(job["code"].encode(errors="replace"))
    for index, given in enumerate(job["inputs"]):
        result = run(given, job["longest"][index], math.ceil(job["seconds"]), job["waiting"])
        print(json.dumps(result), flush=True)
        if any(result[1:]):
            return
