"""ReasoningBank (arXiv 2509.25140): strategies from successes and failures, retrieved by task."""

from typing import Annotated

from msgspec import Struct
from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Feedback, Lab, Trajectory
from selfgym.core.retrieval import BankItem, Retrieval, with_banked, with_retrieval
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, first_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.replies import gather_usable, read_json
from selfgym.learners.retrieval import bank_item
from selfgym.learners.shapes import json_reply, list_of, object_with, string
from selfgym.learners.templates import fill_with_episode

MOST_STRATEGIES = 3
_USUAL_STRATEGIES_TOKENS = 200
_MOST_STRATEGY_TOKENS = 400
_LONGEST_REASON = 600
JUDGE = """\
Decide whether an agent succeeded in this episode. In a game, success means that it played well.

# The rules that it worked under

{rules}

# The episode

{meaning}

{episode}

# Your task

Go by what the episode shows, and not by what the agent claims. Reply with one JSON object:

{{"reason": "one or two sentences", "success": true or false}}"""
DISTIL = """\
An agent {outcome} in the episode below. Write down what it should remember when it meets a similar \
task.{reason}

# The rules that it worked under

{rules}

# The episode

{meaning}

{episode}

# Your task

{question} Then give at most {most} strategies that do not overlap. Each must be a concrete procedure that \
holds on other tasks, so leave out this task's own names, numbers and answer. Reply with one JSON object:

{{"why": "your answer to that question", "strategies": [{{"title": "a few words", "description": \
"one sentence on when it applies", "content": "one to three sentences on what to do"}}]}}"""
_WORDING = {
    True: {"outcome": "succeeded", "question": "First ask: which of its decisions made it work?"},
    False: {
        "outcome": "failed",
        "question": "First ask: where did it go wrong, and what would have prevented that?",
    },
}
_JUDGE_SHAPE = json_reply(reason=string(160), success={"type": "boolean"})
_STRATEGY_SHAPE = object_with(title=string(40), description=string(120), content=string(240))
_DISTIL_SHAPE = json_reply(why=string(160), strategies=list_of(_STRATEGY_SHAPE, MOST_STRATEGIES, min_items=1))


class Judgment(Struct):
    success: bool
    reason: str = ""


class Strategy(Struct):
    title: str
    content: str
    description: str = ""


class Distilled(Struct):
    strategies: list[Strategy]


class ReasoningBank:
    """`k` counts earlier episodes, each of which brings all its strategies."""

    def __init__(self, k: Annotated[int, Field(ge=1, le=1_000)] = 1, embedder: str | None = None) -> None:
        self.retrieval = Retrieval(k, embedder)
        self.traits = LearnerTraits(retrieval=self.retrieval)

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        calls = sizes.batch * (1 if sizes.tells_failures else 2)
        shown = min(sizes.room, self.retrieval.k * _USUAL_STRATEGIES_TOKENS)
        return UpdateCost(
            calls=calls,
            input_tokens=calls * sizes.review,
            output_tokens=calls * sizes.reply,
            growth=sizes.batch * _USUAL_STRATEGIES_TOKENS,
            max_tokens=shown,
            most_shown=shown,
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        calls = [
            _distil(trajectory, experience.feedback, lab)
            for trajectory in experience.trajectories
            if trajectory.turns
        ]
        items = await gather_usable(calls, lab, "episodes")
        return with_retrieval(with_banked(snapshot, items), self.retrieval) if items else snapshot


async def _distil(trajectory: Trajectory, feedback: Feedback, lab: Lab) -> BankItem:
    success, reason = trajectory.success, ""
    if success is None:
        prompt = fill_with_episode(JUDGE, trajectory, feedback, lab)
        judgment = read_json(await lab.ask(prompt, shape=_JUDGE_SHAPE, purpose="judge"), Judgment)
        success, reason = judgment.success, clip(judgment.reason.strip(), _LONGEST_REASON)
    reason = f"\n\nA judge gave this reason: {reason}" if reason else ""
    prompt = fill_with_episode(
        DISTIL, trajectory, feedback, lab, most=MOST_STRATEGIES, reason=reason, **_WORDING[success]
    )
    strategies = read_json(await lab.ask(prompt, shape=_DISTIL_SHAPE, purpose="distil"), Distilled).strategies
    texts = [
        first_tokens(
            f"### {each.title.strip()}\n{each.description.strip()}\n{each.content.strip()}",
            _MOST_STRATEGY_TOKENS,
        )
        for each in strategies
        if each.content.strip()
    ]
    if not texts:
        raise UnusableReply("The reply has no strategy.")
    return bank_item(trajectory, "\n\n".join(texts[:MOST_STRATEGIES]))
