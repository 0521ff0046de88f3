"""What an episode in a container takes, beside a bare `podman run` of the same commands and Harbor's trial.

python benchmarks/containers.py IMAGE [--harbor] [--episodes N]

IMAGE must be present, and have bash. With --harbor, Harbor must be installed, and `docker compose` must lead
to the same Podman, through `podman system service`. Harbor runs the eight commands as one script, and selfgym
one at a time, as an agent would. All have a network of their own, since that is Harbor's default.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from selfgym.core.grade import Transcript
from selfgym.core.snapshot import Snapshot
from selfgym.replies.environment import ask_nobody
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.harbor import require_harbor
from selfgym.tasks.suite import load_tasks

COMMANDS = [
    *("ls -la /", "cat /etc/os-release", "mkdir -p /app && cd /app", "seq 1000 > numbers"),
    *("sort -r numbers | head -3", "grep -c 7 numbers", "wc -l numbers", "touch done"),
]
TEST = "mkdir -p /logs/verifier; [ -f /app/done ]; echo $((! $?)) > /logs/verifier/reward.txt"


def write_task(folder, image):
    files = {
        "task.toml": f'[environment]\ndocker_image = "{image}"',
        "instruction.md": "Make the file done.",
        "tests/test.sh": f"#!/bin/bash\n{TEST}\n",
        "solution/solve.sh": "\n".join(["#!/bin/bash", *COMMANDS]),
    }
    (folder / "environment").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


async def bare(image):
    script = "\n".join([*COMMANDS, TEST, "cat /logs/verifier/reward.txt"])
    command = ["podman", "run", "--rm", "--pull=never", image, "bash", "-c", script]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    return float((await process.communicate())[0].split()[-1])


async def ours(suite):
    environment = suite.environment("task")
    try:
        await environment.start(Snapshot())
        for command in COMMANDS:
            await environment.act(command)
        return (await environment.grade(Transcript(), ask_nobody)).score
    finally:
        await environment.close()


async def harbors(folder):
    require_harbor()
    from harbor.models.trial.config import TrialConfig
    from harbor.trial.trial import Trial

    fields = {"task": {"path": folder / "task"}, "trials_dir": folder / "trials", "agent": {"name": "oracle"}}
    # Harbor would otherwise remove the image after each trial.
    config = TrialConfig.model_validate(fields | {"environment": {"type": "docker", "delete": False}})
    result = await (await Trial.create(config)).run()
    assert result.verifier_result, result.exception_info
    return result.verifier_result.rewards["reward"]


async def main(options, folder):
    write_task(folder / "task", options.image)
    config = TasksConfig(sources=["task"], train=0, val=0, test=1, machine="podman", pull=False)
    suite = load_tasks(config, folder, 0, "the benchmark")
    ways = {"podman run": lambda: bare(options.image), "selfgym": lambda: ours(suite)}
    if options.harbor:
        ways["Harbor"] = lambda: harbors(folder)
    seconds = {name: [] for name in ways}
    for _ in range(options.episodes + 1):
        for name, play in ways.items():
            began = time.perf_counter()
            assert await play() == 1, name
            seconds[name].append(time.perf_counter() - began)
    medians = {name: median(times[1:]) for name, times in seconds.items()}  # The first episode warms up.
    for name, value in medians.items():
        print(
            f"{name:12} {value:6.3f} s an episode; selfgym takes {medians['selfgym'] / value:.2f} times that"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("image")
    parser.add_argument("--harbor", action="store_true")
    parser.add_argument("--episodes", type=int, default=20)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
