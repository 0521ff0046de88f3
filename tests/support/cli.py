"""Runs the real command in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the third-party sample files are absent")


def command(*arguments):
    return [sys.executable, "-m", "selfgym", *map(str, arguments)]


def selfgym(*arguments, status=0, env=None, **options):
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, env={**os.environ, **(env or {})}, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
