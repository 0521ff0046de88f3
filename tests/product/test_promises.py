"""What was released keeps working: the public interface, and stored runs."""

import gzip
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support.runs import results, run

import selfgym
from selfgym.cli import build_app
from selfgym.engine.settings import file_schema
from selfgym.report.page import write_report
from selfgym.store.schema import FORMAT_VERSION

HERE = Path(__file__).parent
# The experiment of stored/format-1.sqlite.gz, which a scripted player played.
STORED = {
    "runs": 2,
    "games": [{"name": "trust", "options": {"rounds": 3}}],
    "learners": [{"name": "history", "gate": 1}],
    "model": "scripted/random",
    "schedule": {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 2},
}


def _signature(function):
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = inspect.signature(function).parameters.values()
    return ", ".join(f"{marks.get(p.kind, '')}{p.name}{'?' * (p.default is not p.empty)}" for p in parameters)


def _python():
    for name in selfgym.__all__:
        thing = getattr(selfgym, name)
        is_made_by_users = not (isinstance(thing, type) and (issubclass(thing, Exception) or name == "Lab"))
        yield f"{name}({_signature(thing)})" if is_made_by_users else name
        for member, value in vars(thing).items() if isinstance(thing, type) else ():
            if not member.startswith("_"):
                yield f"{name}.{member}" + (f"({_signature(value)})" if inspect.isfunction(value) else "")


def _commands(command, path):
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")
    yield from (f"{path} {flag}" for item in command.params for flag in (*item.opts, *item.secondary_opts))


def interface():
    schema = file_schema()
    keys = (
        f"{table['title']}: {key}"
        for table in (schema, *schema["$defs"].values())
        for key in table["properties"]
    )
    return sorted({*_python(), *_commands(typer.main.get_command(build_app()), "selfgym"), *keys})


def test_the_public_interface_is_the_pinned_one():
    """Add a line for what is new. Removing one, or adding a required parameter, breaks users' programs."""
    assert interface() == (HERE / "interface.txt").read_text().splitlines()


def test_help_imports_nothing_heavy():
    code = "import sys, selfgym.cli; selfgym.cli.build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"polars", "numpy", "pydantic", "aiohttp", "torch"} & set(loaded.split())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_opens_whole_and_can_be_extended(tmp_path, version):
    (tmp_path / "run.sqlite").write_bytes(
        gzip.decompress((HERE / f"stored/format-{version}.sqlite.gz").read_bytes())
    )
    found, expected = selfgym.load(tmp_path), json.loads((HERE / "stored/expected.json").read_text())
    assert {name: getattr(found, name).height for name in expected["rows"]} == expected["rows"]
    assert found.episodes["score"].to_list() == expected["scores"]
    assert found.stats["gain"].to_list() == expected["gain"]
    assert found.snapshot("history/trust/1").text == expected["text"]
    write_report(tmp_path, tmp_path / "report.html")
    run(STORED | {"runs": 3}, tmp_path)
    assert results(tmp_path) == results(run(STORED | {"runs": 3}, tmp_path / "new").folder)
