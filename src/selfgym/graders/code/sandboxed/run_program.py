"""Runs a reply as a program, once for each input. Each run is a fork that looks like a new Python."""

from __future__ import annotations

import atexit
import gc
import io
import math
import os
import resource
import sys
import tempfile
import traceback
import types
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from selfgym.graders.code.sandboxed.outcomes import SOLUTION
from selfgym.graders.code.sandboxed.recursion import discount_own_frames
from selfgym.machines.init import lower_limit
from selfgym.machines.workers.patience import wait_for, was_stopped

_KEPT_ERROR = 1_000
_MOST_DESCRIPTORS = 100
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter)


def answer(job: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """For each run up to the first that fails: the output, the error, and whether it met a limit."""
    results = []
    Path(SOLUTION).write_bytes(job["code"].encode(errors="replace"))
    for index, given in enumerate(job["inputs"]):
        results.append(run(given, job["longest"][index], math.ceil(job["seconds"]), job["waiting"]))
        if any(results[-1][1:]):
            break
    return results


def run(given: str, longest: int, seconds: int, waiting: float) -> tuple[str, str, bool]:
    # Files and no pipes, since programs ask for the size of their input.
    with (
        tempfile.TemporaryFile(dir="/tmp") as stdin,
        tempfile.TemporaryFile(dir="/tmp") as out,
        tempfile.TemporaryFile(dir="/tmp") as errors,
    ):
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        if not (program := os.fork()):
            try:
                os.setsid()
                lower_limit(resource.RLIMIT_CPU, seconds)
                use_streams(stdin, out, errors)
                discount_own_frames()
                status = run_as_main()
                finish()
                os._exit(status & 255)
            finally:
                os._exit(1)
        status = wait_for(program, waiting)
        out.seek(0)
        errors.seek(max(0, errors.seek(0, 2) - _KEPT_ERROR))
        output, error = out.read(longest + 1), errors.read(_KEPT_ERROR).decode(errors="replace").strip()
    if len(output) > longest and not was_stopped(status):
        return "", "It printed far too much.", False
    error = (error or f"It ended with the status {status}.") if status else ""
    return output.decode(errors="replace"), error, was_stopped(status)


def use_streams(*files: IO[bytes]) -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(files[number].fileno(), number)
        errors, mode = getattr(sys, name).errors, "w" if number else "r"
        stream = open(number, mode, encoding="utf-8", errors=errors, newline="\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.closerange(3, _MOST_DESCRIPTORS)


def run_as_main() -> int:
    sys.argv, status = [SOLUTION], 0
    sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(sys.modules["__main__"])
    names.update(__file__=os.path.abspath(SOLUTION), __builtins__=sys.modules["builtins"])
    try:
        exec(compile(Path(SOLUTION).read_bytes(), names["__file__"], "exec", dont_inherit=True), names)
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        if not isinstance(ending.code, (int, type(None))):
            print(ending.code, file=sys.stderr)
    except BaseException as error:
        status = 1
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
    return status


def finish() -> None:
    """Does the part of Python's ending that can add to the output. The rest is slower than most programs."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()  # It waits for the program's threads.
    atexit._run_exitfuncs()
    flush(sys.stdout, *(each for each in gc.get_objects() if issubclass(type(each), _BUFFERED)))
    del sys.modules["__main__"]
    gc.collect()
    flush(sys.stdout, sys.__stdout__, sys.stderr)


def flush(*files: Any) -> None:
    for file in files:
        with suppress(Exception):
            file.flush()
