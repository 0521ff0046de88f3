"""Gives a terminal task the `Task` interface that a suite needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from selfgym.core.environment import Environment
from selfgym.core.errors import InputError, missing_extra
from selfgym.core.plugins import is_installed
from selfgym.core.seeds import digest
from selfgym.core.text import count_tokens
from selfgym.machines.resources import Resources
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.harbor.environment import HarborEnvironment
from selfgym.tasks.harbor.trial_environment import TrialEnvironment
from selfgym.tasks.task import Attributes, Task
from selfgym.tasks.terminal.base import BaseTerminalEnvironment
from selfgym.tasks.terminal.environment import TerminalEnvironment
from selfgym.tasks.terminal.images import NeededImage, images_of
from selfgym.tasks.terminal.placement import Unplayable, place, refusal_by_sandbox
from selfgym.tasks.terminal.reward import Scoring
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import Placement, resources_of

UNKNOWN_TOKENS = 400  # The size assumed for a task whose folder is not on this machine.


@dataclass
class FolderTask(Task):
    briefing = BaseTerminalEnvironment.briefing
    has_machine = True

    id: str
    attributes: Attributes
    load: Callable[[], TerminalTask]  # Called on first use, since an index may name far more than is played.
    config: TasksConfig
    scoring: Scoring
    is_built_in: bool = False  # Such a task is known to work in the sandbox.
    _placement: list[Placement | Unplayable | None] = field(default_factory=list, init=False, repr=False)

    @property
    def threshold(self) -> float:
        return self.scoring.success_threshold if self.scoring.binary_threshold is None else 1.0

    @cached_property
    def _contents(self) -> TerminalTask | str:
        """The task, or why it cannot be read."""
        try:
            return self.load()
        except InputError as error:
            return str(error)

    def contents(self) -> TerminalTask:
        """Return the task's files and settings. Raise InputError if they cannot be read."""
        if isinstance(self._contents, str):
            raise InputError(self._contents)
        return self._contents

    @property
    def placement(self) -> Placement | Unplayable | None:
        """Where the task is played, or None for one of Harbor's machines. This may take a trial build."""
        if not self._placement:  # In Python 3.11, cached_property would let only one thread work at a time.
            self._placement.append(self._place())
        return self._placement[0]

    def _place(self) -> Placement | Unplayable | None:
        contents, harbor = self._contents, self.config.harbor
        if isinstance(contents, str):
            return Unplayable("it cannot be read", contents)
        servers = [] if harbor and harbor.agent else contents.config.environment.mcp_servers
        if servers and not is_installed("mcp"):
            return Unplayable("it needs the extra mcp", str(missing_extra("mcp", f"The task {self.id}")))
        if harbor is None:
            return place(contents, self.config, self.is_built_in)
        problem = ""
        if not contents.stages:
            problem = "is not for Linux. Leave it out"
        elif contents.config.steps:
            problem = "has several steps, which only selfgym's own machines play. Remove [tasks.harbor]"
        elif not all(server.is_plain_http for server in servers):
            problem = "has an MCP server without plain HTTP. Set tasks.harbor.agent, or remove [tasks.harbor]"
        elif harbor.environment == "sandbox":
            return refusal_by_sandbox(contents) or Placement()
        return Unplayable("the bridge cannot play it", f"The task {self.id} {problem}.") if problem else None

    @property
    def is_in_sandbox(self) -> bool:
        return self.config.harbor is None and self.placement == Placement()

    @property
    def resources(self) -> Resources | None:
        placement, harbor = self.placement, self.config.harbor
        has_engine = isinstance(placement, Placement) and placement.engine
        is_harbors_own = placement is None and harbor and harbor.environment == "docker"
        return resources_of(self.contents().blueprints) if has_engine or is_harbors_own else None

    def images(self) -> list[NeededImage]:
        """The images that an engine must have for this task."""
        return images_of(self.contents(), self.placement) if isinstance(self.placement, Placement) else []

    def without_harbor(self) -> "FolderTask":
        """Return this task as selfgym's own agent would play it, if Harbor is to play it in the sandbox."""
        if self.config.harbor is None:
            return self
        return replace(self, config=self.config.model_copy(update={"harbor": None, "machine": "sandbox"}))

    def digest(self) -> str:
        contents = self.id if isinstance(self._contents, str) else self._contents.digest
        parts = (contents, self.config.max_steps, self.scoring.main_reward_key, self.scoring.binary_threshold)
        placement = self.placement
        if isinstance(placement, Placement) and placement.engine:
            # Scores from the sandbox and from the real image must never meet in one comparison.
            return digest(repr((parts, "container", placement.allows_network)).encode())
        return digest(repr(parts).encode())

    def fingerprint(self) -> str:
        if isinstance(self._contents, str):
            return self.id
        files = [
            (path, digest(file.data)) for path, file in self._contents.files.items() if path != "task.toml"
        ]
        return digest(repr((files, self._contents.config.environment)).encode())

    def tokens(self) -> int:
        return UNKNOWN_TOKENS if isinstance(self._contents, str) else count_tokens(self._contents.instruction)

    def problem(self) -> str | None:
        return self.placement.message if isinstance(self.placement, Unplayable) else None

    def environment(self) -> Environment:
        if isinstance(self.placement, Unplayable):
            raise InputError(self.placement.message)
        scoring, harbor = self.scoring, self.config.harbor
        if harbor is None:
            assert self.placement is not None
            return TerminalEnvironment(self.contents(), self.config.max_steps, scoring, self.placement)
        if harbor.agent:
            return TrialEnvironment(self.contents(), scoring, harbor)
        return HarborEnvironment(self.contents(), self.config.max_steps, scoring, harbor)


def folder_task(task: TerminalTask, source: str, config: TasksConfig, is_built_in: bool) -> FolderTask:
    own = {name: (value,) if isinstance(value, str) else value for name, value in task.attributes.items()}
    attributes = own | {"source": tuple(dict.fromkeys((source, *own.get("source", ()))))}
    return FolderTask(
        task.id, attributes, lambda: task, config, Scoring(main_reward_key=config.reward), is_built_in
    )
