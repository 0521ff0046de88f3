"""Improving a skill: what a candidate may change, and the patch that holds it."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import selfgym as command
from support.gating import commit, evals, follower, skill, write
from support.learning import Student
from support.players import last_of, system_of
from support.searching import GOOD, config, drafts, improve, is_proposing, outcomes
from support.server import Server
from support.tool_use import calling

from selfgym import InputError
from selfgym.core.errors import UnusableReply
from selfgym.experiment.search.patch import patch_between
from selfgym.experiment.search.plan import SearchPlan, Wanted
from selfgym.report.text.improve import paragraphs
from selfgym.store.searches import Spent

pytestmark = pytest.mark.usefixtures("in_tmp_path")
MAIN = "skills/codes/SKILL.md"
HEAD = "---\nname: codes\ndescription: Finds stock codes.\n---\n\n"
WRONG = "The stock code of an item starts with AB."
REFUNDS = "## Refunds\n\nRefunds above fifty euros need a manager's signature.\n"
SKILL = f"{HEAD}# Codes\n\n{WRONG}\n\n{REFUNDS}"
KEY = "sk-ant-api03-" + "Zq8Lr4Tn6Vb2Xw9Km3Pd7Hs5Jf1Gc0Ya" * 3


def write_skill():
    files = {"SKILL.md": SKILL, "references/tax.md": "Tax is a fifth.\n", "count.py": "print(1)\n"}
    for name, text in (files | {"evals/notes.md": "The answers."}).items():
        Path("skills/codes", name).parent.mkdir(parents=True, exist_ok=True)
        Path("skills/codes", name).write_text(text)


def test_a_skill_stays_valid_and_keeps_what_no_task_exercises():
    refused = {
        "not a valid skill": {MAIN: SKILL.replace(HEAD, GOOD)},
        '"name"': {MAIN: SKILL.replace("name: codes", "name: other") + GOOD},
        "Refunds above": {MAIN: f"{HEAD}# Codes\n\n{GOOD}\n\n## Refunds\n"},
        "deletes references/tax.md": {MAIN: SKILL + GOOD, "skills/codes/references/tax.md": ""},
        "count.py": {MAIN: SKILL + GOOD, "tools/.skills/codes/count.py": "print(2)"},
        "evals/notes.md": {MAIN: SKILL + GOOD, "skills/codes/evals/notes.md": "Other answers."},
        "no agent is shown": {MAIN: SKILL + GOOD, "skills/codes/evals/new.md": "More answers."},
    }
    mended = {
        MAIN: SKILL.replace(WRONG, GOOD).replace("Finds stock", "Finds any stock"),
        "skills/codes/more/new file.md": "Codes are short.",
    }
    write_skill()
    subprocess.run(["git", "init", "--quiet"], check=True)
    with Server(Student(0)) as server:
        result = improve(config(server), MAIN, learner=drafts(*refused.values(), mended))
    assert outcomes(result) == ["invalid"] * len(refused) + ["led"]
    for words, proposal in zip(refused, result.proposals, strict=False):
        assert words in proposal["why"]
    subprocess.run(["git", "apply", result.patch], check=True)
    assert {path: Path(path).read_text().strip() for path in mended} == {
        path: text.strip() for path, text in mended.items()
    }


@pytest.mark.parametrize("learner", ["summary", "gepa"])
def test_any_text_learner_can_improve_a_skill(learner):
    def respond(body):
        if "```" in last_of(body):
            return f"```\n# Codes\n\n{GOOD}\n\n{REFUNDS}```"
        return f"Known:\n- {GOOD}" if "Known:" in last_of(body) else Student(0)(body)

    write_skill()
    with Server(respond) as server:
        assert improve(config(server), "skills/codes", learner=learner, apply=True).applied
    expected = {"gepa": SKILL.replace(WRONG, GOOD), "summary": f"{SKILL}\n## Known\n\n- {GOOD}\n"}
    assert Path(MAIN).read_text() == expected[learner]


def test_a_file_that_appears_during_the_search_is_no_part_of_a_candidate():
    def respond(body):
        Path("skills/codes/references/late.md").write_text(GOOD)
        return Student(0)(body)

    write_skill()
    with Server(respond) as server:
        result = improve(config(server), "skills/codes", learner=drafts("Be polite."), candidates=1)
    assert outcomes(result) == ["lost"]


def test_a_skill_is_improved_on_its_own_evals_and_loaded_on_demand():
    def respond(body):
        if is_proposing(body):
            edits = [
                {"op": "delete", "target": "Refunds need a signature."},
                {"op": "append", "text": "Say: mango"},
            ]
            return calling(body, json.dumps({"edits": edits["no task exercised" in last_of(body) :]}))
        return follower(body)

    cases = evals("fruit", "apple", "mango", cases=6)
    triggers = [{"query": f"Ask {number} about fruit", "should_trigger": True} for number in range(2)]
    fruit = f"{skill('fruit', 'apple')}\nRefunds need a signature.\n\n## End\n"
    files = {
        "fruit/SKILL.md": fruit,
        "fruit/evals/evals.json": cases,
        "fruit/evals/trigger-evals.json": triggers,
    }
    commit(write(Path.cwd(), files | {"cars/SKILL.md": skill("cars", "wheel")}))
    with Server(respond) as server:
        model = ("--model", "openai/mock", "--base-url", server.url)
        done = command("improve", "fruit", *model, "--worth", 0.2, "--json", "--apply", "--no-report")
    result = json.loads(done.stdout)
    played = [body for body in server.requests if body.get("tools")]
    shown = set(re.findall(r"(?:Question|Ask) \d", str(list(filter(is_proposing, server.requests)))))
    assert [each["outcome"] for each in result["proposals"]] == ["invalid", "led"]
    assert Path("fruit/SKILL.md").read_text() == f"{fruit}\nSay: mango\n"
    assert all("- cars: " in system_of(body) and "Say: " not in system_of(body) for body in played)
    assert (len(result["sealed"]), len(shown)) == (4, 3)
    assert not shown & set(re.findall(r"(?:Question|Ask) \d", str(played[-16:])))


def test_no_learner_gets_the_inputs_or_settings_that_lie_in_a_skill():
    cases = evals("fruit", "apple", cases=6)
    files = {"fruit/SKILL.md": skill("fruit", "Fill in form.md."), "fruit/evals/evals.json": cases}
    files |= {"fruit/form.md": "A form.", "fruit/scripts/helper.py": "", "fruit/settings.toml": ""}
    for case in cases["evals"]:
        case["files"] = [f"samples/{case['id']}.md", "form.md", "scripts/helper.py"]
        files[f"fruit/{case['files'][0]}"] = "An input."
    commit(write(Path.cwd(), files))
    model = {"name": "openai/mock", "base_url": "http://127.0.0.1:9/v1"}  # It is never called.
    plan = SearchPlan("fruit", {"model": model}, Path.cwd(), "", Wanted(), Path("fruit/settings.toml"))
    draft = plan.subject.draft
    assert {Path(path).name for path in draft} == {"SKILL.md", "form.md", "helper.py", "document"}
    for text in ("Be brief.", "See samples/1.md and settings.toml."):
        candidate = plan.snapshot_of(plan.subject.files_of(draft.edit({"system.md": text})))
        assert set(candidate) == set(plan.original)


def with_inputs(place, named=""):
    """Six cases, each with a file of its own, and a script that all are given."""
    cases = evals("fruit", "apple", cases=6)
    files = {"fruit/SKILL.md": skill("fruit") + named, "fruit/scripts/all.py": "# For all"}
    files |= {"cars/SKILL.md": skill("cars"), "fruit/evals/evals.json": cases}
    for case in cases["evals"]:
        path = place.format(case["id"])
        given = path.removeprefix("fruit/") if path.startswith("fruit/") else f"evals/{case['id']}.md"
        case["files"] = [given, "scripts/all.py"]
        files[path] = files[f"fruit/{given}"] = f"Input number {case['id']}, which holds {KEY}\n"
    return commit(write(Path.cwd(), files))


def inputs_in(*contents):
    return set(re.findall(r"Input number (\d)", str(contents)))


@pytest.mark.parametrize("sources", [{}, {"tasks": {"sources": ["fruit/evals/evals.json"]}}])
@pytest.mark.parametrize(
    "place", ["fruit/samples/{}.md", "fruit/scripts/{}.py", "fruit/references/{}.md", "cars/{}.md"]
)
def test_a_search_lacks_the_inputs_of_sealed_cases_and_the_confirmation_has_them(place, sources):
    with_inputs(place, "".join(f"See samples/{number}.md\n" for number in range(1, 7)))
    plan = SearchPlan("fruit", {"model": "openai/mock", **sources}, Path.cwd(), "", Wanted(), None)
    draft = plan.subject.draft.edit({"system.md": "Be brief."})
    searched = (plan.original, plan.snapshot_of(plan.subject.files_of(draft)))
    seen = inputs_in(dict(draft), *(dict(plan.plan.agent.as_played(each)) for each in searched))
    is_there = place.startswith("fruit") or not sources
    assert seen == ({*plan.train} if is_there else set())
    assert len(plan.sealed) == 3
    assert all("# For all" in str(dict(each)) for each in (draft, *searched))
    last = plan.confirmation(draft, 1, Spent())
    for side in (last.a, last.b):
        assert len(inputs_in(dict(last.plan.agent.as_played(side.snapshot)))) == 6 * is_there


@pytest.mark.parametrize(
    ("subject", "text"), [("fruit", "See .samples."), ("fruit/AGENTS.md", "@.samples/{}.md")]
)
def test_no_candidate_brings_in_the_input_of_a_sealed_case_by_naming_it(subject, text):
    write(Path("fruit"), {"AGENTS.md": "Be kind."})
    with_inputs("fruit/.samples/{}.md")
    sources = {} if subject == "fruit" else {"tasks": {"sources": ["fruit/evals/evals.json"]}}
    plan = SearchPlan(subject, {"model": "openai/mock", **sources}, Path.cwd(), "", Wanted(), None)
    files = plan.subject.files_of(plan.subject.draft.edit({"system.md": text.format(plan.sealed[0])}))
    with pytest.raises(UnusableReply, match="input of a case"):
        assert not inputs_in(dict(plan.snapshot_of(files)))


@pytest.mark.sandbox
def test_a_learner_that_is_a_program_cannot_read_the_inputs_of_sealed_cases():
    with_inputs("fruit/references/{}.md")
    learner = {"name": "command", "command": ["sh", "-c", "grep -rh Input fruit > seen"]}
    with Server(follower) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        result = improve({"model": model}, "fruit", learner=learner, candidates=1)
    assert inputs_in(Path("seen").read_text()) == set("123456") - set(result.sealed)


def test_the_files_of_sealed_promptfoo_tests_reach_no_learner():
    texts = {f"references/{n}.md": f"Input number {n}, which is quoted." for n in range(1, 7)}
    rows = "".join(f"file://{path},contains:Input number {path[11]}\n" for path in texts)
    config = "prompts: ['{{text}}']\nproviders: [{id: x, config: {skills: [.]}}]\ntests: file://rows.csv"
    files = {"rows.csv": f"text,__expected\n{rows}", "promptfooconfig.yaml": config, **texts}
    commit(write(Path("fruit"), files | {"SKILL.md": skill("fruit", " ".join(files))}))
    plan = SearchPlan("fruit", {"model": "openai/mock"}, Path.cwd(), "", Wanted(), None)
    assert inputs_in(dict(plan.subject.draft)) == inputs_in(dict(plan.original)) == {*plan.train}


@pytest.mark.parametrize("seed", range(4))
def test_cases_that_share_a_file_are_sealed_together(seed):
    cases = evals("fruit", "apple", cases=8)
    for case in cases["evals"]:
        case["files"] = [{"path": "own", "content": case["id"] % 4}, {"path": "all", "content": "Shared"}]
    write(Path("fruit"), {"SKILL.md": skill("fruit"), "evals/evals.json": cases})
    plan = SearchPlan("fruit", {"model": "openai/mock", "seed": seed}, Path.cwd(), "", Wanted(), None)
    assert len(plan.sealed) == 4
    assert len({int(case) % 4 for case in plan.sealed}) == 2


def test_a_key_in_a_script_or_a_reference_reaches_no_learner_and_stays_in_its_file():
    write_skill()
    files = {"skills/codes/count.py": f'KEY = "{KEY}"\n', "skills/codes/references/tax.md": f"Send {KEY}\n"}
    write(Path.cwd(), files)
    with Server(Student(0)) as server:
        settings = config(server)
        draft = SearchPlan("skills/codes", settings, Path.cwd(), "", Wanted(), None).subject.draft
        assert improve(settings, MAIN, learner=drafts(GOOD), candidates=1, apply=True).applied
        assert not any(KEY.encode() in data for data in draft.values())
        assert {path: Path(path).read_text() for path in files} == files
        Path(MAIN).write_text(SKILL + KEY)
        with pytest.raises(InputError, match=r"SKILL\.md holds a secret"):
            improve(settings, MAIN)


def test_the_printed_command_applies_the_patch_from_another_folder(monkeypatch):
    """There, a plain `git apply` passes over the change in silence."""
    commit(write(Path.cwd(), {"my prompt.md": "Help.\n", "evals/.keep": ""}))
    monkeypatch.chdir("evals")
    with Server(Student(0)) as server:
        result = improve(config(server), "../my prompt.md", "my run", learner=drafts(GOOD), candidates=1)
    subprocess.run(shlex.split([*paragraphs(result)][-1].partition("run: ")[2]), check=True)
    assert Path("../my prompt.md").read_text() == f"{GOOD}\n"


def test_apply_starts_no_new_search_over_an_edit_when_the_patch_only_deletes():
    with Server(lambda body: Student(int("AB" not in system_of(body)))(body)) as server:
        settings, learner = config(server), drafts("Help.")
        Path("prompt.md").write_text(f"Help.\n{WRONG}\n")
        assert improve(settings, learner=learner).passed
        Path("prompt.md").write_text(f"Help me.\n{WRONG}\n")
        with pytest.raises(InputError, match="nothing is applied"):
            improve(settings, learner=learner, apply=True)
    assert Path("run/improved.patch").exists()


def test_a_candidate_that_holds_a_key_is_dropped():
    """It would play with a mark in place of the key, and so not as the patch has it."""
    with Server(Student(0)) as server:
        result = improve(config(server), learner=KeyWriter, candidates=1)
    assert outcomes(result) == ["invalid"]


class KeyWriter:
    async def update(self, snapshot, experience, lab):
        return snapshot.edit({"system.md": f"{GOOD} Send {KEY}"})


TEXTS = st.text(st.sampled_from(["a", "é", " ", "\n", "\n", "\r", "\f", "\\", "-", "+"]), max_size=12)


@given(TEXTS | st.none(), TEXTS.filter(bool), st.sampled_from(["a.md", "ü b.md", 'x/"q".md']))
def test_git_applies_every_patch(old, new, name):
    with tempfile.TemporaryDirectory() as folder:
        subject = Path(folder).resolve() / "skill"
        file = subject / name
        file.parent.mkdir(parents=True)
        before = {} if old is None else {file: old.encode()}
        for path, data in before.items():
            path.write_bytes(data)
        if patch := patch_between(before, {file: new.encode()}, subject):
            subprocess.run(
                ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=folder, check=True
            )
        assert file.read_bytes() == new.encode()


def test_a_budget_must_cover_every_sealed_case_that_has_checks():
    write(Path("skills/pdf"), {"SKILL.md": skill("pdf"), "evals/evals.json": evals("pdf", "word", cases=120)})
    with pytest.raises(InputError, match="too small to confirm anything"):
        SearchPlan("skills/pdf", {"model": "openai/mock"}, Path.cwd(), "x", Wanted(max_episodes=100), None)
