"""JSON is read as its extension says, and its rows may hold conversations and lists of answers."""

import csv
import json

import polars as pl
import pytest
from support.players import last_of
from support.questions import held_out, write_rows
from support.runs import run
from support.server import Server

from selfgym import InputError

ONE, TWO = ({"id": name, "question": f"{name}?", "answer": 1} for name in ("One", "Two"))
WITH_EXAMPLES = ONE | {"examples": [TWO]}


def asked(source, folder):
    return sorted(run(held_out(source), folder / "out").steps["observation"])


@pytest.mark.parametrize(
    ("name", "text", "questions"),
    [
        ("q.jsonl", json.dumps(WITH_EXAMPLES), ["One?"]),
        ("q.ndjson", json.dumps(WITH_EXAMPLES | {"answer": ["a", "b"]}) + "\n\n", ["One?"]),
        ("q.json", json.dumps(WITH_EXAMPLES, indent=1), ["One?"]),
        ("q.json", f'{{"rows": [{json.dumps(ONE)},\n{json.dumps(TWO)}]}}', ["One?", "Two?"]),
        ("q.json", f"[{json.dumps(ONE)},\n{json.dumps(TWO)}]", ["One?", "Two?"]),
        ("q.json", f"{json.dumps(WITH_EXAMPLES)}\n{json.dumps(TWO)}", ["One?", "Two?"]),
        ("q.jsonl", json.dumps([ONE, TWO], indent=1), ["One?", "Two?"]),
    ],
)
def test_rows_are_told_from_the_lists_within_them(tmp_path, name, text, questions):
    (tmp_path / name).write_text(text)
    assert asked(str(tmp_path / name), tmp_path) == questions


def test_a_broken_first_line_is_named(tmp_path):
    (tmp_path / "q.jsonl").write_text(f"{json.dumps(ONE)[:-1]}\n{json.dumps(TWO)}\n")
    with pytest.raises(InputError, match="line 1, column"):
        asked(str(tmp_path / "q.jsonl"), tmp_path)


@pytest.mark.parametrize("is_file", [True, False])
def test_only_some_rows_need_list_several_answers(tmp_path, is_file):
    cases = [
        (["Bonn", "Bonn city"], "Bonn city", 1),
        (["Bonn"], "Bonn", 1),
        ("Rhine", "Rhine", 1),
        (7, "7", 1),
        ([1, 2], "1", 0),
        ([1, 2], "[1, 2]", 1),
        ('["a", "b"]', "a", 0),
    ]
    rows = [{"id": n, "question": f"{n}?", "answer": case[0]} for n, case in enumerate(cases)]
    source = write_rows(tmp_path / "q.jsonl", rows) if is_file else rows
    with Server(lambda body: f"Answer: {cases[int(last_of(body)[0])][1]}") as server:
        scores = run(held_out(source, server), tmp_path / "out").episodes.sort("task")["score"]
    assert scores.to_list() == [case[2] for case in cases]


def test_lists_that_a_csv_holds_as_text_are_not_guessed_at(tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nCity?,\"['Bonn', 'Bonn city']\"\nRiver?,['Rhine']\n")
    with pytest.raises(InputError, match="one item may be needed, or all"):
        asked(str(tmp_path / "q.csv"), tmp_path)


def chat(*turns):
    return [{"role": role, "content": text} for role, text in zip(turns[::2], turns[1::2], strict=True)]


@pytest.mark.parametrize("columns", [{}, {"question": "input.content", "answer": "ideal"}])
@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_every_message_of_a_conversation_is_asked(tmp_path, kind, columns):
    messages = chat("system", "Use words.", "user", "1+1?")
    file = tmp_path / f"q.{kind}"
    if kind == "jsonl":
        write_rows(file, [{"input": messages, "ideal": "two"}])
    elif kind == "parquet":
        pl.DataFrame([{"input": messages, "ideal": "two"}]).write_parquet(file)
    else:
        with file.open("w") as opened:
            csv.writer(opened).writerows([("input", "ideal"), (json.dumps(messages), "two")])
    assert asked({"path": str(file), "columns": columns}, tmp_path) == ["Use words.\n\n1+1?"]


@pytest.mark.parametrize("more", [{}, {"answer": "four"}])
def test_the_reply_that_ends_a_conversation_is_never_shown(tmp_path, more):
    messages = chat("user", "1+1?", "assistant", "two", "user", [{"text": "2+2?"}], "assistant", "four")
    steps = run(held_out([{"messages": messages, **more}]), tmp_path).steps
    assert steps.select("observation", "action").row(0) == (
        "User: 1+1?\n\nAssistant: two\n\nUser: 2+2?",
        "four",
    )


def test_a_message_that_is_no_text_is_refused(tmp_path):
    rows = [{"input": chat("user", [{"type": "image_url", "image_url": {"url": "x"}}]), "ideal": "a"}]
    with pytest.raises(InputError, match="row 1: a message holds something other than text"):
        asked(rows, tmp_path)
