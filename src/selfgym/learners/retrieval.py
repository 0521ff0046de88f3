"""Episodic retrieval: every episode is kept, and the agent is shown those most like the task at hand."""

from typing import Annotated

from pydantic import Field

from selfgym.core.learning import Experience, Lab, Trajectory
from selfgym.core.retrieval import BankItem, Retrieval, with_banked, with_retrieval
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, well_formed
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.transcript import transcript
from selfgym.replies import format_of

_LONGEST_KEY = 20_000
_TITLE_TOKENS = 30


class EpisodeRetrieval:
    def __init__(self, k: Annotated[int, Field(ge=1, le=1_000)] = 4, embedder: str | None = None) -> None:
        self.retrieval = Retrieval(k, embedder)
        self.traits = LearnerTraits(keeps_episodes=True, retrieval=self.retrieval)

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        shown = min(sizes.room, self.retrieval.k * sizes.episode)
        return UpdateCost(growth=sizes.batch * sizes.episode, max_tokens=shown, most_shown=shown)

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        limit = max(_TITLE_TOKENS, (lab.room - snapshot.tokens) // self.retrieval.k - _TITLE_TOKENS)
        items = [
            bank_item(
                trajectory, f"### An earlier episode\n\n{transcript(trajectory, experience.feedback, limit)}"
            )
            for trajectory in experience.trajectories
            if trajectory.turns
        ]
        return with_retrieval(with_banked(snapshot, items), self.retrieval) if items else snapshot


def bank_item(trajectory: Trajectory, text: str) -> BankItem:
    """A task is found by its first observation. Games start much alike, so all of theirs count."""
    turns = trajectory.turns if format_of(trajectory.briefing).scores_each_step else trajectory.turns[:1]
    key = clip("\n".join(turn.observation for turn in turns), _LONGEST_KEY)
    return BankItem(trajectory.episode, well_formed(key), well_formed(text))
