import json
import tomllib
from datetime import datetime, time, timedelta

import polars as pl
import pytest
from openpyxl import Workbook
from support.cli import DATA, needs_data, selfgym
from support.players import code_questions, last_of
from support.runs import run, tasks, written
from support.server import Server
from support.terminal import evaluation, make_task

from selfgym import InputError
from selfgym.graders.judge import read_verdict
from selfgym.graders.match.matching import matches, matches_choice

REFERENCE = {"name": "scripted/reference"}
PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
PIXEL += "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.mark.parametrize(
    ("answer", "reference", "right"),
    [
        ("$1,200.00", "1200", True),
        ("\\boxed{\\frac{1}{2}}", "0.5", True),
        ("x = 18", "18", True),
        ("18 dollars", "18", True),
        ("PARIS.", "Paris", True),
        ("−3", "-3", True),
        ("3,5", "3.5", True),
        ("12.5%", "12,5 %", True),
        ("3, 5", "3,5", True),
        ("3, 5", "3.5", False),
        ("1,234", "1.234", False),
        ("1,2,3", "1.2", False),
        ("-1", "-1,0", False),
        ("2,1", "2,10", False),
        ("5,0", "5", False),
        ("1500", "1.500", False),
        ("1/3", "0.333333333333333", True),
        ("200/3", "66.6666666666667", True),
        ("1/7", "0.14285714285714285", True),
        ("1/3", "0.333333", False),
        ("3.14159265358978", "3.14159265358979", False),
        ("March 2nd, 2024", "2024-03-02", True),
        ("2 Mar 2024", "2024-03-02", True),
        ("3 February 2024", "2024-03-02", False),
        ("8:11", "08:11:00", True),
        ("8:11", "08:11:30", False),
        ("2π/3", r"\frac{2\pi}{3}", True),
        ("-3√3/4", r"\frac{-3\sqrt{3}}{4}", True),
        ("n(n+1)/2", r"\frac{n(n+1)}{2}", True),
        ("a^2/4", r"\frac{a^2}{4}", True),
        ("a+b/2", r"\frac{a+b}{2}", False),
        ("1/2x", r"\frac{1}{2x}", False),
        ("2", r"2\hbar", False),
        ("2 φ", "2", False),
        ("1/2", r"\frac{1}{2} mv", False),
        ("5 N", "5", True),
        ("5 newtons", "5 N", True),
        ("5 J", "5 N", False),
        ("2", "2N", False),
        ("500", "500 nm", True),
        ("12 Ω", "12", True),
        ("$18/day", "18", True),
        ("60 miles per hour", "60 mph", True),
        ("1,000 zz", "1000 zz", True),
        ("100", "100 kr", True),
        ("$5/hour", "$5 per day", False),
        ("$5", "$5 per day", True),
        ("3", "-3", False),
        ("18 or 19", "18", False),
        ("180", "18", False),
        ("not Paris", "Paris", False),
        ("5 km", "5 m", False),
        ("", "0", False),
    ],
)
def test_matching(answer, reference, right):
    assert matches(answer, reference) == right


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("B", True),
        ("(b)", True),
        ("B) 12", True),
        ("12", True),
        ("A", False),
        ("B or C", False),
        ("B) 10", False),
    ],
)
def test_matching_a_choice(answer, right):
    assert matches_choice(answer, "B", ("10", "12", "14")) == right


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("They agree.\n**Verdict: correct**", True),
        ("Verdict: incorrect", False),
        ("correct: no", False),
        ("It may be correct, or not", None),
        ("", None),
    ],
)
def test_reading_a_judgment(text, verdict):
    assert read_verdict(text) is verdict


@pytest.mark.parametrize("images", ["skip", "send"])
def test_hle_loads_as_published_and_hides_its_answers(tmp_path, images):
    common = {"category": "Math", "raw_subject": "Algebra", "rationale": "SECRET-WHY", "image": ""}
    rows = [
        {**common, "id": "a1", "question": "Name it.", "answer": "SECRET-WORD", "answer_type": "exactMatch"},
        {
            **common,
            "id": "b2",
            "question": "Which?\n\nAnswer Choices:\nA. red\nB. blue",
            "answer": "B",
            "answer_type": "multipleChoice",
        },
        {
            **common,
            "id": "c3",
            "question": "What is shown?",
            "answer": "dot",
            "answer_type": "exactMatch",
            "image": PIXEL,
        },
    ]
    pl.DataFrame(rows).write_parquet(tmp_path / "hle.parquet")
    with Server(lambda body: "Explanation: none\nAnswer: blue\nConfidence: 80%") as server:
        experiment = evaluation(
            "hle.parquet", {"name": "openai/x", "base_url": server.url}, 2 + (images == "send"), images=images
        )
        done = selfgym(
            "run", written(experiment, tmp_path / "x.toml"), "--out", tmp_path / "run", "--no-report"
        )
        found = run(tmp_path / "x.toml", tmp_path / "run")
    assert found.episodes["score"].to_list()[:2] == [0, 1]
    assert set(found.steps["self_score"]) == {0.8}
    assert "SECRET" not in str(server.requests)
    assert (PIXEL in str(server.requests), "1 question" in done.stderr) == (
        images == "send",
        images == "skip",
    )


TABLE = 'id,question,answer\nq1,"What is 1,5 + 2?",3.5\nq2,"Où est\nle café?",Là\nq3,Zero?,007\n'


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        'id;question;answer\nq1;What is 1,5 + 2?;3,5\nq2;"Où est\nle café?";Là\nq3;Zero?;007\n'.encode(
            "cp1252"
        ),
        f"My quiz,,\n,,\n{TABLE.replace('id,question,answer', 'ID,Question ,ANSWER')}\n,,\n".encode("utf-16"),
    ],
)
def test_a_spreadsheet_as_people_save_it(tmp_path, saved):
    (tmp_path / "quiz.csv").write_bytes(saved)
    steps = run(evaluation(tmp_path / "quiz.csv", REFERENCE, 3), tmp_path / "run").steps
    assert steps.select("observation", "action", "reward").rows() == [
        ("What is 1,5 + 2?", "3.5", 1),
        ("Où est\nle café?", "Là", 1),
        ("Zero?", "007", 1),
    ]


@pytest.mark.parametrize("style", [0, 1, 2])
def test_a_file_with_decimal_commas_takes_answers_in_either_notation(tmp_path, style):
    rows = [("3,5", "3.5", "35"), ("1,234", "1.234", "1234"), ("12,5%", "12.5%", "125%")]
    rows += [
        ("1\u202f234,50", "1234.5", "1234"),
        ("1,23E+05", "123000", "1.23"),
        ("-0,25 €", "-0.25", "0.25"),
        ("1.500", "1500", "1,5"),
        ("1.000.000 €", "1000000", "1000"),
        ("24.12.2026", "24.12.2026", "24122026"),
    ]
    lines = [f"Number {number}{' in euros' * ('€' in row[0])}?;{row[0]}\n" for number, row in enumerate(rows)]
    (tmp_path / "quiz.csv").write_text("question;answer\n" + "".join(lines), encoding="utf-8")
    with Server(lambda body: f"Answer: {rows[int(last_of(body)[7])][style]}, Score: 1.") as server:
        model = {"name": "openai/x", "base_url": server.url}
        episodes = run(evaluation(tmp_path / "quiz.csv", model, len(rows)), tmp_path / "run").episodes
    assert episodes["score"].to_list() == [style < 2] * len(rows)
    assert ("The reference is: 1.234" in episodes["note"]) == (style == 2)


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [["ID", "Question", "Answer"], [1, "Où est\nle café?", "Là"], [2, "A tenth, thrice?", 0.1 * 3]]
ROWS += [[3, "Zero?", "007"], [4, "When?", datetime(2024, 3, 1)], [5, "Is it?", True], [6, "How many?", 18.0]]


def test_an_excel_workbook_reads_like_the_same_table_in_csv(tmp_path):
    shifted = [["My quiz"], [], *([None, *row] for row in ROWS), [], [None] * 9]
    book = workbook(tmp_path / "quiz.xlsx", notes=[["Ask me", "later"]], hidden=ROWS[:2], quiz=shifted)
    (tmp_path / "quiz.csv").write_text(
        'id,question,answer\n1,"Où est\nle café?",Là\n2,"A tenth, thrice?",0.3\n3,Zero?,007\n'
        "4,When?,2024-03-01\n5,Is it?,true\n6,How many?,18\n"
    )
    saved, clean = (
        run(evaluation(file, REFERENCE, 6), tmp_path / file.suffix) for file in (book, tmp_path / "quiz.csv")
    )
    assert saved.steps.equals(clean.steps)
    assert saved.episodes["version"].equals(clean.episodes["version"])
    assert saved.episodes["version"].n_unique() == 6


FORMATTED = [  # a cell's value and format; what it shows; another right answer; a wrong one
    (16 / 21, "0.0%", "76.2%", "16/21", "76%"),
    (475 / 7, '#,##0.00 "€";[Red]-#,##0.00', "67.86", "475/7", "67.85"),
    (0.125, "0.00", "0.13", "0.125", "0.12"),
    (-2.5, "_($* #,##0_);_($* (#,##0)", "-3", "-2.5", "3"),
    (1.5, "0.0##", "1.5", "3/2", "2"),
    (103, "00000", "00103", "103", "1030"),
    (1234567, "#,##0,", "1234567", "1,234,567", "1235"),
    (time(8, 11), "hh:mm", "08:11", "8:11:00", "8:12"),
    (time(14, 30, 20), "h:mm", "14:30", "14:30:20", "2:30"),
    (time(14, 30), "[$-409]h:mm AM/PM;@", "2:30 PM", "14:30", "2:30 am"),
    (time(0, 3, 25), "mm:ss", "03:25", "0:03:25", "25:03"),
    (datetime(2024, 3, 1), "mmm-yy", "March 2024", "Mar 2024", "May 2024"),
    (datetime(2024, 3, 2, 9, 5), "mm-dd-yy", "2024-03-02", "March 2, 2024", "2024-02-03"),
    (timedelta(hours=26), "[h]:mm", "26:00", "26:00:00", "2:00"),
    (datetime(2024, 3, 2), "d mmmm yyyy", "2024-03-02", "2 March 2024", "2024-02-03"),
]


@pytest.mark.parametrize("column", [2, 3, 4])
def test_a_formatted_cell_is_right_as_it_is_shown_and_by_its_value(tmp_path, column):
    book = Workbook()
    book.active.append(["id", "question", "answer"])
    for number, (value, format, *_) in enumerate(FORMATTED):
        book.active.append([f"q{number:02}", f"Number {number}?", value])
        book.active.cell(number + 2, 3).number_format = format
    book.save(file := tmp_path / "quiz.xlsx")
    with Server(lambda body: f"Answer: {FORMATTED[int(last_of(body)[7:-1])][column]}, Score: 1.") as server:
        model = {"name": "openai/x", "base_url": server.url}
        episodes = run(evaluation(file, model, len(FORMATTED)), tmp_path / "run").episodes
    assert episodes["score"].to_list() == [column < 4] * len(FORMATTED)
    if column == 4:
        assert episodes["note"].to_list() == [f"The reference is: {row[2]}" for row in FORMATTED]


@pytest.mark.parametrize(
    ("sheets", "size", "words"),
    [
        ({"easy": ROWS, "hard": ROWS}, None, '"easy" and another on "hard"'),
        ({"quiz": [*ROWS, [], [7, "Why?", "#DIV/0!"]]}, None, 'sheet "quiz", row 9: the answer is a spread'),
        ({"quiz": [*ROWS, [7, "Why?"]]}, None, "row 8: the answer is empty"),
        ({"quiz": [*ROWS, [7, "Why?", "=1+1"]]}, None, "row 8: .* formula, save the workbook in Excel"),
        ({}, None, "no header"),
        ({"quiz": ROWS}, 900, "not a whole Excel workbook"),
    ],
)
def test_a_bad_workbook_is_refused_by_its_sheet_and_row(tmp_path, sheets, size, words):
    book = workbook(tmp_path / "quiz.xlsx", **sheets)
    book.write_bytes(book.read_bytes()[:size])
    with pytest.raises(InputError, match=words):
        run(evaluation(book, REFERENCE, 6), tmp_path / "run")


@pytest.mark.parametrize(
    ("edit", "table", "words"),
    [
        (lambda text: text.replace('"q1"', '"q0"'), {}, "q0"),
        (lambda text: text.replace('"ZX3"', '""'), {}, "line 4"),
        (lambda text: text.replace('"answer"', '"solution"'), {}, 'no column "answer".*answer = "solution"'),
        (lambda text: text.replace("item 7?", "x" * 1_000_001), {}, "1,000,000"),
        (lambda text: text[:-9], {}, "line 60"),
        (lambda text: text, {"train": 59}, "sources have only 60"),
        (lambda text: text, {"ood": {"shelf": "fra"}}, 'Did you mean "far"'),
        (lambda text: text, {"split": {"train": ["q1"], "test": ["q1"]}}, "overlap"),
        (lambda text: text, {"split": {"train": ["q1"], "test": ["q99"]}}, 'unknown id "q99"'),
        (
            lambda text: text.replace("item 2?", "ITEM  1?").replace('"ZX2"', '"ZX1"'),
            {"split": {"train": ["q1"], "test": ["q2"]}},
            "same question",
        ),
    ],
)
def test_a_bad_set_is_refused_before_any_call(tmp_path, edit, table, words):
    file = code_questions(tmp_path / "q.jsonl")
    file.write_text(edit(file.read_text()))
    experiment = tasks(file, tasks=table)
    if "split" in table:
        (tmp_path / "split.json").write_text(json.dumps({"splits": table["split"]}))
        experiment["tasks"] = {"sources": [str(file)], "split": str(tmp_path / "split.json")}
    with pytest.raises(InputError, match=words):
        run(experiment, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@needs_data
def test_published_files_load_with_only_a_column_mapping(tmp_path):
    aqua = {"path": str(DATA / "questions/aqua.json"), "columns": {"answer": "correct"}}
    experiment = evaluation("", REFERENCE, 400, ood={"source": "aqua"})
    experiment["tasks"]["sources"] = [str(DATA / "questions/gsm8k.jsonl"), aqua]
    found = run(experiment, tmp_path)
    assert found.episodes.group_by("view").agg(pl.sum("score")).sort("view").rows() == [
        ("ood", 254),
        ("test", 400),
    ]
    assert found.steps["action"].str.len_chars().max() < 12


@needs_data
def test_seagyms_index_and_split_give_twenty_batches_of_twenty():
    files = {"index": "terminal_hle_task_index.json", "split": "terminal_hle_seed42_80_35_55.json"}
    sets = [
        part for key, name in files.items() for part in ("--set", f"tasks.{key}={DATA / 'seagym' / name}")
    ]
    printed = selfgym("plan", "--preset", "seagym", "--model", "scripted/reference", *sets).stdout
    assert "80 train, 35 val, 55 test" in printed
    assert "20 batches of 20" in printed
    assert "about 770M tokens" in " ".join(printed.split())


@pytest.mark.sandbox
def test_a_seagym_config_is_imported_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("SEAGYM_DATA_ROOT", str(tmp_path / "data"))
    scoring = {"main_reward_key": "quality", "score_transform": "binary_threshold", "success_threshold": 0.5}
    index = []
    for name in "abcdef":
        make_task(
            tmp_path / "data/set" / name,
            test="""echo '{"quality": 0.6, "reward": 0}' > /logs/verifier/reward.json""",
        )
        index.append(
            {
                "task_id": name,
                "source": {"dataset_path": "data://set", "task_name": name},
                "attributes": {"far": name == "f"},
                "scoring": scoring,
            }
        )
    views = [
        {"name": "id_test", "filter": {"attributes.far": False}},
        {"name": "ood_test", "filter": {"attributes.far": True}},
    ]
    files = {
        "index": {"tasks": index},
        "split": {"splits": {"train": ["a", "b", "c"], "val": ["d"], "test": ["e", "f"]}},
        "plan": {"train_batches": [["c"], ["a", "b"]]},
        "config": {
            "seed": 3,
            "task_dataset": {"path": "index.json"},
            "split_manifest": {"path": "split.json"},
            "schedule": {"batch_size": 2, "num_epochs": 1},
            "dataloader": {"batch_plan_path": "plan.json"},
            "evaluation_strategy": {"final_test_views": views},
            "mystery": 1,
        },
    }
    for name, data in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(data))
    assert "mystery" in selfgym("import", "seagym", "config.json", cwd=tmp_path).stdout
    methods = [
        ("ace", {"feedback_mode": "reward_only"}, {"name": "ace", "feedback": "reward", "rounds": 0}),
        ("tf_grpo", {"given_ground_truth": True}, {"name": "tfgrpo", "feedback": "reference"}),
        ("gepa", {"max_metric_calls": 9}, {"name": "gepa", "rollouts": 9}),
        ("prompt_refine", {}, {"name": "summary"}),
    ]
    for name, settings, expected in methods:
        baseline = {"class_path": f"seagym.baselines.{name}:Method", "config": settings | {"odd": 1}}
        (tmp_path / f"{name}.json").write_text(json.dumps(files["config"] | {"baseline": baseline}))
        printed = selfgym("import", "seagym", f"{name}.json", cwd=tmp_path).stdout
        assert "so it may learn otherwise: odd" in " ".join(printed.split())
        imported = tomllib.loads((tmp_path / f"{name}.toml").read_text())
        [learner] = imported["learners"]
        assert (learner if isinstance(learner, dict) else {"name": learner}).items() >= expected.items()
        assert imported["tasks"]["max_steps"] == 300
    episodes = run(tmp_path / "config.toml", tmp_path / "run").episodes
    assert episodes.filter(view="train").select("checkpoint", "task").rows() == [(0, "c"), (1, "a"), (1, "b")]
    assert set(
        episodes.filter(pl.col("view").is_in(["test", "ood"])).select("view", "task", "score").rows()
    ) == {("test", "e", 1), ("ood", "f", 1)}
