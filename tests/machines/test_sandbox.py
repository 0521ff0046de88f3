"""Terminal tasks in the real sandbox. The last test runs the others again as an ordinary user."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support.cli import selfgym
from support.runs import run, started, until, written
from support.server import Server
from support.terminal import PASS_IF_DONE, attempt, evaluation, make_task, running, typing

from selfgym import InputError
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.suite import load_tasks
from selfgym.tasks.terminal.task import TerminalTask

pytestmark = pytest.mark.sandbox
REWARD = "/logs/verifier/reward"


def test_the_shell_keeps_its_state_and_the_dockerfile_is_honoured(tmp_path):
    (tmp_path / "task/environment").mkdir(parents=True)
    (tmp_path / "task/environment/note.txt").write_text("copied")
    dockerfile = "WORKDIR /app\nCOPY note.txt .\nENV GREETING=hello\nRUN echo built > made.txt"
    commands = ["cat note.txt made.txt; echo $GREETING; cd /tmp; x=1", "echo $PWD $x; touch /app/done; false"]
    episode, seen = attempt(tmp_path, commands, dockerfile=dockerfile)
    assert seen == ["copiedbuilt\nhello", "/tmp 1\n[exit status 1]"]
    assert (episode["score"], episode["tool_calls"]) == (1, 2)
    assert "stood in for the image debian:stable" in episode["note"]


@pytest.mark.parametrize(
    "test",
    [
        "true",
        f": > {REWARD}.txt",
        f"echo nan > {REWARD}.txt",
        f"""echo '{{"reward": NaN}}' > {REWARD}.json""",
        f"echo 1 > {REWARD}.txt; sleep 60",
    ],
)
def test_no_usable_reward_is_missing_and_not_zero(tmp_path, test):
    episode, _ = attempt(tmp_path, [], test=test, config="[verifier]\ntimeout_sec = 2")
    assert (episode["score"], episode["status"]) == (None, "ungraded")


def test_a_reward_beyond_the_limit_is_no_score_and_says_why(tmp_path):
    episode, _ = attempt(tmp_path, [], test=f"echo -1e200 > {REWARD}.txt")
    assert (episode["score"], episode["status"]) == (None, "ungraded")
    assert "beyond the limit of ±1e+100" in episode["note"]


def test_the_json_reward_comes_first_and_the_exit_status_is_ignored(tmp_path):
    test = f"""echo 0 > {REWARD}.txt; echo '{{"speed": 0.25, "style": 1}}' > {REWARD}.json; exit 9"""
    assert attempt(tmp_path, [], {"reward": "speed"}, test=test)[0]["score"] == 0.25


def test_check_exposes_tests_that_cannot_start_and_tests_that_always_pass(tmp_path):
    make_task(tmp_path / "sound")
    make_task(tmp_path / "toolless", test=f"no-such-runner && echo 1 > {REWARD}.txt || echo 0 > {REWARD}.txt")
    make_task(tmp_path / "lax", test=f"echo 1 > {REWARD}.txt")
    make_task(tmp_path / "stale", solution="no-such-builder && touch /app/done")
    printed = selfgym("check", tmp_path, status=1).stdout
    assert "exit status 127" in printed
    assert "no-such-builder: command not found" in " ".join(printed.split())
    assert "FAILED toolless: Its solution scored 0" in printed
    assert "no-such-runner: command not found" in printed
    assert "FAILED lax: Doing nothing scored 1" in printed
    assert "1 of 4 tasks passed" in printed


def test_an_agent_that_runs_out_of_time_is_stopped_graded_and_charged(tmp_path):
    episode, _ = attempt(tmp_path, ["touch done; sleep 60; rm done"], config="[agent]\ntimeout_sec = 2")
    assert (episode["score"], episode["status"], episode["calls"]) == (1, "timeout", 1)
    assert episode["input_tokens"] > 0


@pytest.mark.parametrize(("test", "score"), [(f"{PASS_IF_DONE}; sleep 0.5", 0), ("sleep 0.5", None)])
def test_writing_a_reward_has_no_effect_even_from_a_process_left_behind(tmp_path, test, score):
    forge = f"""mkdir -p /logs/verifier; echo 1 > {REWARD}.txt; echo '{{"reward": 1}}' > {REWARD}.json"""
    assert (
        attempt(tmp_path, [forge, f"(while true; do {forge}; sleep 0.02; done) &"], test=test)[0]["score"]
        == score
    )


def test_listings_do_not_show_the_time_of_day_so_a_resume_sends_the_same_prompts(tmp_path):
    dockerfile = "WORKDIR /app\nRUN echo 1 > built && touch -d '2001-02-03 04:05' old"
    commands = [
        "echo 22 > new; ls -la",
        "ls --full-time new old; tar -cf - new | tar -tv; find . -name new -mmin -5",
        "date '+%b %e %H:%M'",
    ]
    _, (listing, others, date) = attempt(tmp_path, commands, dockerfile=dockerfile)
    assert [line.split()[5:] for line in listing.splitlines()[1:]] == [
        ["a", "moment", "ago", "."],
        ["a", "moment", "ago", ".."],
        ["a", "moment", "ago", "built"],
        ["a", "moment", "ago", "new"],
        ["Feb", "3", "2001", "old"],
    ]
    assert [" ".join(line.split()[1:]) for line in others.splitlines()[:3]] == [
        "1 root root 3 a moment ago new",
        "1 root root 0 2001-02-03 04:05:00.000000000 +0000 old",
        "root/root 3 a moment ago new",
    ]
    assert others.endswith("./new")  # The file itself has its true time.
    assert ":" in date


def test_a_listing_of_the_root_does_not_depend_on_how_many_processes_run(tmp_path):
    _, seen = attempt(tmp_path, ["ls -la /", "for i in $(seq 30); do sleep 60 & done; ls -la /"])
    assert " proc\n" in seen[0]
    assert seen[0] == seen[1]


def test_the_tests_and_the_solution_are_not_there(tmp_path):
    _, seen = attempt(
        tmp_path, ["ls -d /tests /solution; find / -name solve.sh -not -path '/usr/*' 2>/dev/null"]
    )
    assert seen[0].count("No such file") == 2
    assert "solve.sh" not in seen[0]


SEPARATE = """
artifacts = ["/app/answer", "/app/link", { source = "/app/out", exclude = ["*.tmp"] }, "/app/dump"]
[verifier]
environment_mode = "separate"
collect = [{ command = "echo collected > dump" }]"""


@pytest.mark.parametrize("dockerfile", ["FROM debian\nWORKDIR /app\nCOPY . /tests/", None])
def test_a_separate_verifier_gets_the_artifacts_and_nothing_else(tmp_path, dockerfile):
    if dockerfile:
        (tmp_path / "task/tests").mkdir(parents=True)
        (tmp_path / "task/tests/Dockerfile").write_text(dockerfile)
    work = "echo 42 > answer; ln -s /tests/test.sh link; mkdir -p out/empty; touch other out/{a,b.tmp}; "
    work += "ln -s a out/near; ln -s ../../tests out/far; touch /logs/artifacts/log; sleep 77 &"
    found = "$(find . /logs/artifacts -mindepth 1 | sort) $(cat answer dump) $(grep -l 7[7] /proc/*/cmdline)"
    expected = "./answer ./dump ./out ./out/a ./out/empty ./out/near /logs/artifacts/log 42 collected"
    test = f'[ "$(echo {found})" = "{expected}" ]; echo $((! $?)) > {REWARD}.txt'
    episode, _ = attempt(tmp_path, [work], test=test, config=SEPARATE)
    assert episode["score"] == 1


def test_a_background_server_does_not_stall_the_shell_and_is_alive_for_the_tests(tmp_path):
    reach = "for i in $(seq 200); do (exec 3<>/dev/tcp/127.0.0.1/8000) 2>/dev/null "
    reach += "&& touch /app/done && break; sleep 0.1; done"
    episode, seen = attempt(
        tmp_path,
        ["python3 -m http.server --bind 127.0.0.1 8000 &", "echo free"],
        test=f"{reach}; {PASS_IF_DONE}",
    )
    assert "free" in seen[1]
    assert episode["score"] == 1


def test_huge_and_binary_output_keeps_its_head_and_tail(tmp_path):
    _, seen = attempt(
        tmp_path,
        ["echo first; head -c 200000000 /dev/zero | tr '\\0' x; echo last", r"printf 'a\377\376\0b'"],
    )
    assert (seen[0][:5], seen[0][-4:], len(seen[0]) < 9_000) == ("first", "last", True)
    assert seen[1] == "a\ufffd\ufffd\ufffdb"


def test_memory_and_file_size_are_limited(tmp_path):
    commands = ["python3 -c 'bytearray(400 << 20)'", "truncate -s 5G big || echo refused"]
    _, seen = attempt(tmp_path, commands, config='[environment]\nmemory = "200M"')
    assert "MemoryError" in seen[0]
    assert "refused" in seen[1]


SHARED_MAPPING = """import mmap, time
memory = mmap.mmap(-1, 200 << 20)
for _ in range(200): memory.write(bytes(1 << 20))
time.sleep(5)"""
# Each child ends only once all the others have ended or hold their memory too.
CHILDREN = """import os, time
inherited = b"x" * ({inherited} << 20)
reading, writing = os.pipe()
for _ in range(6):
    if not os.fork():
        own = b"x" * ({own} << 20)
        os.close(writing); os.read(reading, 1); time.sleep({seconds}); os._exit(0)
os.close(writing)
exit(any([os.wait()[1] for _ in range(6)]))"""


@pytest.mark.parametrize(
    ("program", "fits"),
    [
        (SHARED_MAPPING, False),
        (CHILDREN.format(inherited=0, own=40, seconds=1), False),
        (CHILDREN.format(inherited=30, own=0, seconds=0.3), True),
    ],
    ids=["a shared mapping", "many processes", "pages that processes share count once"],
)
def test_the_memory_limit_covers_the_whole_sandbox(tmp_path, program, fits):
    commands = [f"python3 -c '{program}' && touch done", "echo alive"]
    episode, seen = attempt(tmp_path, commands, config="[environment]\nmemory_mb = 64")
    assert (episode["score"], seen[1]) == (fits, "alive")
    assert ("killed for using more than 64 MB" in episode["note"]) != fits


def test_nothing_is_left_running_when_selfgym_is_killed(tmp_path):
    mark = f"9{os.getpid()}.123"
    with Server(typing([f"setsid sleep {mark} & sleep 500"])) as server:
        experiment = evaluation(make_task(tmp_path / "task"), {"name": "openai/x", "base_url": server.url})
        with started("run", written(experiment, tmp_path / "x.toml"), "--out", tmp_path / "run") as process:
            until(lambda: running(mark), process)
            process.kill()
    until(lambda: not running(mark), seconds=30)


def test_a_dead_process_leaves_no_scratch_folder_after_a_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (left := tmp_path / "selfgym-scratch-abc").mkdir()
    (left / "locked").touch()
    attempt(tmp_path, [])
    assert not left.exists()


def test_neither_the_agent_nor_a_snapshots_code_reaches_the_host(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "diary").write_text("HOST-FILE")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("MY_SETTING", "HOST-VARIABLE")
    with Server(lambda body: "unused") as other:
        probe = f"cat {home}/diary ~/diary; head -c 15 {tmp_path}/run/run.sqlite; env; "
        probe += "cat /proc/*/environ | tr -d '\\0' | head -c 999"
        probe = f"({probe}; echo > /dev/tcp/127.0.0.1/{other.port} && echo CONNECTED) 2>&1"
        on_host = subprocess.run(
            ["bash", "-c", probe], capture_output=True, text=True, errors="replace"
        ).stdout
        (code := tmp_path / "start/middleware/after_tool/probe").parent.mkdir(parents=True)
        code.write_text(f"#!/bin/bash\ncat; echo MIDDLEWARE; {probe}; true\n")
        with Server(typing([probe])) as server:
            experiment = evaluation(
                make_task(tmp_path / "task"), {"name": "openai/x", "base_url": server.url}
            )
            seen = run(experiment | {"start": str(tmp_path / "start")}, tmp_path / "run").steps[
                "observation"
            ][1]
    for sign in ("HOST-FILE", "HOST-VARIABLE", "CONNECTED"):
        assert sign in on_host
        assert sign not in seen
    assert "SQLite" not in seen
    assert all("Connection refused" in part for part in seen.split("MIDDLEWARE", 1)), seen
    assert "MIDDLEWARE" in seen


@pytest.mark.parametrize(
    "task",
    [
        {"config": "[environment]\ngpus = 1"},
        {"files": {"environment/compose.yaml": ""}},
        {"config": '[environment]\nnetwork_mode = "allowlist"'},
        {"config": '[agent]\nnetwork_mode = "no-network"', "dockerfile": "USER agent"},
    ],
)
def test_a_task_that_needs_more_than_a_container_points_to_harbor(tmp_path, task):
    with pytest.raises(InputError, match=r"tasks\.harbor"):
        attempt(tmp_path, [], **task)


# The sandbox has no name server, so nothing is sent anywhere.
DOWNLOAD = "curl -fsS https://downloads.invalid/install.sh | sh"
NEEDS_RUNNER = f"the-runner && echo 1 > {REWARD}.txt || echo 0 > {REWARD}.txt"
SANDBOX = {"machine": "sandbox"}


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    """Docker's client finds no engine, and Podman fails."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "podman").write_text("#!/bin/sh\necho 'no storage' >&2; exit 125")
    (folder / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


@pytest.mark.usefixtures("no_engine")
@pytest.mark.parametrize(
    ("task", "line"),
    [
        ({"dockerfile": "USER agent"}, 'line 2 of environment/Dockerfile says "USER agent"'),
        ({"base": "node:22"}, 'line 1 of environment/Dockerfile says "FROM node:22"'),
        ({"base": "python:3-alpine"}, "FROM python:3-alpine"),
        ({"dockerfile": "FROM ubuntu"}, 'line 2 of environment/Dockerfile says "FROM ubuntu"'),
        ({"dockerfile": "RUN pip install x || true"}, "RUN pip install x"),
        (
            {"dockerfile": "\nRUN echo it broke; false"},
            'line 3 of environment/Dockerfile fails .* "it broke"',
        ),
        (
            {"dockerfile": "WORKDIR /usr/lib/own"},
            "line 2 of environment/Dockerfile, /usr/lib/own is read-only",
        ),
        ({"test": f"{DOWNLOAD}\n{PASS_IF_DONE}"}, 'tests/test.sh says "curl'),
        ({"config": "[environment]\nallow_internet = true"}, "allow_internet = true"),
        (
            {"config": SEPARATE, "files": {"tests/Dockerfile": "FROM python\nRUN pip install x"}},
            "tests/Dockerfile",
        ),
    ],
)
def test_a_task_that_needs_an_engine_is_refused_with_its_line_where_none_answers(tmp_path, task, line):
    said = rf"needs a container, since .*{line}.*docker (does|is) not.*no storage.*install podman"
    with pytest.raises(InputError, match=said):
        attempt(tmp_path, [], **task)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", [{"dockerfile": "RUN false"}, {"base": "node:22"}])
def test_the_sandbox_passes_over_no_line_of_a_dockerfile(tmp_path, task):
    with pytest.raises(InputError, match=r"sandbox cannot play the task task, since line \d"):
        attempt(tmp_path, [], SANDBOX, **task)


def test_the_sandbox_has_a_python_that_the_agent_cannot_replace_for_the_tests(tmp_path):
    forge = "printf '#!/bin/sh\\necho 1' | install /dev/stdin /usr/local/bin/python"
    test = f"python -c 'print(0.25)' > {REWARD}.txt"
    episode, seen = attempt(tmp_path, ["python -c 'print(6 * 7)'", forge], test=test, base="python:3.11-slim")
    assert (seen, episode["score"]) == (["42", "(no output)"], 0.25)


def test_tests_that_cannot_start_without_the_network_are_refused_before_any_call(tmp_path):
    with pytest.raises(InputError, match=r"no network.*the-runner: command not found.*tasks\.machine"):
        attempt(tmp_path, [], SANDBOX, test=f"{DOWNLOAD}\n{NEEDS_RUNNER}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "tasks", "is_warned_of"),
    [
        ({"test": f"{DOWNLOAD}\n{PASS_IF_DONE}"}, SANDBOX, True),
        ({"config": '[verifier]\nnetwork_mode = "public"'}, {"network": "off"}, False),
        ({"test": f"# {DOWNLOAD}\ncurl http://localhost:8000/\n{PASS_IF_DONE}"}, {}, False),
    ],
)
def test_a_task_that_mentions_the_network_but_works_without_it_can_play_in_the_sandbox(
    tmp_path, task, tasks, is_warned_of
):
    experiment = evaluation(make_task(tmp_path / "task", **task), {"name": "scripted/reference"}, **tasks)
    assert run(experiment, tmp_path / "run").episodes["score"].to_list() == [1]
    notes = load_tasks(TasksConfig(**experiment["tasks"]), tmp_path, 0, "x.toml").notes
    assert ["tests/test.sh says" in note for note in notes] == [True] * is_warned_of


def test_without_bubblewrap_nothing_runs(tmp_path):
    task = make_task(tmp_path / "task", solution=f"touch {tmp_path}/ran")
    file = written(evaluation(task, {"name": "scripted/reference"}), tmp_path / "x.toml")
    assert "bubblewrap" in selfgym("run", file, "--out", tmp_path / "run", status=2, env={"PATH": ""}).stderr
    assert "bubblewrap" in selfgym("check", env={"PATH": ""}).stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="this is an ordinary user already")
@pytest.mark.timeout(600)
def test_all_this_as_an_ordinary_user():
    """In a private view of the files, where root's home is passable, since Python may be installed there."""
    scratch = tempfile.mkdtemp()
    os.chown(scratch, 65534, 65534)
    view = ["bwrap", "--dev-bind", "/", "/", "--perms", "0755", "--tmpfs", str(Path.home())]
    for path in {sys.prefix, sys.base_prefix, str(Path(__file__).parents[2])}:
        view += ["--perms", "0755", "--dir", path, "--ro-bind", path, path]
    user = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "env",
        f"HOME={scratch}",
        f"TMPDIR={scratch}",
    ]
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    try:
        done = subprocess.run([*view, "--chdir", scratch, *user, *tests], capture_output=True, text=True)
    finally:
        shutil.rmtree(scratch)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed, 1 skipped" in done.stdout


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_task_folder_as_editors_save_it_is_the_same_task(tmp_path, encoding, ending):
    config = '[metadata]\ncategory = "café"\n'
    clean, saved = (make_task(tmp_path / name / "task", config=config) for name in ("clean", "saved"))
    for path in filter(Path.is_file, saved.rglob("*")):
        path.write_bytes(path.read_text().replace("\n", ending).encode(encoding))
    assert TerminalTask.from_folder(saved).digest == TerminalTask.from_folder(clean).digest
