"""Files as people really save them read like clean ones, or are refused with the place and the fix."""

import json

import polars as pl
import pytest
from openpyxl import Workbook
from support.terminal import make_task

from selfgym import InputError
from selfgym.core.documents import read_json, read_toml
from selfgym.core.settings import validate
from selfgym.core.snapshot_folder import read_users_folder
from selfgym.graders.match.matching import matches
from selfgym.tasks.config import Source, TasksConfig
from selfgym.tasks.sources import read_sources
from selfgym.tasks.terminal.placement import refusal_by_sandbox
from selfgym.tasks.terminal.task import TerminalTask


def read(path):
    found = read_sources(TasksConfig(sources=[Source(path=str(path), name="quiz")]), path.parent, 0, "x")
    return sorted(found.tasks.values(), key=lambda question: question.id), found.notes


def save(path, answers, separator=","):
    """Saves one question for each answer, in the format that the path's ending names."""
    rows = [
        {"id": f"q{number}", "question": f"Number {number}?", "answer": answer}
        for number, answer in enumerate(answers)
    ]
    if path.suffix == ".xlsx":
        book = Workbook()
        book.active.append(list(rows[0]))
        for row in rows:
            book.active.append(list(row.values()))
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        pl.DataFrame(rows).write_csv(path, separator=separator)
    return path


@pytest.mark.parametrize("name", ["quiz.xlsx", "quiz.csv"])
def test_text_answers_with_decimal_commas_read_as_in_a_file_with_semicolons(tmp_path, name):
    answers = ["1.200", "12,5", "1.234,5"]
    questions, notes = read(save(tmp_path / name, answers))
    assert [question.reference for question in questions] == ["1200", "12.5", "1234.5"]
    assert questions == read(save(tmp_path / "semicolons.csv", answers, ";"))[0]
    assert "decimal comma" in notes[0]


def test_a_workbooks_number_cells_keep_their_point_beside_text_with_decimal_commas(tmp_path):
    questions, _ = read(save(tmp_path / "quiz.xlsx", ["1.200", "12,5", 3.142]))
    assert [question.reference for question in questions] == ["1200", "12.5", "3.142"]


@pytest.mark.parametrize("name", ["quiz.xlsx", "quiz.csv"])
@pytest.mark.parametrize("answers", [["12,5", "1.234,5"], ["1.200", "1,2", "0.5"], ["1.200", "1,200"]])
def test_answers_stay_as_written_where_nothing_calls_for_decimal_commas(tmp_path, name, answers):
    """Rewriting an answer changes its task's hash, so that a stored run could not be resumed."""
    questions, notes = read(save(tmp_path / name, answers))
    assert [question.reference for question in questions] == answers
    assert not notes


@pytest.mark.parametrize("name", ["quiz.csv", "quiz.xlsx", "quiz.jsonl"])
@pytest.mark.parametrize("answer", ["NaN", "nan"])
def test_nan_is_no_reference_answer(tmp_path, name, answer):
    with pytest.raises(InputError, match=r"(line|row) [23]: the answer is NaN.*\\boxed\{NaN\}"):
        read(save(tmp_path / name, ["1", answer]))


def test_nan_can_be_the_answer_on_purpose(tmp_path):
    [boxed, name], _ = read(save(tmp_path / "quiz.csv", ["\\boxed{NaN}", "Nan"]))
    assert matches("NaN", boxed.reference)
    assert name.reference == "Nan"
    (tmp_path / "options.csv").write_text("question,A,B,answer\nWhat is 0/0?,0,NaN,NaN\n")
    assert read(tmp_path / "options.csv")[0][0].reference == "B"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "\x1b[32mOù\x1b[0m \x1b[32mest\x1b[0m le café ?"),
        ("utf-16-le", "Où est le café ?"),
        ("utf-32", "Où est le café ?"),
        ("cp1252", "Wie groß ist die Straße in München?"),
        ("mac-roman", "Où est le café préféré de l'élève ?"),
        ("cp1250", "Jaká je nejdelší řeka v České republice?"),
        ("cp1251", "Какая река самая длинная в России?"),
        ("cp932", "日本の首都はどこですか？"),
        ("gb18030", "中国的首都是哪里？"),
    ],
)
def test_any_usual_encoding_is_read_and_a_guess_is_pointed_out(tmp_path, caplog, encoding, text):
    (tmp_path / "quiz.csv").write_bytes(f"question,answer\r\n{text},1\r\n".encode(encoding))
    assert read(tmp_path / "quiz.csv")[0][0].stem == text
    assert ("which is a guess" in caplog.text) == (not encoding.startswith("utf"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_in_a_large_file(tmp_path, encoding):
    filler = "What is the number that comes next? " * 10_000
    (tmp_path / "quiz.csv").write_bytes(f"id,question,answer\n1,{filler},1\n2,Où ?,café\n".encode(encoding))
    assert read(tmp_path / "quiz.csv")[0][1].reference == "café"


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_toml, b"runs = 2\nseed = True\n", r"mine is not valid TOML: .*line 2.* key = value"),
        (read_json, b'{"train": ["a"],\n "test": ["b",]}', r"mine, line 2, .*no comma after the last"),
        (read_json, b'{"test": ["a"], "test": ["b"]}', "the key 'test' twice"),
        (read_json, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff", "not a text file"),
    ],
)
def test_a_broken_document_is_refused_with_its_place(tmp_path, reader, content, message):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match=message):
        reader(tmp_path / "mine")


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ("Total,2455.75", 'line 3 is asked as the question "Total"'),
        ("How much?,(0.25)", '"(0.25)" on line 3 is matched only as it is written. If it is a negative'),
        ("How much?,0.25-", '"0.25-" on line 3 is matched only as it is written. If it is a negative'),
        ("When?,31/01/2024", '"31/01/2024" on line 3 is matched only as it is written. If it is a date'),
    ],
)
def test_a_row_that_a_spreadsheet_added_or_reformatted_is_pointed_out(tmp_path, row, note):
    (tmp_path / "quiz.csv").write_text(f'question,answer\nTotal of the roots?,"(1,2)"\n{row}\n')
    questions, [found] = read(tmp_path / "quiz.csv")
    assert note in found
    assert row.split(",")[1] in [question.reference for question in questions]


@pytest.mark.parametrize(
    ("reader", "name", "body"),
    [
        (read_toml, "mine.toml", "runs = 2"),
        (read_json, "split.json", '{"test": ["a"]}'),
        (read, "quiz.jsonl", '{"question": "One?", "answer": "1"}'),
        (read, "quiz.csv", "question,answer\nOne?,1"),
    ],
)
def test_a_code_fence_that_was_pasted_along_is_named(tmp_path, reader, name, body):
    (tmp_path / name).write_text(f"```{name.partition('.')[2]}\n{body}\n```\n")
    with pytest.raises(InputError, match="inside a Markdown code fence"):
        reader(tmp_path / name)


def test_an_empty_json_file_is_called_empty(tmp_path):
    (tmp_path / "split.json").write_text("\n")
    with pytest.raises(InputError, match=r"split\.json is empty"):
        read_json(tmp_path / "split.json")


def test_a_number_in_quotes_is_refused_with_the_fix():
    with pytest.raises(InputError, match=r"test = '2': .* Remove the quotes\."):
        validate(TasksConfig, {"sources": "quiz.csv", "test": "2"}, "mine.toml")


@pytest.mark.parametrize("slip", ["Set Theory", "set theory.", "set\xa0theory", "ｓｅｔ theory"])
def test_an_attribute_that_is_spelt_in_two_ways_is_pointed_out(tmp_path, slip):
    rows = f"question,answer,topic\nOne?,1,set theory\nTwo?,2,logic\nThree?,3,{slip}\n"
    (tmp_path / "quiz.csv").write_text(rows, encoding="utf-8")
    questions, [note] = read(tmp_path / "quiz.csv")
    assert f'the topic "{slip}" on line 4 is also spelt "set theory"' in note
    assert (slip,) in [question.attributes["topic"] for question in questions]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\r"), ("utf-16", "\r\n")])
def test_a_start_folders_script_reads_the_same_from_any_editor(tmp_path, encoding, line_end):
    script = "#!/bin/sh\necho café\n"
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/hint").write_bytes(script.replace("\n", line_end).encode(encoding))
    assert read_users_folder(tmp_path).read("tools/hint") == script


def test_an_empty_text_in_a_start_folder_is_pointed_out(tmp_path, caplog):
    (tmp_path / "system.md").write_text("\n")
    read_users_folder(tmp_path)
    assert "system.md is empty" in caplog.text


def test_a_task_whose_tests_are_empty_is_refused_before_it_is_played(tmp_path):
    (make_task(tmp_path) / "tests/test.sh").write_text("")
    assert "empty tests/test.sh" in refusal_by_sandbox(TerminalTask.from_folder(tmp_path)).message
