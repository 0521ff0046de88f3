import json
from collections import Counter

import pytest
from support.cli import selfgym

from selfgym.core.seeds import digest
from selfgym.tasks.builtin import OOD_FAMILIES, generate
from selfgym.tasks.builtin.house import OPTIONS, draw_house, handbook
from selfgym.tasks.builtin.suite import drafts
from selfgym.tasks.terminal.placement import refusal_by_sandbox
from selfgym.tasks.terminal.task import find_tasks

GOLDEN = "a2c1b19b005ced5e386e6ad510376cd1"


@pytest.fixture(scope="module")
def tasks():
    return generate(0)


def answer(task):
    """What the checks expect, less the names that the conventions decide."""
    checks = json.loads(task.files["tests/checks.json"].data)["checks"]
    return [check.get(key) for check in checks for key in ("rows", "text", "output", "original")]


def test_a_seed_always_gives_the_same_bytes(tasks):
    # A new value here means that stored runs no longer resume, and that old scores are not comparable.
    assert digest("".join(task.id + task.digest for task in tasks).encode()) == GOLDEN


def test_there_is_room_for_the_preset_and_for_gates(tasks):
    sizes = Counter(task.attributes["family"] for task in tasks)
    held_out = sum(sizes[family] for family in OOD_FAMILIES)
    assert (len(sizes), len(OOD_FAMILIES), held_out) == (8, 2, 80)
    assert len(tasks) - held_out >= 80 + 35 + 55 + 40
    assert not any(map(refusal_by_sandbox, tasks))


def test_tasks_differ_by_more_than_their_ticket(tasks):
    assert len({task.id for task in tasks}) == len({task.instruction for task in tasks}) == len(tasks)
    assert len({(draft.request, str(draft.files), draft.setup) for *_, draft in drafts(0)}) == len(tasks)


def test_answers_differ_by_seed(tasks):
    for one, other in zip(tasks, generate(1), strict=True):
        assert one.id == other.id
        assert answer(one) != answer(other), one.id


def test_experience_can_teach_every_convention_that_the_held_out_families_need():
    needed = {False: set(), True: set()}
    for name, metadata, draft in drafts(0):
        assert draft.conventions, name
        needed[metadata["family"] in OOD_FAMILIES] |= draft.conventions
    assert needed[True] <= needed[False] == set(OPTIONS)


@pytest.mark.parametrize("seed", range(20))
def test_the_handbook_has_every_rule_in_force(seed):
    house = draw_house(seed)
    pages = "".join(handbook(house, seed).values())
    assert house.rules().keys() == set(OPTIONS)
    assert all(rule in pages for rule in house.rules().values())


def test_the_command_writes_folders_that_read_back_the_same(tmp_path):
    assert "320 tasks" in selfgym("tasks", tmp_path / "suite", "--seed", 5).stdout
    written = {task.id: task.digest for task in find_tasks(tmp_path / "suite")}
    assert written == {task.id: task.digest for task in generate(5)}


@pytest.mark.parametrize("name", ["", "notes.txt"])
def test_the_command_overwrites_nothing(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    assert "new or empty folder" in selfgym("tasks", tmp_path / name, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
