"""The control that learns nothing. Any change in its scores is noise."""

from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes


class Frozen:
    traits = LearnerTraits(control=True, ignores_experience=True)

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost()

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        return snapshot
