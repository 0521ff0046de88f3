"""Agentic Context Engineering (arXiv 2510.04618): a reflector per episode, and a curator per batch."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Feedback, Lab, Trajectory
from selfgym.core.retrieval import FOR_THIS_TASK
from selfgym.core.shapes import ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, count_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import INSTRUCTION_TOKENS, UpdateCost, UpdateSizes
from selfgym.learners.ace.playbook import SECTIONS, Playbook
from selfgym.learners.ace.prompts import CURATE, REFLECT
from selfgym.learners.replies import gather_usable, read_json
from selfgym.learners.shapes import json_reply, list_of, object_with, one_of, string
from selfgym.learners.templates import fill_with_episode, fill_with_items

_USUAL_BULLET_TOKENS = 50
_MAX_OPERATIONS = 200
_ROOM_FOR_EPISODE = 20_000  # A large playbook leaves this many tokens of the reflector's prompt.
_REFLECTION = f"{FOR_THIS_TASK}reflection.md"  # Only a retry has this file.
_LONGEST_REFLECTION = 3_000
_LONGEST_TASK = 600
_CITATION = re.compile(r"\bb\d{4,9}\b")
_RETRY_OUTCOMES = {
    None: "",
    True: "With this review, the agent solved the task that it had failed.\n",
    False: "Even with this review, the agent failed the task again.\n",
}


class Reflection(Struct):
    """The reflector's reply about one episode. `helpful` and `harmful` hold the ids of bullets."""

    lesson: str
    went_wrong: str | None = None
    cause: str | None = None
    helpful: list[str | int] | None = None
    harmful: list[str | int] | None = None


class Operation(Struct):
    """One edit by the curator. `reviews` holds the numbers of the reflections that it rests on."""

    op: str
    section: str | None = None
    text: str | None = None
    id: str | int | None = None
    ids: list[str | int] | None = None
    reviews: list[int | str] | None = None


class Curation(Struct):
    operations: list[Operation]


@dataclass
class _Review:
    episode: str
    task: str  # How the task began, so that the curator can tell what a lesson is about.
    reflections: list[Reflection]
    helped: bool | None = None  # Whether the task was solved with the last of them, if it was tried.


@dataclass(frozen=True)
class Ace:
    traits = LearnerTraits(version=2)

    max_tokens: Annotated[int, Field(ge=100)] = 80_000
    # A failed task is reflected on and tried again at most this often.
    rounds: Annotated[int, Field(ge=0, le=20)] = 3

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        """Each attempt at a task is taken to fail half of the time, and an update to add five bullets."""
        retries = [sizes.batch / 2**number for number in range(1, self.rounds + 1) if sizes.tells_failures]
        reflections = sizes.batch + sum(retries[1:])
        return UpdateCost(
            calls=reflections + 1,
            input_tokens=reflections * sizes.review + sizes.batch * sizes.reply + INSTRUCTION_TOKENS,
            calls_with_snapshot=reflections + 1,
            output_tokens=(reflections + 1) * sizes.reply,
            rollouts=sum(retries),
            growth=_USUAL_BULLET_TOKENS * min(sizes.batch, 5),
            max_tokens=self.max_tokens,
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        playbook = Playbook(snapshot)
        budget = min(
            self.max_tokens, lab.room, max(lab.prompt_room // 3, lab.prompt_room - _ROOM_FOR_EPISODE)
        )
        calls = [
            self._review(each, experience.feedback, snapshot, playbook, lab)
            for each in experience.trajectories
        ]
        reviews = await gather_usable(calls, lab, "reflections")
        episodes = [review.episode for review in reviews]
        for reflection in (each for review in reviews for each in review.reflections):
            for bullet in playbook.find(reflection.helpful or ()):
                bullet.helpful += 1
            for bullet in playbook.find(reflection.harmful or ()):
                bullet.harmful += 1
        operations = await _curate(reviews, playbook, budget, lab)
        outcomes = Counter[str]()
        for operation in operations[:_MAX_OPERATIONS]:
            outcomes[_apply(operation, playbook, episodes, budget)] += 1
        if set(outcomes) == {"unusable"}:
            raise UnusableReply("None of the curator's operations could be applied.")
        # A game's reasoning is never shown to a learner, and a whole reply is graded with all that it says.
        playbook.asks_for_citations = all(
            each.briefing.form in ("answer", "command") for each in experience.trajectories
        )
        if dropped := playbook.shrink_to(budget):
            outcomes["dropped for room"] = dropped
        lab.note(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "No operation.")
        return playbook.to_snapshot()

    async def _review(
        self, first: Trajectory, feedback: Feedback, snapshot: Snapshot, playbook: Playbook, lab: Lab
    ) -> _Review:
        """While the task is known to have failed, the agent tries it again with the latest reflection."""
        task = clip(first.turns[0].observation, _LONGEST_TASK) if first.turns else "(not shown)"
        review = _Review(first.episode, task, [await _reflect(first, feedback, playbook, lab)])
        with suppress(UnusableReply):  # The reflections so far still count.
            for rounds_left in reversed(range(self.rounds if first.success is False else 0)):
                latest = review.reflections[-1]
                text = f"You have tried this very task before, and failed. {_described(latest)}"
                retry = await lab.rollout(
                    first, snapshot.edit({_REFLECTION: clip(text, _LONGEST_REFLECTION)})
                )
                if retry is None:
                    break
                review.helped = bool(retry.success)
                if review.helped or not rounds_left:
                    break
                review.reflections.append(await _reflect(retry, feedback, playbook, lab, latest))
        return review


def _described(reflection: Reflection) -> str:
    parts = {"Lesson": reflection.lesson, "What happened": reflection.went_wrong, "Why": reflection.cause}
    return "\n".join(f"{name}: {text}" for name, text in parts.items() if text)


async def _reflect(
    trajectory: Trajectory,
    feedback: Feedback,
    playbook: Playbook,
    lab: Lab,
    earlier: Reflection | None = None,
) -> Reflection:
    cited = [
        bullet.id
        for bullet in playbook.find(_CITATION.findall(" ".join(turn.reasoning for turn in trajectory.turns)))
    ]
    notes = (
        [f"The agent cited these bullets: {', '.join(cited)}. Credit or blame only those."] if cited else []
    )
    if earlier:
        notes.append(
            "This is a new attempt. The agent was given this lesson, and it was not enough: "
            f"{clip(earlier.lesson, 1_000)}"
        )
    prompt = fill_with_episode(
        REFLECT, trajectory, feedback, lab, playbook=playbook, notes="".join(f"{note}\n\n" for note in notes)
    )
    ids = list_of(one_of(*(cited or playbook.bullets)), max_items=5)
    shape = json_reply(
        went_wrong=string(200), cause=string(200), lesson=string(200), helpful=ids, harmful=ids
    )
    reply = await lab.ask(prompt, shape=shape, purpose="reflect")
    reflection = read_json(reply, Reflection)
    if cited:
        reflection.helpful = [
            bullet.id for bullet in playbook.find(reflection.helpful or ()) if bullet.id in cited
        ]
        reflection.harmful = [
            bullet.id for bullet in playbook.find(reflection.harmful or ()) if bullet.id in cited
        ]
    return reflection


async def _curate(reviews: Sequence[_Review], playbook: Playbook, budget: int, lab: Lab) -> list[Operation]:
    items = [
        f"Review {number}\n{_RETRY_OUTCOMES[review.helped]}{_described(review.reflections[-1])}\n"
        f"The task began: {review.task}"
        for number, review in enumerate(reviews, 1)
    ]
    used = playbook.to_snapshot().tokens
    prompt = fill_with_items(CURATE, items, lab.prompt_room, playbook=playbook, used=used, budget=budget)
    reply = await lab.ask(prompt, shape=_curation_shape(playbook), purpose="curate")
    return read_json(reply, Curation).operations


def _curation_shape(playbook: Playbook) -> ReplyShape:
    operations = [object_with(op=one_of("add"), section=one_of(*SECTIONS), text=string(240))]
    if playbook.bullets:
        ids = list_of(one_of(*playbook.bullets), max_items=3, min_items=1)
        operations.append(object_with(op=one_of("update", "merge"), ids=ids, text=string(240)))
        operations.append(object_with(op=one_of("remove"), ids=ids))
    return json_reply(operations=list_of({"anyOf": operations}, max_items=4))


def _apply(operation: Operation, playbook: Playbook, episodes: Sequence[str], budget: int) -> str:
    """Apply one operation, and return a word for its outcome, which goes in the update's note."""
    kind = operation.op.strip().lower()
    text = (operation.text or "").strip()
    bullets = playbook.find([*(operation.ids or ()), operation.id or ""])
    cited = set(map(str, operation.reviews or ()))
    # An operation that cites no review is credited to all the episodes.
    sources = [episode for number, episode in enumerate(episodes, 1) if str(number) in cited] or episodes
    if kind in ("remove", "delete") and bullets:
        for bullet in bullets:
            del playbook.bullets[bullet.id]
        return "removed"
    if not text or count_tokens(text) > budget // 2:  # One bullet must not push all the others out.
        return "unusable"
    if kind == "add":
        is_new = playbook.add(operation.section or "", text, sources)
        return "added" if is_new else "duplicate"
    if kind in ("update", "merge") and bullets:
        playbook.merge(bullets, text, sources)
        return "merged" if len(bullets) > 1 else "updated"
    return "unusable"
