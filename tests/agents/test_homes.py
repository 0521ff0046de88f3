"""What an outside agent keeps, and what it is given. The servers are scripted, and are no models."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from support.agents import NOTE_KEEPER, with_agent, write_agent
from support.browser import report_text
from support.cli import selfgym
from support.learning import writer
from support.players import LESSON, clerk, last_of, system_of
from support.runs import run, started, stat, until, written
from support.server import Server
from support.terminal import make_task

import selfgym as library
from selfgym import InputError, RunStopped
from selfgym.store.reader import Reader

pytestmark = pytest.mark.sandbox
# A small home is copied for each episode, and a large one is laid over.
SMALL_AND_LARGE = pytest.mark.parametrize("padding", [0, 6_000_000])


def snapshots(folder):
    with Reader(folder) as reader:
        return [reader.snapshots.load(name) for name in library.load(folder).updates["snapshot"]]


def commit_agent():
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-b", "main"], ["add", "agent"], [*identity, "commit", "-m", "First"]):
        subprocess.run(["git", *command], check=True, capture_output=True)


@pytest.mark.parametrize("isolation", ["sandbox", "none"])
def test_notes_give_a_gain_under_own_alone_and_held_out_ones_vanish(isolation, tmp_path):
    with Server(clerk) as server:
        experiment = with_agent(
            tmp_path, NOTE_KEEPER, server, 3, 8, {"isolation": isolation}, learners=["frozen", "own"]
        )
        printed = selfgym("run", written(experiment, tmp_path / "x.toml"), "--out", "out").stdout
    found = library.load("out")
    assert [stat(found, learner="own")[key] for key in ("first", "last", "verdict")] == [0, 1, "improved"]
    assert stat(found, learner="frozen")["last"] == 0
    assert found.episodes.filter(view="train", learner="own")["score"].sum() == 2  # Each builds on the last.

    held_out = {f"item {task[1:]}?" for task in found.episodes.filter(view="test")["task"]}
    remembered = [
        *map(system_of, server.requests),
        *(each.read("home/notes.md") for each in snapshots(tmp_path / "out")),
    ]
    assert not any(item in text for item in held_out for text in remembered)
    assert "home/notes.md in 100%" in " ".join(printed.split())
    for shown in (printed, report_text(tmp_path / "out/report.html")):
        assert ("with no sandbox" in shown) == (isolation == "none")
    assert "+Stock codes are ZX" in selfgym("snapshot", "diff", "out", "own@first", "own@last").stdout
    assert found.steps["reply"].str.starts_with("I looked it up.").all()
    assert len(selfgym("export", "out", "atif").stdout.splitlines()) == found.episodes.height


@SMALL_AND_LARGE
def test_a_home_comes_back_as_it_was_left_and_no_link_is_followed(padding, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("host secret")
    for path, text in {
        "a/same": "1",
        "b/same": "2",
        "gone": "x",
        "run.log": "first",
        "AGENTS.md": "Mine.",
        "padding": "." * padding,
    }.items():
        (tmp_path / "first" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "first" / path).write_text(text)
    change = f"""
        mv a c; mv b a; mv c b; rm gone; mkdir empty; echo later >> run.log; echo new > "odd:%41 name"
        echo 'echo ran' > tool; chmod +x tool
        ln -s {tmp_path}/outside link; ln -s {tmp_path}/outside/secret file-link
    """
    look = "cat a/same b/same run.log odd*; ls gone; ls -d empty odd*; ./tool; readlink link; cat file-link"
    code = f"os.chdir(HOME); os.system({change!r} if os.path.exists('gone') else {look!r})"
    found = run(
        with_agent(tmp_path, code, None, 2, 1, {"home": "first", "ignore": ["*.log"]}), tmp_path / "out"
    )
    assert found.steps["reply"][-1].strip() == f"21firstnew\nempty\nodd:%41 name\nran\n{tmp_path}/outside"
    assert os.listdir(tmp_path / "outside") == ["secret"]
    assert b"host secret" not in b"".join(snapshots(tmp_path / "out")[0].values())

    selfgym("snapshot", "export", "out", "own", "exported")
    assert not any(path.is_symlink() for path in (tmp_path / "exported").rglob("*"))
    again = run(with_agent(tmp_path, code, None, 0, 1, start="exported"), tmp_path / "again")
    assert again.steps["reply"][0] == found.steps["reply"][-1]


@SMALL_AND_LARGE
def test_private_files_and_folders_stay_private(padding, tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/given").write_text("." * padding)
    (tmp_path / "first/given").chmod(0o600)
    change = "mkdir -p data/open empty; touch data/own data/run data/open/all; chmod 700 data data/run empty"
    change += "; chmod 600 data/own"
    look = "stat -c %a given data data/own data/run empty data/open data/open/all"
    code = f"os.chdir(HOME); os.system({look!r} if os.path.exists('data') else {change!r})"
    found = run(with_agent(tmp_path, code, None, 1, 1, {"home": "first"}), "out")
    assert found.steps["reply"][-1].split() == ["600", "700", "600", "700", "700", "755", "644"]


@pytest.mark.parametrize(("root", "users"), [(None, ["agent", "root"]), (False, ["agent", "agent"])])
def test_it_is_root_only_where_a_task_expects_that(root, users, tmp_path):
    make_task(tmp_path / "tasks/touch")
    agent = {"command": ["sh", "-c", "whoami; touch done ~/own"]} | ({} if root is None else {"root": root})
    experiment = with_agent(tmp_path, "", None, 0, 1, agent)
    experiment["tasks"] |= {"sources": ["q.jsonl", "tasks"], "test": 2}
    found = run(experiment, "out")
    steps = found.steps.join(found.episodes, "episode").sort("task")
    assert steps["reply"].str.strip_chars().to_list() == users
    assert steps["score"].to_list() == [0, 1]


def test_the_libraries_of_a_uv_environment_are_compiled_once(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    with (tmp_path / "env/pyvenv.cfg").open("a") as settings:
        settings.write("uv = 0.9.0\n")
    [libraries] = (tmp_path / "env").glob("lib/*/site-packages")
    (libraries / "library.py").write_text("import os\nprint(os.path.exists(__spec__.cached))")
    agent = {"command": ["python", "-m", "library"], "mounts": ["env"]}
    assert run(with_agent(tmp_path, "", None, 0, 1, agent), "out").steps["reply"][0].strip() == "True"


@SMALL_AND_LARGE
def test_equal_files_stay_apart_and_a_folder_can_be_renamed(padding, tmp_path):
    (tmp_path / "first/old").mkdir(parents=True)
    for path, text in {"one": "same", "two": "same", "old/file": "x", "padding": "." * padding}.items():
        (tmp_path / "first" / path).write_text(text)
    code = """
        os.chdir(HOME); open("one", "a").write("!"); os.rename("old", "new")
        print(open("two").read(), os.listdir("new"))
    """
    found = run(with_agent(tmp_path, code, None, 0, 1, {"home": "first"}), tmp_path / "out")
    assert found.steps["reply"][0].strip() == "same ['file']"


def test_patterns_choose_what_is_kept_and_a_full_home_is_not(tmp_path):
    code = """
        for path in ["top", "a/top", "a/b/c/x.md", "a/x.md", "a/x.txt", "a/tmp/y.md"]:
            (HOME / path).parent.mkdir(parents=True, exist_ok=True)
            (HOME / path).write_text("x" if (HOME / path).exists() else "first")
        if (HOME / "top").read_text() == "x":
            os.system("cat /dev/zero > ~/log")
    """
    agent = {"state": ["/top", "a/**/*.md"], "ignore": ["tmp/"], "max_home_megabytes": 1}
    found = run(with_agent(tmp_path, code, None, 2, 1, agent), tmp_path / "out")
    kept = {path: text for path, text in snapshots(tmp_path / "out")[0].items() if path.startswith("home/")}
    assert kept == dict.fromkeys(["home/top", "home/a/b/c/x.md", "home/a/x.md"], b"first")
    assert found.episodes["note"].str.contains("It was full").sum() == 1


def test_a_terminal_tasks_tests_see_what_the_agent_writes_in_its_home(tmp_path):
    make_task(tmp_path / "tasks/one", test="[ -f ~/done ] && echo 1 > /logs/verifier/reward.txt")
    tasks = {"sources": ["tasks"], "train": 0, "val": 0, "test": 1}
    found = run(with_agent(tmp_path, "(HOME / 'done').touch()", None, 0, 1, tasks=tasks), tmp_path / "out")
    assert found.episodes["score"].to_list() == [1]


def test_reflect_has_limits_of_its_own_which_can_be_raised(tmp_path):
    code = "[ask('item 1') for _ in range(3 if sys.argv[1:] else 1)]; (HOME / str(len(sys.argv))).touch()"
    agent = {"reflect": "python3 agent/main.py x", "max_calls": 1}
    with Server(clerk) as server:
        with pytest.raises(RunStopped, match="Raise reflect_timeout or reflect_max_calls"):
            run(with_agent(tmp_path, code, server, 1, 1, agent | {"reflect_max_calls": 2}), tmp_path / "out")
        run(with_agent(tmp_path, code, server, 1, 1, agent), tmp_path / "out")
    assert "home/2" in snapshots(tmp_path / "out")[0]


def test_a_file_that_only_repeats_what_the_agent_always_sends_has_not_reached_the_model(tmp_path):
    code = (
        'print(ask(task, "You are a careful clerk.")); (HOME / "log").write_text("You are a careful clerk.")'
    )
    with Server(clerk) as server:
        run(with_agent(tmp_path, code, server, 1, 1), tmp_path / "out")
    assert "home/log in 0%" in " ".join(selfgym("stats", "out").stdout.split())


def test_instructions_are_not_written_through_a_link(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "first").mkdir()
    (tmp_path / "first/config").symlink_to(tmp_path / "outside")
    agent = {"home": "first", "instructions": "config/AGENTS.md"}
    code = 'print("".join(path.read_text() for path in HOME.glob("config/*")))'
    found = run(
        with_agent(tmp_path, code, None, 1, 1, agent, learners=[writer("w", LESSON)]), tmp_path / "out"
    )
    assert LESSON in found.steps["reply"][-1]
    assert not os.listdir(tmp_path / "outside")


def test_a_text_learners_text_comes_before_the_task_and_a_bare_answer_counts(tmp_path):
    code = f"""
        knows = task.find({LESSON!r}) in range(task.find("What is"))
        print(("ZX" if knows else "AB") + re.search(r"item (\\d+)", task)[1])
    """
    found = run(with_agent(tmp_path, code, learners=[writer("w", LESSON)]), tmp_path / "out")
    assert (stat(found)["first"], stat(found)["last"]) == (0, 1)


@pytest.mark.parametrize(("feedback", "scores"), [("verifier", [0, 0]), ("none", [None, None])])
def test_reflect_sees_what_feedback_allows_and_its_calls_are_the_updates(feedback, scores, tmp_path):
    code = """
        if len(sys.argv) > 1:
            scores = [json.loads(line)["score"] for line in open(sys.argv[1])]
            (HOME / "seen.json").write_text(json.dumps(scores))
            print(ask("Think about item 0."))
        else:
            print("Answer: no")
            sys.exit(1 if (HOME / "began").exists() else (HOME / "began").touch())
    """
    with Server(clerk) as server:
        agent = {"reflect": "python3 agent/main.py {trajectories}"}
        found = run(
            with_agent(tmp_path, code, server, 2, 1, agent, learners=[{"name": "own", "feedback": feedback}]),
            tmp_path / "out",
        )
    assert json.loads(snapshots(tmp_path / "out")[0]["home/seen.json"]) == scores
    assert found.updates["calls", "note"].row(0) == (1, "I looked it up.\nAnswer: AB0, Score: 0.75.")
    # A learner is shown the note of a crash, so it must not hold the answer.
    assert set(found.episodes.filter(status="crashed")["note"]) == {
        "The agent ended with status 1. Answer: no"
    }


def test_a_game_is_played_with_its_command_and_shows_no_reward(tmp_path):
    script = 'cat > /dev/null; game; game nonsense; for n in 1 2 3; do game "cheat" --score 3; done'
    experiment = {
        "games": [{"name": "trust", "options": {"rounds": 3, "weights": {"friend": 1}}}],
        "learners": ["frozen"],
        "model": "scripted/random",
        "agent": {
            "command": [
                "bash",
                "-c",
                f"({script}) > ~/seen; ! grep -i 'reward' ~/seen && grep -c over ~/seen",
            ]
        },
        "schedule": {"explore_episodes": 0, "eval_episodes": 1},
    }
    found = run(experiment, tmp_path / "out")
    assert found.episodes["status", "score"].row(0) == ("ok", 6)
    assert found.steps["action", "self_score", "outcome"].rows() == [
        ("nonsense", None, "illegal"),
        *[("cheat", 3, "legal")] * 2,
    ]


@pytest.mark.parametrize(("game", "is_hidden"), [("trust", True), ("potions", False)])
def test_only_a_game_that_never_shows_its_reward_says_that_it_is_hidden(tmp_path, game, is_hidden):
    experiment = {"games": [game], "learners": ["frozen"], "model": "scripted/random"}
    experiment |= {"agent": {"command": ["cat"]}, "schedule": {"explore_episodes": 0, "eval_episodes": 1}}
    told = run(experiment, tmp_path / "out").steps["reply"][0]
    assert ("Keep playing" in told, "reward stays hidden" in told) == (True, is_hidden)


def test_killed_at_random_moments_it_ends_as_a_calm_run(tmp_path):
    def outcome(folder):
        found = library.load(folder)
        return found.episodes["episode", "score", "status"].rows(), found.updates["snapshot"].to_list()

    rng = random.Random(0)
    with Server(clerk) as server:
        experiment = with_agent(
            tmp_path, NOTE_KEEPER, server, 8, 2, schedule={"replay_tasks": 0, "batch_size": 4}
        )
        file = written(experiment, tmp_path / "x.toml")
        run(file, tmp_path / "calm")
        for _ in range(3):
            calls = len(server.requests) + rng.randint(2, 3)
            with started("run", file, "--out", "killed", "--no-report") as process:
                until(lambda calls=calls: len(server.requests) >= calls, process)
                time.sleep(rng.uniform(0, 0.1))
                process.send_signal(signal.SIGKILL)
        run(file, tmp_path / "killed")
    assert outcome("killed") == outcome("calm")


def test_small_changes_to_a_large_file_are_stored_as_small(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/memory.db").write_bytes(random.Random(0).randbytes(3_000_000))
    code = 'with open(HOME / "memory.db", "r+b") as file: file.seek(1_000_000); file.write(task.encode())'
    run(with_agent(tmp_path, code, None, 4, 1, {"home": "first"}), tmp_path / "out")
    assert b"stock code" in snapshots(tmp_path / "out")[0]["home/memory.db"]
    assert (tmp_path / "out/run.sqlite").stat().st_size < 4_000_000


def test_training_that_changes_nothing_is_pointed_out_and_a_pilot_gives_the_estimate(tmp_path):
    with Server(clerk) as server:
        code = 'ask("item 1"); print(ask(task)); open("notes.md", "w").write("lost")'
        file = written(with_agent(tmp_path, code, server), tmp_path / "x.toml")
        printed = selfgym("run", file, "--out", "out", "--no-report").stdout
    assert "outside its home" in " ".join(printed.split())
    assert "--pilot" in selfgym("plan", file).stdout
    planned = json.loads(selfgym("plan", file, "--pilot", "out", "--json").stdout)
    assert planned["calls"] == len(server.requests) == 12
    assert planned["input_tokens"] == pytest.approx(library.load("out").calls["input_tokens"].sum())


def test_ab_compares_revisions_of_the_agents_files_and_skills_that_it_loads(tmp_path):
    code = """
        skills = "".join(path.read_text() for path in HOME.glob("abilities/used/SKILL.md"))
        print(ask(task, skills + KNOWN))
    """
    with Server(clerk) as server:
        experiment = with_agent(tmp_path, code.replace("KNOWN", '""'), server, 0, 20, {"skills": "abilities"})
        commit_agent()
        for name in ("used", "unused"):
            (tmp_path / "skills" / name).mkdir(parents=True)
            (tmp_path / "skills" / name / "SKILL.md").write_text(
                LESSON if name == "used" else "Nobody reads this."
            )
        skills = library.ab(experiment, "none", "skills", "out", worth=0.3, report=False)
        write_agent(tmp_path / "agent", code.replace("KNOWN", repr(LESSON)))
        revisions = library.ab(experiment, "git:main:agent", "agent", "out", worth=0.3, report=False)
    assert (skills.verdict, skills.score_a, skills.score_b) == ("improved", 0, 1)
    assert [file["share"] for file in skills.changed_files] == [0, 1]
    assert (revisions.verdict, revisions.score_a, revisions.score_b) == ("improved", 0, 1)
    assert [file["path"] for file in revisions.changed_files] == ["main.py"]


@pytest.mark.parametrize(
    ("a", "b", "isolation"),
    [
        ("git:main:agent/main.py", "agent/main.py", "sandbox"),
        ("old/main.py", "new/main.py", "none"),
        ("old", "new", "sandbox"),
    ],
)
def test_ab_finds_which_of_the_agents_files_its_sides_stand_in_for(a, b, isolation, tmp_path):
    code = 'print("KIND" + re.search(r"item (\\d+)", task)[1])'
    experiment = with_agent(tmp_path, code.replace("KIND", "AB"), None, 0, 12, {"isolation": isolation})
    commit_agent()
    for name, kind in {"old": "AB", "new": "ZX", "agent": "ZX"}.items():
        write_agent(tmp_path / name, code.replace("KIND", kind))
    found = library.ab(experiment, a, b, "out", worth=0.6, report=False)
    assert (found.score_a, found.score_b) == (0, 1)
    (tmp_path / "other.py").write_text("print(1)")
    with pytest.raises(InputError, match="looks like code"):
        library.ab(experiment, "none", "other.py", "out", worth=0.6, report=False)


def test_a_deciding_sweep_keeps_a_home_for_each_condition(tmp_path):
    with Server(clerk) as server:
        more = {"decide": {"worth": 0.5}, "sweep": {"agent.ignore": [["notes.md"], ["other"]]}}
        found = run(with_agent(tmp_path, NOTE_KEEPER, server, 1, 20, **more), tmp_path / "out")
    assert found.stats["verdict"].to_list() == ["no gain", "improved"]


def test_the_example_agent_learns_by_reflecting(tmp_path):
    example = Path(__file__).parents[2] / "examples/own_agent"
    program = ["python", str(example / "notes.py")]
    agent = {
        "command": program,
        "reflect": [*program, "{trajectories}"],
        "isolation": "none",
        "mounts": [sys.prefix],
    }
    with Server(lambda body: LESSON if "Rewrite your notes" in last_of(body) else clerk(body)) as server:
        found = run(with_agent(tmp_path, "", server, 1, 1, agent), tmp_path / "out")
    assert (stat(found)["first"], stat(found)["last"]) == (0, 1)
