"""Turns a verifier's reward file into a grade. A reward that is not a number gives no score, not 0."""

import json
import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from selfgym.core.environment import MAX_REWARD, is_usable_reward
from selfgym.core.grade import Grade
from selfgym.core.settings import Settings

_BEYOND_LIMIT = f"The tests gave a reward beyond the limit of ±{MAX_REWARD:g}."


class Verdict(Struct, frozen=True):
    """What one run of the tests has come to."""

    rewards: Mapping[str, float] | None
    note: str = ""  # This says why there are no rewards.
    output: str = ""

    def reaches(self, least: Mapping[str, float]) -> bool:
        rewards = self.rewards
        return rewards is not None and all(
            rewards.get(key, -math.inf) >= value for key, value in least.items()
        )


def read_verdict(name: str, text: str) -> Verdict:
    """Read the text of the file `name`, which is reward.json or reward.txt, or "" if there is neither."""
    if not name:
        return Verdict(None, "The tests wrote no reward file.")
    if not text.strip():
        return Verdict(None, f"The tests left {name} empty.")
    try:
        rewards = json.loads(text) if name.endswith(".json") else {"reward": float(text)}
    except (ValueError, RecursionError):
        rewards = None
    if not isinstance(rewards, dict) or not all(map(_is_number, rewards.values())):
        return Verdict(None, f"The tests wrote no usable reward to {name}: {text.strip()[:80]!r}.")
    return Verdict(rewards)


def combined(verdicts: Sequence[Verdict], strategy: str) -> Verdict:
    """The verdict of a task, from those of its stages. Only the last of them can lack rewards."""
    last = verdicts[-1]
    if len(verdicts) == 1 or strategy == "final" or last.rewards is None:
        return last
    rewards = [verdict.rewards or {} for verdict in verdicts]
    if not all(is_usable_reward(value) for each in rewards for value in each.values()):
        return replace(last, rewards=None, note=_BEYOND_LIMIT)
    keys = dict.fromkeys(key for each in rewards for key in each)
    return replace(last, rewards={key: fmean(each.get(key, 0) for each in rewards) for key in keys})


class Scoring(Settings):
    """How the verifier's rewards become a score, under the names that a SEAGym index uses."""

    main_reward_key: str = "reward"
    success_threshold: float = 1.0
    score_transform: Literal["identity", "binary_threshold"] = "identity"

    @property
    def binary_threshold(self) -> float | None:
        return self.success_threshold if self.score_transform == "binary_threshold" else None

    def grade(self, verdict: Verdict) -> Grade:
        if (rewards := verdict.rewards) is None:
            return Grade(None, note=verdict.note)
        grade, share = self._of_rewards(rewards), rewards.get("checks_passed", -1)
        return replace(grade, checks_passed=float(share)) if 0 <= share <= 1 else grade

    def _of_rewards(self, rewards: Mapping[str, float]) -> Grade:
        if self.main_reward_key in rewards:
            reward = rewards[self.main_reward_key]
        elif len(rewards) == 1 and self.main_reward_key == "reward":
            [reward] = rewards.values()
        else:
            names = ", ".join(rewards)[:200] or "none"
            return Grade(
                None,
                note=f'The tests gave no reward named "{self.main_reward_key}". Set tasks.reward to one of: '
                f"{names}.",
            )
        if self.binary_threshold is not None:
            return Grade(float(reward >= self.binary_threshold))
        if not is_usable_reward(reward):
            return Grade(None, note=_BEYOND_LIMIT)
        return Grade(float(reward))


def _is_number(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
