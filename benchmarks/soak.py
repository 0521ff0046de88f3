"""Kills a run 100 times at random moments, while one call in five fails, and compares it with a calm run.

python benchmarks/soak.py
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from server import serving
from support.runs import results

KILLS = 100


def command(url, out):
    flags = ["--preset", "s3gym", "--model", "openai/mock", "--base-url", url, "--out", out, "--no-report"]
    return [sys.executable, "-m", "selfgym", "run", *flags, "--concurrency", "8", "--set", "model.retries=20"]


def main(folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with serving("--steps", 12) as url:
        subprocess.run(command(url, folder / "calm"), check=True, **quiet)
    luck, log, at_work = random.Random(0), folder / "soak/run.sqlite-wal", 0
    with serving("--steps", 12, "--failing", 0.2, "--latency", 0.04) as url:
        for _ in range(KILLS):
            began = time.time()
            with subprocess.Popen(command(url, folder / "soak"), **quiet) as process:
                time.sleep(luck.uniform(0.3, 2))
                assert process.poll() is None, "the run ended before it had been killed often enough"
                process.kill()
            at_work += log.exists() and log.stat().st_mtime > began
        subprocess.run(command(url, folder / "soak"), check=True, **quiet)
    calm, soaked = results(folder / "calm"), results(folder / "soak")
    print(
        f"{KILLS} kills, {at_work} of them after writing had begun: {len(soaked[0]):,} episodes, "
        f"{len(soaked[1]):,} steps"
    )
    print("They equal the calm run's." if calm == soaked else "THEY DIFFER.")
    return calm != soaked


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
