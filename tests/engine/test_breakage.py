"""`ab` on a small suite: the claim is about these tasks, and with no size it asks whether anything broke."""

import json
import random
import re
from collections import Counter

import pytest
from support.cli import selfgym
from support.learning import Student, questions, skill
from support.players import last_of, system_of
from support.questions import write_rows
from support.runs import written
from support.server import Raw, Server

import selfgym as library

WORDS = ("alpha", "beta", "gamma", "delta")


def item_of(body):
    return int(re.findall(r"item (\d+)", last_of(body))[-1])


def with_checks(folder, server, count=6):
    checks = [{"type": "contains", "value": word, "text": f"Says {word}"} for word in WORDS]
    rows = [{"id": f"q{n}", "question": f"Describe item {n}.", "expectations": checks} for n in range(count)]
    write_rows(folder / "q.jsonl", rows)
    return experiment(folder, server, grader="rubric")


def experiment(folder, server, **tasks):
    (folder / "a.md").write_text("Old.")
    (folder / "b.md").write_text("New.")
    model = {"name": "openai/mock", "base_url": server.url, "retries": 0}
    judge = {"judge": model} if tasks.get("grader") == "rubric" else {}
    return written({"model": model, **judge, "tasks": {"sources": ["q.jsonl"], **tasks}}, folder / "ab.toml")


def ab(file, **options):
    folder = file.parent
    return library.ab(file, folder / "a.md", folder / "b.md", folder / "out", report=False, **options)


def test_one_broken_check_is_named_although_the_mean_rises(tmp_path):
    def respond(body):
        if "Old." in system_of(body):
            return "alpha beta"
        return "alpha gamma delta" if item_of(body) == 2 else " ".join(WORDS)

    with Server(respond) as server:
        arguments = ["ab", with_checks(tmp_path, server), "a.md", "b.md", "--out", "out", "--no-report"]
        printed = json.loads(selfgym(*arguments, "--json", status=3, cwd=tmp_path).stdout)
    assert (printed["verdict"], printed["gain"] > 0.4) == ("harmed", True)
    [broken] = printed["broken"]
    assert (broken["task"], "beta" in broken["check"]) == ("q2", True)
    plays = Counter(map(item_of, server.requests))
    assert plays.pop(2) > 2 * max(plays.values())  # The others had cleared.
    assert "Broken by B: q2" in selfgym(*arguments, status=3, cwd=tmp_path).stdout


@pytest.mark.parametrize("count", [1, 10, 100])
def test_a_harmless_change_passes_in_a_few_pairs_a_task(tmp_path, count):
    questions(tmp_path / "q.jsonl", count)
    with Server(Student(1)) as server:
        result = ab(experiment(tmp_path, server))
    assert (result.verdict, result.question, result.broken) == ("no worse", "breakage", [])
    assert result.episodes == len(server.requests) <= max(50, 6 * count)


def test_a_fall_that_is_spread_over_all_tasks_is_harm(tmp_path):
    questions(tmp_path / "q.jsonl", 20)
    with Server(Student(0.95, noisy=True)) as server:
        file = experiment(tmp_path, server)
        (tmp_path / "b.md").write_text(skill(0.6))
        assert ab(file).verdict == "harmed"


@pytest.mark.parametrize("options", [{}, {"worth": 0.05}])
def test_four_cases_that_go_from_wrong_to_right_have_improved(tmp_path, options):
    questions(tmp_path / "q.jsonl", 4)
    with Server(lambda body: Student("New." in system_of(body))(body)) as server:
        result = ab(experiment(tmp_path, server), **options)
    assert (result.verdict, result.fixed_tasks, result.other_claim["verdict"]) == (
        "improved",
        True,
        "inconclusive",
    )
    assert result.episodes <= 24
    assert 0 < result.gain_low < result.gain == 1


def test_a_task_that_never_gets_a_grade_does_not_pass_unseen(tmp_path):
    questions(tmp_path / "q.jsonl", 5)
    (tmp_path / "grader.py").write_text(
        "def grade(reply, row):\n    return None if row['id'] == 'q3' else 1.0\n"
    )
    with Server(Student(1)) as server:
        result = ab(experiment(tmp_path, server, grader="grader.py:grade"))
    assert (result.verdict, result.reason) == ("inconclusive", "no data")
    assert result.unsettled == [{"task": "q3", "check": None}]


def test_a_stop_and_a_raised_cap_change_nothing(tmp_path):
    def respond(body):
        if is_down and item_of(body) == 1:
            return Raw(500, "down")
        return " ".join(word for word in WORDS if random.Random(f"{item_of(body)} {word}").random() < 0.7)

    (calm := tmp_path / "calm").mkdir()
    with Server(respond) as server:
        is_down = False
        expected = ab(with_checks(calm, server))
        file = with_checks(tmp_path, server)
        assert ab(file, max_episodes=13).reason == "cap"
        is_down = True
        with pytest.raises(library.RunStopped):
            ab(file)
        is_down = False
        result = ab(file)
    assert (result.verdict, result.gain, result.gain_low) == ("no worse", expected.gain, expected.gain_low)


def test_a_change_that_never_reached_the_model_does_not_pass(tmp_path):
    questions(tmp_path / "q.jsonl", 5)
    for side in "ab":
        (tmp_path / side / "tidy").mkdir(parents=True)
        (tmp_path / side / "tidy/SKILL.md").write_text("Run tidy.py.")
        (tmp_path / side / "tidy/tidy.py").write_text(f"print({side!r})")
    with Server(Student(1)) as server:
        arguments = ["--out", "out", "--no-report"]
        file = experiment(tmp_path, server)
        printed = selfgym("ab", file, "a", "b", *arguments, status=4, cwd=tmp_path).stdout
        selfgym("ab", file, "a", "a", *arguments, cwd=tmp_path)
    assert "No changed file reached the model" in " ".join(printed.split())
