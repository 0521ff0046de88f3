"""Agentic Context Engineering (arXiv 2510.04618): a reflector per episode, and a curator per batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Feedback, Lab, Trajectory
from selfgym.core.model import ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import count_tokens
from selfgym.learners import asking
from selfgym.learners.ace.playbook import SECTIONS, Playbook
from selfgym.learners.ace.prompts import CURATE, REFLECT
from selfgym.learners.shapes import one_of, shape, some, table, text

_MOST_OPERATIONS = 200


class Reflection(Struct):
    lesson: str
    went_wrong: str | None = None
    cause: str | None = None
    helpful: list[str | int] | None = None
    harmful: list[str | int] | None = None


class Operation(Struct):
    op: str
    section: str | None = None
    text: str | None = None
    id: str | int | None = None
    ids: list[str | int] | None = None
    reviews: list[int | str] | None = None


class Curation(Struct):
    operations: list[Operation]


@dataclass(frozen=True)
class Ace:
    max_tokens: Annotated[int, Field(ge=100)] = 8_000

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        playbook = Playbook(snapshot)
        budget = min(self.max_tokens, lab.room, lab.prompt_room // 3)
        calls = (_reflect(item, experience.feedback, playbook, lab) for item in experience.trajectories)
        reviews = await asking.usable(calls, lab, "reflections")
        for _, reflection in reviews:
            for bullet in playbook.find(reflection.helpful or ()):
                bullet.helpful += 1
            for bullet in playbook.find(reflection.harmful or ()):
                bullet.harmful += 1
        operations = await _curate([reflection for _, reflection in reviews], playbook, budget, lab)
        episodes = [episode for episode, _ in reviews]
        done = [_apply(operation, playbook, episodes, budget) for operation in operations[:_MOST_OPERATIONS]]
        if done and set(done) == {"unusable"}:
            raise UnusableReply("None of the curator's operations could be applied.")
        done += ["dropped for room"] * playbook.fit(budget)
        lab.note(", ".join(f"{done.count(kind)} {kind}" for kind in dict.fromkeys(done)) or "No operation.")
        return playbook.saved()


async def _reflect(
    trajectory: Trajectory, feedback: Feedback, playbook: Playbook, lab: Lab
) -> tuple[str, Reflection]:
    prompt = asking.about_episode(REFLECT, trajectory, feedback, lab, playbook=playbook)
    bullets = some(one_of(*playbook.bullets), 5)
    form = shape(went_wrong=text(200), cause=text(200), lesson=text(200), helpful=bullets, harmful=bullets)
    return trajectory.episode, asking.read_json(
        await lab.ask(prompt, shape=form, purpose="reflect"), Reflection
    )


async def _curate(
    reviews: Sequence[Reflection], playbook: Playbook, budget: int, lab: Lab
) -> list[Operation]:
    items = [
        f"Review {number}\nLesson: {review.lesson}\nWhat happened: {review.went_wrong}\nWhy: {review.cause}"
        for number, review in enumerate(reviews, 1)
    ]
    sizes = {"used": playbook.saved().tokens, "budget": budget}
    prompt = asking.with_items(CURATE, items, lab.prompt_room, playbook=playbook, **sizes)
    reply = await lab.ask(prompt, shape=_curation_shape(playbook), purpose="curate")
    return asking.read_json(reply, Curation).operations


def _curation_shape(playbook: Playbook) -> ReplyShape:
    kinds = [table(op=one_of("add"), section=one_of(*SECTIONS), text=text(240))]
    if playbook.bullets:
        ids = some(one_of(*playbook.bullets), 3, fewest=1)
        kinds += [
            table(op=one_of("update", "merge"), ids=ids, text=text(240)),
            table(op=one_of("remove"), ids=ids),
        ]
    return shape(operations=some({"anyOf": kinds}, 4))


def _apply(operation: Operation, playbook: Playbook, episodes: Sequence[str], budget: int) -> str:
    """Says what became of it."""
    kind, words = operation.op.strip().lower(), (operation.text or "").strip()
    bullets = playbook.find([*(operation.ids or ()), operation.id or ""])
    cited = set(map(str, operation.reviews or ()))
    sources = [episode for number, episode in enumerate(episodes, 1) if str(number) in cited] or episodes
    if kind in ("remove", "delete") and bullets:
        for bullet in bullets:
            del playbook.bullets[bullet.id]
        return "removed"
    if not words or count_tokens(words) > budget // 2:  # one bullet must not push all others out
        return "unusable"
    if kind == "add":
        return "added" if playbook.add(operation.section or "", words, sources) else "duplicate"
    if kind in ("update", "merge") and bullets:
        playbook.merge(bullets, words, sources)
        return "merged" if len(bullets) > 1 else "updated"
    return "unusable"
