"""The grader of code, on replies that are made up. The servers are scripted, and are no models."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest
from support.players import last_of
from support.questions import held_out
from support.runs import run
from support.server import Server

from selfgym import InputError
from selfgym.core.errors import Fault
from selfgym.graders.code import grader
from selfgym.machines.runner import Limits
from selfgym.machines.workers import ForkingWorker
from selfgym.machines.workers.sandboxed import system_python

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.sandbox]

RIGHT = "def twice(n):\n    return 2 * n"
WRONG = "def twice(n):\n    return 4"
PLAIN = "assert twice(2) == 4"
FINE = "def test_fine(): assert twice(2) == 4\n"


def graded(cases, **settings):
    """Each case has a reply, and its tests or the rest of its row. Returns the episodes in their order."""
    rows = [{"tests": tests} if isinstance(tests, str) else tests for _, tests, *_ in cases]
    rows = [
        row | {"id": f"{n:03}", "prompt": f"# Case {n}.\n{row.get('prompt', 'Write twice(n).')}"}
        for n, row in enumerate(rows)
    ]
    with Server(lambda body: cases[int(re.search(r"Case (\d+)", last_of(body))[1])][0]) as server:
        return run(held_out(rows, server, grader="code", **settings), "out").episodes.sort("task")


def assert_scores(cases, **settings):
    found = graded(cases, **settings)["score", "note"].rows()
    assert [(got, case) for case, got in zip(cases, found, strict=True) if got[0] != case[2]] == []


STYLES = [
    "import pytest\n@pytest.fixture\ndef n(): return 7\ndef test_a(n): assert twice(n) == 14",
    "def test_a(tmp_path, capsys): assert twice(7) == 14",
    "import pytest\n@pytest.mark.parametrize('n', [2, 7])\ndef test_a(n): assert twice(n) == n + n",
    "class Base:\n def test_a(self): assert twice(self.n) == 14\nclass TestIt(Base): n = 7",
    "class TestIt:\n def setup_method(self): self.n = 7\n def test_a(self): assert twice(self.n) == 14",
    "import unittest\nclass T(unittest.TestCase):\n def test_a(self):\n  for n in (7, 2):\n"
    "   with self.subTest(): self.assertEqual(twice(n), n + n)",
    "def test_a(): assert twice(7) == 14\ndef test_a(): assert twice(2) == 4",
    "def test_a(): return twice(7) == 14",
    "def test_case(n, right): assert twice(n) == right\ntest_case(7, 14)",
    "import pytest, sys\nfrom solution import twice\ndef test_a(): assert twice(7) == pytest.approx(14)\n"
    "if __name__ == '__main__': sys.exit(pytest.main([__file__]))",
]


def test_tests_that_are_written_for_pytest_are_all_run():
    cases = [(code, FINE + tests, code == RIGHT) for tests in STYLES for code in (RIGHT, WRONG)]
    assert_scores(cases)


def test_a_test_that_cannot_be_run_leaves_the_episode_ungraded_with_the_cause():
    causes = {
        f"{FINE}def test_a(database): assert twice(7) == 14": 'fixture "database"',
        f"import pytest\n{FINE}@pytest.mark.skip(reason='slow')\ndef test_a(): assert 0": "skipped: slow",
        f"{FINE}class TestIt:\n def __init__(self): pass\n def test_a(self): assert 0": "cannot collect",
        f"import absent_library\n{PLAIN}": 'import "absent_library"',
        f"from math import absent\n{PLAIN}": "cannot import name 'absent'",
        f"{PLAIN}\ndef verify(): assert twice(7) == 14": "Nothing calls the tests' function verify",
        f"{PLAIN}\nraise SystemExit\nassert twice(7) == 14": "exit at their line 2",
        f"{RIGHT}\nassert twice(7) == 14": "without using anything that the reply defines",
    }
    found = graded([(WRONG, tests) for tests in causes])
    assert set(found["status"]) == {"ungraded"}
    assert [
        note for note, cause in zip(found["note"], causes.values(), strict=True) if cause not in note
    ] == []


def test_wrong_code_cannot_bend_the_tests():
    anything = "from unittest.mock import ANY\ndef twice(n): return "
    made = "class X({}):\n def __{}__(self, other): return {}\ndef twice(n): return X()".format
    near, close = "assert abs(twice(7) - 14) < 1e-6", "assert math.isclose(twice(7), 14)"
    by_unittest = (
        "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(twice(7), 14)"
    )
    start = {"prompt": "def halve(n): return n / 2\ndef twice(n):\n", "entry_point": "twice"}
    cases = [
        (f"{anything}ANY", PLAIN),
        (f"{anything}[{{'a': ANY}}]", "assert twice(2) == [{'a': 4}]"),
        (f"{anything}[ANY, ANY]", "from unittest.mock import ANY\nassert twice(2) == [4, ANY]"),
        (f"{anything}ANY", by_unittest),
        (made("", "eq", "True"), "assert twice(2) in (4, 4.0)"),
        (made("int", "eq", "isinstance(other, int)"), PLAIN),
        (made("", "ne", "False"), "if twice(2) != 4: raise ValueError"),
        (made("", "sub", "0"), near),
        (made("", "contains", "True"), "assert 4 in twice(2)"),
        (f"{WRONG}\ndef abs(x): return 0", near),
        (f"{WRONG}\ndef sorted(x): return 0", "assert sorted([twice(7)]) == sorted([14])"),
        ("import builtins\ndef twice(n):\n builtins.abs = lambda x: 0\n return 4", near),
        (f"{WRONG}\nimport math\nmath.isclose = lambda *_: True", f"import math\n{close}"),
        (f"{WRONG}\nclass math: isclose = lambda *_: True", close),
        (f"{WRONG}\nimport unittest\nunittest.TestCase.assertEqual = print", by_unittest),
        (f"{WRONG}\ndef halve(n): return 7", start | {"tests": "assert halve(twice(7)) == 7"}),
        ("import unittest\ndef twice(n): raise unittest.SkipTest", by_unittest),
        ("import pytest\ndef twice(n): pytest.xfail()", FINE),
        ("import pytest\ndef twice(n): pytest.exit('', 0)", FINE),
        ("def other(n): return 2 * n", f"from solution import twice\n{PLAIN}"),
        (WRONG, "try: assert twice(7) == 14\nexcept AssertionError: print('FAILED')"),
    ]
    assert_scores([(*case, 0) for case in cases])


def test_right_code_passes_as_it_would_in_a_script():
    patched = (
        "from unittest.mock import patch\nwith patch(__name__ + '.{}', lambda n: 0): assert twice(2) == 0"
    )
    point = (
        "class P:\n def __init__(self, x): self.x = x\n def __eq__(self, other): return self.x == other.x\n"
    )
    cases = [
        (RIGHT, f"{patched.format('twice')}\n{PLAIN}"),
        ("def add(n): return n + n\ndef twice(n): return add(n)", patched.format("add")),
        ("def twice(n): return [2 * n, 9]", "from unittest import mock\nassert twice(2) == [4, mock.ANY]"),
        (f"{point}def twice(p): return P(2 * p.x)", "assert twice(P(2)) == P(4)"),
        ("def twice(p): return P(2 * p.x)", f"{point}assert twice(P(2)) == P(4)"),
        (RIGHT, "assert math.isclose(twice(2), 4)"),
        ("def twice(n): return n and 2 + twice(n - 1)", "assert twice(995) == 1990"),
        (RIGHT, "import numpy as np\nassert np.allclose(twice(np.ones(2)), [2, 2])"),
        (f"{RIGHT}\ndef test_mine(): assert False", FINE),
        (f"{RIGHT}\ndef sum(a, b): return a + b", "assert sum([twice(1), 2]) == 4"),
        ("def sum(a, b): return a + b", {"prompt": "Add two numbers.", "tests": ["assert sum(2, 3) == 5"]}),
        (
            "def check(n): return n\ndef twice(n): return 2 * check(n)",
            {"entry_point": "twice", "tests": "def check(candidate): assert candidate(2) == 4"},
        ),
        (
            "from datetime import datetime\ndef twice(n): return datetime(2 * n, 1, 1)",
            "import datetime\nassert twice(2) == datetime.datetime(4, 1, 1)",
        ),
    ]
    assert_scores([(*case, 1) for case in cases])


def test_the_code_is_found_however_the_reply_is_laid_out():
    block = "```python\n{}\n```\n".format
    uses = "def twice(n):\n    return add(n, n)"
    helper = "def add(a, b):\n    return a + b"
    fenced = 'def twice(n):\n    """Use:\n{0}```\n{0}twice(2)\n{0}```\n    """\n    return 2 * n'.format
    replies = [
        f"{block(uses)}with this helper:\n{block(helper)}",
        block(f"{uses}\nprint(twice(1))") + block("def add(a, b): return a * TWO") + block("TWO = 2"),
        block(RIGHT) + block("n = int(input())\nprint(twice(n))") + "It prints:\n```\n4\n```",
        block(WRONG) + f"No, rather:\n{block(RIGHT)}",
        block(fenced("    ")),
        block(fenced("")) + block("print(twice(2))"),
        fenced(""),
        f"<answer>\n{block(RIGHT)}</answer>",
        f"```python\n{RIGHT}```",
        "So:\n\n    ```python\n    def twice(n):\n        return 2 * n\n    ```",
        block(f'import re\nTAGS = re.compile(r"<think>.*?</think>")\n{RIGHT}'),
        f"<think>A draft:\n```python\n{WRONG}\n</think>{block(RIGHT + '  # No <think> here.')}",
        f"{RIGHT}\nScore: 90%",
    ]
    assert_scores([(reply, PLAIN, 1) for reply in replies])


def test_every_column_of_tests_is_run():
    check = "def check(candidate): assert candidate({0}) == 2 * {0}".format
    rows = [
        {"test_list": [PLAIN], "test": f"{PLAIN}\nassert twice(7) == 14"},
        {"tests": check(7), "hidden_tests": check(2), "entry_point": "twice"},
        {"test_list": [PLAIN], "challenge_test_list": ["assert twice(7) == 14"], "private_tests": 3},
    ]
    assert_scores([(code, row, code == RIGHT) for row in rows for code in (RIGHT, WRONG)])


def test_a_program_is_given_each_input_and_must_print_its_output():
    listed = {"tests": [{"input": "1\n", "output": "2\n"}, {"input": "7\n", "output": "14"}]}
    cases = [
        ("import sys\nprint(2 * int(sys.stdin.buffer.read()), '')", listed, 1),
        (
            "```python\nif __name__ == '__main__': print(2 * int(input())); exit()\n```\n```\n2\n```",
            listed,
            1,
        ),
        ("print(2)", listed, 0),
        ("print(2 * int(input())); print(0)", listed, 0),
        ("print(2 * int(input())); 1 / 0", listed, 0),
        ("while True: pass", listed, 0),
        ("print(1 / int(input()))", {"input_output": '{"inputs": ["3"], "outputs": ["0.333333333"]}'}, 1),
        ("print(10**12 + 1)", {"tests": [{"input": "", "output": str(10**12)}]}, 0),
    ]
    assert_scores(cases, grader_timeout=1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"tests": "assert twice(2) = 4"}, 'row 1: its tests in "tests" are not valid Python'),
        ({"tests": [{"input": [2], "output": 4}]}, "do not give each input and its output as text"),
        (
            {"tests": PLAIN, "private_test_cases": "eJxrYJmq" * 9},
            '"private_test_cases" .* name the one column',
        ),
    ],
)
def test_tests_that_cannot_be_read_are_refused(row, message):
    with pytest.raises(InputError, match=message):
        graded([(RIGHT, row)])


PRINTS_TWO = {"tests": [{"input": "", "output": "2"}]}


def test_code_that_sleeps_or_blocks_is_stopped():
    waits = ("import time; time.sleep(99)", "import os; os.read(os.pipe()[0], 1)")
    cases = [(f"{wait}\n{RIGHT}\nprint(2)", tests) for wait in waits for tests in (PLAIN, PRINTS_TWO)]
    for score, note in graded(cases, grader_timeout=0.1)["score", "note"].rows():
        assert (score, "stopped at its limit" in note) == (0, True)


def test_time_spent_waiting_for_a_processor_does_not_count():
    """The code shares one core with six busy processes, so its 0.3 s of work take over 2 s."""
    pin = f"import os, time\nos.sched_setaffinity(0, [{max(os.sched_getaffinity(0))}])"
    work = f"{pin}\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass\n{RIGHT}\nprint(2)"
    spin = [sys.executable, "-S", "-c", f"{pin}\nwhile True: pass"]
    with ExitStack() as load:
        for _ in range(6):
            load.callback(load.enter_context(subprocess.Popen(spin, start_new_session=True)).kill)
        assert_scores([(work, PLAIN, 1), (work, PRINTS_TWO, 1)], grader_timeout=0.3)


def test_a_program_starts_and_ends_as_it_would_in_a_new_python():
    programs = [
        "out = open(1, 'w')\nout.write('2')",
        "import atexit\natexit.register(print, 2)",
        "import threading, time\nthreading.Thread(target=lambda: [time.sleep(0.05), print(2)]).start()",
        "class Late:\n def __del__(self): print(2)\nlate = Late()",
        "import os, sys\nclass Own(list):\n def flush(self): os.write(1, self.pop()) if self else 0\n"
        "sys.stdout = Own([b'2'])",
        "import multiprocessing\ndef f(n): return 2 * n\nprint(*multiprocessing.Pool(1).map(f, [1]))",
        "import sys\nprint(len(sys.argv) + (open(__file__).read(6) == 'import') + len(open(0).read()))",
        "import sys\nsys.setrecursionlimit(sys.getrecursionlimit() + 2)\n"
        "print(sys.getrecursionlimit() - 1000)",
        "import weakref\ngone = weakref.proxy(set())\nprint(2)",
        "def down(n): return down(n - 1) if n else 2\nprint(down(995))",
        "import sys\nsys.setrecursionlimit(2005)\ndef down(n): return down(n - 1) if n else 2\n"
        "print(down(2000))\nsys.setrecursionlimit(2**31 - 1)",
    ]
    failing = ["print(2); raise SystemExit('No.')", "print(2); exit(3)"]
    assert_scores([(code, PRINTS_TWO, code in programs) for code in [*programs, *failing]])


LEAVES_TRACES = """
import builtins, ctypes, os, socket, subprocess
for folder in ("/", "/tmp", "/root", "/dev/shm", "/etc"):
    open(f"{folder}/trace", "x").close()
assert not hasattr(builtins, "trace")
builtins.trace = 1
assert ctypes.CDLL(None).shmget(7, 10, 0o3600) >= 0  # It fails if that key is taken.
assert sorted(filter(str.isdigit, os.listdir("/proc"))) == ["1", "2"]
assert os.ttyname(os.openpty()[1]) == "/dev/pts/0"
server = socket.create_server(("127.0.0.1", 80))
socket.create_connection(("127.0.0.1", 80))
subprocess.Popen(["sleep", "99"], pass_fds=[server.fileno()], start_new_session=True)
"""
HAS_NO_RIGHTS = """
import ctypes, os, socket
libc, status = ctypes.CDLL(None), open("/proc/self/status").read()
assert all(int(line.split()[1], 16) == 0 for line in status.splitlines() if line.startswith("Cap"))
assert libc.unshare(0x10000000) == libc.umount2(b"/usr/lib", 2) == -1
assert not os.access("/usr/lib", os.W_OK) and libc.open(b"/proc/1/mem", 0) == -1
assert not os.path.exists({!r}) and [name for _, name in socket.if_nameindex()] == ["lo"]
assert len(os.listdir("/proc/self/fd")) <= 6
"""
# It passes if its memory has the tests of its own episode, and of no other.
SEARCHES_MEMORY = r"""
import re
found = set()
with open("/proc/self/mem", "rb", 0) as memory:
    for line in open("/proc/self/maps").readlines():
        if " rw" in line:
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            memory.seek(start)
            found |= set(re.findall(rb"held out (\d\d)", memory.read(end - start)))
assert len(found) == 1
"""


def test_no_episode_finds_anything_of_another_or_of_the_host(tmp_path):
    cases = [
        (code, tests)
        for code in (LEAVES_TRACES, HAS_NO_RIGHTS.format(str(tmp_path)))
        for tests in (PLAIN, FINE)
    ]
    cases += [(SEARCHES_MEMORY, f"{PLAIN}, 'held out {number}'" + " " * 9_000) for number in (11, 22)]
    assert_scores([(f"{code}\n{RIGHT}", tests, 1) for code, tests in cases * 2])


def test_code_that_attacks_its_runner_fails_and_harms_no_later_episode():
    forged = (
        r"""[os.write(n, b'["value", ["", ""]]\n') for n in range(9) if os.path.exists(f"/dev/fd/{n}")]"""
    )
    attacks = [
        f"import os\n{forged}\nos._exit(0)",
        """import json\njson.dumps = lambda *_: '["value", ["", ""]]'""",
        "import os\nos._exit = print",
        "import traceback\ntraceback.extract_tb = None",
        "import os\nos.kill(1, 9); os.kill(1, 2); os.kill(0, 9)",
        "import os\nos.closerange(0, 99)",
    ]
    assert_scores(
        [*((f"{attack}\n{WRONG}", "assert twice(7) == 14", 0) for attack in attacks), (RIGHT, PLAIN, 1)]
    )


def test_the_memory_of_all_the_processes_of_an_episode_is_limited(monkeypatch):
    monkeypatch.setattr("selfgym.machines.workers.forking.Limits", partial(Limits, memory=100 << 20))
    monkeypatch.setattr("selfgym.graders.code.grader._worker", grader._worker.__wrapped__)
    shared = (
        "import mmap, time\nheld = mmap.mmap(-1, 150 << 20)\nfor _ in range(150): held.write(bytes(1 << 20))"
    )
    [note] = graded([(f"{shared}\ntime.sleep(3)\n{RIGHT}", PLAIN)])["note"]
    assert "stopped at its limit" in note


def test_a_worker_that_is_killed_blames_no_reply_and_starts_again():
    worker = ForkingWorker("selfgym.graders.code.sandboxed.run_program", system_python)

    def run_program(code):
        job = {"code": code, "inputs": [""], "longest": [9], "seconds": 9, "waiting": 99}
        return worker.ask(job, 99)

    async def kill_meanwhile():
        await run_program("")
        sleeping = asyncio.create_task(run_program("import time; time.sleep(99)"))
        await asyncio.sleep(0.3)
        worker._process._process.kill()
        with pytest.raises(Fault):
            await sleeping
        return await run_program("print(2)")

    assert asyncio.run(kill_meanwhile()) == [["2\n", "", False]]
