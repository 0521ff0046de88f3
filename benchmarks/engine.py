"""The engine's time, memory and disk, through the whole command.

python benchmarks/engine.py [wall] [cache] [growth] [batches] [questions] [report]
"""

import json
import shutil
import sqlite3
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import closing
from pathlib import Path

from measuring import selfgym
from server import serving

import selfgym as library


def run(url, out, *flags):
    return selfgym("run", "--model", "openai/mock", "--base-url", url, "--out", out, *flags)


def query(out, sql):
    with closing(sqlite3.connect(out / "run.sqlite")) as database:
        return database.execute(sql).fetchall()


def disk(out):
    [(steps, replies)] = query(out, "SELECT count(*), sum(length(CAST(reply AS BLOB))) FROM calls")
    return f"{((out / 'run.sqlite').stat().st_size - replies) / steps:.0f} bytes a step beyond the reply"


def longest_chain(out):
    """The most calls that had to follow each other: training up to a checkpoint, then one of its episodes."""
    place = "chain || learner"
    work = query(
        out,
        f"SELECT {place}, updates, view, max(calls) FROM episodes JOIN rounds r ON r.id = round GROUP BY "
        "round",
    )
    work += query(
        out,
        f"SELECT {place}, number, 'train', count(*) FROM calls JOIN updates u ON u.id = \"update\" GROUP "
        "BY u.id",
    )
    before, longest = Counter(), 0
    for chain, _, view, calls in sorted(work):
        longest = max(longest, before[chain] + calls)
        before[chain] += calls * (view == "train")
    return longest


def wall(out):
    with serving("--latency", 0.1) as url:
        used = run(url, out, "--preset", "s3gym", "--concurrency", 512)
    chain, [(calls,)] = longest_chain(out), query(out, "SELECT count(*) FROM calls")
    print(
        f"s3gym at 100 ms: {used}; {calls:,} calls, longest chain {chain:,}: {used.wall / chain / 0.1:.3f} "
        f"times; {disk(out)}"
    )


def cache(out):
    for limit in (100_000, 20_000):
        with serving("--repeats") as url:
            flags = ["--preset", "s3gym", "--learner", "history", "--set", f"model.max_input_tokens={limit}"]
            run(url, out / str(limit), *flags, "--no-report")
            totals = json.load(urllib.request.urlopen(f"{url}/repeats"))
        repeated, sent = map(sum, zip(*totals.values(), strict=True))
        worst, game = min((part / whole, game) for game, (part, whole) in totals.items())
        print(
            f"history within {limit:,} tokens: {repeated / sent:.1%} repeated; least {worst:.1%}, in "
            f'"{game}"; {disk(out / str(limit))}'
        )


def growth(out):
    with serving("--fixed") as url:
        small, large = (
            run(url, out / str(runs), "--game", "trust", "--learner", "history", "--runs", runs)
            for runs in (159, 1590)
        )
    print(f"100,170 steps: {small}\n1,001,700 steps: {large}")
    print(
        f"{large.cpu / small.cpu:.2f} times the CPU, {large.megabytes / small.megabytes:.2f} times the memory"
    )


def question_file(path, count):
    rows = (
        {"question": f"A shelf holds {n} boxes of 7. How many items is that? " * 4, "answer": 7 * n}
        for n in range(count)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def batches(out):
    """In this warm process, and less a run of ten batches, so that no fixed cost hides the growth."""
    file = question_file(out.with_name("questions.jsonl"), 1_060)

    def play(count):
        folder = Path(tempfile.mkdtemp(dir=out.parent))
        experiment = {
            "tasks": {"sources": [file], "train": count, "val": 10, "test": 50},
            "schedule": {"batch_size": 1, "replay_tasks": 10, "val_every": 1, "replay_every": 1},
            "learners": ["history"],
            "model": {"name": "scripted/random"},
        }
        began = time.process_time()
        library.run(experiment, folder, report=False)
        return time.process_time() - began, query(folder, "SELECT count(*) FROM episodes")[0][0]

    def milliseconds(count):
        (few_seconds, few), (seconds, episodes) = play(10), play(count)
        return 1000 * (seconds - few_seconds) / (episodes - few)

    play(10)
    before, large, after = map(milliseconds, (100, 1_000, 100))
    small = (before + after) / 2
    print(
        f"CPU an episode: {small:.2f} ms in 100 batches, {large:.2f} ms in 1,000: {large / small:.2f} times"
    )


def questions(out):
    file = question_file(out.with_name("questions.jsonl"), 2_500)
    sizes = (
        "tasks.train=2000",
        "tasks.val=0",
        "tasks.test=500",
        "schedule.epochs=11",
        "schedule.replay_batch=false",
    )
    flags = [
        "--tasks",
        file,
        "--learner",
        "frozen",
        "--model",
        "scripted/random",
        *(f"--set={size}" for size in sizes),
    ]
    for extra in ("--no-report", "--report"):
        used = selfgym("run", *flags, "--out", folder := out / extra, extra)
        [(trials,)] = query(folder, "SELECT count(*) FROM episodes")
        size = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"{trials:,} question trials, {extra}: {used}, {size:.0f} MB of disk")


def report(out):
    from playwright.sync_api import sync_playwright

    with serving("--words", 150) as url:
        run(url, out, "--preset", "s3gym", "--learner", "summary", "--runs", 14, "--no-report")
    used, [(steps,)] = selfgym("report", out), query(out, "SELECT sum(steps) FROM episodes")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        start = time.perf_counter()
        page.goto((out / "report.html").as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        opening = time.perf_counter() - start
    size = (out / "report.html").stat().st_size / 1e6
    print(f"a report of {steps:,} steps: {size:.1f} MB, open in {opening:.2f} s, written in {used}")


if __name__ == "__main__":
    for benchmark in (wall, cache, growth, batches, questions, report):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder, "run"))
