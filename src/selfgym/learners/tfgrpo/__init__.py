"""Training-Free GRPO (arXiv 2510.08191): lessons from the contrast between rollouts of the same task."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import TRUE_SCORES, Experience, Feedback, Lab, Trajectory
from selfgym.core.shapes import Pattern, ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, first_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import INSTRUCTION_TOKENS, UpdateCost, UpdateSizes
from selfgym.learners.replies import gather_usable, read_json
from selfgym.learners.shapes import json_reply, list_of, object_with, one_of, string
from selfgym.learners.templates import fill_with_episode, fill_with_items
from selfgym.learners.tfgrpo.lessons import MAX_WORDS, LessonOperation, Lessons
from selfgym.learners.tfgrpo.prompts import CONSOLIDATE, CONTRAST, SHORTEN, SUMMARISE
from selfgym.learners.transcript import SCORE_MEANINGS

_USUAL_LESSON_TOKENS = 40
_TOKENS_PER_LESSON = 45
_CONSOLIDATION_ATTEMPTS = 3
_MAX_TASK_TOKENS = 2_000
_SUMMARY_SHAPE = (Pattern(r"[^\x00]{20,600}"),)


class Shorter(Struct):
    text: str


class Operations(Struct):
    operations: list[LessonOperation]


@dataclass(frozen=True)
class TfGrpo:
    traits = LearnerTraits(version=2)

    group_size: Annotated[int, Field(ge=2, le=64)] = 5
    max_tokens: Annotated[int, Field(ge=100)] = 4_000
    skip_equal_groups: bool = False  # With true scores, leave out the groups whose rollouts all scored alike.

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        """An update is taken to add three lessons."""
        batch, group = sizes.batch, self.group_size
        calls = batch * (group + 1) + 1
        return UpdateCost(
            calls=calls,
            input_tokens=batch * group * (sizes.review + sizes.reply) + (batch + 1) * INSTRUCTION_TOKENS,
            calls_with_snapshot=batch + 1,
            output_tokens=calls * sizes.reply,
            rollouts=batch * (group - 1),
            growth=_USUAL_LESSON_TOKENS * min(batch, 3),
            max_tokens=self.max_tokens,
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        lessons = Lessons(snapshot)
        groups = await asyncio.gather(
            *(self._play_group(first, snapshot, lab) for first in experience.trajectories)
        )
        # Equal self-scores do not show that rollouts were equally good, so only true rewards are compared.
        skips = self.skip_equal_groups and experience.feedback in TRUE_SCORES
        useful_groups = [group for group in groups if not skips or len({each.score for each in group}) > 1]
        lab.note(f"{len(useful_groups)} of {len(groups)} groups were reviewed.")
        calls = [_propose_change(group, experience.feedback, lessons, lab) for group in useful_groups]
        # New lessons are added at once. Rewordings may conflict, so they wait for the consolidation.
        rewordings = []
        sources = []
        for episodes, operation in await gather_usable(calls, lab, "groups"):
            if operation is None:
                continue
            sources += episodes
            if operation.op.strip().lower() == "add":
                lessons.add(operation.text, episodes, lab)
            elif numbers := lessons.find(operation):
                rewordings.append(f"For [{numbers[0]}]: {operation.text}")
        if not rewordings and lessons.snapshot is snapshot:
            return snapshot
        budget = min(self.max_tokens, lab.room, lab.prompt_room // 3)
        for operation in await _consolidate(lessons, rewordings, budget, lab):
            lessons.apply(operation, sources, lab)
        lessons.shrink_to(budget, lab)
        return lessons.snapshot

    async def _play_group(self, first: Trajectory, snapshot: Snapshot, lab: Lab) -> list[Trajectory]:
        """The train episode, and those of its task's further rollouts that were graded."""
        rollouts = await asyncio.gather(*(lab.rollout(first, snapshot) for _ in range(self.group_size - 1)))
        return [first, *filter(None, rollouts)]


async def _shortened(operation: LessonOperation, lab: Lab) -> LessonOperation:
    """A lesson past the word limit is sent back once."""
    if len((operation.text or "").split()) <= MAX_WORDS:
        return operation
    with suppress(UnusableReply):
        prompt = SHORTEN.format(
            lesson=first_tokens(operation.text or "", _MAX_TASK_TOKENS // 4), words=MAX_WORDS
        )
        shorter = read_json(
            await lab.ask(prompt, shape=json_reply(text=string(150)), purpose="shorten"), Shorter
        )
        return replace(operation, text=shorter.text)
    return operation


async def _summarise(trajectory: Trajectory, feedback: Feedback, lab: Lab) -> str:
    prompt = fill_with_episode(SUMMARISE, trajectory, feedback, lab)
    summary = await lab.ask(prompt, shape=_SUMMARY_SHAPE, purpose="summarise")
    if not summary:
        raise UnusableReply("A summary was empty.")
    scored = "" if trajectory.score is None else f" that scored {trajectory.score:g}"
    return f"## An attempt{scored}\n{summary}"


async def _propose_change(
    group: Sequence[Trajectory], feedback: Feedback, lessons: Lessons, lab: Lab
) -> tuple[list[str], LessonOperation | None]:
    """The group's episodes, and the one change to the lessons that their contrast suggests, if any."""
    best_first = sorted(group, key=lambda trajectory: -(trajectory.score or 0))
    summaries = await asyncio.gather(*(_summarise(trajectory, feedback, lab) for trajectory in best_first))
    task = next((trajectory.turns[0].observation for trajectory in group if trajectory.turns), "(not shown)")
    prompt = fill_with_items(
        CONTRAST,
        summaries,
        lab.prompt_room,
        task=first_tokens(task, min(_MAX_TASK_TOKENS, lab.prompt_room // 6)),
        reference=f"\n\nThe right answer: {clip(group[0].reference, 2_000)}" if group[0].reference else "",
        lessons=lessons,
        meaning=SCORE_MEANINGS[feedback],
        words=MAX_WORDS,
    )
    shape = _operations_shape(lessons, edits=["modify"], may_add=True, max_operations=1)
    operations = read_json(await lab.ask(prompt, shape=shape, purpose="contrast"), Operations).operations
    operation = await _shortened(operations[0], lab) if operations else None
    return [trajectory.episode for trajectory in group], operation


async def _consolidate(
    lessons: Lessons, rewordings: Sequence[str], budget: int, lab: Lab
) -> list[LessonOperation]:
    prompt = fill_with_items(
        CONSOLIDATE,
        rewordings or ["(none)"],
        lab.prompt_room,
        lessons=lessons,
        most=budget // _TOKENS_PER_LESSON,
        words=MAX_WORDS,
    )
    shape = _operations_shape(lessons, edits=["modify", "merge", "delete"], may_add=False, max_operations=4)
    for _ in range(_CONSOLIDATION_ATTEMPTS):
        with suppress(UnusableReply):
            operations = read_json(
                await lab.ask(prompt, shape=shape, purpose="consolidate"), Operations
            ).operations
            return [await _shortened(operation, lab) for operation in operations]
    lab.note("No consolidation could be read, so the new lessons stay as they were proposed.")
    return []


def _operations_shape(
    lessons: Lessons, *, edits: Sequence[str], may_add: bool, max_operations: int
) -> ReplyShape:
    operations = []
    if may_add:
        operations.append(object_with(op=one_of("add"), text=string(150)))
    if lessons.numbers:
        ids = list_of(one_of(*lessons.numbers), max_items=3, min_items=1)
        operations.append(object_with(op=one_of(*edits), ids=ids, text=string(150)))
    return json_reply(operations=list_of({"anyOf": operations}, max_operations))
