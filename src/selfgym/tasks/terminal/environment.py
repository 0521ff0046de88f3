"""A terminal task, played and graded in the built-in sandbox or in a container."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.machines.extras import Extras
from selfgym.machines.files import with_script
from selfgym.machines.pipes import Completed
from selfgym.machines.shell import Shell
from selfgym.machines.snapshot_tools import TOOLS, tool_files
from selfgym.tasks.terminal.base import MAX_OUTPUT, BaseTerminalEnvironment
from selfgym.tasks.terminal.config import McpServerTable, with_defaults
from selfgym.tasks.terminal.reward import Scoring, Verdict, combined
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.testing import run_tests
from selfgym.tasks.terminal.workspace import Placement, Workspace, open_workspace

if TYPE_CHECKING:
    from selfgym.tasks.mcp.client import Server

_SETUP_SECONDS = 1_800
_LONGEST_ASIDE = 50_000_000


class TerminalEnvironment(BaseTerminalEnvironment):
    """Between commands the machine is paused, so that background jobs do not gain from a slow model."""

    # An outside agent sets this before the start, and then works in `workspace`.
    extras: Extras | None = None
    workspace: Workspace
    _stack: AsyncExitStack | None = None

    def __init__(
        self,
        task: TerminalTask,
        max_steps: int,
        scoring: Scoring | None = None,
        placement: Placement | None = None,
    ) -> None:
        super().__init__(task, max_steps, scoring)
        self.placement = placement or Placement()
        self._verdicts: list[Verdict] = []  # Each stage that is over has one.

    async def set_up(self, snapshot: Snapshot) -> None:
        self._stack = AsyncExitStack()
        blueprint = self.task.environment
        self.workspace = await self._stack.enter_async_context(
            open_workspace(blueprint, self.placement, self.task.has_network(blueprint), self.extras)
        )
        self.notes.append(self.workspace.note)
        await self.workspace.write(tool_files(snapshot), TOOLS)
        if problem := await self._set_up_stage():
            raise Fault("sandbox", problem)

    async def execute(self, command: str, seconds: float) -> Completed | None:
        machine = self.workspace.machine
        await machine.resume()
        try:
            done = await self._shell.run(command, seconds)
        except Fault:
            # The agent has broken its own part of the machine. If all of it is broken, pausing it raises.
            done = None
        await machine.pause()
        await machine.require_room(done.stdout if done else b"")
        return done

    def mcp_server(self, table: McpServerTable) -> "Server":
        from selfgym.tasks.mcp.programs import ServerProgram

        server, workspace = replace(super().mcp_server(table), awake=self._awake), self.workspace
        if not table.is_program:
            return server
        start = partial(workspace.runner(self.stage.agent.user).start, [table.command, *table.args])
        program = ServerProgram(partial(start, variables=workspace.variables, folder=workspace.folder))
        return replace(server, connect=program.connect, last_words=program.last_words)

    async def run_aside(self, script: str) -> bytes:
        run = self.workspace.runner().run
        variables = self.workspace.variables
        done = await run(["bash", "-c", script], timeout=None, variables=variables, max_output=_LONGEST_ASIDE)
        return done.stdout

    @asynccontextmanager
    async def _awake(self) -> AsyncIterator[None]:
        await self.workspace.machine.resume()
        yield
        if self.extras is None:  # An outside agent works on the machine, so that must not be paused.
            await self.workspace.machine.pause()

    async def solve(self, seconds: float) -> Completed:
        workspace, variables = self.workspace, with_defaults(self.task.config.solution.env)
        await workspace.machine.resume()
        await workspace.write(with_script(self.stage.solution, "solve.sh"), "/solution")
        done = await workspace.run(
            "/solution/solve.sh 2>&1", seconds, self.stage.agent.user, variables, MAX_OUTPUT
        )
        await workspace.machine.require_room(done.stdout)
        return done

    async def next_stage(self) -> bool:
        if self.stage is self.task.stages[-1]:
            return False
        self._verdicts.append(await self._test_stage())
        if not self._verdicts[-1].reaches(self.stage.least_rewards):
            self.notes.append(f'The episode ended after the step "{self.stage.name}".')
            return False
        self.begin_stage(len(self._verdicts))
        if problem := await self._set_up_stage():
            # The agent's earlier work may be the cause, so playing the episode again would not help.
            self._verdicts.append(Verdict(None, problem))
        return not problem

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        is_tested = len(self._verdicts) > self.stage_number
        verdicts = self._verdicts if is_tested else [*self._verdicts, await self._test_stage()]
        self.notes += await self.workspace.machine.notes_on_limits()
        verdict = combined(verdicts, self.task.config.multi_step_reward_strategy)
        return self.graded(self.scoring.grade(verdict), verdict.output)

    async def close(self) -> None:
        await super().close()
        if self._stack:
            await self._stack.aclose()

    async def _set_up_stage(self) -> str:
        """Put the stage's files in place, and give the agent a new shell. Return the problem, if any."""
        assert self._stack is not None
        workspace, stage = self.workspace, self.stage
        await workspace.machine.resume()
        await workspace.write(stage.new_files)
        if "setup.sh" in stage.new_files:
            done = await workspace.run("bash setup.sh 2>&1", _SETUP_SECONDS, stage.agent.user)
            await workspace.machine.require_room(done.stdout)
            if done.status:
                return f'The setup.sh of the step "{stage.name}" failed: {done.text[-300:].strip()}'
        if stage.healthcheck and (
            problem := await workspace.why_unhealthy(stage.healthcheck, stage.agent.user)
        ):
            return problem
        variables = {**workspace.variables, "PATH": f"{TOOLS}:{workspace.variables['PATH']}"}
        self._shell = Shell(workspace.runner(stage.agent.user), workspace.folder, variables, MAX_OUTPUT)
        self._stack.callback(self._shell.close)
        await workspace.machine.pause()
        return ""

    async def _test_stage(self) -> Verdict:
        return await run_tests(self.task, self.stage, self.workspace, self.placement, self.notes)
