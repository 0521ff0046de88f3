"""What selfgym adds to terminal tasks and to an outside agent's calls and episodes, and its snapshots' size.

python benchmarks/agents.py [terminal] [calls] [episodes] [homes] [snapshots] [--against SRC] [--rounds N]

Each figure is what remains after the same work done directly: the same commands in a plain shell, or the same
client calling the same server. SRC is the folder src of another revision. The two then take turns, each round
in a new process, and the medians are printed side by side.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from measuring import cpu_clock
from server import serving

import selfgym

# It makes some streamed calls on one connection, and prints the median time to their first byte.
CLIENT = """
import http.client, json, os, statistics, sys, time
calls, size = map(int, sys.argv[1:])
host = os.environ["OPENAI_BASE_URL"].split("/")[2]
connection, waits = http.client.HTTPConnection(host), [0]
for number in range(calls):
    messages = [{"role": "system", "content": "Some words. " * (size // 12)}]
    messages.append({"role": "user", "content": f"Call {number}."})
    body = json.dumps({"stream": True, "messages": messages}, separators=(",", ":"))
    began = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    response.read(1)
    waits.append(time.perf_counter() - began)
    response.read()
with open(os.path.expanduser("~/notes"), "a") as notes:
    notes.write(sys.stdin.read())
for name in os.listdir(os.path.expanduser("~")):
    if name == "database":
        with open(os.path.expanduser("~/database"), "r+b") as database:
            database.seek(os.path.getsize(notes.name) * 997 % 49_000_000)
            database.write(b"a changed row")
print(statistics.median(waits))
"""
CALLS = 500
EPISODES = 30
COMMANDS = ["cat given.txt", "sort given.txt > sorted.txt", "touch done"]
TASK = {
    "task.toml": "",
    "instruction.md": "Sort given.txt, and make the file done.",
    "environment/Dockerfile": "FROM debian:stable\nWORKDIR /app\nCOPY given.txt .\n",
    "environment/given.txt": "b\na\n",
    "tests/test.sh": "#!/bin/bash\n[ -f done ]; echo $((! $?)) > ${REWARD:-/logs/verifier/reward.txt}\n",
}


def command(calls, size=2_000):
    return ["/usr/bin/python3", "-c", CLIENT, str(calls), str(size)]


def directly(url, words):
    """Returns the seconds that it took, and what it printed."""
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        done = subprocess.run(
            words, env={"OPENAI_BASE_URL": url, "HOME": home}, input=b"", capture_output=True, check=True
        )
        return time.perf_counter() - began, float(done.stdout)


def through_selfgym(url, words, folder, train=0, test=1, **agent):
    """Returns the run, and the CPU seconds of this process, in which the proxy lives."""
    rows = [
        {"id": f"q{number}", "question": f"Question {number}?", "answer": "x"}
        for number in range(train + test)
    ]
    (folder / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    experiment = {
        "learners": ["own"],
        "model": {"name": "openai/mock", "base_url": url},
        "agent": {"command": words, "max_calls": CALLS, **agent},
        "tasks": {
            "sources": [str(folder / "q.jsonl")],
            "train": train,
            "val": 0,
            "test": test,
            "concurrency": 1,
        },
        "schedule": {"epochs": 1 if train else 0, "batch_size": 1, "replay_tasks": 0},
    }
    began = time.process_time()
    found = selfgym.run(experiment, tempfile.mkdtemp(dir=folder), report=False)
    return found, time.process_time() - began


def calls(url, folder):
    through_selfgym(url, command(1), folder)  # This imports everything.
    for size in (2_000, 100_000):
        _, idle = through_selfgym(url, command(0, size), folder)
        found, busy = through_selfgym(url, command(CALLS, size), folder)
        proxied, direct = float(found.steps["reply"][0]), directly(url, command(CALLS, size))[1]
        yield f"ms of CPU for a call of {size:,} bytes", 1000 * (busy - idle) / CALLS
        yield f"ms added to the first byte at {size:,} bytes", 1000 * (proxied - direct)


def large_homes(folder):
    """Homes of 50 MB, which cannot be compressed."""
    rng = random.Random(0)
    for name, files in (
        ("500 files", [f"{number % 20}/{number}" for number in range(500)]),
        ("one file", ["database"]),
    ):
        home = Path(tempfile.mkdtemp(dir=folder))
        for path in files:
            (home / path).parent.mkdir(exist_ok=True)
            (home / path).write_bytes(rng.randbytes(50_000_000 // len(files)))
        yield name, {"home": str(home)}


def added(name, play, play_directly):
    """`play` plays so many episodes. What a run takes besides them is measured with one, and taken off."""

    def used(work, *arguments):
        began = cpu(), time.perf_counter()
        work(*arguments)
        return cpu() - began[0], time.perf_counter() - began[1]

    play(1)  # This imports everything.
    many, one = used(play, 1 + EPISODES), used(play, 1)
    direct = used(lambda: [play_directly() for _ in range(EPISODES)])
    for index, kind in enumerate(("CPU", "waiting")):
        yield f"ms of {kind} added to {name}", 1000 * (many[index] - one[index] - direct[index]) / EPISODES


def terminal(url, folder):
    for number in range(1 + EPISODES):
        for name, text in TASK.items():
            (path := folder / f"tasks/{number}/{name}").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text} This is task {number}." if name == "instruction.md" else text)

    def play(count, typing_url, agent=None):
        tasks = {"sources": [str(folder / "tasks")], "train": 0, "val": 0, "test": count, "concurrency": 1}
        experiment = {"learners": ["frozen"], "model": {"name": "openai/mock", "base_url": typing_url}}
        experiment |= {"tasks": tasks, "schedule": {"epochs": 0}} | ({"agent": agent} if agent else {})
        found = selfgym.run(experiment, tempfile.mkdtemp(dir=folder), report=False)
        assert found.episodes["score"].to_list() == [1] * count

    def play_directly():
        with tempfile.TemporaryDirectory() as work:
            Path(work, "given.txt").write_text(TASK["environment/given.txt"])
            for script in ("\n".join(COMMANDS), TASK["tests/test.sh"]):
                variables = {"PATH": os.defpath, "LANG": "C.UTF-8", "REWARD": "reward.txt"}
                subprocess.run(
                    ["bash", "-c", script], cwd=work, env=variables, capture_output=True, check=True
                )

    yield from added("a terminal task", lambda count: play(count, url["typing"]), play_directly)
    agent = {"command": ["bash", "-c", "\n".join(COMMANDS)]}
    yield from added(
        "an agent in a terminal task", lambda count: play(count, url["fixed"], agent), play_directly
    )


def with_home(url, folder, name, settings):
    for view, fate in (("test", "held out"), ("train", "kept")):
        yield from added(
            f"an agent with {name}, {fate}",
            lambda count, view=view: through_selfgym(url, command(1), folder, **{view: count}, **settings),
            lambda: directly(url, command(1)),
        )


def episodes(url, folder):
    yield from with_home(url, folder, "an empty home", {})


def homes(url, folder):
    for name, settings in large_homes(folder):
        yield from with_home(url, folder, f"50 MB in {name}", settings)


def snapshots(url, folder):
    for name, settings in large_homes(folder):
        before = set(folder.glob("*/run.sqlite"))
        through_selfgym(url, command(1), folder, train=100, **settings)
        [database] = set(folder.glob("*/run.sqlite")) - before
        yield f"MB for 100 snapshots of 50 MB in {name}", os.path.getsize(database) / 1e6


PARTS = {part.__name__: part for part in (terminal, calls, episodes, homes, snapshots)}


def measure(options):
    url = dict(zip(("fixed", "typing"), options.servers, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            for figure in PARTS[name](url if name == "terminal" else url["fixed"], Path(scratch)):
                print(json.dumps(figure))


def compare(options):
    sources = [Path(__file__).parents[1] / "src", *([options.against] if options.against else [])]
    found = defaultdict(lambda: defaultdict(list))
    with serving("--fixed") as fixed, serving("--types", *COMMANDS) as typing:
        for source in sources * options.rounds:
            words = [sys.executable, __file__, *options.parts, "--servers", fixed, typing]
            printed = subprocess.check_output(words, env=os.environ | {"PYTHONPATH": str(source)})
            for name, value in map(json.loads, printed.splitlines()):
                found[name][source].append(value)
    for name, values in found.items():
        ours, *other = map(median, values.values())
        print(f"{ours:7.2f} {name}", *(f"against {each:.2f}, so {ours / each:.0%}" for each in other))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--against", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--servers", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.servers:
        cpu = cpu_clock()  # It counts only the processes that start later, such as the sandboxes' base.
        measure(given)
    else:
        compare(given)
