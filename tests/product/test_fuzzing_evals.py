"""Seeded noise for eval files, the shapes of questions and a judge's verdicts."""

import asyncio
import copy
import json

import pytest
from support.fuzzing_evals import DOCUMENTS, PROMPTFOO, REPLIES, damaged, make_skill, refusal_of

from selfgym import Rng
from selfgym.core.grade import Transcript, Work
from selfgym.core.messages import Message, Reply
from selfgym.graders.checks.judging import NoVerdict, judge_work

LOOPS = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"
VERDICT_PIECES = [
    *(
        "1",
        "2",
        "0",
        "999",
        "٣",
        "²",
        ": ",
        ". ",
        "met",
        "not met",
        "unmet",
        "pass",
        "yes",
        "no",
        "\n",
        "\n",
        " ",
    ),
    *(
        "Evidence",
        "Evidence 1: ",
        "Expectation #",
        "|",
        "**",
        '"',
        "✅",
        "Wait, ",
        "<think>",
        "</think>",
        "\ud800",
    ),
]


@pytest.fixture
def evals(tmp_path):
    return make_skill(tmp_path)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_damaged_file_is_graded_or_refused_by_name(evals, name):
    rng = Rng("fuzz", name)
    assert [refusal_of(evals, name, DOCUMENTS[name], reply) for reply in REPLIES] == [None] * len(REPLIES)
    refusals = [refusal_of(evals, name, damaged(rng, DOCUMENTS[name])) for _ in range(60)]
    assert any(refusals)
    assert [each for each in refusals if each and (name not in each or len(each) > 5_000)] == []


def with_assertion(kind, value):
    return {"tests": [{"assert": [{"type": kind, "value": value}]}], "prompts": ["Go."]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts": [LOOPS]}, "more than 200,000 steps"),
        ({"prompts": ["{{ 9 ** (9 ** 9) }}"]}, "cannot be rendered"),
        ({"prompts": ["{{ name * 9999999999 }}"]}, "more than 20,000,000 characters"),
        ({"prompts": ["file:///**/*.txt"]}, "leads out of the repository"),
        ({"prompts": ["file://" + "x" * 300]}, "there is no file"),
        ({"scenarios": [{"config": [{}] * 200, "tests": [{}] * 200}]}, "more than 10,000 cases"),
        (with_assertion("regex", "(a{99999}){99999}"), "is too long"),
        (with_assertion("is-json", {"$ref": "#"}), "refers to itself"),
        (with_assertion("contains-any", ","), 'needs a "value"'),
        (with_assertion("equals", "1."), "not valid YAML"),
    ],
)
def test_a_configuration_that_would_hang_or_crash_is_refused(evals, changes, message):
    assert message in refusal_of(evals, "promptfooconfig.yaml", PROMPTFOO | changes)


def test_a_rubrics_files_are_never_credentials(evals):
    (evals / ".env").write_text("KEY=1")
    rows = copy.deepcopy(DOCUMENTS["rubric.json"])
    rows[0]["files"] = [".env"]
    assert "file of credentials" in refusal_of(evals, "rubric.json", rows)


def test_a_judgment_gives_a_verdict_on_each_check_or_on_none():
    rng, found = Rng("fuzz", "judgments"), set()
    transcript = Transcript((Message("user", "Go."), Message("assistant", "Done.")), opened=1)

    async def judge(role, request):
        lines = ["Evidence 1: a\n", "1: met\n", "2: not met\n"]
        for _ in range(rng.below(9)):
            lines.insert(rng.below(len(lines) + 1), rng.choice(VERDICT_PIECES))
        return Reply("".join(lines))

    async def ask_often():
        for _ in range(500):
            try:
                findings = await judge_work(["Is polite", "Says: no"], "", transcript, Work(), judge)
                found.add(json.dumps([is_met for is_met, _ in findings]))
            except NoVerdict:
                found.add(None)

    asyncio.run(ask_often())
    assert {"[true, false]", None} <= found
    assert {len(json.loads(each)) for each in found if each} == {2}


def test_a_skill_of_another_project_is_not_taken_for_a_files_own(evals, tmp_path):
    for name in ("apart", "evals", "broken"):
        (tmp_path / name).mkdir()
    (tmp_path / "broken/SKILL.md").write_bytes(b"This is no text.\0")
    triggers = DOCUMENTS["trigger-evals.json"]
    assert refusal_of(tmp_path / "evals", "trigger-evals.json", triggers) is None
    assert "not clear which skill" in refusal_of(tmp_path / "apart", "trigger-evals.json", triggers)
