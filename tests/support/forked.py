"""Runs the command in a fork of a process that has done the imports, which take most of its time.

This file imports little, since each fork loads it.
"""

import gc
import importlib.util
import io
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

_LIBRARIES = """aiohttp chardet docstring_parser filelock genai_prices regex rich.progress rich.table
scipy.optimize typer yaml"""
_MODULES = """api.py cli/[!_]*.py analysis/findings.py report/page.py engine/compare/*.py engine/search/*.py
experiment/schedule/*.py learners/summary.py learners/skillopt/*.py machines/container/container.py
models/apis/*.py models/remote/*.py tasks/conversations/*.py tasks/terminal/*.py"""


def _preloaded():
    package = Path(importlib.util.find_spec("selfgym").origin).parent
    files = (
        file.relative_to(package.parent) for pattern in _MODULES.split() for file in package.glob(pattern)
    )
    return [
        *_LIBRARIES.split(),
        *(".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files),
    ]


class Forked:
    """It is used like a `subprocess.Popen`, but its output can be read only once it has ended."""

    def __init__(self, arguments, cwd=None, input=""):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(_preloaded())
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(self._streams, (input, "", ""), strict=True):
            path.write_text(text)
        settings = (list(map(str, arguments)), dict(os.environ), cwd or os.getcwd(), self._streams)
        self._process = forks.Process(target=_main, args=settings)
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.kill()
        self._process.join()
        self._folder.cleanup()

    @property
    def pid(self):
        return self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def kill(self):
        self._process.kill()

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def communicate(self):
        self._process.join()
        return tuple(path.read_text() for path in self._streams[1:])


def _main(arguments, variables, cwd, streams):
    gc.freeze()  # Walking the parent's objects would copy every page that holds one.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = io.TextIOWrapper(io.FileIO(0))
    sys.argv = ["selfgym", *arguments]
    runpy.run_module("selfgym", run_name="__main__")
