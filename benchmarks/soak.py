"""Kills runs of each kind while one call in five fails, and compares them with calm runs.

python benchmarks/soak.py [--kills 125] [KIND …]

Containers need what their tests need: Podman, debootstrap and root.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

KILLS_OF_ONE_FOLDER = 25


def main():
    # Each run is a fork that loads this file again, and should not wait for these.
    from support.containers import CONFIGURATION, make_base
    from support.soaking import RUNS, soak

    parser = argparse.ArgumentParser()
    parser.add_argument("kinds", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    parser.add_argument("--kills", type=int, default=125, help="of each kind")
    parser.add_argument("--seed", type=int, default=0, help="of the first folder")
    arguments = parser.parse_args()
    os.environ |= {"CONTAINERS_CONF": str(CONFIGURATION), "SELFGYM_PRICES_URL": ""}
    if "containers" in arguments.kinds:
        make_base()
    for name in arguments.kinds:
        moments, folders = Counter(), 0
        while (left := arguments.kills - moments.total()) > 0:
            folder = tempfile.mkdtemp(prefix="soak-")  # It stays if the runs differ.
            with chdir(folder):
                moments += soak(name, arguments.seed + folders, min(left, KILLS_OF_ONE_FOLDER))
            shutil.rmtree(folder)
            folders += 1
        print(f"{name}: {folders} folders equal the calm ones, after kills {dict(moments)}", flush=True)


if __name__ == "__main__":
    main()
