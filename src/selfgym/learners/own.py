"""An outside agent's own way of learning: what it leaves in its home is kept."""

from typing import Protocol

from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes


class HomeLab(Lab, Protocol):
    """The further methods that `own` needs. They are not part of the public interface."""

    def snapshot_left(self) -> Snapshot:
        """The snapshot with the home as the batch's last episode left it."""

    async def reflect(self, snapshot: Snapshot, experience: Experience) -> Snapshot:
        """Runs the agent's command `reflect` in that home, if it has one."""


class Own:
    traits = LearnerTraits(keeps_home=True)

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        """This leaves out `reflect`, whose calls only a pilot can show."""
        return UpdateCost()

    async def update(self, snapshot: Snapshot, experience: Experience, lab: HomeLab) -> Snapshot:
        return await lab.reflect(lab.snapshot_left(), experience)
