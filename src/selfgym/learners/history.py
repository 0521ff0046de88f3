"""History ICL: past episodes stay in the prompt, turn by turn, with their scores."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.transcript import transcript

FOLDER = "memory/past-episodes/"
# Dropping an episode changes the start of the prompt, which empties the provider's cache. So a full history
# drops many episodes at once, and keeps only this share of its budget.
_SHARE_KEPT = 2 / 3
_TITLE_TOKENS = 20


@dataclass(frozen=True)
class History:
    traits = LearnerTraits(version=2, keeps_episodes=True)

    # By default, it takes all the room that the prompt has.
    max_tokens: Annotated[int, Field(ge=100)] | None = None
    keep: Literal["newest", "oldest"] = "newest"

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost(
            growth=sizes.batch * sizes.episode,
            max_tokens=self.max_tokens or sizes.room,
            share_kept=_SHARE_KEPT if self.keep == "newest" else 1,
            item_tokens=sizes.episode,
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        if self.keep == "oldest" and "state/full" in snapshot:
            return snapshot
        budget = min(self.max_tokens or lab.room, lab.room)
        number = int(snapshot.read("state/episodes", "0"))
        for trajectory in experience.trajectories:
            number += 1
            text = transcript(trajectory, experience.feedback, budget - _TITLE_TOKENS)
            path = f"{FOLDER}{number:07}.md"
            grown = snapshot.remember(path, f"### Episode {number}\n\n{text}", [trajectory.episode])
            if grown.tokens <= budget:
                snapshot = grown
            elif self.keep == "newest":
                snapshot = _drop_oldest(grown, int(budget * _SHARE_KEPT))
            else:
                return snapshot.edit({"state/episodes": str(number), "state/full": ""})
        return snapshot.edit({"state/episodes": str(number)})


def _drop_oldest(snapshot: Snapshot, target: int) -> Snapshot:
    """Drop old episodes until `target` tokens are left. The newest episode always stays."""
    excess = snapshot.tokens - target
    dropped = []
    for path, blob in list(blobs_of(snapshot, FOLDER).items())[:-1]:
        if excess <= 0:
            break
        dropped.append(path)
        excess -= blob.tokens + 1
    return snapshot.edit(dict.fromkeys(dropped))
