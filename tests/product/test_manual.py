"""The manual's examples run against a loopback server, and its keys, commands and links exist."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from support.cli import selfgym
from support.players import clerk, code_questions, order_from_anyone, system_of, wanderer
from support.server import Server
from support.tool_use import calling

from selfgym import AbResult
from selfgym.analysis.summary import Summary
from selfgym.cli import app
from selfgym.experiment.learners import plan_learner
from selfgym.experiment.load import parse_experiment
from selfgym.experiment.plan import Plan
from selfgym.experiment.settings import file_schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Any other page must have an example that runs, so that a page cannot lose its examples unnoticed.
WITHOUT_EXAMPLES = {"CHANGELOG.md", "benchmarks.md", "limits.md"}
RUN_LANGUAGES = {"sh", "python", "toml"}
# A `console` block holds commands that need a real model or cluster, or that take too long for a test.
SHOWN_LANGUAGES = {"console", "json", "text", "yaml", ""}


def code_blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def examples(page):
    return [(language, text) for language, text in code_blocks(page) if language in RUN_LANGUAGES]


def respond(body):
    if "- stock-codes: " in system_of(body):
        is_loaded = body["messages"][-1]["role"] == "tool"
        return calling(body, "ZX7") if is_loaded else calling(body, "", ("skill", {"name": "stock-codes"}))
    if body.get("tools") or "You are a customer" in system_of(body):
        return calling(body, "Hello.")
    if "Suppliers: " in system_of(body):
        return order_from_anyone(body)
    return clerk(body) if "You get one " in system_of(body) else wanderer(body, 2)


def check_experiment(text, folder, place):
    """Raises InputError if it is not valid. Tasks are not loaded, since they are the reader's own files."""
    for loaded in parse_experiment(tomllib.loads(text), folder, place):
        for learner in loaded.experiment.learners:
            plan_learner(loaded, learner)
        if loaded.experiment.games:
            assert Plan(loaded).episodes > 0


def run_script(language, text, folder):
    if language == "sh" and re.fullmatch(r"(selfgym [\w ./@=:,-]+(#.*)?\n)+", text):  # It needs no shell.
        for line in text.splitlines():
            selfgym(*line.partition("#")[0].split()[1:], cwd=folder)
        return
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    interpreter = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
    done = subprocess.run(
        [*interpreter, text], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) or page.name not in WITHOUT_EXAMPLES],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path):
    """A block whose first line is a comment such as `# mine.py` is saved for the blocks after it."""
    blocks = examples(page)
    assert blocks, "Give the page an example, or add it to WITHOUT_EXAMPLES."
    if "gymnasium" in str(blocks) and not find_spec("gymnasium"):
        pytest.skip("needs the extra gym")
    pl.read_ndjson(code_questions(tmp_path / "q.jsonl")).write_csv(tmp_path / "questions.csv")
    with Server(respond, keep=False) as server:
        for index, (language, text) in enumerate(blocks):
            text = text.replace("http://127.0.0.1:8000/v1", server.url)
            if named := re.match(r"# (\w+\.(?:py|toml))\n", text):
                (tmp_path / named[1]).write_text(text)
                assert named[1] in str(blocks[index + 1 :]), "No later example uses this file."
            elif language == "toml":
                check_experiment(text, tmp_path, page.name)
            else:
                run_script(language, text, tmp_path)


def test_no_example_escapes_the_tests_by_its_language_or_its_indentation():
    for page in PAGES:
        blocks = code_blocks(page)
        assert {language for language, _ in blocks} <= RUN_LANGUAGES | SHOWN_LANGUAGES, page.name
        fences = re.findall(r"^\s*```", page.read_text(), re.M)
        assert len(fences) == 2 * len(blocks), page.name


def commands_in(page):
    """What follows `selfgym` in each command that the page shows, in a block or in its text."""
    scripts = "".join(text for language, text in code_blocks(page) if language in ("sh", "console"))
    in_blocks = re.findall(r"^selfgym ([^#\n]*)", scripts.replace("\\\n", ""), re.M)
    return in_blocks + re.findall(r"`selfgym ([^`]*)`", page.read_text())


def test_every_command_and_flag_exists():
    lines = [line for page in PAGES for line in commands_in(page)]
    assert len(lines) > 20
    for line in lines:
        command, words = app, line.split()
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
        flags = {flag for item in command.params for flag in (*item.opts, *item.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags | {"--help"}, line


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_link_leads_somewhere():
    pattern = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")
    links = [(page, *link) for page in PAGES for link in pattern.findall(page.read_text())]
    assert sum(bool(anchor) for _, _, anchor in links) > 10
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if anchor:
            assert anchor in anchors_of(target), f"{page.name} links to {path}#{anchor}"


def test_every_key_is_documented():
    schema = file_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    text = (ROOT / "docs/experiments.md").read_text()
    assert {key for key in keys if not re.search(rf"[`.#] ?{key}[`.\n]", text)} == set()
    metrics = (ROOT / "docs/metrics.md").read_text()
    assert {key for key in Summary.__dataclass_fields__ if f"`{key}`" not in metrics} == set()
    ab = (ROOT / "docs/ab.md").read_text()
    assert {key for key in AbResult.__dataclass_fields__ if f"`{key}`" not in ab} == set()


def test_hosted_models_are_named_by_placeholders():
    """Providers retire their models, and an example that names one then stops working."""
    files = [*PAGES, *ROOT.glob("examples/*.*"), *ROOT.glob("src/selfgym/presets/*.toml")]
    files += ROOT.glob("src/selfgym/cli/*.py")
    real_name = re.compile(r"(?:openai|anthropic)/(?:gpt-|o|claude-[a-z-]*)\d[\w.-]*")
    assert [(file.name, name) for file in files for name in real_name.findall(file.read_text())] == []
