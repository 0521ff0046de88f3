"""Checking the options that concern a world's hidden rule."""

import inspect
from collections.abc import Mapping
from typing import Any

from selfgym.core.errors import InputError
from selfgym.games.base import Game, briefing_of, is_world
from selfgym.games.ideal import IdealLearner

# The parameters of a constructor that say which rule is hidden. An ideal learner never gets them.
_HIDDEN = ("world", "changed")
_SAME_IN_BOTH_MODES = (*_HIDDEN, "change_at", "size")


def can_change(kind: type[Game]) -> bool:
    return is_world(kind) and "changed" in inspect.signature(kind).parameters


def new_ideal_learner(game: Game, options: Mapping[str, Any]) -> IdealLearner:
    """An ideal learner with no experience, for a game that was built with these options."""
    learner_class = type(game).ideal_learner
    if not (isinstance(learner_class, type) and issubclass(learner_class, IdealLearner)):
        raise InputError("its ideal_learner must be a subclass of selfgym.IdealLearner.")
    known = {key: value for key, value in options.items() if key not in _HIDDEN}
    return learner_class(briefing_of(game).rules, **known)


def checked_change_at(
    kind: type[Game], explore: Mapping[str, Any], strict: Mapping[str, Any], place: str
) -> int | None:
    """Checks a world's options for both modes, and returns `change_at`."""
    if "world" in explore and "world" in strict and kind.ideal_learner is None and not can_change(kind):
        return None  # Nothing is drawn, so this is played like any other game.
    for key in _SAME_IN_BOTH_MODES:
        if explore.get(key) != strict.get(key):
            raise InputError(
                f'{place}: a world is tested on the rule that it teaches, so "{key}" must be the same in '
                'both modes. Put it under "options".'
            )
    change_at = explore.get("change_at")
    if change_at is None:
        return None
    if type(change_at) is not int or change_at < 1:
        raise InputError(
            f"{place}: change_at = {change_at!r:.40}: give a number of train episodes, such as 15."
        )
    if not can_change(kind):
        raise InputError(f"{place}: change_at needs a parameter `changed` in the constructor. Add it.")
    if "changed" in explore:
        raise InputError(f'{place}: change_at sets "changed" by itself. Remove one of the two.')
    if getattr(kind.ideal_learner, "expect_change", None) is IdealLearner.expect_change:
        raise InputError(f"{place}: change_at needs a method expect_change() in the ideal learner. Add it.")
    return change_at
