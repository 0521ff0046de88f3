"""Deciding whether an episode whose machine keeps failing is itself at fault.

If it is, as when the agent breaks its container's network, every replay fails alike, and waiting would hold
up the run for good. If the disk is full or the engine is down, nothing must be given up. Playing the same
task without the agent tells the two apart.
"""

from collections.abc import Callable

from selfgym.core.environment import Environment
from selfgym.core.errors import Fault
from selfgym.core.snapshot import Snapshot
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.context import Context
from selfgym.engine.executors.job import Job
from selfgym.engine.executors.local import Executor


async def works_for_others(
    context: Context, new_environment: Callable[[], Environment], fault: Fault, model: str, recorder: Recorder
) -> bool:
    """Whether the task can be played and tested now, both with nothing done and with its own solution."""
    from selfgym.agents.control import ControlAgent
    from selfgym.tasks.terminal.base import BaseTerminalEnvironment

    executor = Executor() if context.plan.agent.makes_own_requests else context.executor
    for solves in (False, True):
        environment = new_environment()
        if not isinstance(environment, BaseTerminalEnvironment):
            return False
        job = Job(environment, Snapshot(), ControlAgent(fault.message, solves), model, seed=0)
        try:
            await executor.play(job, recorder)
        except Fault:
            return False
    return True
