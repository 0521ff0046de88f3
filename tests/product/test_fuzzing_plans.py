"""Seeded damage to settings, repositories of skills and tools. Each is read, or refused with a message.

FUZZ_TIMES=50 makes each test that much longer, on other seeds.
"""

import asyncio
import datetime
import json
import os
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomli_w
from support.fuzzing import Outcomes, mutated, with_noise
from support.gating import commit, evals, git, skill, write
from support.learning import questions

import selfgym
from selfgym import Rng
from selfgym.core.errors import Fault
from selfgym.core.messages import ToolCall
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.gate import GatePlan, GateSettings
from selfgym.experiment.given import Asked, GivenPlan
from selfgym.experiment.load import parse_experiment
from selfgym.experiment.plan import Plan
from selfgym.experiment.search.plan import SearchPlan, Wanted
from selfgym.experiment.secrets import storable

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SEED = os.environ.get("FUZZ_TIMES", "")
MODEL = {"name": "openai/mock", "base_url": "http://127.0.0.1:9/v1", "price": {"input": 1, "output": 1}}
COMMON = {"model": MODEL, "seed": 1, "budget": {"usd": 50, "tokens": 10**8}}
TASKS = {"sources": [{"path": "q.jsonl", "name": "q", "options": {}}], "max_steps": 5, "cluster": "id"}
SERVER = {"command": ["true"], "env": {"A": "b"}, "mounts": ["fruit"], "timeout": 5}
AGENT = {"command": ["true"], "skills": "skills", "home": "fruit", "env": {"A": "b"}}
LEARNING = {"learners": [{"name": "skillopt", "label": "s", "model": MODEL}], "schedule": {"batch_size": 2}}
DECIDE = {"decide": {"worth": 0.2, "max_episodes": 500}}
VALUES = [
    *(True, 0, -1, 2, 0.5, 1e-300, 1e300, 10**18, float("nan"), float("inf"), datetime.date(2000, 1, 1)),
    *("", "a\0", "é\n", "x" * 300, "*", "a:b", "a.py", "q.jsonl", "fruit", "fruit/evals/evals.json", "none"),
    *("frozen", "seagym", "codex", "on demand", "tau2/x", "verifiers/", "scripted/random"),
    *([], {}, [[]], [{}]),
]
KEYS = """model judge user embeddings agent tasks learners schedule decide budget sweep preset runs start seed
name label path options sealed train test split index ood mcp headers load_skills gate retrieve model.name"""


def whole_run(written):
    for loaded in parse_experiment(written, Path.cwd(), "x.toml"):
        json.dumps([identity(Plan(loaded)), storable(written)])


def whole_gate(written, base="none"):
    plan = GatePlan([], GateSettings(written, base=base))
    return plan.record, [each.key for each in plan.comparisons()]


def whole_ab(written, a="none", b="fruit"):
    return GivenPlan(written, Path.cwd(), "x.toml", a, b, Asked(), None).key


def whole_search(written):
    plan = SearchPlan("fruit", written, Path.cwd(), "x.toml", Wanted(), None)
    return plan.key, plan.forecast, plan.snapshot_of(plan.subject.files_of(plan.subject.draft))


SETTINGS = {
    "run": (whole_run, COMMON | LEARNING | DECIDE | {"tasks": TASKS | {"sealed": 0.5, "mcp": [SERVER]}}),
    "sweep": (whole_run, COMMON | LEARNING | {"tasks": TASKS, "sweep": {"learners.s.gate": [0, 1]}}),
    "ab": (whole_ab, COMMON | DECIDE | {"tasks": TASKS, "agent": AGENT}),
    "gate": (whole_gate, COMMON | {"judge": MODEL, "tasks": {"max_steps": 5}, "agent": {}}),
    "improve": (whole_search, COMMON | LEARNING | DECIDE | {"tasks": {"sealed": 0.5}}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_damaged_settings(name):
    write(Path("fruit"), {"SKILL.md": skill("fruit"), "evals/evals.json": evals("fruit", "apple", cases=6)})
    questions(Path("q.jsonl"), 20)
    (read, sound), rng = SETTINGS[name], Rng("fuzz", name, SEED)
    read(sound)
    with Outcomes(60) as outcomes:
        for _ in outcomes:
            written = mutated(rng, sound, VALUES, KEYS.split())
            outcomes.attempt(read, written, shown=tomli_w.dumps(written))


CASES = evals("fruit", "apple", "mango", cases=6)
CASES["evals"][0] |= {"files": ["references/a.md"], "setup": {"files": [{"path": "b", "content": "c"}]}}
CASES["evals"][1] |= {"should_trigger": True, "expected_output": "An apple.", "tags": ["a"], "timeout": 9}
PROMPTFOO = {
    "prompts": ["file://../cars/SKILL.md", "{{text}}"],
    "providers": [{"id": "x", "config": {"skills": ["../cars"]}}],
    "tests": [{"vars": {"text": "file://in.txt"}, "assert": [{"type": "contains", "value": "a"}]}],
}
REPOSITORY = {
    "fruit/SKILL.md": skill("fruit", "See references/a.md"),
    "fruit/references/a.md": "A reference.",
    "fruit/evals/evals.json": CASES,
    "cars/SKILL.md": skill("cars", "wheel"),
    "prompts/promptfooconfig.yaml": PROMPTFOO,
    "prompts/in.txt": "Hello.",
    "AGENTS.md": "Read @fruit/references/a.md\n@prompts/in.txt\n",
}
PLACES = [
    *REPOSITORY,
    *("fruit", "fruit/evals", "fruit/references", "cars/evals/evals.json", "cars/skills/fruit/SKILL.md"),
    *("SKILL.md", "fruit/skill.md", "evals/eval.yaml", "fruit/.gitignore", "memory/a.md", "CLAUDE.md"),
    *("fruit/a\nb.md", "fruit/\udcff.md", "\udcff/SKILL.md", "fruit/a\\b.md", "fruit/" + "x" * 250),
]
IN_EVALS = [*VALUES[:10], None, *VALUES[11:], "references", "SKILL.md", "file://in.txt", "{{", "regex", "("]
EVAL_KEYS = "id prompt files setup assertions type value weight skill_name vars tests path source metadata"


def damage_repository(rng):
    """No link and no name leads out of the current folder."""
    place, other, sound = Path(rng.choice(PLACES)), rng.choice(PLACES), rng.choice(list(REPOSITORY))
    kind = rng.below(8)
    place = Path(sound) if kind < 4 else place
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    place.unlink(missing_ok=True)
    place.parent.mkdir(parents=True, exist_ok=True)
    content = REPOSITORY[sound]
    if kind == 4:
        place.symlink_to(Path(other).absolute())
    elif kind == 5:
        Path(other).rename(place)
    elif isinstance(content, str) or kind == 0:
        text = content if isinstance(content, str) else json.dumps(content)
        place.write_bytes(with_noise(rng, text.encode()))
    elif kind < 7:
        place.write_text(json.dumps(mutated(rng, content, IN_EVALS, EVAL_KEYS.split())))


def test_a_damaged_repository(tmp_path, monkeypatch):
    sound = commit(write(tmp_path / "sound", REPOSITORY))
    rng, settings = Rng("fuzz", "repository", SEED), {"model": MODEL}
    on_questions = settings | {"tasks": {"sources": [str(questions(tmp_path / "q.jsonl", 4))]}}
    (sound / "cars/evals.json").symlink_to("evals.json")
    with Outcomes(25) as outcomes:
        for number in outcomes:
            monkeypatch.chdir(shutil.copytree(sound, tmp_path / str(number), symlinks=True))
            for step in range(rng.between(1, 3)):
                if step == 2:  # The base is damaged too.
                    git(Path.cwd(), "add", ".")
                    git(Path.cwd(), "commit", "--allow-empty", "-m", "Damage")
                with suppress(OSError):
                    damage_repository(rng)
            outcomes.attempt(whole_gate, settings, "main", shown=Path.cwd())
            outcomes.attempt(whole_search, settings, shown=Path.cwd())
            outcomes.attempt(whole_ab, on_questions, "git:main:", ".", shown=Path.cwd())


SCHEMA = {"properties": {"a": {"$ref": "#/$defs/b"}}, "required": ["a"], "$defs": {"b": {"enum": ["x"]}}}
SCHEMA["type"] = "object"
IN_SCHEMAS = [*IN_EVALS[:8], *IN_EVALS[10:15], [], {}, "object", "array", "(", "\ud800", "test"]
IN_SCHEMAS += ["#", "#/$defs/b", "#/required"]
SCHEMA_KEYS = "id split name function type properties required enum items pattern $ref $schema source"


def test_damaged_rows_and_tools_of_an_environment():
    def check(rows, tools):
        members = {"start": lambda _: "Go.", "grade": lambda _: 0, "call": lambda *_: "Done."}
        kind = type("Own", (selfgym.Environment,), members | {"tasks": classmethod(lambda _: rows)})
        kind.tools = tools
        selfgym.check_environment(kind)

    rng = Rng("fuzz", "environment", SEED)
    rows, tools = [{"id": 1, "split": "test"}], [{"name": "t", "description": "A.", "parameters": SCHEMA}]
    check(rows, tools)
    with Outcomes(80) as outcomes:
        for _ in outcomes:
            given = mutated(rng, {"rows": rows, "tools": tools}, IN_SCHEMAS, SCHEMA_KEYS.split())
            outcomes.attempt(check, given.get("rows"), given.get("tools"), shown=given)


IMAGE = {"type": "image", "mimeType": "image/png", "data": "AA=="}
RESOURCE = {"type": "resource", "resource": {"uri": "a:b", "text": "c"}}
ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "a", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "a.b", "inputSchema": SCHEMA}, {"name": "a_b", "inputSchema": SCHEMA}]},
    "tools/call": {"content": [{"type": "text", "text": "a"}, IMAGE, RESOURCE], "structuredContent": {}},
}
MCP_KEYS = "name function type outputSchema $ref nextCursor isError content data mimeType description"


@pytest.mark.skipif(not find_spec("mcp"), reason="needs the extra mcp")
def test_damaged_answers_of_an_mcp_server():
    import base64
    import re

    from selfgym.core.text import encode_json
    from selfgym.tasks.mcp.addresses import connect_within
    from selfgym.tasks.mcp.client import Server, open_toolbox

    async def use(answers, damages_http):
        async def run(script):
            """It stands for the task's machine, and opens no connection."""
            sent = base64.b64decode(re.search(r"echo (\S+)", script)[1])
            request = json.loads(sent.partition(b"\r\n\r\n")[2])
            result = answers.get(request["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "None."}}
            body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **answer}).encode()
            whole = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n" + body
            is_damaged = damages_http and request["method"] == "tools/call"
            return base64.b64encode(with_noise(rng, whole) if is_damaged else whole)

        server = Server("s", lambda: connect_within("http://127.0.0.1:9/mcp", run), 2)
        async with open_toolbox(server) as toolbox:
            assert len(toolbox.tools) == len(answers["tools/list"]["tools"])
            encode_json([toolbox.tools, await toolbox.call(ToolCall("1", toolbox.tools[0].name, "{}"))])

    rng = Rng("fuzz", "mcp", SEED)
    with Outcomes(40, refusal=Fault) as outcomes:
        for number in outcomes:
            answers = mutated(rng, ANSWERS, IN_SCHEMAS, MCP_KEYS.split()) if number % 4 else ANSWERS
            outcomes.attempt(asyncio.run, use(answers, not number % 4), shown=answers)
