"""Repeats, twins and questions on one passage are held out together, and count once."""

import json
import random

import pytest
from support.players import system_of
from support.questions import held_out, write_rows
from support.runs import run
from support.server import Server

import selfgym

TWINS = ['Decode "L{}"?', 'Decode "L{}" ?', "decode “L{}”", 'Decode\u200b "L{}"？']


def splits_of(rows, folder, seed=0, **tasks):
    experiment = {
        "seed": seed,
        "learners": ["frozen"],
        "model": "scripted/reference",
        "tasks": {"sources": [rows], **tasks},
        "schedule": {"replay_tasks": 0},
    }
    return dict(run(experiment, folder).episodes.select("task", "view").rows())


def verdict(folder, source, fixed_tasks=False, **tasks):
    """B answers all questions but those that say "hard", and A answers none."""

    def respond(body):
        return "Answer: yes" if "Hint" in system_of(body) and "hard" not in str(body) else "Answer: no"

    (folder / "b.md").write_text("Hint.")
    with Server(respond) as server:
        experiment = held_out(source, server, **tasks)
        options = {"worth": 0.1, "fixed_tasks": fixed_tasks, "max_episodes": 120, "report": False}
        return selfgym.ab(experiment, "none", folder / "b.md", folder / "out", **options)


@pytest.mark.parametrize("seed", range(3))
def test_twins_stay_in_one_split(tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        {"id": f"{number}-{copy}", "question": form.format(number), "answer": number}
        for number in range(25)
        for copy, form in enumerate(rng.sample(TWINS, 2))
    ]
    views = splits_of(rows, tmp_path, seed)
    assert len(views) > 40
    assert all(view == views[f"{task[:-1]}0"] for task, view in views.items())


def test_a_twin_that_a_split_file_or_a_filter_would_part_is_left_out(tmp_path):
    texts = {"a": "One?", "b": "One ?", "c": "Two?", "d": "1 23?", "e": "12 3?"}
    rows = [{"id": name, "question": text, "answer": 1, "kind": name} for name, text in texts.items()]
    (file := tmp_path / "split.json").write_text(json.dumps({"train": ["a", "c", "d"], "test": ["b", "e"]}))
    assert sorted(splits_of(rows, tmp_path / "listed", split=str(file))) == ["b", "c", "d", "e"]
    assert sorted(splits_of(rows, tmp_path / "filtered", ood={"kind": "a"})) == ["a", "c", "d", "e"]


def test_repeats_are_one_task_and_those_that_conflict_are_none(tmp_path):
    texts = ["One?", "Two?", "Three?", "Four?", "A hard one?", "Another hard one?"]
    rows = [{"id": number, "question": texts[number % 6], "answer": "yes"} for number in range(240)]
    rows += [{"id": answer, "question": "Which?", "answer": answer} for answer in ("yes", "no")]
    result = verdict(tmp_path, rows)
    assert (result.tasks, result.verdict, result.score_b) == (6, "inconclusive", pytest.approx(4 / 6))


def test_one_prompt_with_two_rubrics_is_no_conflict(tmp_path):
    rows = [{"id": name, "prompt": "Write.", "expectations": [name]} for name in ("short", "polite")]
    with Server(lambda _: "1: met") as server:
        experiment = held_out(rows, server)
        assert run(experiment | {"judge": experiment["model"]}, tmp_path).episodes.height == 2


def passage(number):
    return f"This is {'hard ' * (number > 3)}story {number}. " * 20


INSTRUCTION = "Read with care, and then answer. " * 20


@pytest.mark.parametrize(
    "form", [None, "{0}\n\nPoint {1}?", "{0}Point {1}?", f"{INSTRUCTION}\nPoint {{1}}?\n{{0}}"], ids=range(4)
)
def test_questions_on_one_passage_count_once_for_the_claim_on_new_tasks(tmp_path, form):
    if form:
        source = [{"question": form.format(passage(n % 6), n), "answer": "yes"} for n in range(60)]
    else:
        rows = [
            {"context": passage(n % 6)[:25], "question": f"Point {n}?", "answer": "yes"} for n in range(60)
        ]
        source = {"path": write_rows(tmp_path / "q.jsonl", rows), "prompt": "{context} {question}"}
    assert verdict(tmp_path, source).verdict == "inconclusive"
    assert verdict(tmp_path, source, fixed_tasks=True).verdict == "improved"
    assert verdict(tmp_path, source, cluster="id").verdict == "improved"


@pytest.mark.parametrize("separator", [" ", "\n\n"])
def test_an_instruction_that_all_questions_share_is_no_passage(tmp_path, separator):
    rows = [{"question": f"{INSTRUCTION}{separator}Point {n}?", "answer": "yes"} for n in range(30)]
    assert verdict(tmp_path, rows).verdict == "improved"


def test_a_passage_is_held_out_whole(tmp_path):
    rows = [{"id": n, "question": f"{passage(n // 3)}\nPoint {n}?", "answer": n} for n in range(60)]
    views = splits_of(rows, tmp_path)
    assert all(view == views[str(int(task) // 3 * 3)] for task, view in views.items())
