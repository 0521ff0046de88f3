"""selfgym check"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say, show_table
from selfgym.core.errors import InputError, install_command

if TYPE_CHECKING:
    from selfgym.tasks.check import CheckResult
    from selfgym.tasks.config import TasksConfig
    from selfgym.tasks.folders import FolderTask
    from selfgym.tasks.questions.question import Question
    from selfgym.tasks.task import Task

_EXTRAS = {
    "local": ("local/… models, sft and the demo", ("torch", "transformers", "peft", "psutil", "llguidance")),
    "harbor": ("Compose and clouds (Python 3.12+)", ("harbor",)),
    "ray": ("--ray", ("ray",)),
    "gepa": ("the learner gepa", ("gepa",)),
    "embeddings": ("retrieval with an embedder", ("sentence_transformers",)),
    "math": ("the grader math", ("math_verify",)),
    "reasoning-gym": ("reasoning-gym/… tasks", ("reasoning_gym",)),
    "mcp": ("MCP servers", ("mcp",)),
    "verifiers": ("verifiers/… tasks", ("verifiers",)),
    "gym": ("Gymnasium environments", ("gymnasium",)),
    "textarena": ("textarena/… games", ("textarena",)),
}
_MOST_FAILURES_SHOWN = 200
_MOST_NAMED = 3
_BUILTIN_TOOLS = ("git", "make", "gzip")


@click.command(cls=Command)
@click.argument(
    "source", metavar="[TASKS]", required=False, help="Any source of tasks, or an experiment file."
)
@click.option("--harbor", metavar="ENVIRONMENT", help="Prove them through Harbor, such as on docker.")
@click.option("--grader", help="The grader of questions, such as math.")
@flags.SETS
def check(source: str | None, harbor: str | None, grader: str | None, sets: Sequence[str]) -> None:
    """Say what this machine lacks, or prove tasks: a right answer must pass, and a wrong one must not."""
    if source is None:
        show_table(("needed for", "state"), _machine())
        return
    failures = [_prove(task_set) for task_set in _task_sets(source, harbor, grader, sets)]
    if any(failures):
        sys.exit(1)


def _machine() -> Iterator[tuple[str, str]]:
    import shutil

    from selfgym.agents.outside.installation import find_preset_program
    from selfgym.agents.outside.presets import PRESETS
    from selfgym.core.plugins import is_installed
    from selfgym.machines.container import find_engine
    from selfgym.machines.sandbox import require_sandbox
    from selfgym.machines.system import SYSTEM_PATH

    try:
        require_sandbox()
        yield "terminal tasks, ahe and your own agent", "ready"
    except InputError as error:
        yield "terminal tasks, ahe and your own agent", f"missing. {error}"
    try:
        yield "terminal tasks in their own images", f"ready: {find_engine('auto').name}"
    except InputError as error:
        yield "terminal tasks in their own images", f"missing. {error}"
    lacking = [tool for tool in _BUILTIN_TOOLS if not shutil.which(tool, path=SYSTEM_PATH)]
    yield "the built-in tasks", f"missing. Install: {' '.join(lacking)}" if lacking else "ready"
    for name, preset in PRESETS.items():
        found = find_preset_program(preset, [Path.cwd() / "node_modules/.bin"])
        yield f"the agent {name}", f"ready: {found}" if found else f"missing. Run: {preset.install}"
    for extra, (purpose, packages) in _EXTRAS.items():
        yield (
            purpose,
            "ready" if all(map(is_installed, packages)) else f"missing. Run: {install_command(extra)}",
        )


class _TaskSet(NamedTuple):
    tasks: list["Task"]
    config: "TasksConfig"
    notes: list[str]
    has_judge: bool


def _task_sets(
    source: str, environment: str | None, grader: str | None, sets: Sequence[str]
) -> list[_TaskSet]:
    """A sweep may have several different sets."""
    from selfgym.core.settings import validate
    from selfgym.experiment.load import merged, read_for_preview
    from selfgym.tasks.config import TasksConfig
    from selfgym.tasks.suite import load_tasks

    changes = flags.overrides(sets)
    if grader:
        changes = merged(changes, {"tasks": {"grader": flags.grader_from_here(grader)}})
    if not source.lower().endswith(".toml"):
        if changes.keys() - {"tasks"} or not isinstance(changes.get("tasks", {}), dict):
            raise InputError(
                '--set: without an experiment file, only keys such as "tasks.machine" can be set.'
            )
        config = validate(TasksConfig, {"sources": [source], **changes.get("tasks", {})}, "TASKS")
        return [_read_for_proof(config, Path.cwd(), 0, source, environment, used=None)]
    task_sets: dict[object, _TaskSet] = {}
    for loaded in read_for_preview(Path(source), changes or None):
        experiment = loaded.experiment
        if experiment.tasks is None:
            raise InputError(f"{source} has no [tasks] table. `selfgym plan` checks an experiment on games.")
        splits = load_tasks(
            experiment.tasks, loaded.folder, experiment.seed, source, loaded.default_sizes
        ).splits
        has_gate = any(learner.gate for learner in experiment.learners)
        used = frozenset(
            task for split, ids in splits.items() if has_gate or split != "spare" for task in ids
        )
        key = (experiment.tasks.model_dump_json(), experiment.seed, used)
        if key not in task_sets:
            found = _read_for_proof(
                experiment.tasks, loaded.folder, experiment.seed, source, environment, used
            )
            task_sets[key] = found._replace(has_judge=experiment.judge is not None)
    return list(task_sets.values())


def _read_for_proof(
    config: "TasksConfig",
    folder: Path,
    seed: int,
    source: str,
    environment: str | None,
    used: frozenset[str] | None,
) -> _TaskSet:
    from selfgym.tasks.config import HarborConfig
    from selfgym.tasks.sources import read_sources

    harbor = HarborConfig(environment=environment) if environment else config.harbor
    if harbor:
        # A proof runs the task's own solution, so it needs no agent and keeps no trial.
        harbor = harbor.model_copy(update={"agent": None, "trials": None})
        config = config.model_copy(update={"harbor": harbor})
    loaded = read_sources(config, folder, seed, source)
    tasks = [task for task in loaded.tasks.values() if used is None or task.id in used]
    return _TaskSet(tasks, config, loaded.notes, has_judge=False)


def _prove(task_set: _TaskSet) -> int:
    """Returns how many tasks have failed."""
    import asyncio
    import os
    from textwrap import indent

    from selfgym.cli.check_questions import can_check, check_question
    from selfgym.engine.slots import Slots
    from selfgym.machines.resources import host_resources
    from selfgym.tasks.check import check_tasks, check_terminal_task
    from selfgym.tasks.conversations.check import check_conversation
    from selfgym.tasks.evals.case import Case
    from selfgym.tasks.folders import FolderTask
    from selfgym.tasks.questions.question import Question

    terminal = [task for task in task_set.tasks if isinstance(task, FolderTask)]
    all_questions = [task for task in task_set.tasks if isinstance(task, Question)]
    questions = [question for question in all_questions if can_check(question, task_set.has_judge)]
    _require_means(terminal, questions, task_set.config)
    for note in task_set.notes:
        say(f"Note: {note}")
    failed: dict[str, list[str]] = {}

    def tell(proof: "CheckResult") -> None:
        if proof.problem:
            failed.setdefault(proof.cause, []).append(proof.task)
            if sum(map(len, failed.values())) <= _MOST_FAILURES_SHOWN:
                output = indent(proof.output[-600:].strip(), "    ")
                say(f"FAILED {proof.task}: {proof.problem}\n{output}".strip())
        elif proof.remark:
            say(f"unsure {proof.task}: {proof.remark}")
        elif proof.machine:
            say(f"passed {proof.task} ({proof.machine})")

    at_once = task_set.config.concurrency or 2 * (os.cpu_count() or 1)
    asyncio.run(check_tasks(questions, check_question, at_once, tell))
    conversations = [task for task in task_set.tasks if task.is_conversation and not isinstance(task, Case)]
    asyncio.run(check_tasks(conversations, check_conversation, at_once, tell))
    slots = Slots(at_once)

    async def check_in_slots(task: FolderTask) -> "CheckResult":
        """Containers share the host as they do in a run."""
        asked = None if task_set.config.concurrency else await asyncio.to_thread(lambda: task.resources)
        amount = slots.amount_for(asked.share_of(host_resources())) if asked else 1
        await slots.acquire((0, 0), amount)
        try:
            return await check_terminal_task(task)
        finally:
            slots.release(amount)

    asyncio.run(check_tasks(terminal, check_in_slots, at_once, tell))
    if judged := len(all_questions) - len(questions):
        say(f"Not checked: {judged:,} that a judge grades, since that costs money.")
    if unsure := sum(not question.reference for question in questions):
        say(f"Only a wrong answer was tried on {unsure:,} that have no reference.")
    checked, failures = len(terminal) + len(questions) + len(conversations), sum(map(len, failed.values()))
    if checked:
        say(f"{checked - failures:,} of {checked:,} tasks passed.")
    else:
        say(f"All {len(task_set.tasks):,} were read without a fault.")
    for cause, names in sorted(failed.items(), key=lambda item: -len(item[1])):
        more = ", …" if len(names) > _MOST_NAMED else ""
        say(f"{len(names):5,} failed since {cause}: {', '.join(sorted(names)[:_MOST_NAMED])}{more}")
    return failures


def _require_means(terminal: list["FolderTask"], questions: list["Question"], config: "TasksConfig") -> None:
    from selfgym.machines.sandbox import require_sandbox
    from selfgym.tasks.harbor import check_harbor

    if terminal and config.harbor:
        check_harbor(config.harbor, "selfgym check")
    elif any(task.is_in_sandbox for task in terminal):
        require_sandbox()
    for grader in filter(None, {question.grader for question in questions}):
        grader.require_working()
        if grader.needs_sandbox:
            require_sandbox()
