"""Seeded noise is either read, or refused with the file's name. benchmarks/linear_time.py times the same."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.fuzzing import SAMPLES, read_file, read_noise, text_readers, with_noise

from selfgym import Rng


@pytest.fixture(scope="module")
def read_elsewhere():
    """What the readers made of the same noise in another process, where sets have another order."""
    variables = {
        "PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]),
    }
    command = [sys.executable, "-m", "support.fuzzing"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", text_readers())
def test_a_reply_reads_the_same_in_the_process_that_resumes_a_run(name, read_elsewhere):
    results = read_noise(name)
    assert results == read_elsewhere[name]
    assert len(set(results)) > 1, "The noise never gets past this reader's first check."


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name):
    rng = Rng("fuzz", name)
    assert read_file(tmp_path / name, SAMPLES[name].encode()) is None
    refusals = []
    for _ in range(250):
        if refusal := read_file(tmp_path / name, with_noise(rng, SAMPLES[name].encode())):
            refusals.append(refusal)
    assert refusals
    assert [message for message in refusals if name not in message or len(message) > 2_000] == []
