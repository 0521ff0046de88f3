"""The stages of a terminal task, each with its instruction and tests. Harbor calls them steps."""

from collections.abc import Mapping
from dataclasses import dataclass

from selfgym.core.errors import InputError
from selfgym.machines.files import File, files_under
from selfgym.tasks.terminal.blueprint import Blueprint
from selfgym.tasks.terminal.config import (
    AgentTable,
    Healthcheck,
    StepTable,
    TaskConfig,
    VerifierTable,
    overlaid,
)
from selfgym.tasks.terminal.separate_verifier import SeparateVerifier, plan_verifier


@dataclass(frozen=True)
class Stage:
    """Most tasks have just one, which has no name."""

    name: str
    instruction: str
    agent: AgentTable
    verifier: VerifierTable
    tests: Mapping[str, File]
    solution: Mapping[str, File]
    separate_verifier: SeparateVerifier | None
    new_files: Mapping[str, File]  # They go into the working folder first, and a setup.sh among them is run.
    healthcheck: Healthcheck | None
    least_rewards: Mapping[str, float]  # The episode ends after this stage unless it earns these.


def read_stages(config: TaskConfig, files: Mapping[str, File], own: Blueprint, place: str) -> list[Stage]:
    """`own` describes the agent's machine."""
    return [_read_stage(config, step, files, own, place) for step in config.steps or [StepTable(name="")]]


def _read_stage(
    config: TaskConfig, step: StepTable, files: Mapping[str, File], own: Blueprint, place: str
) -> Stage:
    folder = f"steps/{step.name}/" if config.steps else ""
    path = f"{folder}instruction.md"
    if path not in files:
        raise InputError(f"{place} has no {path}. Every task folder needs one.")
    instruction = _without_canary(files[path].data.decode(errors="replace"))
    if not instruction:
        raise InputError(f"{place}/{path} is empty. Say there what the agent should do.")

    verifier = overlaid(config.verifier, step.verifier, env=config.verifier.env | step.verifier.env)
    separate = None
    if step.verifier.is_separate or (config.verifier.is_separate and not step.verifier.environment_mode):
        separate = plan_verifier(config, step, files, own, place)
    tests = files_under(files, "tests/") | files_under(files, f"{folder}tests/")
    if "test.sh" not in tests and not (separate and separate.image_has_tests):
        raise InputError(f"{place} has no {folder}tests/test.sh. Every task folder needs one.")
    return Stage(
        step.name,
        instruction,
        overlaid(config.agent, step.agent),
        verifier,
        tests,
        files_under(files, f"{folder}solution/") or files_under(files, "solution/"),
        separate,
        files_under(files, f"{folder}workdir/") if folder else {},
        step.healthcheck,
        step.min_reward if isinstance(step.min_reward, dict) else {"reward": step.min_reward},
    )


def _without_canary(text: str) -> str:
    """Removes, as Harbor does, the opening comment by which a benchmark can be spotted in training data."""
    lines = text.split("\n")
    for index, line in enumerate(map(str.strip, lines)):
        is_comment = line.startswith("#") or (line.startswith("<!--") and line.endswith("-->"))
        if not (is_comment and "canary" in line.lower()):
            return "\n".join(lines[index:]).strip()
    return ""
