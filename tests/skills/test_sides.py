"""What `ab` takes from a side, and what it must leave."""

import json
import os
import random
import resource
import shutil
import subprocess

import pytest
from support.cli import selfgym
from support.learning import questions
from support.runs import written
from support.server import Server
from support.terminal import make_task

import selfgym as library
from selfgym import InputError

PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nHIDDEN\n"
# It sends its task, and every file of its home and of its own folder, to the model.
AGENT = """import json, os, sys
from pathlib import Path
from urllib.request import Request, urlopen
found = [p for top in (Path.home(), Path(__file__).parent) for p in sorted(top.rglob("*")) if p.is_file()]
text = sys.stdin.read() + "".join(f"\\n{p}: {p.read_text('latin-1')}" for p in found)
body = json.dumps({"model": "x", "messages": [{"role": "user", "content": text}]}).encode()
urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
print("Answer: no")
"""


def write(folder, files):
    """A text that starts with "-> " makes a link."""
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            (folder / path).symlink_to(text[3:])
        else:
            (folder / path).write_text(text)
    return folder


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(["git", *options, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def commit(folder):
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "A change"]):
        git(folder, *command)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def compare(tmp_path):
    """Returns the result, and all that was sent to the model."""

    def play(a, b, source=None, **settings):
        with Server(lambda _: "Answer: END, Score: 1.") as server:
            experiment = {
                "model": {"name": "openai/mock", "base_url": server.url},
                "tasks": {"sources": [str(source or questions(tmp_path / "q.jsonl", 2))]},
            }
            shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
            result = library.ab(experiment | settings, a, b, out, worth=0.3, max_episodes=2, report=False)
        assert b"HIDDEN" not in b"".join(file.read_bytes() for file in out.glob("run.sqlite*"))
        return result, json.dumps(server.requests)

    return play


def paths(result):
    return sorted(file["path"] for file in result.changed_files)


@pytest.mark.sandbox
def test_a_folder_reads_like_its_revision(project, compare):
    files = {"agent/run.py": AGENT, "agent/kept.log": "Tracked.", "agent/.gitignore": "cache/\n"}
    commit(write(project, files))
    ignored = {"agent/.env": "KEY=HIDDEN", "agent/local.toml": "HIDDEN", "agent/cache/a/b.txt": "HIDDEN"}
    write(project, {".gitignore": ".env\n*.log\n", ".git/info/exclude": "local.toml\n", **ignored})
    agent = {"command": ["python3", "agent/run.py"], "mounts": ["agent"]}
    result, sent = compare("git:main:agent", "agent", agent=agent)
    assert "Tracked." in sent
    assert "HIDDEN" not in sent
    assert not result.changed_files
    write(project, {"agent/new.txt": "Not yet added."})
    assert paths(compare("git:main:agent", "agent", agent=agent)[0]) == ["new.txt"]


def test_a_side_that_git_ignores_as_a_whole_is_read(project, compare):
    commit(write(project, {".gitignore": "drafts/\n", "drafts/one/AGENTS.md": "A draft."}))
    assert "A draft." in compare("none", "drafts/one")[1]
    assert "A draft." in compare("none", "drafts/one/AGENTS.md")[1]


@pytest.mark.parametrize("is_committed", [False, True])
def test_credentials_enter_no_side(project, compare, is_committed):
    files = {
        "side/AGENTS.md": "Be brief. See @.env and @../.npmrc.",
        "side/.env": "KEY=HIDDEN",
        "side/memory/auth.json": "HIDDEN",
        "side/memory/deploy.txt": PRIVATE_KEY,
        "side/memory/linked.md": "-> ../../.npmrc",
        "side/memory/.env.example": "KEY=",
        ".npmrc": "HIDDEN",
    }
    write(project, files)
    if is_committed:
        commit(project)
    result, sent = compare("none", "git:main:side" if is_committed else "side")
    assert paths(result) == ["AGENTS.md", "memory/.env.example"]
    assert "HIDDEN" not in sent
    with pytest.raises(InputError, match="holds credentials"):
        compare("none", "side/.env")


def rows(code):
    return "".join(json.dumps({"question": f"Shelf {n}?", "answer": code}) + "\n" for n in range(2))


def test_no_form_of_the_answers_reaches_a_prompt(project, compare):
    files = {
        "side/AGENTS.md": "Be brief.\n@memory/cases.jsonl\n@skills/memo/evals/notes.md",
        "side/memory/cases.jsonl": rows("LEAK-1"),
        "side/memory/old/run.sqlite": "",
        "side/memory/old/summary.md": "LEAK",
        "side/skills/memo/SKILL.md": "Write memos.",
        "side/skills/memo/evals/notes.md": "LEAK",
        "side/skills/memo/evals/files/other/SKILL.md": "LEAK",
        "side/skills/memo/linked.md": "-> evals/notes.md",
        "side/skills/memo/references/evals/guide.md": "How to write evals.",
        "side/skills/evals/SKILL.md": "A skill on evals.",
        "side/skills/memo/evaluations/README.md": "LEAK",
        "side/skills/memo-workspace/iteration-1/eval-0/outputs/memo.md": "LEAK",
        "side/skills/memo/tests/cases.jsonl": rows("LEAK-0"),
        "side/skills/memo/tests/expected.md": "LEAK",
        "side/skills/evals/tests/guide.md": "How to test.",
    }
    commit(write(project, files))
    write(project, {"side/memory/cases.jsonl": rows("LEAK-2"), "side/memory/renamed.txt": rows("LEAK-2")})
    result, sent = compare("git:main:side", "side", project / "side/memory/cases.jsonl")
    assert "LEAK" not in sent
    for text in ("Write memos.", "How to write evals.", "A skill on evals.", "How to test."):
        assert text in sent
    assert not result.changed_files


@pytest.mark.sandbox
def test_a_skill_is_installed_under_its_name_and_without_its_evals(project, compare):
    files = {
        "agent/run.py": AGENT,
        "skills/copywriting/SKILL.md": "Write well.",
        "skills/copywriting/evals/cases.jsonl": rows("LEAK"),
        "skills/copywriting/evals.json": "LEAK",
        "agent/copy.txt": rows("LEAK"),
        "old/SKILL.md": "---\nname: pitching\n---\nPitch.",
        "old/evals/more.json": "LEAK",
    }
    write(project, files)
    for name in ("agent/packed", "old/packed"):
        shutil.make_archive(name, "zip", "skills")
    agent = {"command": ["python3", "agent/run.py"], "mounts": ["agent"], "skills": "skills"}
    _, sent = compare("old", "skills/copywriting", "skills/copywriting/evals/cases.jsonl", agent=agent)
    assert "home/skills/copywriting/SKILL.md: Write well." in sent
    assert "home/skills/pitching/SKILL.md" in sent
    assert "LEAK" not in sent
    assert "cases.jsonl" not in sent


@pytest.mark.sandbox
def test_terminal_tasks_within_a_skill_are_not_put_on_the_machine(project, compare):
    write(project, {"job/SKILL.md": "Do the job.", "job/run.sh": "true"})
    for name in ("one", "two"):
        make_task(project / "job/checks" / name)
    staged = project / "job/checks/two"
    (staged / "steps/first").mkdir(parents=True)
    for name in ("instruction.md", "tests", "solution"):
        (staged / name).rename(staged / "steps/first" / name)
    with (staged / "task.toml").open("a") as file:
        file.write('\n[[steps]]\nname = "first"\n')
    assert paths(compare("none", "job", "job")[0]) == ["job/SKILL.md", "job/run.sh"]


def test_a_start_folder_gives_up_its_answers_and_credentials(project, caplog):
    files = {"skills/a/SKILL.md": "A.", "skills/a/evals/evals.json": "{}", "memory/.env": "KEY=HIDDEN"}
    write(project / "start", files | {"memory/q.jsonl": rows("ZX")})
    tasks = {"sources": ["start/memory/q.jsonl"], "train": 0, "val": 0}
    experiment = {"model": "scripted/random", "learners": ["frozen"], "schedule": {"epochs": 0}}
    run = library.run(experiment | {"start": "start", "tasks": tasks}, "out", report=False)
    assert list(run.snapshot("frozen")) == ["skills/a/SKILL.md"]
    assert caplog.text.count("is left out") == 3
    write(project, {"start/AGENTS.md": "Be brief."})
    with pytest.raises(InputError, match=r"would not read .*AGENTS\.md\. Rename it to system\.md"):
        library.run(experiment | {"start": "start", "tasks": tasks}, "other", report=False)


def test_a_submodule_is_read_at_its_commit_or_refused(project, tmp_path, compare):
    commit(write(tmp_path / "vendor", {"SKILL.md": "The first.", ".gitignore": "private.md"}))
    commit(write(project, {"skills/own/SKILL.md": "Be brief."}))
    git(project, "submodule", "add", tmp_path / "vendor", "skills/codes")
    commit(project)
    write(project, {"skills/codes/private.md": "HIDDEN"})
    result, sent = compare("git:main:skills", "skills")
    assert not result.changed_files
    assert "The first." in sent
    commit(write(project / "skills/codes", {"SKILL.md": "The second."}))
    result, sent = compare("git:main:skills/codes", "skills/codes")
    assert paths(result) == ["codes/SKILL.md"]
    assert "The first." in sent
    git(project, "submodule", "deinit", "--force", "--all")
    for side in ("git:main:skills", "skills"):
        with pytest.raises(InputError, match="git submodule update"):
            compare("none", side)


def test_a_revision_is_read_through_gits_filters(project, compare):
    git(project, "init", "-b", "main")
    for setting, command in (("turn.clean", "rev"), ("turn.smudge", "rev"), ("strip.clean", "head -n1")):
        git(project, "config", f"filter.{setting}", command)
    attributes = "big.txt filter=turn\nbook.txt filter=strip\n"
    files = {"a/SKILL.md": "A.", "a/big.txt": "Forwards.\n", "a/book.txt": "Cell.\nOutput.\n"}
    commit(write(project, {".gitattributes": attributes, **files}))
    assert not compare("git:main:a", "a")[0].changed_files
    write(project, {"a/big.txt": "Changed.\n"})
    assert "Forwards." in compare("git:main:a", "a")[1]
    write(project, {"a/big.txt": "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n"})
    with pytest.raises(InputError, match="git lfs pull"):
        compare("none", "a")


@pytest.mark.parametrize("side", ["side", "git:main:side", "side/.claude/CLAUDE.md"])
def test_imports_are_followed_wherever_they_stand(project, tmp_path, compare, side):
    text = (
        "@../one.md\nFollow @../two.md, then (@../../shared/__init__.md) and **@../four**.\n"
        "- @../my\\ five.md\n"
        "Not `@../no.md`, me@../no.md, <!-- @../no.md --> or @../../../outside.md.\n```\n@../no.md\n```"
    )
    files = {"one.md": "Rule 1. @.claude/CLAUDE.md", "two.md": "Rule 2.", "four": "Rule 4.", "no.md": "WRONG"}
    write(project / "side", {".claude/CLAUDE.md": text, "my five.md": "Rule 5.", **files})
    commit(write(project, {"shared/__init__.md": "Rule 3.", "../outside.md": "WRONG"}))
    _, sent = compare("none", side)
    assert [sent.count(f"Rule {number}.") for number in range(1, 6)] == [2] * 5
    assert "WRONG" not in sent


@pytest.mark.parametrize("side", ["skills", "git:main:skills", "git:main:linked"])
def test_links_are_followed_within_the_repository(project, tmp_path, compare, side):
    files = {
        "shared/codes/SKILL.md": "Shared.",
        "skills/codes": "-> ../shared/codes",
        "skills/away": f"-> {write(tmp_path / 'away', {'SKILL.md': 'WRONG'})}",
        "skills/up": "-> ..",
        "skills/circle": "-> circle",
        "skills/own/SKILL.md": "-> ../../text.md",
        "skills/own/settings.txt": "-> ../../.git/config",
        "skills/own/notes.md": "-> ../../ignored/notes.md",
        "ignored/notes.md": "WRONG",
        "text.md": "Own.",
        "linked": "-> skills",
    }
    commit(write(project, {".gitignore": "ignored", **files}))
    assert paths(compare("none", side)[0]) == ["skills/codes/SKILL.md", "skills/own/SKILL.md"]


def test_skills_of_one_name_are_all_read_and_copies_count_once(project, compare):
    files = {"aws/deploy/SKILL.md": "To A.", "gcp/deploy/SKILL.md": "To G.", "copy/deploy/SKILL.md": "To A."}
    for cloud in ("x", "y"):
        files |= {f"{cloud}/logs/SKILL.md": "Logs.", f"{cloud}/logs/where.md": f"In {cloud}."}
    _, sent = compare("none", write(project / "skills", files))
    assert [sent.count(text) for text in ("To A.", "To G.", "In x.", "In y.")] == [2] * 4


@pytest.mark.parametrize("seed", range(4))
def test_an_unchanged_checkout_equals_its_revision(project, compare, seed):
    rng = random.Random(seed)
    folders = ["side", "side/memory", "side/skills/a", "side/skills/b", "side/skills/b/é x", "shared"]
    names = ["SKILL.md", "AGENTS.md", "notes.md", "draft.txt", "*.md"]
    files = {".gitignore": "draft.txt\n", "side/memory/always.md": "Always."}
    for number in range(25):
        folder, other = rng.choice(folders), f"{rng.choice(folders)}/{rng.choice([*names, ''])}"
        way = os.path.relpath(other, folder)
        files[f"{folder}/{rng.choice(names)}"] = rng.choice([f"-> {way}", f"Text {number}. See @{way}."])
    commit(write(project, files))
    assert not compare("git:main:side", "side")[0].changed_files


@pytest.mark.parametrize("folder", ["tools", "memory"])
def test_a_side_that_is_too_large_is_refused_before_it_is_read(project, folder):
    write(project, {"side/AGENTS.md": "Be brief.", **{f"side/{folder}/{n}": "" for n in range(9)}})
    for file in (project / "side" / folder).iterdir():
        os.truncate(file, 900_000_000)
    file = written({"model": "scripted/random", "games": ["trust"]}, project / "ab.toml")
    done = selfgym(
        *("ab", file, "none", "side", "--out", "out", "--worth", 0.1),
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert "8,100,000,000 bytes" in done.stderr
