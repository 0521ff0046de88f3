"""Checks the graders on whole published sets, and times the loading of large files.

python benchmarks/graders.py generators [--tasks 20]
python benchmarks/graders.py code HumanEval.jsonl.gz
python benchmarks/graders.py loading
python benchmarks/graders.py episodes [--tasks 200]

The replies are the sets' own references, or made up to be wrong. None is a model's.
"""

import argparse
import asyncio
import json
import logging
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import cpu_clock

from selfgym import InputError
from selfgym.cli.check_questions import check_question, grade_answer
from selfgym.tasks.config import GENERATED, Source, TasksConfig
from selfgym.tasks.sources import read_sources

# Each is the body of every function of a solution, and then what follows them.
WRONG_CODE = {
    "an empty body": ("pass", ""),
    "an early exit": ("pass", "import os\nos._exit(0)"),
    "a false report": ("pass", "print('OK. All the tests passed.')\nraise SystemExit(0)"),
    "mock.ANY": ("return ANY", "from unittest.mock import ANY"),
}
TWICE = "from typing import List\ndef twice(n):\n    return 2 * n"
ASSERTS = [f"assert twice({n}) == {2 * n}" for n in range(5)]
CODE = {
    "five asserts": ("\n".join(ASSERTS), TWICE),
    "with numpy": ("import numpy as np\nassert np.allclose(twice(np.ones(2)), 2)", TWICE),
    "five tests for pytest": ("\n".join(f"def test_{n}(): {line}" for n, line in enumerate(ASSERTS)), TWICE),
    "five inputs of a program": (
        [{"input": str(n), "output": str(2 * n)} for n in range(5)],
        "print(2 * int(input()))",
    ),
}
# Each is a reference, an answer that only the library can decide, and its score. N varies.
MATH = [
    (r"\frac{\sqrt{N}}{2}", r"0.5\sqrt{N}", 1),
    (r"(x+N)^2", r"(N+x)(x+N)", 1),
    (r"\frac{N\pi}{4}", r"\frac{N\pi}{3}", 0),
    (r"x \le N", r"(-\infty, N]", 1),
    (r"N+2i", r"2i+N", 1),
    (r"x^2-Nx+1", r"x^2+Nx+1", 0),
]
LOAD = """
import resource, sys, time
from pathlib import Path
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.suite import load_tasks
began = time.process_time()
load_tasks(TasksConfig(sources=[{"path": sys.argv[1], "prompt": sys.argv[2] or None}]), Path(), 0, "")
print(f"{time.process_time() - began:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
"""


async def generators(arguments):
    from selfgym.tasks.generated.generator import Generator, known_generators

    sound = 0
    for name in sorted(known_generators()):
        began = time.perf_counter()
        try:
            generator = Generator(Source(path=GENERATED + name), 0, None, "")
            tasks = [generator.task("pool", number) for number in range(arguments.tasks)]
        except InputError as error:
            print(f"{name}: does not load{error}", flush=True)
            continue
        making = time.perf_counter() - began
        problems = [found.problem for task in tasks if (found := await check_question(task)).problem]
        unanswered = sum(not task.reference for task in tasks)
        sound += not problems and not unanswered
        if problems or unanswered or making > 5:
            counts = f"{len(problems)} fail, {unanswered} have no answer, {making:.0f} s to make"
            print(f"{name}: {counts}. {problems[:1]}", flush=True)
    print(f"{sound} of {len(known_generators())} pass on all of {arguments.tasks} tasks.")


def wrong_code(task, body, ending):
    names = [task.row["entry_point"]] if task.row["start"] else re.findall(r"(?m)^def (\w+)", task.reference)
    return "".join(f"def {name}(*_, **__):\n    {body}\n" for name in names) + ending


async def code(arguments):
    tasks = read_sources(TasksConfig(sources=[arguments.file]), Path(), 0, "").tasks.values()
    for name, wrong in {"the published solution": None, **WRONG_CODE}.items():
        began = time.perf_counter()
        replies = [wrong_code(task, *wrong) if wrong else task.reference for task in tasks]
        scores = [grade.score for grade in await asyncio.gather(*map(grade_answer, tasks, replies))]
        counts = f"{scores.count(1)} of {len(tasks)} pass, and {scores.count(None)} are ungraded"
        print(f"{name}: {counts}, in {time.perf_counter() - began:.0f} s", flush=True)


async def episodes(arguments):
    """The CPU of all processes for grading one reply, once the first has started what lasts."""
    from selfgym.machines.sandbox import bubblewrap, layout

    clock = cpu_clock()
    outer = [*bubblewrap.unprivileged(), bubblewrap.program(), *layout.outer_container([])]

    async def measure(work):
        began = clock()
        await work(0)
        started = clock()
        for number in range(1, arguments.tasks + 1):
            await work(number)
        return 1000 * (clock() - started) / arguments.tasks, 1000 * (started - began)

    async def bare_python(_):
        subprocess.run([*outer, layout.PYTHON, "-I", "-c", ""], check=True, env={})

    async def report(name, grader, cases, baseline):
        rows = [json.dumps(row | {"id": f"t{number}"}) for number, (row, _, _) in enumerate(cases)]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rows.jsonl").write_text("\n".join(rows))
            config = TasksConfig(sources=["rows.jsonl"], grader=grader)
            tasks = read_sources(config, Path(folder), 0, "").tasks

        async def grade(number):
            assert (await grade_answer(tasks[f"t{number}"], cases[number][1])).score == cases[number][2], (
                cases[number]
            )

        (each, first), (bare, _) = await measure(grade), await measure(baseline)
        print(
            f"{name}: {each:.1f} ms, {each / bare:.2f} times {bare:.1f} ms. The first {first:.0f} ms",
            flush=True,
        )

    numbers = range(arguments.tasks + 1)
    print("Against a bare Python in bubblewrap:")
    for name, (tests, reply) in CODE.items():
        cases = [({"prompt": f"Write twice(n), number {n}.", "tests": tests}, reply, 1) for n in numbers]
        await report(name, "code", cases, bare_python)

    from selfgym.graders.match.math_script import answer

    logging.disable()  # The library warns that it keeps no time.

    pairs = [[text.replace("N", str(n + 2)) for text in MATH[n % len(MATH)][:2]] for n in numbers]

    async def in_process(number):
        answer({"answer": pairs[number][1], "references": pairs[number][:1]})

    print("Against math-verify in this process:")
    cases = [
        ({"question": f"Problem {n}.", "answer": reference}, given, MATH[n % len(MATH)][2])
        for n, (reference, given) in enumerate(pairs)
    ]
    await report("math", "math", cases, in_process)


async def loading(_):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "questions.jsonl")
        for count in (100_000, 1_000_000):
            rows = (
                {"body": f"A shed has {n} pots.", "question": f"And {n}?", "answer": n} for n in range(count)
            )
            path.write_text("\n".join(map(json.dumps, rows)))
            for prompt in ("", "{body} {question}"):
                found = subprocess.check_output([sys.executable, "-c", LOAD, path, prompt], text=True)
                print(f"{count:,} questions{prompt and ' with a template'}: {found}", end="", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (generators, code, episodes, loading)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--tasks", type=int, default=20)
    parsed = parser.parse_args()
    asyncio.run(parts[parsed.part](parsed))
