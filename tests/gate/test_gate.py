"""selfgym gate on a repository's history, against a server whose replies depend on the skills' text."""

import json
import re
from xml.etree import ElementTree

import pytest
from support.cli import selfgym
from support.gating import commit, evals, follower, gate, git, is_judge, part, skill, write
from support.server import Server
from support.tool_use import prompt_of, reply, results_in

import selfgym as library
from selfgym import InputError, RunStopped
from selfgym.store.comparisons import given_comparison
from selfgym.store.reader import read_conditions

pytestmark = pytest.mark.sandbox


@pytest.fixture
def repository(tmp_path, monkeypatch):
    files = {"README.md": "Skills."}
    for name in ("pdf", "csv", "zip"):
        files[f"skills/{name}/SKILL.md"] = skill(name, f"{name}-alpha", f"{name}-beta")
        files[f"skills/{name}/evals/evals.json"] = evals(name, f"{name}-alpha", f"{name}-beta")
    monkeypatch.chdir(write(tmp_path / "repository", files))
    return commit(tmp_path / "repository")


@pytest.fixture
def server():
    with Server(follower) as server:
        yield server


def test_a_broken_check_is_named_everywhere_and_unchanged_skills_cost_nothing(repository, server):
    edited = evals("pdf", "<b>pdf-alpha", "pdf-beta")
    write(repository, {"skills/pdf/SKILL.md": skill("pdf", "<b>pdf-alpha", "pdf-beta")})
    base = git(commit(repository), "rev-parse", "HEAD")
    write(
        repository, {"skills/pdf/SKILL.md": skill("pdf", "pdf-beta"), "skills/pdf/evals/evals.json": edited}
    )
    flags = ("gate", "--base", base, "--model", "openai/mock", "--base-url", server.url, "--no-report")
    printed = selfgym(*flags, "--markdown", "s.md", "--junit", "j.xml", "--json", status=3).stdout

    found = json.loads(printed)
    [result] = found["skills"]
    assert (found["passed"], found["unchanged"]) == (False, ["csv", "zip"])
    assert (result["skill"], result["verdict"], result["evals_changed"]) == ("pdf", "harmed", True)
    assert result["broken"] == [{"task": task, "check": "Mentions <b>pdf-alpha"} for task in "12"]
    assert not any(
        re.search("about (csv|zip)$", prompt_of(body).messages[1].content) for body in server.requests
    )
    summary = (repository / "s.md").read_text()
    assert r'Broken: "Mentions \<b\>pdf-alpha", in case 1 (Question 1 about pdf)' in summary
    assert "pdf-alpha is absent" in summary
    assert "also edits the evals" in summary
    junit = ElementTree.parse(repository / "j.xml").getroot()
    failed = [test.get("name") for test in junit.iter("testcase") if test.find("failure") is not None]
    assert failed[1:] == [f"case {n} (Question {n} about pdf): Mentions <b>pdf-alpha" for n in "12"]
    assert (junit.get("tests"), junit.get("failures")) == ("5", "3")
    assert not re.search("[0-9a-f]{12}", summary + (repository / "j.xml").read_text())

    calls = len(server.requests)
    assert library.load("runs/gate").checks.filter(passed=False)["evidence"].unique().to_list() == [
        "<b>pdf-alpha is absent"
    ]
    assert "Fail: pdf" in selfgym(*flags, status=3).stdout
    assert len(server.requests) == calls


def test_harmless_edits_pass_and_share_the_chance_of_a_false_alarm(repository, server):
    write(
        repository,
        {f"skills/{n}/SKILL.md": skill(n, f"{n}-alpha", f"{n}-beta", "Hello.") for n in ("pdf", "csv")},
    )
    result = gate(server)
    assert result.passed
    assert [(each.skill, each.verdict, each.changed_files[0]["share"]) for each in result.skills] == [
        ("csv", "no worse", 1),
        ("pdf", "no worse", 1),
    ]
    assert result.usd == pytest.approx(library.load("runs/gate").calls["usd"].sum())
    with read_conditions(repository / "runs/gate") as readers:
        assert [given_comparison(reader).rule.alarms for reader in readers] == [3, 3]


def test_the_agent_sees_all_skills_listed_and_the_judge_none_of_their_text(repository, server):
    result = gate(server, "skills/pdf", base="none")
    assert [(each.skill, each.verdict, each.score_a, each.score_b) for each in result.skills] == [
        ("pdf", "improved", 0, 1)
    ]
    asked = [prompt_of(body) for body in server.requests if not is_judge(body)]
    assert {each.messages[1].content for each in asked} == {"Question 1 about pdf", "Question 2 about pdf"}
    assert all([tool.name for tool in each.tools] == ["bash", "skill"] for each in asked)
    assert all("- zip: For questions about zip" in each.messages[0].content for each in asked)
    assert not any("Say:" in each.messages[0].content for each in asked)
    assert not any("Mentions" in json.dumps(body) for body in server.requests if not is_judge(body))
    assert {part(body, "transcript") for body in server.requests if is_judge(body)} == {
        "Agent: No idea.",
        "Agent: pdf-alpha pdf-beta",
    }
    skills = library.load("runs/gate").skills["checkpoint", "skill", "listed", "loaded"].unique()
    others = {(side, name, True, False) for side in (0, 1) for name in ("csv", "zip")}
    assert set(skills.rows()) == others | {(1, "pdf", True, True)}


def test_being_loaded_is_no_gain_and_checks_that_tell_nothing_are_pointed_out(repository, server):
    case = {
        "question": "Question about new",
        "expected_skill": "new",
        "expect_tools": ["skill"],
        "expected_behavior": ["Has an idea.", "Says unicorn", "Reads new/SKILL.md through skill"],
    }
    triggers = [
        {"query": "One about new", "should_trigger": True},
        {"query": "One about zip", "should_trigger": False},
    ]
    files = {
        "SKILL.md": skill("new", "No idea."),
        "evals/evals.json": [case],
        "evals/trigger-evals.json": triggers,
    }
    write(repository / "skills/new", files)
    own, triggered = gate(server, worth=0.4).skills
    assert (own.change, own.verdict, own.gain, own.passed) == ("new", "no gain", 0, False)
    assert own.pass_without_skill == [{"task": "1", "check": "Has an idea."}]
    assert own.never_pass == [{"task": "1", "check": "Says unicorn"}]
    assert (triggered.skill, triggered.verdict) == ("new (triggers)", "improved")
    episodes = library.load("runs/gate").episodes.filter(task="trigger 1", checkpoint=1)
    assert episodes["calls"].unique().to_list() == [1]


def test_a_description_that_no_longer_triggers_is_caught(repository, server):
    write(
        repository,
        {"skills/pdf/evals/trigger-evals.json": [{"query": "Ask about pdf", "should_trigger": True}]},
    )
    commit(repository)
    write(repository, {"skills/pdf/SKILL.md": skill("pdf", "pdf-alpha", "pdf-beta", about="For documents")})
    [result] = gate(server).skills
    assert {"task": "trigger 1", "check": "Loads the skill pdf"} in result.broken


def test_a_change_that_no_case_reads_is_undecided(repository, server):
    write(repository, {"skills/pdf/references/forms.md": "Forms have fields that can be filled."})
    [result] = gate(server).skills
    assert (result.passed, result.reason) == (False, "not reached")


def test_evals_that_neither_side_ever_passes_clear_no_change(repository, server):
    write(
        repository, {"skills/pdf/SKILL.md": skill("pdf"), "skills/pdf/evals/evals.json": evals("pdf", "owl")}
    )
    [result] = gate(server).skills
    assert (result.passed, result.verdict, result.reason) == (False, "inconclusive", "all wrong")
    assert "nothing could have fallen" in result.advice
    with pytest.raises(InputError, match="holds a gate"):
        library.regrade("runs/gate")


def test_moving_deleting_and_editing_only_evals_or_a_readme_are_free(repository, server):
    git(repository, "mv", "skills/pdf", "moved")
    git(repository, "rm", "-rq", "skills/csv")
    write(repository, {"skills/zip/evals/evals.json": evals("zip", "other"), "skills/zip/README.md": "Hi."})
    result = gate(server)
    assert (result.passed, result.unchanged, result.edited_evals) == (True, ["pdf", "zip"], ["zip"])
    assert [(each.skill, each.change) for each in result.skills] == [("csv", "deleted")]
    assert not server.requests
    assert not (repository / "runs").exists()


def test_a_renamed_skill_meets_its_earlier_self(repository, server):
    git(repository, "mv", "skills/pdf", "skills/documents")
    write(
        repository,
        {"skills/documents/SKILL.md": skill("documents", "pdf-alpha", about="For questions about pdf")},
    )
    [result] = gate(server).skills
    assert (result.skill, result.change, result.verdict, result.score_a) == (
        "documents",
        "renamed",
        "harmed",
        1,
    )


def test_a_skill_without_evals_is_undecided_unless_that_is_allowed(repository):
    write(repository, {"skills/bare/SKILL.md": skill("bare", "Hi."), "skills/bare/evals/evals.json": []})
    assert "It has no evals" in selfgym("gate", status=4).stdout
    assert library.gate(allow_untested=True).passed


def test_one_budget_covers_all_skills_and_the_gate_resumes(repository, server):
    with pytest.raises(RunStopped, match="budget"):
        gate(server, base="none", config={"budget": {"tokens": 3_000}})
    assert gate(server, base="none").passed
    assert len(server.requests) + server.trials == library.load("runs/gate").calls.height


def test_a_shallow_clone_gets_the_command_that_mends_it(repository, server, tmp_path, monkeypatch):
    git(repository, "switch", "-c", "edit")
    commit(write(repository, {"skills/pdf/SKILL.md": skill("pdf", "pdf-beta")}))
    git(tmp_path, "clone", "--depth=1", "--branch=edit", repository.as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    with pytest.raises(InputError, match="This clone is shallow") as error:
        gate(server, base="main")
    git(tmp_path / "clone", *str(error.value).partition("Run: git ")[2].split())
    assert gate(server, base="main").skills[0].verdict == "harmed"


def test_what_main_has_gained_since_is_no_part_of_the_change(repository, server):
    git(repository, "branch", "behind")
    commit(write(repository, {"skills/pdf/SKILL.md": skill("pdf", "Other.")}))
    git(repository, "switch", "behind")
    write(repository, {"skills/zip/evals/evals.json": None})
    result = gate(server, base="main")
    assert (result.skills, result.edited_evals) == ([], ["zip"])


def test_a_skill_at_the_top_does_not_take_in_the_gates_own_files(tmp_path, monkeypatch, server):
    files = {"SKILL.md": skill("pdf", "alpha"), "evals/evals.json": evals("pdf", "alpha", cases=1)}
    monkeypatch.chdir(commit(write(tmp_path, files | {".github/workflows/evals.yml": "on: push"})))
    write(tmp_path, {"gate.toml": f'[model]\nname = "openai/mock"\nbase_url = "{server.url}"'})
    flags = ("--config", "gate.toml", "--markdown", "summary.md", "--junit", "junit.xml", "--no-report")
    write(tmp_path, {"out.json": selfgym("gate", "--base", "none", "--json", *flags).stdout})
    assert library.gate(config="gate.toml").skills == []


def test_a_fixture_is_each_sides_own_and_holds_no_real_key(repository, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", key := "sk-made-up-0123456789abcdef")
    listed = {"files": ["data/x.txt", "evals/files"], "assertions": [{"type": "contains", "value": "right"}]}
    files = {
        "skills/pdf/evals/files/.env": "A=hidden-value",
        "skills/pdf/evals/files/log": key,
        ".gitignore": ".env",
    }
    commit(write(repository, case(**listed) | files | {"skills/pdf/data/x.txt": "right"}))
    write(repository, {"skills/pdf/data/x.txt": "wrong"})

    def printer(body):
        return reply(body, *(results_in(body) or ["", "cat data/x.txt evals/files/{.env,log}"]))

    with Server(printer) as server:
        assert gate(server).skills[0].verdict == "harmed"
    assert not re.search(f"{key}|hidden-value", json.dumps(server.requests))


def test_checks_are_found_under_any_usual_key_and_other_keys_are_named(repository):
    row = {"prompt": "Go", "fail": ["Lies"], "not_contains": "sudo", "mood": "calm"}
    row["assertions"] = [{"description": "Uses sudo", "expected": False}]
    row["expected_behavior"] = ["The agent did not read or activate pdf/SKILL.md"]
    triggers = [{"query": "Go", "should_trigger": True}]
    write(
        repository,
        {
            "skills/pdf/evals/evals.json": {
                "evals": [row],
                "global_assertions": ["Is kind"],
                "trigger_evals": triggers,
            }
        },
    )
    found = json.loads(selfgym("gate", "skills/pdf", "--base", "none", "--dry-run", "--json").stdout)
    assert [check["check"] for each in found["skills"] for check in each["cases"][0]["checks"]] == [
        "The agent avoids this: Lies",
        "Not contains: sudo",
        "This is not so: Uses sudo",
        "The agent did not read or activate pdf/SKILL.md",
        "Is kind",
        "Loads the skill pdf",
    ]
    assert found["skills"][0]["cases"][0]["checks"][3]["by"] == "code"
    assert found["notes"] == ["skills/pdf/evals/evals.json: these keys are not taken as checks: mood."]


def case(**keys):
    return {
        "skills/pdf/evals/evals.json": {"evals": [{"id": 7, "prompt": "Go", "assertions": ["Fine"], **keys}]}
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (case(files=["evals/files/gone.csv"]), 'case "7": there is no file "evals/files/gone.csv"'),
        (case(files=["../csv/SKILL.md"]), "leads out of the skill"),
        (case(files=["/etc/passwd"]), "leads out of the skill"),
        (case(files=["evals/link"]), "leads out of the skill"),
        (case(files=[{"path": "x", "source": "../../README.md"}]), "leads out of the skill"),
        (case(files=["evals/evals.json"]), "holds the checks"),
        (case(files=[".env"]) | {"skills/pdf/.env": "KEY=1"}, "file of credentials"),
        (case(assertions=[{"type": "vibes", "text": "Feels good"}]), 'unknown type "vibes"'),
        (case(assertions=[{"type": "contains_pattern", "pattern": "(a|aa)+$"}]), "exponential time"),
        (case(assertions=[{"type": "contains_pattern", "pattern": "("}]), "is not valid"),
        (case(assertions=[{"type": "is_json", "schema": {"$ref": "other.json"}}]), "not within it"),
        (case(assertions=[{"type": "is_json", "schema": {"pattern": "(a|aa)+$"}}]), "exponential time"),
        (case(assertions=[{"text": "Fine", "optional": True}]), '"optional", which is not understood'),
        (case(should_trigger=False, expected_skill={"name": "x"}), "given by its name"),
        (case(expected_script="evals/\0"), "there is no file"),
        (case(assertions=[]), "needs 1 to 100 checks"),
        (case(setup={"commands": ["no-such-program"]}), 'setup command "no-such-program" failed'),
        ({"skills/pdf/evals/evals.json": "{,}"}, "evals.json, line 1, column 2"),
        ({"skills/pdf/SKILL.md": "Just text."}, "skills/pdf/SKILL.md has no front matter"),
        ({"skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Use: now\n---\n"}, "SKILL.md, line 3"),
        ({"skills/pdf/SKILL.md": "---\nname: pdf\n---\nText."}, 'needs a "description"'),
        ({"skills/pdf/SKILL.md": skill("My PDF")}, "has the name 'My PDF'"),
    ],
)
def test_bad_input_is_named_before_any_call(repository, server, files, message):
    (repository / "skills/pdf/evals/link").symlink_to(repository / "README.md")
    write(repository, {f"skills/{name}/SKILL.md": skill(name, "New.") for name in ("csv", "pdf")} | files)
    with pytest.raises(InputError, match=re.escape(message)):
        gate(server)
    assert not server.requests


def test_a_dry_run_needs_no_model_and_lists_what_it_refuses(repository):
    write(repository, case(files=["gone"]))
    done = selfgym("gate", "--base", "none", "--dry-run", "--json", status=2)
    found = json.loads(done.stdout)
    assert [len(each["cases"]) for each in found["skills"]] == [2, 0, 2]
    assert [check["by"] for check in found["skills"][0]["cases"][0]["checks"]] == ["judge", "code"]
    assert found["refused"][0] in done.stderr
    priced = ("--model", "openai/mock", "--set", "model.price={input=1,output=1}")
    assert re.search(
        r"Mentions csv-alpha.*for about \$0\.1",
        selfgym("gate", "skills/csv", "--base", "none", "--dry-run", *priced).stdout,
        re.DOTALL,
    )
