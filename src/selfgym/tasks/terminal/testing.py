"""Running the tests of one stage of a terminal task, on the agent's machine or on one of their own."""

import posixpath
import re
from collections.abc import Mapping

from msgspec.structs import replace

from selfgym.core.errors import Fault
from selfgym.core.text import printable
from selfgym.machines.files import File, with_script
from selfgym.machines.runner import Runner
from selfgym.tasks.terminal.base import MAX_VERIFIER_OUTPUT
from selfgym.tasks.terminal.config import with_defaults
from selfgym.tasks.terminal.needs import downloads
from selfgym.tasks.terminal.reward import Verdict, read_verdict
from selfgym.tasks.terminal.separate_verifier import copy_artifact
from selfgym.tasks.terminal.stages import Stage
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import Placement, Workspace, open_workspace

MAX_REWARD_BYTES = 1_000_000
_REWARD_FILES = ("/logs/verifier/reward.json", "/logs/verifier/reward.txt")
# With these words curl, apt, pip and uv say that they could not reach a server.
_FAILED_DOWNLOAD = re.compile(
    r"^(?:curl: \(6\) Could not resolve host|[WE]: Failed to fetch .* (?:resolv|connect)"
    r"|WARNING: Retrying \(Retry\(total=0,|error: (?:Failed to fetch|Request failed after)"
    r"| *(?:error:|\u00d7) Failed to download `).*",
    re.MULTILINE,
)
# Tests may also try curl on the agent's own server, so these errors count only if no test has run.
_FAILED_CURL = re.compile(r"^curl: \(\d+\) .*", re.MULTILINE)
_NO_TEST_RUNNER = re.compile(r"\b(?:uvx?|pytest): (?:command )?not found|No module named '?pytest\b")


async def run_tests(
    task: TerminalTask, stage: Stage, workspace: Workspace, placement: Placement, notes: list[str]
) -> Verdict:
    """`workspace` is the agent's. What people should know of the test is added to `notes`."""
    await workspace.machine.require_room(b"")
    separate = stage.separate_verifier
    network = task.has_network(task.tested_on(stage))
    may_download = network and placement.allows_network
    if separate is None:
        runner = await workspace.machine.verifier(_on_machine(stage.tests))
        variables = workspace.machine.verifier_variables(workspace.variables)
        return await _run_script(stage, workspace, runner, variables, may_download)

    # Unlike the agent's own runner, this one still works whatever the agent has done to the sandbox.
    source = await workspace.machine.verifier({})
    for collect in separate.collect_commands:
        await source.as_user(collect.user or workspace.user).run(
            ["bash", "-c", collect.command],
            timeout=collect.timeout_sec,
            folder=workspace.folder,
            variables=workspace.variables,
        )
    async with open_workspace(separate.blueprint, placement, network) as own:
        if own.note:
            notes.append(f"On the tests' machine: {own.note}")
        runner = own.machine.as_only_verifier()
        for artifact in separate.artifacts:
            notes.append(await copy_artifact(artifact, workspace.folder, source, runner))
        await workspace.machine.pause()
        if not separate.image_has_tests:
            await runner.write_files(_on_machine(stage.tests))
        await runner.empty_folders("/logs/verifier")
        await runner.run(["chmod", "a+rx", "/tests/test.sh"], timeout=None)
        verdict = await _run_script(stage, own, runner, own.variables, may_download)
        notes += await own.machine.notes_on_limits()
        return verdict


def _on_machine(tests: Mapping[str, File]) -> dict[str, File]:
    return {f"/tests/{path}": file for path, file in with_script(tests, "test.sh").items()}


async def _run_script(
    stage: Stage, workspace: Workspace, runner: Runner, variables: Mapping[str, str], may_download: bool
) -> Verdict:
    seconds = stage.verifier.timeout_sec
    try:
        done = await runner.as_user(stage.verifier.user or workspace.user).run(
            ["bash", "-c", "/tests/test.sh 2>&1"],
            timeout=seconds,
            folder=workspace.folder,
            variables={**variables, **with_defaults(stage.verifier.env)},
            max_output=50 * MAX_VERIFIER_OUTPUT,
            keep_reading=True,
        )
        await workspace.machine.require_room(done.stdout)
        if done.timed_out:
            verdict = Verdict(None, f"The tests took more than their {seconds:g} s.")
        else:
            path, text = await runner.read_first(_REWARD_FILES, MAX_REWARD_BYTES)
            verdict = read_verdict(posixpath.basename(path), text)
    except Fault as fault:
        raise Fault("verifier", fault.message) from None
    has_earned = any(reward > 0 for reward in (verdict.rewards or {}).values())
    # Tests that lack their own tools usually write 0.
    if not has_earned and (failure := _failed_download(stage, done.text, may_download)):
        problem = f"The tests could not download what they need: {failure}"
        if may_download:
            raise Fault("verifier", problem)
        verdict = Verdict(None, f"{problem}. Their machine has no network.")
    return replace(verdict, output=done.text[-MAX_VERIFIER_OUTPUT:])


def _failed_download(stage: Stage, output: str, may_download: bool) -> str:
    """Return the line of the output which shows that the tests lack something that they download."""
    if _NO_TEST_RUNNER.search(output):
        found = _FAILED_DOWNLOAD.search(output) or _FAILED_CURL.search(output)
    else:  # With no network, a download always fails, and tests that have run did not need it.
        found = _FAILED_DOWNLOAD.search(output) if may_download else None
    return printable(found[0].strip()[:200]) if found and any(downloads(stage.tests, "tests/")) else ""
