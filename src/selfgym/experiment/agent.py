"""The experiment's agent. The rest of selfgym knows it only through this class."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfgym.agents.base import Agent
from selfgym.agents.loop import LoopAgent
from selfgym.agents.outside.config import BUILT_IN
from selfgym.agents.registry import choose_agent
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.agents.skills_on_demand import shelf_of
from selfgym.core.environment import Environment
from selfgym.core.errors import InputError
from selfgym.core.front_matter import read_front_matter
from selfgym.core.snapshot import HOME, Snapshot, affects_play, blobs_of, is_for_outside_agent, per_snapshot
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment
from selfgym.models.config import ModelConfig

if TYPE_CHECKING:
    from selfgym.skills.agent_files import GivenSide
    from selfgym.skills.sides import Sides


class PlannedAgent:
    """It gives each episode its `Agent`. This class is the built-in agent, and another one subclasses it."""

    is_portable = True  # Whether another machine can play its episodes.
    needs_machine = False  # Whether every episode takes a machine of its own, as a terminal task does.
    needs_sandbox = False
    # Such an agent gets `RelayedCalls`. Its episodes cannot be replayed, and its prompts cannot be foreseen.
    makes_own_requests = False
    reflects = False  # Whether `reflect` does anything.

    def __init__(self, loaded: LoadedExperiment) -> None:
        self._loaded = loaded
        self.loads_skills = loaded.experiment.agent.load_skills == "on demand"
        self.as_played = per_snapshot(self._as_played)

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know about how its files were read."""
        return ()

    @property
    def warnings(self) -> Sequence[str]:
        """What could let it know more than its snapshot holds."""
        return ()

    @property
    def secrets(self) -> Collection[str]:
        return ()

    def identity(self) -> dict[str, Any]:
        """Its settings that shape results."""
        return {
            "agent": self._loaded.experiment.agent.model_dump(include=set(BUILT_IN)),
            "outside agent": None,
            **({"other skills": others.id} if (others := self._loaded.other_skills) else {}),
        }

    def require_loading_skills(self, why: str) -> None:
        """Makes it load skills on demand, or else raises InputError."""
        if self._loaded.experiment.agent.load_skills == "always":
            raise InputError(f'{self._loaded.place}: {why}. Remove load_skills = "always" from [agent].')
        self.loads_skills = True

    def require_valid_skills(self, snapshot: Snapshot, place: str) -> None:
        for path in snapshot.learned if self.loads_skills else ():
            if path.startswith("skills/") and path.endswith("/SKILL.md"):
                read_front_matter(snapshot.read(path), f"{path} in {place}")

    def _as_played(self, snapshot: Snapshot) -> Snapshot:
        """Adds the skills that are there beside those of every snapshot."""
        others = self._loaded.other_skills
        return others.edit(blobs_of(snapshot)) if others else snapshot

    def in_prompt(self, snapshot: Snapshot) -> Snapshot:
        """A snapshot that is as long as what every prompt holds of this one."""
        if not self.loads_skills:
            return snapshot
        shelf = shelf_of(self.as_played(snapshot))
        return shelf.rest.edit({"skills/listed.md": shelf.listing})

    def code_digest(self, snapshot: Snapshot | None = None) -> str | None:
        """A hash of any code that it brings, less what the snapshot stands in for."""
        return None

    def require_learner(self, learner: PlannedLearner) -> None:
        """Raises InputError unless it can take what this learner makes."""
        if learner.traits.keeps_home:
            raise InputError(
                f"{learner.place}: it keeps the home of your own agent. Add [agent] with a command."
            )

    def is_record(self, path: str) -> bool:
        """Whether this file of a snapshot is only the agent's record of its past conversations."""
        return False

    def require_model(self, name: str) -> None:
        """Raises InputError unless it can play with this model."""

    def require_playable(self, has_terminal_tasks: bool) -> None:
        """Raises InputError unless it can play on this machine."""

    def would_use(self, snapshot: Snapshot) -> bool:
        return affects_play(snapshot.edit(dict.fromkeys(blobs_of(snapshot, HOME))))

    def first_snapshot(self, start: Snapshot) -> Snapshot:
        """Adds what the agent itself begins with to the experiment's `start`."""
        return start

    def with_marks(self, snapshot: Snapshot) -> Snapshot:
        """Replaces the secrets that it needs by marks, for which it gets them back when it plays."""
        return snapshot

    def read_sides(self, written: Sequence[str], sides: "Sides", has_terminal: bool) -> list["GivenSide"]:
        """The snapshots that the two sides of a comparison stand for."""
        found = [sides.read(side, has_terminal=has_terminal) for side in written]
        for side in found:
            self.require_valid_skills(side.snapshot, side.name)
            if is_for_outside_agent(side.snapshot):
                raise InputError(
                    f"{side.name} is the home of an agent of your own. Add its [agent] to "
                    f"{self._loaded.place}."
                )
        return found

    async def open(self, stack: AsyncExitStack, out: Path, note: Callable[[str], None]) -> None:
        """Gets ready to play, until the stack closes. `out` is the run folder, and `note` shows a step."""

    def for_episode(
        self, environment: Environment, model: ModelConfig, max_input_tokens: int, shaped: bool
    ) -> Agent:
        experiment = self._loaded.experiment
        tool_calls = None if model.is_scripted else experiment.agent.tool_calls
        own = LoopAgent(max_input_tokens, experiment.agent.past_turns, shaped, tool_calls=tool_calls)
        own = replace(own, loads_skills=self.loads_skills and not model.is_scripted)
        if experiment.tasks:
            own = replace(own, max_lent_replies=experiment.tasks.max_steps)
        return choose_agent(environment, model, own)

    async def reflect(
        self, snapshot: Snapshot, trajectories: str, model: ModelConfig, calls: RelayedCalls
    ) -> tuple[Snapshot, str]:
        """Lets it go over a batch. Returns the snapshot that it leaves, and what it has printed."""
        return snapshot, ""
