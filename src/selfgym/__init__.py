"""Did this LLM agent really get better from its own experience, and at what cost?

The names here are the whole public interface. They are imported on first use, so that the command is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selfgym.analysis.ab import AbResult
    from selfgym.api import Run, ab, load, regrade, run
    from selfgym.core.actions import Actions, Outcome
    from selfgym.core.errors import InputError, RunStopped, SelfgymError, UnusableReply
    from selfgym.core.learning import Experience, Lab, Trajectory, Turn
    from selfgym.core.messages import Message, Prompt, Reply
    from selfgym.core.own_grade import Grade
    from selfgym.core.rng import Rng
    from selfgym.core.shapes import OneOf, Pattern
    from selfgym.core.snapshot import Snapshot
    from selfgym.core.text import count_tokens
    from selfgym.core.update_cost import UpdateCost, UpdateSizes
    from selfgym.games.base import Game
    from selfgym.games.check import check_game
    from selfgym.games.ideal import IdealLearner
    from selfgym.learners.check import check_learner
    from selfgym.learners.transcript import transcript

__all__ = [
    "AbResult",
    "Actions",
    "Experience",
    "Game",
    "Grade",
    "IdealLearner",
    "InputError",
    "Lab",
    "Message",
    "OneOf",
    "Outcome",
    "Pattern",
    "Prompt",
    "Reply",
    "Rng",
    "Run",
    "RunStopped",
    "SelfgymError",
    "Snapshot",
    "Trajectory",
    "Turn",
    "UnusableReply",
    "UpdateCost",
    "UpdateSizes",
    "ab",
    "check_game",
    "check_learner",
    "count_tokens",
    "load",
    "regrade",
    "run",
    "transcript",
]
_HOMES = {
    "analysis.ab": "AbResult",
    "api": "Run ab load regrade run",
    "core.actions": "Actions Outcome",
    "core.errors": "InputError RunStopped SelfgymError UnusableReply",
    "core.learning": "Experience Lab Trajectory Turn",
    "core.messages": "Message Prompt Reply",
    "core.shapes": "OneOf Pattern",
    "core.own_grade": "Grade",
    "core.rng": "Rng",
    "core.snapshot": "Snapshot",
    "core.text": "count_tokens",
    "core.update_cost": "UpdateCost UpdateSizes",
    "games.base": "Game",
    "games.check": "check_game",
    "games.ideal": "IdealLearner",
    "learners.check": "check_learner",
    "learners.transcript": "transcript",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"selfgym.{module}"), name)
        raise AttributeError(f"module 'selfgym' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
