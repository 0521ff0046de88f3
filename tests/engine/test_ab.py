"""selfgym ab, against a server whose accuracy depends on the prompt."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from support.browser import report_text
from support.cli import selfgym
from support.learning import Student, lesson, questions, skill, writer
from support.players import code_questions, system_of, wanderer
from support.runs import games, results, run, started, until, written
from support.server import Server
from support.stored import unpacked

import selfgym as library
from selfgym import InputError, RunStopped


def setup(folder, server, count=400, **model):
    source = questions(folder / "q.jsonl", count)
    model = {"name": "openai/mock", "base_url": server.url, "price": {"input": 1, "output": 1}, **model}
    return written({"model": model, "tasks": {"sources": [str(source)]}}, folder / "ab.toml")


def side(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def with_skill(folder, accuracy):
    return side(folder, {"AGENTS.md": "Be brief.", "skills/codes/SKILL.md": skill(accuracy)})


def ab(file, a, b, **options):
    return library.ab(file, a, b, file.parent / "out", report=False, **options)


def commit_all(folder):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "First"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)


def calls_with(server, text):
    return sum(text in system_of(body) for body in server.requests)


@pytest.mark.parametrize(
    ("accuracy", "count", "flags", "status", "verdict"),
    [
        (0.9, 400, ["--worth", 0.05], 0, "improved"),
        (0.05, 400, ["--worth", 0.05], 3, "harmed"),
        (0.05, 400, ["--margin", 0.05], 3, "harmed"),
        (0.5, 400, ["--worth", 0.2], 3, "no gain"),
        (0.5, 400, ["--margin", 0.2], 0, "no worse"),
        (0.6, 6, ["--worth", 0.05, "--new-tasks"], 4, "inconclusive"),
    ],
)
def test_exit_statuses(tmp_path, accuracy, count, flags, status, verdict):
    sides = with_skill(tmp_path / "a", 0.5), with_skill(tmp_path / "b", accuracy)
    with Server(Student(noisy=True)) as server:
        arguments = [
            "ab",
            setup(tmp_path, server, count, concurrency=1),
            *sides,
            "--out",
            tmp_path / "out",
            *flags,
        ]
        printed = json.loads(selfgym(*arguments, "--json", "--no-report", status=status).stdout)
    assert printed["verdict"] == verdict
    assert printed["gain_low"] < accuracy - 0.5 < printed["gain_high"]
    assert printed["episodes"] == len(server.requests)
    assert printed["usd"] == pytest.approx(library.load(tmp_path / "out").calls["usd"].sum())


def test_the_summary_and_the_report_and_a_second_call_that_pays_nothing(tmp_path):
    a = side(tmp_path / "a", {"CLAUDE.md": "Be brief.", "memory/old.md": "An old note."})
    files = {"CLAUDE.md": "Be brief.", "README.md": "For people.", ".claude/skills/<b>|x/SKILL.md": skill(1)}
    b = side(tmp_path / "b", files | {".claude/skills/<b>|x/run.py": "print('SCRIPT')"})
    with Server(Student(0)) as server:
        arguments = ["ab", setup(tmp_path, server), a, b, "--out", tmp_path / "out", "--worth", 0.1]
        first = selfgym(*arguments, "--markdown", tmp_path / "summary.md")
    assert calls_with(server, "Be brief.") == 40
    assert not calls_with(server, "SCRIPT") + calls_with(server, "people")
    assert "README.md" in first.stderr
    assert "no terminal to use it in: .claude/skills/<b>|x/run.py" in first.stderr
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith("## selfgym: Pass: improved")
    assert "B has fixed 20 tasks" in summary
    assert r"\<b\>\|x/SKILL.md" in summary
    assert "more tokens with B" in summary
    assert summary.count("in the prompt in 100% of episodes") == 2
    assert "so the verdict says nothing about them: .claude/skills" in summary
    assert "CLAUDE" not in summary
    assert "Pass: B" in report_text(tmp_path / "out/report.html")
    assert selfgym(*arguments).stdout == first.stdout  # The server has gone.
    assert library.load(tmp_path / "out").stats["verdict"].to_list() == ["improved"]


def test_each_candidate_meets_a_fresh_a_and_needs_more_evidence_than_the_one_before(tmp_path):
    student = Student(0)
    with Server(student) as server:
        file = setup(tmp_path, server, 5)
        first = ab(file, "none", with_skill(tmp_path / "b", 1), worth=0.2)
        ab(file, "none", with_skill(tmp_path / "c", 1.0), margin=0.2)
        second = ab(file, "none", with_skill(tmp_path / "d", "1.00"), worth=0.2)
        student.accuracy = 1
        useless = ab(file, "none", side(tmp_path / "e", {"AGENTS.md": "Two."}), worth=0.2)
    assert (first.verdict, second.verdict, second.candidates) == ("improved", "improved", 3)
    assert library.load(tmp_path / "out").stats["family"].to_list() == [1, 1, 3, 6]
    assert (useless.verdict, useless.score_a) == ("no gain", 1)


def test_a_finished_comparison_is_played_anew_if_anything_that_it_rests_on_has_changed(tmp_path):
    (tmp_path / "grader.py").write_text(
        "from pathlib import Path\n\n"
        "def grade(reply, row):\n    return Path(__file__).with_name('wanted').read_text() in reply\n"
    )
    (tmp_path / "wanted").write_text("ZX")
    b, settings = with_skill(tmp_path / "b", 1), {"worth": 0.2, "report": False}

    def compare(server):
        tasks = {
            "sources": [str(questions(tmp_path / "q.jsonl", 5))],
            "grader": f"{tmp_path}/grader.py:grade",
        }
        experiment = {"model": {"name": "openai/mock", "base_url": server.url}, "tasks": tasks}
        return library.ab(experiment, "none", b, tmp_path / "out", **settings)

    with Server(Student(0)) as server, Server(Student(1)) as other:
        first = compare(server)
        assert (first.verdict, compare(server), len(server.requests)) == ("improved", first, first.episodes)
        assert compare(other).verdict == "no gain"
        (tmp_path / "wanted").write_text("AB")
        assert compare(server).verdict == "harmed"


def test_repeats_are_not_tasks_unless_the_tasks_are_fixed(tmp_path):
    def respond(body):
        """B solves three of the eight tasks, every time."""
        return Student(
            1 if "Hint" in system_of(body) and any(f"item {n}?" in str(body) for n in range(3)) else 0
        )(body)

    b = side(tmp_path / "b", {"AGENTS.md": "Hint."})
    with Server(respond) as server:
        file = setup(tmp_path, server, 8)
        general = ab(file, "none", b, worth=0.05, fixed_tasks=False)
        fixed = ab(file, "none", b, worth=0.05)
    assert (general.verdict, general.reason, general.repeats) == ("inconclusive", "tasks", 2)
    assert general.other_claim["gain_low"] > general.gain_low
    assert 8 < general.tasks_needed < 60
    assert general.fixed == ["q0", "q1", "q2"]
    assert (fixed.verdict, fixed.gain, fixed.other_claim["verdict"]) == ("improved", 3 / 8, "inconclusive")


def test_a_cap_can_be_raised_and_a_kill_changes_nothing(tmp_path):
    sides = with_skill(tmp_path / "a", 0.4), with_skill(tmp_path / "b", 0.55)
    with Server(Student()) as server:
        file = setup(tmp_path, server, 600, concurrency=2)
        capped = ab(file, *sides, worth=0.05, max_episodes=28)
        assert (capped.verdict, capped.reason, capped.tasks) == ("inconclusive", "cap", 28)
        calm = ab(file, *sides, worth=0.05)
        assert calm.episodes == len(server.requests)
        assert calm.verdict == "improved"
        with started("ab", file, *sides, "--worth", 0.05, "--out", tmp_path / "killed") as process:
            until(lambda: len(server.requests) > calm.episodes + 70, process)
            process.kill()
        resumed = library.ab(file, *sides, tmp_path / "killed", worth=0.05, report=False)
    assert replace(resumed, episodes=calm.episodes, usd=calm.usd) == calm
    assert results(tmp_path / "out") == results(tmp_path / "killed")


def test_the_budget_is_for_each_comparison(tmp_path):
    with Server(Student(0)) as server:
        source = str(questions(tmp_path / "q.jsonl", 100))
        model = {"name": "openai/mock", "base_url": server.url, "concurrency": 1}
        experiment = {"model": model, "tasks": {"sources": [source]}, "budget": {"tokens": 500}}
        first, second = with_skill(tmp_path / "b", 1), with_skill(tmp_path / "c", 1.0)
        with pytest.raises(RunStopped, match="budget"):
            library.ab(experiment, "none", first, tmp_path / "out", worth=0.1)
        library.ab(experiment | {"budget": {}}, "none", first, tmp_path / "out", worth=0.1, report=False)
        spent = int(
            library.load(tmp_path / "out")
            .calls.select("input_tokens", "output_tokens")
            .sum_horizontal()
            .sum()
        )
        budget = {"budget": {"tokens": spent}}
        assert library.ab(
            experiment | budget, "none", second, tmp_path / "out", worth=0.1, report=False
        ).passed


def test_a_side_can_be_a_git_revision_a_text_file_or_a_runs_snapshot(tmp_path, monkeypatch):
    repository = side(
        tmp_path / "repository", {"skills/codes/SKILL.md": skill(0), "skills/codes/more.md": "More."}
    )
    commit_all(repository)
    (repository / "skills/codes/SKILL.md").write_bytes(f"{skill(1)}\r\n".encode("utf-16"))
    (tmp_path / "prompt.txt").write_text(skill(1))
    monkeypatch.chdir(repository)
    with Server(Student(0)) as server:
        learning = lesson(tmp_path, server, [writer("good", skill(1))], test=4)
        questions(tmp_path / "q.jsonl", 8, id="other{}".format, question="Code of item 9{}?".format)
        run(learning, tmp_path / "learned")
        file = setup(tmp_path, server)
        result = ab(file, "git:main:skills/", "skills", worth=0.1)
        assert (result.gain, result.changed_files) == (
            1,
            [{"path": "skills/codes/SKILL.md", "change": "changed", "in_prompt": True, "share": 1}],
        )
        assert calls_with(server, f"{skill(1)}\n\nMore.") == 20
        for candidate in (tmp_path / "prompt.txt", f"{tmp_path / 'learned'}:good@last"):
            later = ab(file, "git:main:skills", candidate, worth=0.1)
            assert later.gain == 1
        for revision, words in (
            ("git:nowhere:skills", "no revision"),
            ("git:main:nothing", 'no "nothing"'),
            ("git:--help:x", "no revision"),
        ):
            with pytest.raises(InputError, match=words):
                ab(file, revision, "skills", worth=0.1)


def test_a_snapshot_of_a_sweep_is_refused_with_the_way_to_use_it(tmp_path):
    unpacked("decided", tmp_path / "sweep", version=2)
    with Server(Student(0)) as server, pytest.raises(InputError, match="selfgym snapshot export"):
        ab(setup(tmp_path, server), "none", f"{tmp_path / 'sweep'}:ideal", worth=0.1)


def test_the_same_files_read_alike_under_another_name_and_in_git(tmp_path, monkeypatch):
    files = {"one/SKILL.md": "One.", "one/a/b.md": "Deep.", "one/a-b.md": "Flat.", "notes.md": "Loose."}
    side(tmp_path / "skills", files | {"README.md": "For people."})
    (tmp_path / "skills/two").mkdir()
    (tmp_path / "skills/two/SKILL.md").symlink_to("../notes.md")
    (tmp_path / "skills/three").symlink_to("one")
    shutil.copytree(tmp_path / "skills", tmp_path / "copy", symlinks=True)
    commit_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    with Server(Student()) as server:
        arguments = [
            "ab",
            setup(tmp_path, server, 4),
            "git:main:skills",
            "copy",
            "--out",
            "out",
            "--worth",
            0.1,
        ]
        done = selfgym(*arguments, "--no-report", status=3)
    assert "identical" in done.stdout
    assert done.stderr.count("skills/three/SKILL.md, skills/two/SKILL.md") == 2
    assert calls_with(server, "Loose.\n\n## One\n\nOne.\n\nDeep.\n\nFlat.") == len(server.requests)
    assert not calls_with(server, "people")


def test_a_stored_result_is_kept_through_later_commands_and_a_new_price(tmp_path):
    b = with_skill(tmp_path / "b", 1)
    with Server(Student(0)) as server:
        file = setup(tmp_path, server)
        result = ab(file, "none", b, worth=0.1)
        selfgym("tips", tmp_path / "out", "B", "--episodes", 3)
        assert ab(file, "none", b, worth=0.1) == result
        dearer = setup(tmp_path, server, price={"input": 2, "output": 2})
        assert ab(dearer, "none", b, worth=0.1).usd == pytest.approx(2 * result.usd)


def test_the_advice_names_what_really_ran_out(tmp_path):
    with Server(Student(noisy=True)) as server:
        file = setup(tmp_path, server, 40, concurrency=1)
        result = ab(file, "none", "none", worth=0.05, fixed_tasks=True, max_episodes=100)
    assert (result.reason, result.repeats) == ("cap", 2)


@pytest.mark.sandbox
def test_a_skills_script_is_on_the_terminal_and_not_in_the_prompt(tmp_path):
    for number in range(2):
        test = (
            "grep -q PROOF /tmp/result && echo 1 > /logs/verifier/reward.txt || echo 0 > "
            "/logs/verifier/reward.txt"
        )
        task = {
            "task.toml": "",
            "instruction.md": f"Do job {number}.",
            "environment/Dockerfile": "FROM debian:stable\n",
        }
        side(tmp_path / f"jobs/{number}", task | {"tests/test.sh": f"#!/bin/bash\n{test}\n"})
    scripts = {"job/scripts/solve.sh": "echo PROOF > /tmp/result", "job/unused.sh": "true"}
    b = side(tmp_path / "b", {"job/SKILL.md": "Run scripts/solve.sh.", **scripts})

    def respond(body):
        folder = system_of(body).partition("other files are in ")[2].removesuffix(".")
        if len(body["messages"]) > 2 or not folder:
            return "Answer: END, Score: 1."
        return f"```bash\nbash {folder}scripts/solve.sh\n```\nScore: 1."

    with Server(respond) as server:
        experiment = {
            "model": {"name": "openai/mock", "base_url": server.url},
            "tasks": {"sources": [str(tmp_path / "jobs")]},
        }
        result = library.ab(experiment, "none", b, tmp_path / "out", worth=0.1, max_episodes=2, report=False)
    assert result.gain == 1
    assert not calls_with(server, "PROOF")
    shares = {file["path"]: file["share"] for file in result.changed_files}
    assert shares == {"skills/job/SKILL.md": 1, "skills/job/scripts/solve.sh": 1, "skills/job/unused.sh": 0}


def test_several_games_get_one_verdict_on_their_common_scale(tmp_path):
    (tmp_path / "b.md").write_text("Play well.")
    with Server(lambda body: wanderer(body, 1)) as server:
        experiment = games(server, games=["trust", "snake"])
        result = library.ab(experiment, "none", tmp_path / "b.md", tmp_path / "out", worth=0.3)
    assert (result.verdict, result.worth) == ("no gain", 0.3)
    assert result.score_a < 0  # It gives up at once, so it does worse than the random player.
    assert "all the games together: gain below 0.3" in report_text(tmp_path / "out/report.html")
    assert set(library.load(tmp_path / "out").episodes["suite"]) == {"trust", "snake"}


@pytest.mark.parametrize(
    ("b", "flags", "words"),
    [
        ("nowhere", ["--worth", 0.1], 'no file or folder "nowhere"'),
        ("unreadable", ["--worth", 0.1], "nothing that an agent would read"),
        ("git:main:skills", ["--worth", 0.1], "not in a git repository"),
        ("b", ["--worth", 0], "--worth must be above 0"),
        ("b", ["--margin", 5], "write 0.05"),
        ("b", ["--margin", "nan"], "--margin must be above 0"),
        ("b", ["--worth", 0.1, "--margin", 0.1], "not both"),
        ("b", ["--new-tasks"], "Say what matters"),
        ("b", ["--max-episodes", 3], "each of the 5 tasks must be played"),
        ("b", ["--worth", 0.1, "--markdown", "b"], "Cannot write b"),
        ("b", ["--worth", 0.1, "--set", "model.max_input_tokens=1000"], "with b needs about"),
    ],
)
def test_bad_input_is_refused_before_any_call(tmp_path, b, flags, words):
    side(
        tmp_path,
        {"b/AGENTS.md": "Be brief. " * 500, "unreadable/notes.py": "pass", "unreadable/AGENTS.md": " "},
    )
    with Server(Student()) as server:
        done = selfgym(
            "ab", setup(tmp_path, server, 5), "none", b, "--out", "out", *flags, status=2, cwd=tmp_path
        )
    assert words in done.stderr
    assert not server.requests
    assert not (tmp_path / "out").exists()


def test_any_folder_can_hold_a_comparison(tmp_path):
    (tmp_path / "b.md").write_text("Play well.")
    before = run(games(), tmp_path / "out").stats.drop("condition")
    result = library.ab(games(), "none", tmp_path / "b.md", tmp_path / "out", worth=0.9, report=False)
    after = run(games(runs=1), tmp_path / "out")
    assert after.condition(result.condition).stats["verdict"].to_list() == ["no gain"]
    assert after.stats.filter(learner="history").drop("condition").equals(before)
    listed = [
        json.loads(line) for line in selfgym("export", tmp_path / "out", "comparisons").stdout.splitlines()
    ]
    assert [(row["learner"], row["a"], row["verdict"]) for row in listed] == [
        ("history", "checkpoint 0", None),
        ("B", "none", "no gain"),
    ]


def test_a_runs_snapshot_never_meets_the_tasks_that_it_learned_from(tmp_path):
    source = {"sources": [str(code_questions(tmp_path / "q.jsonl", 20))]}
    plain = {"model": "scripted/reference", "tasks": source}
    experiment = plain | {"learners": ["history"], "schedule": {"replay_tasks": 0}}
    learned = run(experiment, tmp_path / "learned").episodes
    sides = [f"{tmp_path / 'learned'}:history@{end}" for end in ("first", "last")]

    ab(written(experiment, tmp_path / "run.toml"), *sides, worth=0.5)
    selfgym("snapshot", "export", tmp_path / "learned", "history", tmp_path / "exported")
    ab(tmp_path / "run.toml", "none", tmp_path / "exported", worth=0.5)
    assert set(library.load(tmp_path / "out").episodes["task"]) == set(learned.filter(view="test")["task"])
    with pytest.raises(InputError, match="history@last has learned from 9 of these tasks"):
        ab(written(plain, tmp_path / "plain.toml"), *sides, worth=0.5)


def test_scores_that_only_average_zero_could_have_fallen(tmp_path):
    (tmp_path / "signed.py").write_text("def grade(reply, row):\n    return int(row['answer'][2:]) % 3 - 1\n")
    with Server(Student()) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        tasks = {"sources": [str(questions(tmp_path / "q.jsonl", 3))], "grader": "signed.py:grade"}
        file = written({"model": model, "tasks": tasks}, tmp_path / "ab.toml")
        assert ab(file, "none", with_skill(tmp_path / "b", 0.5), margin=0.5).verdict == "no worse"
