"""A terminal task that one of Harbor's own agents plays, as one whole trial."""

from typing import Any

from msgspec.structs import replace

from selfgym.core.environment import Environment, Opening, Outcome
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Message
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.tasks.config import HarborConfig
from selfgym.tasks.harbor import require_harbor
from selfgym.tasks.harbor.trial import HarborTrial, grade_of
from selfgym.tasks.terminal.base import BaseTerminalEnvironment
from selfgym.tasks.terminal.reward import Scoring
from selfgym.tasks.terminal.task import TerminalTask


class TrialEnvironment(Environment):
    """It has no steps, since Harbor builds the machine, runs its agent and runs the tests in one go."""

    briefing = BaseTerminalEnvironment.briefing
    has_own_agent = True

    def __init__(self, task: TerminalTask, scoring: Scoring, config: HarborConfig) -> None:
        self.task = task
        self.config = config
        self._scoring = scoring
        self._trial: HarborTrial | None = None

    def first_observation(self) -> str:
        return self.task.instruction

    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        require_harbor()
        self._trial = HarborTrial(self.task, self.config)
        return Opening((Message("user", self.task.instruction),))

    async def step(self, message: Message) -> Outcome:
        raise NotImplementedError("Harbor's agent plays the whole trial")

    async def run_agent(self, agent: dict[str, Any], instructions: str) -> HarborTrial:
        """Run the trial to its end, and return it. `agent` holds the fields of Harbor's AgentConfig."""
        assert self._trial is not None
        await self._trial.start(agent, instructions)
        await self._trial.result()
        return self._trial

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        assert self._trial is not None
        grade = grade_of(await self._trial.result(), self._scoring, may_retry=False)
        return replace(grade, output=self._trial.verifier_output())

    async def close(self) -> None:
        if self._trial is not None:
            await self._trial.close()
