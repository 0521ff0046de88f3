"""In a terminal task, `~` must mean the same to the agent as to the tests, though the agent has its own home.

So what the task keeps in its home is linked into the agent's, and what the agent writes there is copied back.
"""

import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from selfgym.core.errors import Fault
from selfgym.core.text import printable
from selfgym.machines.extras import AGENT_FOLDER, HOME
from selfgym.machines.runner import Runner

_MAX_OUTPUT = 10_000_000


class TaskHome:
    """`python` is the machine's own, so the task's image needs no program for this."""

    def __init__(self, runner: Runner, python: str, folder: str) -> None:
        self._runner = runner
        self._python = python
        self._folder = folder or "/"
        self._linked: list[str] = []

    async def link(self, mounts: Sequence[Path]) -> None:
        within = [mount.relative_to(self._folder) for mount in mounts if Path(self._folder) in mount.parents]
        self._linked = await self._run("link", [path.parts[0] for path in within])

    async def copy_back(self) -> str:
        """Returns a note on what the task's home would not take, if anything."""
        refusals = await self._run("copy_back", self._linked)
        return (
            f"The tests do not see all that the agent wrote under ~: {printable(refusals[0])}"
            if refusals
            else ""
        )

    async def _run(self, step: str, names: list[str]) -> list[str]:
        source = resources.files(__package__).joinpath("share_home.py").read_text("utf-8")
        job = {
            "step": step,
            "own": HOME,
            "task": self._folder,
            "older": f"{AGENT_FOLDER}/began",
            "names": names,
        }
        try:
            output = await self._runner.run_checked(
                self._python, "-I", "-S", "-c", source, stdin=json.dumps(job).encode(), max_output=_MAX_OUTPUT
            )
        except Fault as fault:
            problem = fault.message.splitlines()[-1]
            raise Fault("sandbox", f"The agent's home cannot be shared with the task: {problem}") from None
        return list(json.loads(output))
