"""Training-Free GRPO (arXiv 2510.08191): lessons from the contrast between rollouts of the same task."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Struct
from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Feedback, Lab, Trajectory
from selfgym.core.model import Pattern, ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import first_tokens
from selfgym.learners import asking
from selfgym.learners.shapes import one_of, shape, some, table, text
from selfgym.learners.tfgrpo.lessons import MAX_WORDS, Lessons, Operation
from selfgym.learners.tfgrpo.prompts import CONSOLIDATE, CONTRAST, SUMMARISE
from selfgym.learners.transcript import SCORE_MEANINGS

_TOKENS_A_LESSON = 45


class Operations(Struct):
    operations: list[Operation]


@dataclass(frozen=True)
class TfGrpo:
    group_size: Annotated[int, Field(ge=2, le=64)] = 5
    max_tokens: Annotated[int, Field(ge=100)] = 4_000

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        feedback, lessons = experience.feedback, Lessons(snapshot)
        groups = await asyncio.gather(
            *(self._group(first, snapshot, lab) for first in experience.trajectories)
        )
        telling = [group for group in groups if _can_teach(group, feedback)]
        lab.note(f"{len(telling)} of {len(groups)} groups had rollouts to contrast.")
        proposals = await asking.usable(
            (_contrast(group, feedback, lessons, lab) for group in telling), lab, "groups"
        )
        rewordings, sources = [], []
        for episodes, operations in proposals:
            for operation in operations[:1]:
                sources += episodes
                if operation.op.strip().lower() == "add":
                    lessons.add(operation.text, episodes, lab)
                elif numbers := lessons.find(operation):
                    rewordings.append(f"For [{numbers[0]}]: {operation.text}")
        if not rewordings and lessons.snapshot is snapshot:
            return snapshot
        budget = min(self.max_tokens, lab.room, lab.prompt_room // 3)
        fields = {"lessons": lessons, "most": budget // _TOKENS_A_LESSON, "words": MAX_WORDS}
        prompt = asking.with_items(CONSOLIDATE, rewordings or ["(none)"], lab.prompt_room, **fields)
        reply = await lab.ask(
            prompt, shape=_shape(lessons, ("modify", "merge", "delete"), 4), purpose="consolidate"
        )
        for operation in asking.read_json(reply, Operations).operations:
            lessons.apply(operation, sources, lab)
        return lessons.within(budget, lab)

    async def _group(self, first: Trajectory, snapshot: Snapshot, lab: Lab) -> list[Trajectory]:
        more = await asyncio.gather(*(lab.rollout(first, snapshot) for _ in range(self.group_size - 1)))
        return [first, *filter(None, more)]


def _can_teach(group: Sequence[Trajectory], feedback: Feedback) -> bool:
    """Equal self-scores do not show that rollouts were equally good, so only true rewards skip a group."""
    return len({item.score for item in group} if feedback == "verifier" else group) > 1


async def _contrast(
    group: Sequence[Trajectory], feedback: Feedback, lessons: Lessons, lab: Lab
) -> tuple[list[str], list[Operation]]:
    async def summarise(trajectory: Trajectory) -> str:
        prompt = asking.about_episode(SUMMARISE, trajectory, feedback, lab)
        summary = await lab.ask(prompt, shape=(Pattern(r"[^\x00]{20,600}"),), purpose="summarise")
        if not summary:
            raise UnusableReply("A summary was empty.")
        scored = "" if trajectory.score is None else f" that scored {trajectory.score:g}"
        return f"## An attempt{scored}\n{summary}"

    best_first = sorted(group, key=lambda item: -(item.score or 0))
    summaries = await asyncio.gather(*map(summarise, best_first))
    task = next((turn.observation for item in group for turn in item.turns), "(not shown)")
    fields = {"lessons": lessons, "meaning": SCORE_MEANINGS[feedback], "words": MAX_WORDS}
    task = first_tokens(task, min(2_000, lab.prompt_room // 6))
    prompt = asking.with_items(CONTRAST, summaries, lab.prompt_room, task=task, **fields)
    reply = await lab.ask(prompt, shape=_shape(lessons, ("add", "modify"), 1), purpose="contrast")
    return [item.episode for item in group], asking.read_json(reply, Operations).operations


def _shape(lessons: Lessons, kinds: Sequence[str], most: int) -> ReplyShape:
    forms: list[dict[str, Any]] = [table(op=one_of("add"), text=text(150))] * ("add" in kinds)
    if lessons.numbers:
        ids = some(one_of(*lessons.numbers), 3, fewest=1)
        forms.append(table(op=one_of(*(kind for kind in kinds if kind != "add")), ids=ids, text=text(150)))
    return shape(operations=some({"anyOf": forms}, most))
