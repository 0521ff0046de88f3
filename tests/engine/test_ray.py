import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.containers import HAS_ENGINE
from support.tiny import tiny_model

# Starting a cluster makes Ray query cloud metadata addresses, so it gets a network with no way out.
PRIVATE_NETWORK = [
    "bwrap",
    "--dev-bind",
    "/",
    "/",
    "--unshare-net",
    "--die-with-parent",
]


@pytest.mark.sandbox
@pytest.mark.skipif(not find_spec("ray"), reason="needs the extra ray")
@pytest.mark.timeout(500)
def test_three_nodes_give_the_same_results_as_one_process_also_when_one_is_removed(tmp_path, request):
    if HAS_ENGINE:
        request.getfixturevalue("engine")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    if find_spec("torch"):
        tiny_model(tmp_path / "model")
    with tempfile.TemporaryDirectory(prefix="ray") as short:  # a socket's path has a limit
        root = Path(__file__).parents[2]
        variables = {"HOME": str(tmp_path), "RAY_TMPDIR": short, "PYTHONPATH": f"{root}/tests:{root}/src"}
        variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        command = [*PRIVATE_NETWORK, sys.executable, "-m", "support.cluster", tmp_path]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert "the same" in done.stdout, done.stdout + done.stderr
