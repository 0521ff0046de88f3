"""The control for spending more tokens. It learns nothing, and takes the majority of `n` replies."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import VOTES, Snapshot
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes


@dataclass(frozen=True)
class Vote:
    """The first snapshot gives one reply, as every learner's does. So its gain is what voting is worth."""

    traits = LearnerTraits(control=True, votes=True, ignores_experience=True, needs_sampling=True)

    n: Annotated[int, Field(ge=2, le=100)] = 5

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost(votes=self.n)

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        return snapshot.edit({VOTES: str(self.n)})
