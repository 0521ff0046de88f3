"""A learner that is the same in several conditions of a sweep plays in one. The others borrow its results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from selfgym.experiment.plan import Plan
from selfgym.experiment.settings import LearnerConfig


def without_repeats(plans: Sequence[Plan], settled: Sequence[Mapping[str, str]] = ()) -> list[Plan]:
    """Each distinct learner plays in the first condition that has it.

    For each plan, `settled` may name the condition that holds a learner's results already, by its label.
    """
    found: defaultdict[str, list[tuple[LearnerConfig, str]]] = defaultdict(list)

    def first_place(plan: Plan, config: LearnerConfig, place: str) -> str:
        """Where a learner with these settings plays, which is at `place` if none has come before."""
        _, model, swept = plan.loaded.condition
        others = [entry for entry in swept.items() if entry[0].partition(".")[0] != "learners"]
        known = found[repr((model, others, config.title))]
        if not any(config == each for each, _ in known):
            known.append((config, place))
        return next(first for each, first in known if each == config)

    for plan, places in zip(plans, settled, strict=False):
        for learner in plan.learners:
            if learner.label in places:
                first_place(plan, learner.config, places[learner.label])

    narrowed = []
    for plan, places in zip(plans, settled or [{}] * len(plans), strict=True):
        name = plan.loaded.condition.name
        places = {each.label: first_place(plan, each.config, name) for each in plan.learners} | dict(places)
        narrowed.append(plan.borrowing({label: place for label, place in places.items() if place != name}))
    return narrowed
