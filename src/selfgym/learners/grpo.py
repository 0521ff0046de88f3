"""GRPO (arXiv 2402.03300): the adapter moves toward the better rollouts of a task."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from selfgym.core.learning import Experience, TrainingLab, Trajectory
from selfgym.core.messages import Message
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import count_tokens
from selfgym.core.training import Example, Recipe
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.weights import agent_prompt, as_it_was_played, fits, with_adapter

_SMALLEST_DEVIATION = 1e-4


def advantages(scores: Sequence[float]) -> list[float]:
    """How many of the group's standard deviations each score lies above its mean."""
    if len(set(scores)) < 2:
        return [0.0] * len(scores)
    mean, deviation = fmean(scores), stdev(scores)
    return [(score - mean) / (deviation + _SMALLEST_DEVIATION) for score in scores]


@dataclass(frozen=True)
class Grpo:
    traits = LearnerTraits(version=2, trains=True, needs_scores=True, needs_sampling=True)

    group_size: Annotated[int, Field(ge=2, le=64)] = 8
    kl: Annotated[float, Field(ge=0)] = 0.04
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
    rank: Annotated[int, Field(ge=1, le=256)] = 8
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-4
    batch_size: Annotated[int, Field(ge=1)] = 64
    epochs: Annotated[int, Field(ge=1)] = 1
    max_steps: Annotated[int, Field(ge=1)] = 32
    max_example_tokens: Annotated[int, Field(ge=200)] = 4_000

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost(rollouts=sizes.batch * (self.group_size - 1))

    async def update(self, snapshot: Snapshot, experience: Experience, lab: TrainingLab) -> Snapshot:
        groups = await asyncio.gather(
            *(self._play_group(first, snapshot, lab) for first in experience.trajectories)
        )
        examples: list[Example] = []
        episodes = []
        useful = 0
        for group in groups:
            by_turn = _advantages_by_turn(group)
            if any(any(values) for values in by_turn):
                useful += 1
                for trajectory, values in zip(group, by_turn, strict=True):
                    examples += self._examples(trajectory, values, snapshot, lab)
                    episodes.append(trajectory.episode)
        lab.note(
            f"{useful} of {len(groups)} groups had scores that differ, and gave {len(examples)} replies."
        )
        if not examples:
            return snapshot
        steps = min(self.max_steps, self.epochs * math.ceil(len(examples) / self.batch_size))
        seed = lab.rng.below(2**31)
        recipe = Recipe(self.rank, self.learning_rate, steps, self.batch_size, self.kl, seed, self.clip)
        return with_adapter(snapshot, await lab.train(snapshot, examples, recipe), episodes)

    async def _play_group(self, first: Trajectory, snapshot: Snapshot, lab: TrainingLab) -> list[Trajectory]:
        rollouts = await asyncio.gather(*(lab.rollout(first, snapshot) for _ in range(self.group_size - 1)))
        return [each for each in (first, *rollouts) if each is not None and each.score is not None]

    def _examples(
        self, trajectory: Trajectory, by_turn: Sequence[float], snapshot: Snapshot, lab: TrainingLab
    ) -> list[Example]:
        played = as_it_was_played(trajectory)
        examples = []
        for number, (turn, advantage) in enumerate(zip(trajectory.turns, by_turn, strict=True)):
            if turn.example:
                fitting = fits(turn.example, self.max_example_tokens)
                examples += [replace(turn.example, advantage=advantage)] if fitting else []
                continue
            prompt = agent_prompt(
                played, number, lab, self.max_example_tokens - count_tokens(turn.reply), snapshot
            )
            if prompt and turn.reply:
                # A reply with no answer may have been cut off, and so may not have chosen to end.
                examples.append(
                    Example((*prompt, Message("assistant", turn.reply)), turn.action is not None, advantage)
                )
        return examples


def _advantages_by_turn(group: Sequence[Trajectory]) -> list[list[float]]:
    """Each reply gets its episode's advantage, or its own step's where a step can be judged by itself."""
    if not (group and group[0].credits_each_step):
        by_episode = advantages([trajectory.score or 0.0 for trajectory in group])
        return [[value] * len(trajectory.turns) for trajectory, value in zip(group, by_episode, strict=True)]
    by_step = iter(advantages([turn.score or 0.0 for trajectory in group for turn in trajectory.turns]))
    return [[next(by_step) for _ in trajectory.turns] for trajectory in group]
