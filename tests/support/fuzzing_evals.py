"""Damages sound eval files and rows part by part. What is still read is then graded on a made-up reply.

For a longer search, in tests/: python -m support.fuzzing_evals ROUNDS
"""

import asyncio
import copy
import json
import sys
import tempfile
import traceback
from itertools import chain
from pathlib import Path

from selfgym import InputError, Rng
from selfgym.core.grade import Transcript, Work
from selfgym.core.messages import Message, Reply
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import encode_json
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.sources import read_sources

SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"pattern": "^x", "multipleOf": 0.5}}}
CHECKS = [
    "Is polite",
    {"type": "contains", "value": "x", "weight": 2, "negate": True},
    {"type": "output_matches", "pattern": "(a|b)+c", "name": "Matches"},
    {"type": "is_json", "schema": SCHEMA},
    {"type": "file_contains", "path": "**/*.txt", "value": "x"},
    {"type": "file_not_exists", "path": "b.txt"},
    {"type": "tool_used", "tool": "bash", "text": "Runs it"},
    {"text": "Is short", "params": {"points": -1}},
]
CASE = {"id": 1, "prompt": "Go.", "expected_output": "Done.", "files": ["evals/a.txt"], "assertions": CHECKS}
SCENARIO = {
    "name": "One",
    "prompt": "Go.",
    "timeout": 9,
    "expect_tools": ["bash"],
    "max_turns": 3,
    "tags": ["a"],
    "setup": {"files": [{"path": "b.txt", "content": "x"}, {"path": "c", "source": "a.txt"}]},
    "rubric": CHECKS[:3],
    "must_not": ["Swears"],
    "expected_script": "evals/a.txt",
    "expected_skill": "own",
}
ASSERTS = [
    {"type": "contains-any", "value": "a, {{ name }}", "weight": 2},
    {"type": "not-regex", "value": "^a.$"},
    {"type": "equals", "value": {"a": [1]}},
    {"type": "contains-json", "value": SCHEMA},
    {"type": "word-count", "value": {"min": 1}},
    {"type": "assert-set", "assert": [{"type": "llm-rubric", "value": "file://a.txt"}]},
    {"$ref": "#/assertionTemplates/own"},
]
PROMPTFOO = {
    "prompts": ["{{ name | upper }}{% for each in list %}{{ each }}{% endfor %}", {"id": "file://*.txt"}],
    "providers": [{"id": "any", "config": {"skills": []}}],
    "assertionTemplates": {"own": {"type": "starts-with", "value": "x"}},
    "defaultTest": {"vars": {"list": [1, 2]}, "assert": ASSERTS, "options": {}},
    "tests": [
        {"description": "One", "vars": {"name": ["a", "file://a.txt"]}, "metadata": {}},
        "file://t.csv",
    ],
    "scenarios": [{"config": [{"vars": {"name": "b"}}], "tests": [{"assert": ASSERTS[:1]}]}],
}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"text": "Why?"}]}]
PROGRAM = {"inputs": ["1"], "outputs": ["2"]}
DOCUMENTS = {
    "evals.json": {"skill_name": "own", "evals": [CASE], "checks": ["Ends"]},
    "trigger-evals.json": [{"query": "Go.", "should_trigger": True}],
    "eval.yaml": {"scenarios": [SCENARIO]},
    "promptfooconfig.yaml": PROMPTFOO,
    "chats.json": [{"input": CHAT, "ideal": ["a", "b"]}, {"input": "How?", "ideal": "c"}],
    "replies.json": [{"messages": [*CHAT, {"role": "assistant", "content": "So."}]}],
    "aliases.json": [{"question": "Why?", "answer": {"value": "a", "aliases": ["b"]}, "context": "It is."}],
    "options.json": [{"question": "Why?", "choices": {"text": ["a", "b", "c"]}, "answer": [0, 1, 1]}],
    "scores.json": {
        "examples": [{"input": "Why?", "target_scores": {"choices": ["a", "b"], "labels": [1, 0]}}]
    },
    "rubric.json": [
        {"prompt": "Go.", "expectations": CHECKS[:1] + CHECKS[2:3] + CHECKS[7:], "files": ["a.txt"]}
    ],
    "code.json": [{"prompt": "Go.", "test_list": ["assert f()"], "entry_point": "", "input_output": PROGRAM}],
}
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 10**30, 10**400, float("nan"), float("inf"), [], {}, [[]], [None], [{}]),
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "é\n",
        "x" * 5_000,
        "/",
        "..",
        ".",
        "a/../..",
        "*",
        "**",
        "#",
        "[",
        '["a"]',
        "{}",
    ),
    *(
        "(",
        "a{9999999999}",
        "(a{9999}){9999}",
        "{{",
        "{{ 9 ** 9 ** 9 }}",
        "{{ 'x' * 10 ** 10 }}",
        "[" * 3_000,
    ),
    *("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "- role: [", "1."),
    *(
        "file://",
        "file://.",
        "file:///**/*",
        "file://t.csv",
        "file://\0*",
        ",",
        "a\rb,",
        "a.txt",
        "regex:(",
        "{[]: 1}",
    ),
    *({"$ref": "#"}, {"$schema": 1}, {"$id": "http://["}, {"patternProperties": {"(": {}}}, {"text": []}),
]
REPLIES = ['{"a": 1e999}', '{"a": ' + "9" * 400 + "}", "[" * 900 + "]" * 900, "x \ud800"]


def _places(value):
    """Each list or object in it, with each of its keys."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from _places(value[key])


PARTS = [holder[key] for holder, key in _places(DOCUMENTS)]
KEYS = sorted({key for _, key in _places(list(DOCUMENTS.values())) if isinstance(key, str)})


def damaged(rng, document):
    top = json.loads(json.dumps([document]))
    for _ in range(rng.between(1, 3)):
        holder, key = rng.choice(list(_places(top)))
        new = copy.deepcopy(rng.choice(ODD_VALUES if rng.below(3) else PARTS))
        if isinstance(holder, dict) and not rng.below(4):
            own = holder.pop(key) if rng.below(2) else new
            holder[rng.choice(KEYS) if rng.below(4) else str(rng.choice(ODD_VALUES))] = own
        else:
            holder[key] = new
    return top[0]


def written(name, document):
    """JSON is YAML too, which has some more kinds of value."""
    text = json.dumps(document)
    if name.endswith(".yaml"):
        odd = {"NaN": ".nan", "Infinity": "!!float inf", '"é\\n"': "!!binary eA==", '"1."': "!!set {a}"}
        odd |= {
            '"\\u00e9\\n"': "!!binary eA==",
            '"#":': "1:",
            '"*":': "null:",
            '".."': "!!timestamp 2020-01-01",
        }
        for old, new in odd.items():
            text = text.replace(old, new)
    return text


def make_skill(folder):
    """Returns the folder of its evals."""
    (folder / "own/evals").mkdir(parents=True)
    (folder / "own/SKILL.md").write_text("---\nname: own\ndescription: Does it.\n---\n")
    (folder / "own/evals/a.txt").write_text("Say {{ name }}.")
    (folder / "own/a.txt").write_text("x")
    (folder / "own/evals/t.csv").write_text("name,__expected\nc,icontains: c\n")
    return folder / "own/evals"


async def _judge(role, request):
    return Reply("1: met")


async def _grade(task, reply):
    encode_json([task.id, task.digest(), task.fingerprint(), task.tokens()])
    if (task.has_machine and task.fixtures.commands) or (
        getattr(task, "grader", None) and task.grader.needs_sandbox
    ):
        return
    environment = task.environment()
    opening = await environment.reset(Snapshot(), _judge)
    messages = (*opening.messages, Message("assistant", reply))
    work = Work({"b.txt": b"x"}, ("b.txt",))
    grade = await environment.grade(Transcript(messages, reply, len(opening.messages), work=work), _judge)
    assert grade.score is None or 0 <= grade.score <= 1


def refusal_of(folder, name, document, reply="x"):
    """The message with which it is refused, or None if it is read and graded."""
    (folder / name).write_text(written(name, document))
    try:
        tasks = read_sources(TasksConfig(sources=[name]), folder, 0, "x").tasks
    except InputError as error:
        return str(error)
    finally:
        (folder / name).unlink()
    for task in list(tasks.values())[:2]:
        asyncio.run(_grade(task, reply))
    return None


def with_each_odd_value(document):
    for number in range(len(list(_places(document)))):
        for value in ODD_VALUES:
            holder, key = list(_places(broken := json.loads(json.dumps(document))))[number]
            holder[key] = value
            yield broken


def search(folder, rounds):
    found = set()
    for name, document in DOCUMENTS.items():
        rng = Rng("search", name, rounds)
        for broken in chain(with_each_odd_value(document), (damaged(rng, document) for _ in range(rounds))):
            try:
                refusal = refusal_of(folder, name, broken, rng.choice(REPLIES))
                assert refusal is None or any(each in refusal for each in (name, "t.csv", "a.txt")), refusal
            except Exception as error:
                own = [
                    each for each in traceback.extract_tb(error.__traceback__) if "selfgym" in each.filename
                ]
                place = (name, type(error).__name__, *(own and [Path(own[-1].filename).name, own[-1].lineno]))
                if place not in found:
                    found.add(place)
                    print(*place, ascii(str(error))[:200], flush=True)
    return bool(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(search(make_skill(Path(scratch)), int(sys.argv[1])))
