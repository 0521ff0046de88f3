"""Writes what a world's ideal learner believes into the snapshot. It shows what perfect notes are worth."""

from dataclasses import dataclass, field

import msgspec

from selfgym.core.learning import Experience, Trajectory
from selfgym.core.seeds import digest
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import first_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.games.ideal import IdealLearner, WorldLab

_USUAL_NOTES_TOKENS = 450
_HEADING_TOKENS = 10


class _Batch(msgspec.Struct):
    """What one update saw of a world."""

    has_changed: bool
    steps: list[tuple[str, str, str]]  # Each has an observation, an action and its feedback.


@dataclass
class _Belief:
    learner: IdealLearner
    batches: list[bytes] = field(default_factory=list)  # Those that it has taken in.
    knows_of_change: bool = False

    def take_in(self, data: bytes) -> None:
        batch = msgspec.json.decode(data, type=_Batch)
        if batch.has_changed and not self.knows_of_change:
            self.knows_of_change = True
            self.learner.expect_change()
        for step in batch.steps:
            self.learner.learn(*step)
        self.batches.append(data)


class Ideal:
    """It learns from what the feedback says, and uses no score."""

    traits = LearnerTraits(needs_worlds=True)

    def __init__(self) -> None:
        # This only saves going through all the earlier batches at each update.
        self._cache: dict[str, _Belief] = {}

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost(growth=_USUAL_NOTES_TOKENS, max_tokens=_USUAL_NOTES_TOKENS)

    async def update(self, snapshot: Snapshot, experience: Experience, lab: WorldLab) -> Snapshot:
        suites = dict.fromkeys(trajectory.suite for trajectory in experience.trajectories)
        for suite in suites:
            own = [trajectory for trajectory in experience.trajectories if trajectory.suite == suite]
            name = digest(suite.encode())[:8] if len(suites) > 1 else "world"
            # Another world's batches, as a start snapshot may hold, are no evidence about this one.
            folder = f"state/ideal/{name}-{lab.world_id(suite)}/"
            number = sum(path.startswith(folder) for path in snapshot)
            batch = _Batch(lab.has_changed(suite), _steps_of(own))
            snapshot = snapshot.edit({f"{folder}{number:07}.json": msgspec.json.encode(batch)})

            path = f"memory/notes/{name}.md"
            sources = [*snapshot.sources(path), *(trajectory.episode for trajectory in own)]
            notes = self._learner(snapshot, folder, suite, lab).notes()
            fitting = first_tokens(notes, lab.room // len(suites) - _HEADING_TOKENS)
            if fitting != notes:
                lab.note(f"The notes on {suite} were cut to fit the prompt.")
            snapshot = snapshot.remember(path, fitting, sources)
        return snapshot

    def _learner(self, snapshot: Snapshot, folder: str, suite: str, lab: WorldLab) -> IdealLearner:
        batches = [snapshot[path] for path in snapshot if path.startswith(folder)]
        belief = self._cache.get(folder)
        if belief is None or belief.batches != batches[:-1]:  # A gate may have turned the last batch down.
            belief = self._cache[folder] = _Belief(lab.ideal_learner(suite))
        for data in batches[len(belief.batches) :]:
            belief.take_in(data)
        return belief.learner


def _steps_of(trajectories: list[Trajectory]) -> list[tuple[str, str, str]]:
    turns = [turn for trajectory in trajectories for turn in trajectory.turns]
    return [(turn.observation, turn.action, turn.feedback) for turn in turns if turn.action is not None]
