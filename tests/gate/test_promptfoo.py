"""promptfoo's files. benchmarks/against_promptfoo.py gives the same checks to promptfoo itself."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest
from promptfoo_checks import ASSERTIONS, FILES, REPLIES
from support.gating import commit, follower, gate, is_judge, skill, write
from support.server import Server, messages

import selfgym
from selfgym import InputError
from selfgym.core.grade import Transcript, Work
from selfgym.core.messages import Message
from selfgym.replies.environment import ask_nobody
from selfgym.tasks.evals.reading import read_source

pytestmark = [pytest.mark.sandbox, pytest.mark.usefixtures("in_tmp_path")]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
CONFIG = """
prompts: [file://chat.json]
providers: [echo]
assertionTemplates:
  polite: {type: not-icontains, value: sorry}
defaultTest:
  vars: {rules: "file://skills/{name}/SKILL.md"}
  assert: [{$ref: "#/assertionTemplates/polite"}]
tests:
  - description: Names the word
    vars: {question: ['Is "A" one?', Is B one?]}
    assert:
      - {type: contains, value: alpha, weight: 3}
      - {type: llm-rubric, value: Mentions beta}
  - file://more.csv
"""
CHAT = [{"role": "system", "content": "{{rules}}"}, {"role": "user", "content": "Q: {{ question | upper }}"}]


@needs_node
def test_each_assertion_passes_the_replies_that_it_does_in_promptfoo(tmp_path):
    tests = [{"description": name, "vars": {"name": name, "word": "fox"}} for name in REPLIES]
    config = {
        "prompts": ["{{name}}"],
        "defaultTest": {"assert": [each for each, _ in ASSERTIONS]},
        "tests": tests,
    }
    write(tmp_path, {"promptfooconfig.yaml": json.dumps(config), **FILES})
    with Server(lambda body: REPLIES[messages(body)[0][1]]) as server:
        experiment = {
            "model": {"name": "openai/mock", "base_url": server.url},
            "tasks": {"sources": ["promptfooconfig.yaml"]},
        }
        selfgym.ab(experiment, "none", "none", "out", max_episodes=len(tests), report=False)
    assert not any("tools" in body for body in server.requests)
    checks = selfgym.load("out").checks.filter(checkpoint=1)
    passed = checks.group_by("check", maintain_order=True).agg(passing=pl.col("task").filter("passed"))
    assert [set(names) for names in passed["passing"]] == [set(names.split()) for _, names in ASSERTIONS]


def test_the_prompts_are_compared_with_the_skill_that_they_quote(tmp_path):
    files = {"chat.json": CHAT, "more.csv": "question,__expected\nIs C one?,starts-with: alpha\n"}
    write(tmp_path, files | {"promptfooconfig.yaml": CONFIG.replace("{name}", "words")})
    commit(write(tmp_path, {"skills/words/SKILL.md": skill("words", "alpha", "beta")}))
    with Server(follower) as server:
        assert gate(server).skills == []
        write(tmp_path, {"skills/words/SKILL.md": skill("words", "alpha")})
        [result] = gate(server).skills
        assert list(result.cases) == ["Names the word", "Names the word (2)", "3"]
        assert [each["check"] for each in result.broken] == ["Mentions beta"] * 2
        assert not result.evals_changed
        assert result.score_b == pytest.approx((0.8 + 0.8 + 1) / 3)
        assert gate(server, base="none").skills[0].verdict == "improved"
    assert 'Q: IS "A" ONE?' in {messages(body)[-1][1] for body in server.requests}
    assert not any("briefly as you can" in json.dumps(body) for body in server.requests if is_judge(body))


@needs_node
def test_a_function_makes_each_sides_prompts_and_only_those_that_differ_are_played(tmp_path):
    function = """module.exports = ({vars}) =>
        require('fs').readFileSync(`${__dirname}/skills/${vars.name}/SKILL.md`, 'utf8');"""
    tests = [
        {"description": name, "vars": {"name": name}, "assert": [{"type": "equals", "value": "yes"}]}
        for name in "ab"
    ]
    write(
        tmp_path,
        {"p.cjs": function, "promptfooconfig.yaml": json.dumps({"prompts": "file://p.cjs", "tests": tests})},
    )
    commit(write(tmp_path, {f"skills/{name}/SKILL.md": skill(name, "yes") for name in "ab"}))
    write(tmp_path, {"skills/b/SKILL.md": skill("b", "no")})
    with Server(follower) as server:
        [result] = gate(server).skills
    assert (list(result.cases), result.broken) == (["b"], [{"task": "b", "check": "equals: yes"}])


def test_tests_that_repeat_the_conversation_are_one_case(tmp_path):
    chat = """[{"role": "system", "content": "Count."}, {% for each in _conversation %}
        {"role": "user", "content": {{ each.input | dump }}},
        {"role": "assistant", "content": {{ each.output | dump }}},
        {% endfor %} {"role": "user", "content": {{ say | dump }}}]"""
    tests = [
        {"vars": {"say": say}, "assert": [{"type": "equals", "value": count}]}
        for say, count in (("a", 2), ("b", 4))
    ]
    write(
        tmp_path,
        {"chat.json": chat, "promptfooconfig.yaml": json.dumps({"prompts": "chat.json", "tests": tests})},
    )
    with Server(lambda body: str(len(messages(body)))) as server:
        [result] = gate(server, base="none").skills
    assert (result.score_a, result.score_b) == (0, 1)
    assert [("system", "Count."), ("user", "a"), ("assistant", "2"), ("user", "b")] in map(
        messages, server.requests
    )


def test_a_prompt_elsewhere_that_breaks_or_loses_its_variable_is_noticed(tmp_path):
    def config(name):
        tests = [{"vars": {name: "Say: yes"}, "assert": [{"type": "equals", "value": "yes"}]}]
        return {"evals/promptfooconfig.yaml": json.dumps({"prompts": "file://../p.txt", "tests": tests})}

    commit(write(tmp_path, config("q") | {"p.txt": "Hi. {{q}}"}))
    with Server(follower) as server:
        write(tmp_path, {"p.txt": "Hi. {% if"})
        with pytest.raises(InputError, match="cannot be rendered"):
            gate(server)
        write(tmp_path, config("question") | {"p.txt": "Hi. {{questoin}}"})
        assert gate(server).skills[0].verdict == "harmed"


def test_no_prompt_still_gets_the_tests_files_and_no_skill_gets_the_answers(tmp_path):
    tests = [{"vars": {"doc": "file://doc.txt"}, "assert": [{"type": "equals", "value": "yes"}]}]
    config = {"prompts": "Read. {{doc}}", "tests": "file://t/cases.json"}
    write(
        tmp_path, {"promptfooconfig.yaml": json.dumps(config), "t/cases.json": tests, "doc.txt": "Say: yes"}
    )
    with Server(follower) as server:
        assert gate(server, base="none", max_episodes=2).skills[0].score_a == 1
        config["providers"] = [{"id": "x", "config": {"skills": ["."]}}]
        named = skill("top", "Read t/cases.json")
        write(tmp_path, {"promptfooconfig.yaml": json.dumps(config), "SKILL.md": named})
        [result] = gate(server, base="none", max_episodes=2).skills
    assert [file["path"] for file in result.changed_files] == ["top/SKILL.md", "top/doc.txt"]


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"assert": [{"type": "similar", "value": "x"}]}, 'the type "similar" cannot be checked'),
        ({"assert": [{"type": "contains", "value": "x", "transform": "output[0]"}]}, 'has "transform"'),
        ({"assert": [{"type": "contains", "value": "{{ env.OPENAI_API_KEY }}"}]}, "reads the environment"),
        ({"assert": [{"type": "contains", "value": "{{ q.__class__.__mro__[1]() }}"}]}, "cannot be rendered"),
        ({"assert": [{"type": "python", "value": "1 +"}]}, "cannot be loaded: SyntaxError"),
        ({"vars": {"q": "file://../outside.txt"}}, "leads out of the repository"),
        ({"vars": {"q": "file://.env"}}, "file of credentials"),
        ({"options": {"transform": "output.trim()"}}, 'the option "transform"'),
        ({}, "no assertion"),
    ],
)
def test_what_cannot_be_checked_is_refused_by_name(tmp_path, test, message):
    config = {"prompts": "{{q}}", "tests": [{"description": "Odd", "vars": {"q": "Hi"}, **test}]}
    write(tmp_path, {"promptfooconfig.yaml": json.dumps(config), ".env": "KEY=1"})
    with pytest.raises(InputError, match=f'promptfooconfig.yaml, case "Odd": .*{message}'):
        selfgym.gate(base="none", model="openai/mock")


LOOPING = f"loop{os.getpid()}"


def _looping_processes():
    return subprocess.run(
        ["grep", "-sxr", LOOPING, *Path("/proc").glob("[0-9]*/comm")], capture_output=True
    ).stdout


@needs_node
def test_a_function_that_hangs_or_ends_its_process_spoils_no_other_check(tmp_path):
    def checks(*sources):
        return [{"type": kind, "value": source} for kind, source in (("javascript", "true"), *sources)]

    ending = checks(
        ("javascript", "process.exit(0)"), ("python", "__import__('os')._exit(0)"), ("python", "True")
    )
    tests = [
        {"assert": checks(("javascript", f"process.title = '{LOOPING}';\nwhile (true) {{}}"))},
        {"assert": ending},
    ]
    write(tmp_path, {"promptfooconfig.yaml": json.dumps({"prompts": ["Go."], "tests": tests})})

    transcript = Transcript((Message("assistant", "Done."),))
    hanging, ended = (
        asyncio.run(case.checklist.grade(transcript, Work(), ask_nobody, 0.3))
        for case in read_source(tmp_path / "promptfooconfig.yaml").cases
    )
    assert hanging.score is None
    assert "process.title" in hanging.note
    assert [check.passed for check in ended.checks] == [True, False, False, True]
    deadline = time.monotonic() + 10
    while _looping_processes():
        assert time.monotonic() < deadline
        time.sleep(0.05)
