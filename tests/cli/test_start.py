"""Which slow imports each way of starting selfgym pays for."""

import gc
import subprocess
import sys

import pytest
from support.runs import games, run, written

SLOW = {
    *("aiohttp", "chardet", "filelock", "genai_prices", "jinja2", "jsonschema", "markdown_it", "numpy"),
    *("numpy.f2py.f2py2e", "polars", "pydantic", "rich.console", "scipy.linalg", "scipy.optimize"),
    *("scipy.special", "scipy.stats", "tabulate", "torch", "vl_convert", "yaml"),
    *("asyncio", "selfgym.engine", "selfgym.graders", "selfgym.tasks.questions"),
}
STATISTICS = {"numpy", "polars", "scipy.special"}
ENGINE = {"asyncio", "filelock", "pydantic", "selfgym.engine"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    run(games(runs=2), folder / "done")
    written(games(runs=2, decide={"worth": 0.5, "max_runs": 3}), folder / "decide.toml")
    return folder


def command(line):
    return f"from selfgym.cli import app; app({line.split()}, standalone_mode=False)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (command("--help"), set()),
        (command("export done steps"), set()),
        (command("stats done"), STATISTICS),
        (command("run decide.toml --out new"), STATISTICS | ENGINE),
        ("import selfgym; selfgym.load('done').snapshot('history/trust/0')", set()),
    ],
    ids=["help", "export", "stats", "run", "load"],
)
def test_only_what_is_needed_is_imported(folder, code, expected):
    listing = f"{code}; import sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", listing], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert SLOW & set(done.stderr.split()) == expected


def test_a_run_from_python_leaves_the_collector_as_it_was(tmp_path):
    before = gc.get_threshold()
    run(games(), tmp_path)
    assert gc.get_threshold() == before
