"""A unit may be added or left out only where the question asks for it. The servers are scripted."""

import json

import pytest
from support.cli import DATA, needs_data
from support.questions import grades_of

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# Each case has a reference, an answer and a question.
RIGHT = [
    ("0.25", "25%", "What share is left?"),
    ("25", "25%", "What percentage is left?"),
    ("0.5%", "0.5", "What is the rate, in percent?"),
    ("50%", "0.5", "What share is left?"),
    ("25", "25%", "Two coins are tossed. What is the chance of two heads?"),
    ("5", "5 cents", "A pen costs $1.05. How many cents is that over a dollar?"),
    ("18", "$18", "She sells 9 eggs at $2. How much does she make every day?"),
    ("18", "18 dollars a day", "She sells 9 eggs at $2. How much does she make?"),
    ("5 km", "5", "He walks 2,500 m twice. How far is that in kilometres?"),
    ("90", "90 minutes", "Each lap takes 30 minutes. How long do three take?"),
    ("60", "60 miles per hour", "A car goes 120 miles in 2 hours. How fast is it?"),
    ("12", "12 square feet", "A rug is 3 feet by 4 feet. What is its area?"),
    ("12", "12 years old", "How old is Ann?"),
    (r"30^\circ", "30", "Find the angle $ABC$."),
    ("5", "5 negative roots", "How many negative roots are there?"),
    ("5", "5 apples in total", "How many are there?"),
    ("5", "5 in the box", "How many pens are left?"),
    ("5 mW", "5 milliwatts", "What is the power?"),
    ("5 km", "5 KM", "How far is it?"),
    ("B", "5", "How far is it?\nA. 4 km\nB. 5 km\nC. 6 km"),
]
WRONG = [
    ("0.25", "0.25%", "What share is left?"),
    ("0.25", "0.25%", "A rate is 25%. Write it as a decimal."),
    ("0.5%", "0.5", "What is the rate?"),
    ("0.5%", "0.005", "What is the rate, in percent?"),
    ("5 mW", "5 MW", "What is the power?"),
    ("5mW", "5MW", "What is the power?"),
    ("5 mW/cm^2", "5 MW/cm^2", "What is the intensity?"),
    ("8 Mb", "8 MB", "How large is the file?"),
    ("5 mM", "5 mm", "What is the concentration?"),
    *(
        (f"5 {right}", f"5 {given}", "?")
        for right, given in (("m", "M"), ("nM", "nm"), ("Pa", "pA"), ("ms", "mS"))
    ),
    ("5", "5 negative", "How many negative roots are there?"),
    ("5", "5 cents", "What is 2 + 3?"),
    ("5", "5 cents", "A pen costs 50 cents. How many dollars do ten cost?"),
    ("5", "5 (all measured in cents)", "A pen costs $0.50. What do ten cost?"),
    ("$5", "$5 cents", "What do ten cost?"),
    ("5", "$5", "Let $x = 2$ and $y = 3$. Find $x + y$."),
    ("2", "2 minutes", "Each lap takes 30 minutes. How many hours do four take?"),
    ("5", "5 furlongs", "How many miles is it?"),
    ("500 nm", "500", "What is the wavelength?"),
    ("5, 6", "5 cents, 6 cents", "Give both prices in dollars."),
    ("B", "5 cents", "What is 2 + 3?\nA. 4\nB. 5\nC. 6"),
]


def scores_of(cases, **settings):
    return grades_of([(right, f"Answer: {given}", question) for right, given, question in cases], **settings)


@pytest.mark.parametrize("grader", ["match", "math"])
def test_a_unit_is_added_or_dropped_only_where_it_is_asked_for(grader):
    pytest.importorskip("math_verify")
    scores = scores_of(RIGHT + WRONG, grader=grader)
    assert [case for case, score in zip(RIGHT + WRONG, scores, strict=True) if score != (case in RIGHT)] == []


def test_the_same_holds_beside_an_expression():
    pytest.importorskip("math_verify")
    cases = [
        (r"2\sqrt{2}", r"\sqrt{8}\text{ cm}", "Give the side in centimetres."),
        (r"2\sqrt{2}", r"\sqrt{8}\text{ km}", "Give the side in centimetres."),
        (r"2\%", r"\sqrt{4}", "What is the rate?"),
    ]
    assert scores_of(cases, grader="math") == [1, 0, 0]


@needs_data
def test_a_published_answer_may_have_the_unit_that_its_solution_gives_it():
    rows = [json.loads(line) for line in (DATA / "questions/gsm8k.jsonl").read_text().splitlines()]
    cases = []
    for row in rows:
        solution, _, right = row["answer"].rpartition("\n#### ")
        if (
            f">>{right}" in (last := solution.rpartition("\n")[2])
            and "$<<" in last
            and "$" in row["question"]
        ):
            cases.append((right, f"${right}", row["question"]))
    assert len(cases) > 50
    assert [case for case, score in zip(cases, scores_of(cases), strict=True) if not score] == []
