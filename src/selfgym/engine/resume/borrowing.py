"""Which condition of a folder plays a learner that several have. What is stored stays where it is."""

from collections.abc import Mapping, Sequence

from selfgym.experiment.borrowing import without_repeats
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.plan import Plan
from selfgym.experiment.settings import ROLE_TABLES
from selfgym.store.writer import Store


def plans_without_repeats(
    stored: Mapping[str, Store], plans: Sequence[Plan], matched: Sequence[Store | None]
) -> list[Plan]:
    matched_ids = {store.condition_id for store in matched if store}
    left_out = {name: store for name, store in stored.items() if store.condition_id not in matched_ids}
    settled = [
        _places(store, plan, left_out) if store else {} for plan, store in zip(plans, matched, strict=True)
    ]
    return without_repeats(plans, settled)


def _places(store: Store, plan: Plan, left_out: Mapping[str, Store]) -> dict[str, str]:
    """A condition that this start leaves out goes on lending, if it has played all that the plan asks for."""
    places = {each.learner: plan.loaded.condition.name for each in store.manifest.learners}
    for name, other in left_out.items():
        lent = [label for label, lender in store.manifest.lenders.items() if lender == other.condition_id]
        if lent and other.manifest.complete:
            old, new = other.manifest.identity, identity(plan)
            if all(old.get(key) == new[key] for key in ("runs", "games", *ROLE_TABLES, "tasks")):
                places |= dict.fromkeys(lent, name)
    return places


def record_lenders(stored: Mapping[str, Store], plans: Sequence[Plan], stores: Sequence[Store]) -> None:
    by_name = {**stored, **{plan.loaded.condition.name: own for plan, own in zip(plans, stores, strict=True)}}
    for plan, store in zip(plans, stores, strict=True):
        store.manifest.lenders = {label: by_name[name].condition_id for label, name in plan.lenders.items()}
