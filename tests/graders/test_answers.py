"""Reading an answer as a careful person would. The servers are scripted, and are no models."""

import json
import random

import pytest
from support.cli import DATA, needs_data, selfgym
from support.questions import grades_of, held_out
from support.runs import run
from support.server import Server

from selfgym.graders.judge import read_verdict
from selfgym.replies import FORMATS

pytestmark = pytest.mark.usefixtures("in_tmp_path")
METALS = "Which are metals?\nA. iron\nB. oak\nC. gold\nD. silk"
RIGHT = [
    ("8", r"Two cubed gives \(\boxed{8}\) in all."),
    (r"\frac{1}{2}", r"First \boxed{1}, by a slip. In truth it is $\boxed{\frac{1}{2}}$."),
    ("21", "Three sevens. Thus the final answer is **21**. That is all."),
    ("21", "21\nScore: 0.9"),
    ("C", "The best option is (C).", METALS),
    ("C", "Answer: C because it conducts", METALS),
    ("AC", "Answer: (C) and (A)", METALS),
    ("40", "Answer: 35\n\nOne was missed.\n\nCorrected answer: 40"),
    ("40", "[THINK]Answer: 35[/THINK]Answer: 40"),
    ("40", "Answer: 40 (5 × 8), Score: 1."),
    ("40", "Answer: 40, since each box has eight"),
    ("Bern", "Answer: Bern (the capital)"),
    ("40 (pens)", "Answer: 40 pencils"),
    ("5 (km)", "Answer: 5", "How many km?"),
    (r"9\text{ cubic units}", "Answer: 9"),
    ("6e5", r"Answer: 6 \times 10^{5}\mathrm{~Pa}", "Give it in pascals."),
    ("} ) ]", "Answer: } ) ], Score: 1."),
    ("7", r"$\text{Answer: } 7$"),
    ("['2.0', '10.5']", "Answer: [2, 10.5]"),
    ("ash elm oak", "Answer: ash, elm, oak"),
    ("1 0\n0 1", "Answer:\n```\n1 0\n0 1\n```\nScore: 1."),
    ("1 0\n0 1", "Answer: 1 0\n0 1, Score: 1."),
    ("12", "Answer: 12\nThat is one dozen in all.\nScore: 1."),
    (r"We find \boxed{3}, and twice that is \boxed{6}.", "Answer: 6"),
    (r"So the roots are $\boxed{1}$ and $\boxed{4}$.", "Answer: 1, 4"),
    (r"So \boxed{3}. Check: \boxed{3}", "Answer: 3"),
    ("42", "Answer: 42, Score: 0.9\nNew answer: none needed"),
    ("42", "The answer is 42.\nLet me know if you have any other questions!"),
    ("42", "If x = 6, then the answer is 42."),
    ("42", "It is not prime, so the answer is 42."),
    ("43", r"First part: \boxed{42}. Adding one, the answer is 43."),
]
WRONG = [
    ("40", "[THINK]Answer: 40[/THINK]I give up."),
    ("40", "[THINK]So the answer is 40."),
    ("40", "If the answer is 40, the sum would be odd."),
    ("40", r"\boxed{40} was my first thought. Wait, that is wrong."),
    ("40", "Answer: 40 (thousand)"),
    ("40", "Answer: 40 (squared)"),
    ("5 m", "Answer: 5 (km)"),
    ("5 (km)", "Answer: 5 m"),
    ("2", "Answer: 2 (x + 1)"),
    ("Mercury (planet)", "Answer: Mercury (element)"),
    ("C", "Answer: C (oak)", METALS),
    ("AC", "Answer: A", METALS),
    ("AC", "Answer: A or C", METALS),
    ("AC", "Answer: A, B, C", METALS),
    ("AC", "Answer: CA", f"Put the two metals in order of weight.\n{METALS}"),
    (") ]", "Answer: } ) ], Score: 1."),
    ("ash elm oak", "Answer: ash, oak, elm"),
    ("(1, 2)", "Answer: [1, 2]"),
    ("1 000", "Answer: 1, 000"),
    ("1 0\n0 1", "Answer:\n1 0\n1 1"),
    ("42", "Answer: 42 (second guess: 43)"),
    ("Paris", "Answer: Paris (I mean Lyon)"),
    ("Paris", "Answer: Paris (Lyon, Marseille, Nice)"),
    ("12", "Answer: 12 (in thousands of dollars)"),
    ("12", "Answer: 12 (x 10^3 meters)"),
    ("C", "Answer: C, since A is equally right", METALS),
    ("yes", "Answer: yes, which is wrong"),
    ("42", "I don't think the answer is 42."),
    ("42", r"The answer is not \boxed{42}."),
    ("42", r"It is 41 or \boxed{42}."),
    ("42", r"\boxed{42} and 43"),
    ("42", "The answer is 41 or the answer is 42"),
    ("42", "The answer is 42.\nActually, it is 43."),
    ("42", "The answer is 42. No, 43."),
    ("42", r"First part: \boxed{42}. Adding one, the answer is 43."),
]


def test_answers_are_read_as_they_are_meant():
    scores = grades_of(RIGHT + WRONG)
    assert [case for case, score in zip(RIGHT + WRONG, scores, strict=True) if score] == RIGHT


@pytest.mark.parametrize("grader", ["match", "math"])
def test_hedges_several_answers_and_near_misses_stay_wrong(grader):
    pytest.importorskip("math_verify")
    rng = random.Random(0)
    hedges = [
        "{} or {}",
        "{}, {}",
        "{} and {}",
        "{} ({})",
        "{} (or {})",
        "{} (maybe {})",
        "{} / {}",
        "{}\n{}",
    ]
    hedges += ["{}, because it could be {}", "either {} or {}", "{} (if not, {})", "not {}, but {}?"]
    hedges += [r"\boxed{{{}}} or \boxed{{{}}}", r"\boxed{{{}}}, \boxed{{{}}}", "between {} and {}"]
    misses = [
        "-{}",
        "{}0",
        "{}.01",
        "{} million",
        "{}!",
        "not {}",
        "{}^2",
        "1/{}",
        "{}x",
        "over {}",
        "{} (million)",
    ]
    frames = ["Answer: {}, Score: 0.9.", "So the answer is {}.", r"We get $\boxed{{{}}}$.", "{}"]
    cases = []
    for _ in range(150):
        right, other = rng.sample(range(3, 99), 2)
        answer = rng.choice(hedges).format(*rng.sample([right, other], 2))
        frame = rng.choice(frames[:1] if "\n" in answer else frames)
        cases += [
            (str(right), frame.format(answer)),
            (str(right), frame.format(rng.choice(misses).format(right))),
        ]
    assert [case for case, score in zip(cases, grades_of(cases, grader=grader), strict=True) if score] == []


@needs_data
@pytest.mark.parametrize("grader", ["match", "math", "judge"])
def test_the_sample_replies_get_their_scores(grader):
    cases = [json.loads(line) for line in (DATA / "replies.jsonl").read_text().splitlines()]
    cases = [case for case in cases if case.get("grader", "match") == grader]
    if grader == "judge":
        scores = [read_verdict(case["reply"]) for case in cases]
    else:
        scores = grades_of(
            [(case["reference"], case["reply"], case["question"]) for case in cases], grader=grader
        )
    assert [
        case["reply"] for case, score in zip(cases, scores, strict=True) if score != case["expected"]
    ] == []


@pytest.mark.parametrize(
    ("judgment", "verdict"),
    [
        ("**Verdict: incorrect** - the units differ", False),
        ("They agree. Verdict: correct, as both say 4.", True),
        ("[THINK]Verdict: correct", None),
        ("Verdict: correct (or incorrect)", None),
        ("Verdict: correct, if rounding is allowed", None),
        ("Verdict: correct - no, it differs", None),
    ],
)
def test_a_remark_is_no_part_of_a_verdict(judgment, verdict):
    assert read_verdict(judgment) is verdict


@pytest.mark.parametrize("form", ["action", "answer"])
@pytest.mark.parametrize(
    "answer", ["def f(x):\n    return x\n\nf(1)", "* . _\n_ . *", "Roses are red.\nSo are they all."]
)
def test_an_answer_of_several_lines_comes_back_whole(form, answer):
    assert FORMATS[form].parse(FORMATS[form].past_turn(answer, 1))[:2] == (answer, 1)


@pytest.mark.parametrize(("form", "answer"), [("action", "UP"), ("action", "reveal 3 4"), ("answer", "42")])
def test_what_follows_an_answer_of_one_line_is_no_part_of_it(form, answer):
    following = ["Reason: food", "Probability: 0.9", "6 * 7 = 42", "---", "because it is so", "#### 42", "✅"]
    following += ["<|im_end|>", "</answer>", "safe cell by count"]
    replies = [f"Answer: {answer}\n{line}\nScore: 1" for line in following]
    replies += [f"Answer:\n{answer}\nReason: food\nScore: 1", f"Answer: {answer}\nIt is six sevens, Score: 1"]
    replies += [f"{mark} Answer: {answer}\n{mark} Score: 1" for mark in ("-", "1.", ">", "###", "My")]
    assert [reply for reply in replies if FORMATS[form].parse(reply)[:2] != (answer, 1)] == []


def test_inferred_answers_are_counted_apart():
    replies = {"One?": "Answer: 1", "Two?": "The answer is 2.", "Three?": "I cannot tell."}
    rows = [{"question": question, "answer": number} for number, question in enumerate(replies, 1)]
    with Server(lambda body: replies[body["messages"][-1]["content"]]) as server:
        found = run(held_out(rows, server), "out")
    assert sorted(found.episodes["score", "inferred", "unreadable"].rows()) == [
        (0, 0, 1),
        (1, 0, 0),
        (1, 1, 0),
    ]
    assert "no `Answer:` line, 1 of 3 at checkpoint 0" in " ".join(selfgym("stats", "out").stdout.split())
