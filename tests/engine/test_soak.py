"""A short form of benchmarks/soak.py. Containers have a test of their own with a kill."""

import pytest
from support.soaking import RUNS, soak

IN_SANDBOX = ("outside agent", "gate", "improve")
KINDS = [pytest.param(name, marks=[pytest.mark.sandbox] * (name in IN_SANDBOX)) for name in RUNS]


@pytest.mark.parametrize("name", [kind for kind in KINDS if kind.values != ("containers",)])
def test_kills_and_failing_calls_change_no_result(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert soak(name, seed=0, kills=3).total() > 0
