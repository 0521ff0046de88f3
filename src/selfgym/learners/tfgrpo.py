"""Training-Free GRPO (arXiv 2510.08191): lessons from the contrast between rollouts of the same task."""

import asyncio
import re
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
from selfgym.learners.asking import one_of, some, table, text
from selfgym.learners.transcript import SCORE_MEANINGS

MAX_WORDS = 32
SUMMARISE = """\
Summarise one attempt at a task, for someone who will compare it with other attempts and cannot see it.

# The rules

{rules}

# The attempt

{meaning}

{episode}

# Your task

In at most 200 words, list what the agent did in order, and what it relied on. Mark each detour, wrong \
turn and unchecked assumption, and what came of it. Keep exact commands, values and error messages where \
they mattered. End with the result."""
CONTRAST = """\
An agent made several attempts at one task. Find what set the better attempts apart from the worse, and \
turn it into at most one change to the lessons that it reads before every task.

# Its lessons

{lessons}

# The start of the task

{task}

# The attempts

{meaning}

{items}

# Your task

Name the decision at which the attempts parted. A lesson has at most {words} words: first the situation, \
then what to do. It must help on other tasks, so it holds no answer. Prefer sharpening a lesson to adding \
a similar one, and propose nothing if the difference was luck. End with one of these JSON objects:

{{"operations": [{{"op": "add", "text": "…"}}]}}
{{"operations": [{{"op": "modify", "ids": [3], "text": "…"}}]}}
{{"operations": []}}"""
CONSOLIDATE = """\
These are the lessons that an agent reads before every task. Changes were just proposed by reviewers who \
could not see each other's work. New lessons are in the list already; proposed rewordings are not.

# The lessons

{lessons}

# Proposed rewordings

{items}

# Your task

Leave a list with no overlap and no contradiction, of about {most} lessons at most. Accept a rewording \
by modifying the lesson, and combine several that concern the same one. Merge lessons that overlap. \
Delete those that are vague, or fit only one task. A lesson has at most {words} words: first the \
situation, then what to do. What you do not mention stays. End with one JSON object:

{{"operations": [
  {{"op": "modify", "ids": [3], "text": "…"}},
  {{"op": "merge", "ids": [4, 9], "text": "…"}},
  {{"op": "delete", "ids": [5]}}
]}}"""
_FOLDER = "memory/lessons/"
_NEXT = "state/next-lesson"
_TOKENS_A_LESSON = 45


class Operation(Struct):
    op: str
    text: str | None = None
    id: int | str | None = None
    ids: list[int | str] | None = None


class Operations(Struct):
    operations: list[Operation]


@dataclass(frozen=True)
class TfGrpo:
    group_size: Annotated[int, Field(ge=2, le=64)] = 5
    max_tokens: Annotated[int, Field(ge=100)] = 4_000

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        feedback, lessons = experience.feedback, _Lessons(snapshot)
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
    group: Sequence[Trajectory], feedback: Feedback, lessons: "_Lessons", lab: Lab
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


def _shape(lessons: "_Lessons", kinds: Sequence[str], most: int) -> ReplyShape:
    forms: list[dict[str, Any]] = [table(op=one_of("add"), text=text(150))] * ("add" in kinds)
    if lessons.numbers:
        ids = some(one_of(*lessons.numbers), 3, fewest=1)
        forms.append(table(op=one_of(*(kind for kind in kinds if kind != "add")), ids=ids, text=text(150)))
    return asking.shape(operations=some({"anyOf": forms}, most))


class _Lessons:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def __str__(self) -> str:
        return "\n".join(self.snapshot.read(_path(number)) for number in self.numbers) or "(none)"

    @property
    def numbers(self) -> list[int]:
        names = (re.fullmatch(rf"{_FOLDER}(\d{{6}})\.md", path) for path in self.snapshot.learned)
        return [int(name[1]) for name in names if name]

    def find(self, operation: Operation) -> list[int]:
        named = {str(name).strip("[] #") for name in (*(operation.ids or ()), operation.id)}
        return [number for number in self.numbers if str(number) in named]

    def add(self, words: str | None, sources: Sequence[str], lab: Lab) -> None:
        number = max(int(self.snapshot.read(_NEXT, "1")), max(self.numbers, default=0) + 1)
        if self._write(number, words, sources, lab):
            self.snapshot = self.snapshot.edit({_NEXT: str(number + 1)})

    def apply(self, operation: Operation, sources: Sequence[str], lab: Lab) -> None:
        kind, numbers = operation.op.strip().lower(), self.find(operation)
        if kind in ("modify", "merge") and numbers:
            earlier = [episode for number in numbers for episode in self.snapshot.sources(_path(number))]
            if self._write(
                numbers[0], operation.text, [*earlier, *(sources if kind == "modify" else ())], lab
            ):
                self.snapshot = self.snapshot.edit(dict.fromkeys(map(_path, numbers[1:])))
        elif kind in ("delete", "remove"):
            self.snapshot = self.snapshot.edit(dict.fromkeys(map(_path, numbers)))

    def within(self, budget: int, lab: Lab) -> Snapshot:
        """The newest lessons go first, since the older ones have outlasted more consolidations."""
        while self.snapshot.tokens > budget and (numbers := self.numbers):
            self.snapshot = self.snapshot.edit({_path(numbers[-1]): None})
            lab.note(f"Lesson {numbers[-1]} did not fit in {budget:,} tokens.")
        return self.snapshot

    def _write(self, number: int, words: str | None, sources: Sequence[str], lab: Lab) -> bool:
        kept = (words or "").split()
        if len(kept) > MAX_WORDS:  # only whole sentences are kept, since half of one can mislead
            ends = [index for index, word in enumerate(kept[:MAX_WORDS], 1) if word.endswith((".", "!"))]
            kept = kept[: max(ends, default=0)]
        if not kept:
            lab.note(f"A lesson was empty or had more than {MAX_WORDS} words, and was left out.")
            return False
        self.snapshot = self.snapshot.remember(_path(number), f"[{number}] {' '.join(kept)}", sources)
        return True


def _path(number: int) -> str:
    return f"{_FOLDER}{number:06}.md"
