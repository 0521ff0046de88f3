"""builtin-unwritten. The agent here is scripted, and is not a model."""

import re
import runpy
from pathlib import Path

import pytest
from support.runs import run, stat
from support.server import Server
from support.terminal import typing

from selfgym.tasks.builtin.suite import OOD_FAMILIES
from selfgym.tasks.builtin.unwritten import UnwrittenSuite

BENCHMARK = Path(__file__).parents[2] / "benchmarks/unwritten.py"


@pytest.fixture(scope="module")
def suite():
    return UnwrittenSuite(0)


def test_all_that_the_agent_can_see_is_the_same_under_any_conventions(suite):
    def seen(task):
        return {
            path: file for path, file in task.files.items() if not path.startswith(("tests/", "solution/"))
        }

    for task in suite.first_run():
        others = [suite.task(task.name, run) for run in (1, 2, 3)]
        assert all(seen(other) == seen(task) for other in others), task.name
        assert any(other.digest != task.digest for other in others)


def test_each_task_needs_several_conventions_and_ood_needs_no_new_one(suite):
    needed = {True: set(), False: set()}
    for task in suite.first_run():
        conventions = suite.draft(task.name, 0).conventions - {"holds"}
        assert len(conventions) >= 2
        needed[task.attributes["family"] in OOD_FAMILIES] |= conventions
    assert needed[True] == needed[False]


@pytest.mark.sandbox
def test_a_flawless_agent_needs_the_reviews(tmp_path):
    ood = {"kind": "inventory"}
    found = run(runpy.run_path(str(BENCHMARK))["experiment"](1, train=60, test=12, ood=ood), tmp_path)
    for view in ("test", "ood"):
        assert stat(found, view=view)["first"] < 0.15
        assert stat(found, view=view)["last"] > 0.9
    shares = found.episodes.group_by("score").agg("checks_passed").sort("score")["checks_passed"]
    assert 0 <= shares[0].min() < shares[0].max() < 1 == shares[1].min()


@pytest.mark.sandbox
def test_the_sandbox_holds_no_convention_and_each_run_is_reviewed_by_its_own(suite, tmp_path):
    (tmp_path / "keep.py").write_text(
        "class Keep:\n"
        "    def update(self, snapshot, experience, lab):\n"
        "        lab.note('|||'.join(each.verifier_output for each in experience.trajectories))\n"
        "        return snapshot\n"
    )
    everything = r"find / -regex '/\(dev\|proc\|usr\)' -prune -o -type f"  # /usr is the host's.
    search = f"{everything} -print -exec cat {{}} + 2> /dev/null | md5sum; ls -d /tests /solution; env | sort"
    with Server(typing([search])) as server:
        experiment = {
            "runs": 2,
            "learners": [f"{tmp_path}/keep.py:Keep"],
            "model": {"name": "openai/mock", "base_url": server.url},
            "tasks": {
                "sources": ["builtin-unwritten"],
                "ood": {},
                "train": 3,
                "val": 0,
                "test": 1,
            },
            "schedule": {"replay_tasks": 0},
        }
        found = run(experiment, tmp_path / "out")
    by_run = [
        found.steps.filter(found.steps["episode"].str.starts_with(f"{run}/"))["observation"] for run in (0, 1)
    ]
    assert by_run[0].to_list() == by_run[1].to_list()
    assert found.episodes["checks_passed"].max() == 0
    assert "cannot access '/tests'" in by_run[0][1]
    for run_number, notes in found.updates["run", "note"].rows():
        rules = suite.house(run_number).rules()
        for review in notes.split("|||"):
            named = re.findall(r'convention "(\w+)"', review)
            assert len(named) in (1, 2)
            assert all(rules[name] in review for name in named)
    assert suite.house(0).rules()["results"] != suite.house(1).rules()["results"]
