"""Tasks of several steps, in the sandbox and in a container."""

import pytest
from support.cli import selfgym
from support.containers import BASE, IN_PODMAN
from support.terminal import STEPS, attempt, make_task, step_files

from selfgym import InputError, load

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("machine", ["sandbox", "podman"])
def test_each_step_has_its_instruction_files_and_tests_on_one_machine(tmp_path, request, machine):
    tasks, base = {"max_steps": 2}, "debian"
    if machine == "podman":
        request.getfixturevalue("engine")
        tasks, base = tasks | IN_PODMAN, BASE
    commands = [
        "touch one; x=1; cd /",
        "END",
        "echo $x $(ls); find /tests /logs/verifier -type f 2>&-; true",
        "pwd",
    ]
    episode, seen = attempt(
        tmp_path, [*commands, "touch three"], tasks, base=base, config=STEPS, files=step_files()
    )
    assert [text.partition("\n\nYou may")[0].rpartition("\n")[2] for text in seen] == [
        "(no output)",
        "Make two.",
        "given one set-up setup.sh",
        "Make three.",
        "(no output)",
    ]
    assert episode["score"] == pytest.approx(2 / 3)
    assert load(tmp_path / "run").steps["feedback"][3] == "/app"


@pytest.mark.parametrize(
    ("config", "files", "score", "note"),
    [
        ('multi_step_reward_strategy = "final"\n' + STEPS, {}, 1, ""),
        (STEPS.replace('"two"', '"two"\nmin_reward = 0.5'), {}, 0.5, 'ended after the step "two"'),
        (STEPS.replace('"one"', '"one"\nmin_reward = { other = 0 }'), {}, 1, 'ended after the step "one"'),
        (STEPS, {"steps/two/tests/test.sh": "true"}, None, "wrote no reward file"),
        (STEPS, {"steps/two/workdir/setup.sh": "echo broken; false"}, None, 'step "two" failed: broken'),
    ],
)
def test_the_steps_rewards_are_combined_as_in_harbor_but_a_lacking_one_is_no_score(
    tmp_path, config, files, score, note
):
    episode, _ = attempt(tmp_path, ["touch one three"], config=config, files=step_files() | files)
    assert episode["score"] == score
    assert note in episode["note"]


def test_check_runs_each_steps_solution_and_a_step_without_an_instruction_is_refused(tmp_path):
    make_task(tmp_path / "task", config=STEPS, files=step_files())
    assert "passed task (sandbox)\n1 of 1" in selfgym("check", tmp_path / "task").stdout
    with pytest.raises(InputError, match=r"has no steps/four/instruction\.md"):
        attempt(tmp_path, [], config=STEPS + '[[steps]]\nname = "four"')
