"""An agent that asks no model. It shows whether a terminal task's machine works for others."""

from dataclasses import dataclass

from selfgym.agents.base import Agent, Attempt, Calls
from selfgym.core.actions import END
from selfgym.core.environment import Environment, Opening
from selfgym.core.episode import Step
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.tasks.terminal.base import BaseTerminalEnvironment
from selfgym.tasks.terminal.environment import TerminalEnvironment


@dataclass(frozen=True)
class ControlAgent(Agent):
    failure: str  # This is how the machine has failed the real agent.
    solves: bool  # If so, it runs the task's solution. Otherwise it does nothing.

    async def play(
        self, environment: Environment, opening: Opening, snapshot: Snapshot, calls: Calls
    ) -> Attempt:
        assert isinstance(environment, BaseTerminalEnvironment)
        if isinstance(environment, TerminalEnvironment):
            # A disk that is nearly full has room for this agent, and too little for any real work.
            await environment.workspace.machine.require_room(self.failure.encode())
        while True:
            action = environment.scripted("reference", Rng(0)) if self.solves else END
            outcome = await environment.act(action)
            if outcome.terminated or outcome.truncated:
                return Attempt((Step("", "", END, None, None, "", "legal"),))
