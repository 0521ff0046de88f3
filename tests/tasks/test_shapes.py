"""Data sets as they are published. The players are scripted, and are no models."""

import re
from pathlib import Path

import polars as pl
import pytest
from support.cli import DATA, needs_data, selfgym
from support.players import last_of
from support.questions import held_out, write_rows
from support.runs import run, stat, written
from support.server import Server

import selfgym as library
from selfgym import InputError

pytestmark = pytest.mark.usefixtures("in_tmp_path")
LETTERED = "Which is wet?\n\nA. sand\nB. rain"


@pytest.mark.parametrize(
    ("row", "settings", "shown", "right", "wrong"),
    [
        (
            {
                "question": {
                    "stem": "Which is wet?",
                    "choices": [{"label": "1", "text": "sand"}, {"label": "2", "text": "rain"}],
                },
                "answerKey": "2",
            },
            {},
            LETTERED,
            ["B"],
            "A",
        ),
        ({"input": "Which is wet?", "target_scores": {"sand": 0, "rain": 1}}, {}, LETTERED, ["rain"], "sand"),
        (
            {"question": "Which is wet?", "mc1_targets": {"choices": ["sand", "rain"], "labels": [0, 1]}},
            {"columns": {"answer": "mc1_targets"}},
            LETTERED,
            ["B"],
            "A",
        ),
        (
            {"input": "Which is wet?", "target_scores": {"sand": 0, "rain": 1, "drizzle": 1}},
            {},
            LETTERED,
            ["B"],
            "A",
        ),
        (
            {"question": "Sum?", "choices": ["2", "1", "0"], "answer": [1, 0, 0]},
            {},
            "Sum?\n\nA. 2\nB. 1\nC. 0",
            ["A"],
            "B",
        ),
        ({"question": "Who?", "answer": ["Ada", "A. Byron"]}, {}, "Who?", ["Ada", "A. Byron"], "Ada or Eve"),
        (
            {"question": "Who?", "answer": {"value": "Ada", "aliases": ["Byron"]}},
            {},
            "Who?",
            ["Ada", "Byron"],
            "Eve",
        ),
        (
            {"context": "Ada sang.", "question": "Who?", "answers": {"text": ["Ada"], "answer_start": [0]}},
            {"prompt": "{context} {{{Question}}}", "columns": {"answer": "answers"}},
            "Ada sang. {Who?}",
            ["Ada"],
            "0",
        ),
        (
            {"item": {"turns": [{"text": "Sum?"}]}, "gold": [{"value": 3}]},
            {"columns": {"question": "item.turns.0.text", "answer": "gold.value"}},
            "Sum?",
            ["3"],
            "4",
        ),
        (
            {"question": "Wet?", "options": ["sea", "sand", "rain"], "answer": ["A", "C"]},
            {},
            "Wet?\n\nA. sea\nB. sand\nC. rain\n\nOne option or several may be right. Give the letters of "
            "all that are.",
            ["AC", "C, A"],
            "A",
        ),
    ],
)
def test_a_shape_is_shown_and_graded_rightly(row, settings, shown, right, wrong):
    source = {"path": write_rows("q.jsonl", [row, {}]), **settings}
    answers = iter([*right, wrong])
    with Server(lambda _: f"Answer: {next(answers)}") as server:
        found = run(held_out(source, server) | {"runs": len(right) + 1}, "out")
    assert {last_of(body) for body in server.requests} == {shown}
    assert dict(found.steps["action", "reward"].rows()) == dict.fromkeys(right, 1) | {wrong: 0}


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        (
            {"question": {"body": "Sum?"}, "answer": 1},
            {},
            r'keys "body".*columns = \{ question = "question.body" \}',
        ),
        ({"question": "Sum?", "answer": [{"number": 1}]}, {}, 'keys "number".*answer = "answer.number"'),
        ({"input": "Wet?", "target_scores": {"a": 0, "b": 0}}, {}, "every option has the same score"),
        (
            {"question": "Wet?", "answer": "A", "choices": [{"value": "sea"}, {"value": "sand"}]},
            {},
            'each option is an object, with the keys "value"',
        ),
        ({"question": "Sort.", "answer": [1, 2]}, {}, "a list of numbers"),
        ({"question": "Sum?", "gold": {"n": 1}}, {"columns": {"answer": "gold.m"}}, 'name one of: "gold.n"'),
        ({"question": "Sum?", "answer": 1}, {"prompt": "{questoin}"}, 'no "questoin".*one of: "question"'),
        (
            {"question": "Sum?", "answer": 1},
            {"prompt": "{question} {answer}"},
            "would show the agent the answer",
        ),
        ({"question": "Sum?", "answer": 1, "meta": {"a": 1}}, {"prompt": "{meta}"}, 'name one of: "meta.a"'),
        ({"question": "Sum?", "answer": 1}, {"shuffle": True}, "no column of options"),
    ],
)
def test_what_cannot_be_mapped_is_an_error_that_shows_the_keys(row, settings, message):
    with pytest.raises(InputError, match=message):
        run(held_out({"path": write_rows("q.jsonl", [row, {}]), **settings}), "out")


def test_options_in_columns_are_shuffled_by_the_seed_and_a_header_may_be_absent():
    lines = [f"Twice {n}?,{2 * n},{2 * n + 1},{2 * n + 3}" for n in range(20)]
    Path("named.csv").write_text(
        "\n".join(["Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2", *lines])
    )
    Path("bare.csv").write_text("\n".join(["Twice 50?,100,7,7,A", *(f"{line},A" for line in lines)]))
    Path("pairs.tsv").write_text("Twice 1?\t2\nTwice 2?\t4\n")
    sources = ["named.csv", "named.csv", {"path": "bare.csv", "shuffle": True}, "bare.csv"]
    orders = []
    for seed, source in enumerate(sources):
        steps = run(held_out(source) | {"seed": seed}, f"out{seed}").steps
        assert set(steps["action"]) == {"A", "B", "C"}
        for text, letter in steps["observation", "action"].rows():
            assert f"{letter}. {2 * int(re.search('[0-9]+', text)[0])}" in text.splitlines()
        orders.append(set(steps["observation"]))
    assert orders[0] != orders[1]
    assert "is nearly always A" in " ".join(selfgym("check", "bare.csv").stdout.split())
    assert sorted(run(held_out({"path": "pairs.tsv", "header": False}), "pairs").steps["action"]) == [
        "2",
        "4",
    ]


def test_options_keep_their_places_if_they_name_each_other_or_the_user_says_so():
    fixed = [["1", "2", "Both A and B"], ["1", "2", "None of the above"]] * 3
    options = [*fixed, *[["1", "2", "3"]] * 12]
    rows = [
        {"id": f"{n:02}", "question": f"{n}?", "choices": each, "answer": "C"}
        for n, each in enumerate(options)
    ]
    steps = run(held_out(rows), "out").steps
    assert set(steps.filter(pl.col("observation").str.contains("Both|None"))["action"]) == {"C"}
    assert set(steps["action"]) == {"A", "B", "C"}
    assert set(run(held_out({"rows": rows, "shuffle": False}), "kept").steps["action"]) == {"C"}


def test_the_user_says_whether_a_passage_is_shown():
    row = {"Story": "Ada has five plums, and sells one.", "question": "How many are left?", "answer": 4}
    with pytest.raises(InputError, match=r'would not see the column "Story".*prompt = "{Story}'):
        run(held_out([row]), "out")
    hidden = {"rows": [row], "prompt": "{question}"}
    within = [row | {"question": f"{row['Story']} How many are left?"}]
    for number, source in enumerate((hidden, within, [row | {"Story": "Plums"}])):
        assert run(held_out(source), f"out{number}").episodes["score"].to_list() == [1]


SAYS_FOUR = {"expectations": [{"type": "contains", "value": "four"}]}


def with_judge(experiment):
    """A rubric needs one, even where patterns do all its checking."""
    return experiment | {"judge": experiment["model"]}


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("checks", "added"), [(SAYS_FOUR, ""), ({"test_list": ["assert f(2) == 4"]}, "f(2)")]
)
def test_the_user_says_whether_the_passage_of_an_open_task_is_shown(checks, added):
    row = {"context": "Ada has two plums, and doubles them.", "text": "Work it out.", **checks}
    with pytest.raises(InputError, match=r'would not see the column "context".*hide it.*prompt = "{text}"'):
        run(held_out([row]), "out")
    with Server(lambda _: "```python\nf = lambda n: 2 * n  # four\n```") as server:
        experiment = held_out({"rows": [row], "prompt": "{context} {text}"}, server)
        found = run(with_judge(experiment) if checks is SAYS_FOUR else experiment, "out")
    assert found.episodes["score"].to_list() == [1]
    assert all(text in found.steps["observation"][0] for text in (row["context"], added))


@pytest.mark.parametrize(
    ("checks", "choices"),
    [
        (SAYS_FOUR | {"answer": 4}, '"match" for "answer" or "rubric" for "expectations"'),
        ({"answer": 4, "tests": ["assert f(2) == 4"]}, '"match" for "answer" or "code" for "tests"'),
        (SAYS_FOUR | {"test_list": ["assert f(2) == 4"]}, '"code" for "test_list" or "rubric" for'),
    ],
)
def test_a_file_with_several_kinds_of_check_must_name_its_grader(checks, choices):
    with pytest.raises(InputError, match=f"Set grader to {choices}"):
        run(held_out([{"question": "Twice two?", **checks}]), "out")


def test_a_named_grader_reads_its_own_kind_of_check_and_a_label_is_none():
    row = {"question": "Twice two?", "answer": 4}
    cases = [(SAYS_FOUR, {"grader": "match"}), (SAYS_FOUR, {"grader": "rubric"}), ({"criteria": "sums"}, {})]
    with Server(lambda _: "Answer: 4") as server:
        experiments = [held_out([row | more], server, **settings) for more, settings in cases]
        experiments[1] = with_judge(experiments[1])
        scores = [run(each, f"out{n}").episodes["score"][0] for n, each in enumerate(experiments)]
    assert scores == [1, 0, 1]


@pytest.mark.sandbox
def test_a_solution_with_tests_is_not_matched_word_for_word():
    row = {"question": "Write f(x).", "answer": "def f(x):\n    return x + x", "tests": ["assert f(2) == 4"]}
    with Server(lambda _: "```python\ndef f(n): return 2 * n\n```") as server:
        assert run(held_out([row], server), "out").episodes["score"].to_list() == [1]


@pytest.mark.parametrize("has_ids", [False, True])
def test_repeats_stay_in_one_split_and_conflicts_are_left_out(has_ids):
    rows = [{"question": f"Item {n % 20}?", "answer": n if n % 20 == 0 else n % 20} for n in range(60)]
    rows.append({"question": "Item 1 ?", "answer": 1})
    if has_ids:  # With this many copies, a plain draw is sure to part some.
        rows[:0] = rows[:60] * 5
        rows = [row | {"id": number} for number, row in enumerate(rows[:-1])] + rows[-1:]
    experiment = held_out(write_rows("q.jsonl", rows), train=9, test=9) | {"schedule": {"replay_tasks": 0}}
    found = run(experiment, "out")
    asked = found.steps.join(found.episodes, on="episode").group_by("observation").agg(pl.n_unique("view"))
    assert set(asked["view"]) == {1}
    assert "Item 0?" not in asked["observation"]
    printed = " ".join(selfgym("plan", written(experiment, Path("x.toml"))).stdout.split())
    assert "left out 1 question whose repeats give conflicting answers" in printed
    assert ("repeats of a question under another id" if has_ids else "40 rows repeating") in printed
    assert "1 question has a twin" in printed


class DataSet:
    """Has the one method of a Hugging Face data set that is used."""

    def __init__(self, rows):
        self.rows = rows

    def to_list(self):
        return self.rows


@pytest.mark.parametrize(
    "wrap", [lambda rows: rows, pl.DataFrame, lambda rows: [DataSet(rows)], lambda rows: [{"rows": rows}]]
)
def test_rows_from_python_are_the_same_tasks_as_their_file(wrap):
    rows = [{"question": f"Item {n}?", "answer": [f"a{n}", f"b{n}"]} for n in range(3)]
    from_file = run(held_out(write_rows("q.jsonl", rows)), "file").episodes
    given = run(held_out(None, sources=wrap(rows)), "given").episodes
    assert given["task", "version", "score"].rows() == from_file["task", "version", "score"].rows()
    with pytest.raises(InputError, match="given from Python"):
        library.regrade("given")


@needs_data
def test_every_sample_shape_passes_its_check():
    settings = {
        "context-column.json": r'prompt = "{Body} {Question}"',
        "context-column-same-question.jsonl": r'prompt = "{body} {question}"',
    }
    for path in sorted((DATA / "shapes").iterdir()):
        source = ", ".join(filter(None, [f'path = "{path}"', settings.get(path.name)]))
        Path("x.toml").write_text(
            f'learners = ["frozen"]\nmodel = "scripted/random"\ntasks.sources = [{{ {source} }}]'
        )
        assert re.search(r"\b([1-9]\d*) of \1 tasks passed", selfgym("check", "x.toml").stdout), path
    refused = selfgym("check", DATA / "shapes/context-column-same-question.jsonl", status=2)
    assert 'prompt = "{body}' in refused.stderr


@pytest.mark.sandbox
def test_a_generator_supplies_fresh_tasks_until_there_is_a_verdict_and_scores_in_the_sandbox(tmp_path):
    pytest.importorskip("reasoning_gym")

    def respond(body):
        terms = re.search(r"(\d+) ([+-]) (\d+) =", last_of(body))
        knows = "=" in body["messages"][0]["content"] and int(terms[1]) % 3 == 0
        return f"Answer: {int(terms[1]) + int(terms[2] + terms[3]) + (not knows)}"

    source = {"path": "reasoning-gym/chain_sum", "options": {"max_terms": 2, "max_digits": 2}}
    with Server(respond) as server:
        experiment = held_out(source, server, train=2, test=5)
        experiment |= {"learners": ["history"], "schedule": {"replay_tasks": 0}}
        found = run(experiment | {"decide": {"worth": 0.2}}, "one")
        by_run = run(experiment | {"runs": 2}, "two").episodes.filter(view="test")
    assert stat(found)["verdict"] == "improved"
    assert found.episodes.filter(view="test", checkpoint=0).height >= 20
    assert by_run["task"].n_unique() == 10

    # This generator's scorer passes the answer to `eval`.
    with Server(lambda _: f"Answer: open({str(tmp_path / 'escaped')!r}, 'w').write('x')") as server:
        assert run(held_out("reasoning-gym/spiral_matrix", server, test=1), "evil").episodes["score"][0] == 0
    assert not (tmp_path / "escaped").exists()
    assert run(held_out("reasoning-gym/n_queens", test=3), "grids").episodes["score"].to_list() == [1, 1, 1]
    with pytest.raises(InputError, match='Did you mean "chain_sum"'):
        run(held_out("reasoning-gym/chainsum"), "typo")
