"""In a terminal task, `~` must mean the same to the agent as to the tests, though the agent has its own home.

So what the task keeps in its home is linked into the agent's, and what the agent writes there is copied back.
"""

import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from selfgym.core.errors import Fault
from selfgym.core.text import printable
from selfgym.machines.extras import AGENT_FOLDER, HOME
from selfgym.machines.runner import Runner

_MAX_OUTPUT = 10_000_000
_SCRIPT = resources.files(__package__).joinpath("share_home.py").read_text("utf-8")


class TaskHome:
    """`variables` are the task's. The machine's own Python does the work, so the image needs no program."""

    def __init__(self, runner: Runner, variables: Mapping[str, str]) -> None:
        self._runner = runner
        self._variables = variables
        self._linked: list[str] = []

    async def link(self, mounts: Sequence[Path]) -> None:
        self._linked = await self._run(mounts, "link", HOME)

    async def copy_back(self) -> str:
        """Returns a note on what the task's home would not take, if anything."""
        refusals = await self._run(self._linked, "copy_back", HOME, f"{AGENT_FOLDER}/began")
        return (
            f"The tests do not see all that the agent wrote under ~: {printable(refusals[0])}"
            if refusals
            else ""
        )

    async def _run(self, names: Sequence[str | Path], *arguments: str) -> list[str]:
        try:
            output = await self._runner.run_checked(
                *("run_script", _SCRIPT, *arguments),
                stdin=b"".join(os.fsencode(name) + b"\0" for name in names),
                max_output=_MAX_OUTPUT,
                variables=self._variables,
            )
        except Fault as fault:
            problem = fault.message.splitlines()[-1].removeprefix("run_script failed: ")
            raise Fault("sandbox", f"The agent's home cannot be shared with the task: {problem}") from None
        return os.fsdecode(output).split("\0")[:-1]
