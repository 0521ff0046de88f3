"""The scripted players of a suite. They are no models, and put a game's scores on a scale."""

from collections.abc import Sequence
from statistics import fmean

from selfgym.core.errors import Fault, InputError
from selfgym.core.rng import Rng
from selfgym.experiment.suites.base import Suite
from selfgym.experiment.suites.moment import Moment
from selfgym.models.config import ModelConfig
from selfgym.replies.environment import play_scripted


def require_player(suite: Suite, model: ModelConfig, place: str) -> None:
    """Raises InputError if the model is a scripted player that the suite does not have."""
    player, players = model.name.removeprefix("scripted/"), suite.traits.players
    if not model.is_scripted or player in players:
        return
    problem = f"{suite.name} has no {player} player"
    if player == "reader":
        problem = f"{model.name} plays only worlds that have an ideal learner, and {suite.name} is not one"
    raise InputError(f"{place}: {problem}. {'Use scripted/random' if players else 'Name a model'}.")


async def scripted_score(
    suite: Suite, player: str, view: str, tasks: Sequence[tuple[int, str]]
) -> float | None:
    """The mean score of the player "random" or "reference" on these runs' tasks, if there is one."""
    scores = []
    try:
        for index, (run, task) in enumerate(tasks):
            environment = suite.environment(task, view, Moment(run))
            scores.append((await play_scripted(environment, player, Rng(task, player, index))).score or 0.0)
    except Fault:
        return None
    return fmean(scores)
