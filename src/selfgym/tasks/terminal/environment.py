"""A terminal task, played and graded in the built-in sandbox."""

from collections.abc import Mapping
from contextlib import AsyncExitStack

from selfgym.core.environment import Grade
from selfgym.core.errors import Fault, InputError
from selfgym.core.model import Ask
from selfgym.core.snapshot import Snapshot
from selfgym.machines.extras import Extras
from selfgym.machines.files import File
from selfgym.machines.pipes import Completed
from selfgym.machines.runner import Runner
from selfgym.machines.sandbox.layout import SYSTEM_PATH
from selfgym.machines.sandbox.sandbox import Sandbox
from selfgym.machines.shell import Shell
from selfgym.tasks.terminal.base import (
    MAX_OUTPUT,
    MAX_VERIFIER_OUTPUT,
    TOOLS,
    BaseTerminalEnvironment,
    tool_files,
)
from selfgym.tasks.terminal.build import await_health, build, limits_for, write_folder_in
from selfgym.tasks.terminal.config import Machine, with_defaults
from selfgym.tasks.terminal.separate_verifier import SeparateVerifier, copy_artifact

MAX_REWARD_BYTES = 1_000_000
_READ_REWARD = f"""cd /logs/verifier && for name in reward.json reward.txt; do
    if [ -f $name ]; then echo $name; exec head -c {MAX_REWARD_BYTES} $name; fi
done; true"""
_PREPARE_SEPARATE = "rm -rf /logs/verifier; mkdir -p /logs/verifier; chmod +x /tests/test.sh; true"


class TerminalEnvironment(BaseTerminalEnvironment):
    """Between commands the machine is paused, so that background jobs do not gain from a slow model."""

    extras: Extras | None = None  # An outside agent sets this before the start, and then works in `sandbox`.
    _stack: AsyncExitStack | None = None

    async def set_up(self, snapshot: Snapshot) -> None:
        if self.task.unsupported:
            raise InputError(self.task.unsupported)
        machine, image = self.task.config.environment, self.task.image
        self._stack = AsyncExitStack()
        self._sandboxes: list[Sandbox] = []
        self.sandbox = await self._open_sandbox(machine, self.extras)
        container = self.sandbox.container
        self.notes += await build(container, image, machine.build_timeout_sec)
        if machine.healthcheck:
            await await_health(container, machine.healthcheck, image)
        await write_folder_in(container, TOOLS, tool_files(snapshot))
        variables = {**image.variables, "PATH": f"{TOOLS}:{image.variables['PATH']}"}
        self._shell = Shell(container, image.folder, variables, MAX_OUTPUT)
        self._stack.callback(self._shell.close)
        await self.sandbox.pause()

    async def execute(self, command: str, seconds: float) -> Completed | None:
        await self.sandbox.resume()
        try:
            done = await self._shell.run(command, seconds)
        except Fault:
            # The agent has broken its own container. If the whole sandbox is broken, pausing it raises.
            done = None
        await self.sandbox.pause()
        return done

    async def solve(self, seconds: float) -> Completed:
        container, image = self.sandbox.container, self.task.image
        await self.sandbox.resume()
        await container.write_files(self._task_files("solution", "solve.sh"))
        return await container.run(
            ["bash", "-c", "/solution/solve.sh 2>&1"],
            timeout=seconds,
            folder=image.folder,
            variables=image.variables | with_defaults(self.task.config.solution.env),
            max_output=MAX_OUTPUT,
            keep_reading=True,
        )

    async def grade(self, judge: Ask | None) -> Grade:
        verifier = self.task.separate_verifier
        if verifier is None:
            container = await self.sandbox.verifier_container(self._task_files("tests", "test.sh"))
            return await self._run_tests(container, self.task.image.folder, self._verifier_variables())
        container = await self._set_up_separate(verifier)
        variables = verifier.image.variables | with_defaults(self.task.config.verifier.env)
        return await self._run_tests(container, verifier.image.folder, variables)

    async def close(self) -> None:
        if self._stack:
            await self._stack.aclose()

    async def _open_sandbox(self, machine: Machine, extras: Extras | None = None) -> Sandbox:
        assert self._stack is not None
        sandbox = await self._stack.enter_async_context(Sandbox(limits_for(machine), extras))
        self._sandboxes.append(sandbox)
        return sandbox

    async def _set_up_separate(self, verifier: SeparateVerifier) -> Runner:
        """Build the tests' own machine, and copy the agent's artifacts to it."""
        image = self.task.image
        # Unlike the agent's own container, this one still works whatever the agent has done to its machine.
        source = await self.sandbox.verifier_container({})
        for collect in verifier.collect_commands:
            await source.run(
                ["bash", "-c", collect.command],
                timeout=collect.timeout_sec,
                folder=image.folder,
                variables=image.variables,
            )
        container = (await self._open_sandbox(verifier.machine)).container
        notes = await build(container, verifier.image, verifier.machine.build_timeout_sec)
        if notes:
            self.notes += ["On the tests' machine:", *notes]
        for artifact in verifier.artifacts:
            self.notes.append(await copy_artifact(artifact, image.folder, source, container))
        await self.sandbox.pause()
        if not verifier.image_has_tests:
            await container.write_files(self._task_files("tests", "test.sh"))
        await container.run_checked("bash", "-c", _PREPARE_SEPARATE)
        return container

    async def _run_tests(self, container: Runner, folder: str, variables: Mapping[str, str]) -> Grade:
        seconds = self.task.config.verifier.timeout_sec
        try:
            done = await container.run(
                ["bash", "-c", "/tests/test.sh 2>&1"],
                timeout=seconds,
                folder=folder,
                variables=variables,
                max_output=2 * MAX_VERIFIER_OUTPUT,
            )
            await self._note_memory_kills()
            if done.timed_out:
                grade = Grade(None, note=f"The tests took more than their {seconds:g} s.")
            else:
                grade = await self._reward(container)
        except Fault as fault:
            raise Fault("verifier", fault.message) from None
        return self.graded(grade, done.text)

    async def _note_memory_kills(self) -> None:
        for sandbox in self._sandboxes:
            kills = await sandbox.memory_kills()
            if kills:
                limit = sandbox.limits.memory >> 20
                self.notes.append(f"Processes killed for using more than {limit:,} MB together: {kills}.")

    def _task_files(self, name: str, script: str) -> dict[str, File]:
        """The files of the task's folder `name` by their path on the machine, with `script` executable."""
        files = self.task.under(f"{name}/").items()
        return {f"/{name}/{path}": File(file.data, file.executable or path == script) for path, file in files}

    def _verifier_variables(self) -> dict[str, str]:
        """The system's tools come first, whatever the agent has put on the PATH or in its home."""
        variables = self.task.image.variables | {"PYTHONNOUSERSITE": "1", "TMPDIR": "/.tmp"}
        variables["PATH"] = f"{SYSTEM_PATH}:{variables['PATH']}"
        return variables | with_defaults(self.task.config.verifier.env)

    async def _reward(self, container: Runner) -> Grade:
        found = await container.run_checked("bash", "-c", _READ_REWARD, max_output=2 * MAX_REWARD_BYTES)
        name, _, text = found.decode(errors="replace").partition("\n")
        if not name:
            return Grade(None, note="The tests wrote no reward file.")
        return self.scoring.of_file(name, text)
