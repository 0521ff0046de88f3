"""Deciding whether an experiment may go on in a run folder, and which stored condition is which."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from selfgym.core.comparison import Comparison, ComparisonKey
from selfgym.core.errors import InputError
from selfgym.experiment.fingerprint import differences, identity, prompt_version
from selfgym.experiment.plan import Plan
from selfgym.store.comparisons import stored_comparisons
from selfgym.store.folder import RunFolder
from selfgym.store.learning import learner_versions
from selfgym.store.manifest import Swept
from selfgym.store.writer import Store


def match_conditions(stored: Mapping[str, Store], plans: Sequence[Plan]) -> list[Store | None]:
    """Returns each plan's stored condition, or None for a plan that adds one.

    Raises InputError if a stored condition has been changed.
    """
    unmatched = _named(stored)
    matched: list[Store | None] = []
    for plan in plans:
        store = unmatched.pop(plan.loaded.condition.name, None)
        if store is not None and (changes := _refused_changes(store, plan)):
            raise _another_experiment(store, changes)
        matched.append(store)

    # A condition's name changes with a model's label, and when a model or a swept key is added.
    for index, plan in enumerate(plans):
        if matched[index] is None:
            same = [name for name, store in unmatched.items() if not _refused_changes(store, plan)]
            matched[index] = unmatched.pop(same[0]) if same else None

    new_plans = [plan for plan, store in zip(plans, matched, strict=True) if store is None]
    if unmatched and new_plans:
        # One condition gone and another new is what a changed setting looks like.
        store = next(iter(unmatched.values()))
        raise _another_experiment(store, min((_refused_changes(store, plan) for plan in new_plans), key=len))
    if unmatched:
        logging.getLogger("selfgym").warning(
            "%s also holds these conditions, which are left as they are: %s.",
            next(iter(unmatched.values())).folder,
            "; ".join(unmatched),
        )
    for store in matched:
        if store is not None:
            store.snapshots.verify()
            break  # All the conditions share the snapshots.
    return matched


def name_conditions(folder: RunFolder, plans: Sequence[Plan], matched: Sequence[Store | None]) -> list[Store]:
    """Adds the new conditions, gives the stored ones their current names, and returns a Store for each."""
    stored_names = {store.condition_id: name for name, store in _named(folder.stores()).items()}
    # If some stored conditions are left out, the names of the others may lack what tells them apart.
    may_rename = sum(store is not None for store in matched) == len(stored_names)
    names: list[str] = []
    with folder.database.transaction():
        for plan, store in zip(plans, matched, strict=True):
            name = plan.loaded.condition.name
            if store is None:
                folder.add_condition(name)
            elif may_rename:
                folder.rename_condition(store.condition_id, name)
            else:
                name = stored_names[store.condition_id]
            if store is None or may_rename:
                condition = plan.loaded.condition
                folder.store(name).manifest.swept = Swept(condition.model, dict(condition.settings))
            if may_rename:
                # A condition that had no reply yet was removed and has a new id, so ids give no order.
                folder.store(name).manifest.place = len(names)
            names.append(name)
    return [folder.store(name) for name in names]


def count_comparisons(
    stored: Mapping[str, Store], plans: Sequence[Plan], matched: Sequence[Store | None]
) -> int:
    """The number of sequential tests in the whole folder. They all share one error rate."""
    count = sum(len(plan.deciding.comparisons) for plan in plans if plan.deciding)
    matched_ids = {store.condition_id for store in matched if store is not None}
    for store in _named(stored).values():
        if store.condition_id not in matched_ids:
            count += len(_limits(stored_comparisons(store).values()))
    return count


def _named(stored: Mapping[str, Store]) -> dict[str, Store]:
    """A condition that is found by a key belongs to no experiment."""
    return {name: store for name, store in stored.items() if not store.manifest.key}


def _limits(comparisons: Iterable[Comparison]) -> dict[ComparisonKey, tuple[int, int]]:
    """What may change of each sequential test."""
    return {each.key: (each.rule.cap, each.rule.family) for each in comparisons if each.rule}


def is_finished(store: Store | None, plan: Plan, family: int) -> bool:
    """Whether the stored condition is complete, and the plan neither adds to it nor changes a limit."""
    if store is None or not store.manifest.complete:
        return False
    if _limits(stored_comparisons(store).values()) != _limits(plan.comparisons(family)):
        return False
    if {each.learner for each in store.manifest.learners} != {each.label for each in plan.own_learners}:
        return False
    old, new = store.manifest.identity, identity(plan)
    adds_nothing = old["runs"] == new["runs"] and all(
        old[key].keys() == new[key].keys() for key in ("games", "learners")
    )
    return adds_nothing and _with_new_limits(old, new) == old


def require_same_experiment(store: Store, plan: Plan) -> None:
    """For playing stored snapshots, where the plan has no learners of its own."""
    old = store.manifest.identity
    kept = {"learners": old["learners"], "decide": old["decide"], **prompt_version(plan, old)}
    if changes := differences(old, identity(plan) | kept):
        raise InputError(
            f"{store.folder} was run otherwise: {'; '.join(changes)}. Put its files back as they were, and "
            "give any setting that is not stored with --set."
        )
    store.snapshots.verify()


def _refused_changes(store: Store, plan: Plan) -> list[str]:
    old = store.manifest.identity
    new = identity(plan) | prompt_version(plan, old)
    versions = learner_versions(store)
    return differences(_with_new_limits(old, new), new) + [
        f"{learner.label} had version {versions[learner.label]}, and now has {learner.traits.version}"
        for learner in plan.learners
        if versions.get(learner.label, learner.traits.version) != learner.traits.version
    ]


def _with_new_limits(old: dict[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The old identity, with the changes that errors advise. `new_limits.py` deals with their effects."""
    amended = copy.deepcopy(old)
    if amended["judge"] and new["judge"]:
        limits = (amended["judge"]["max_output_tokens"], new["judge"]["max_output_tokens"])
        amended["judge"]["max_output_tokens"] = max(limits)
    pairs = [(amended["model"], new["model"])]
    for label in amended["learners"].keys() & new["learners"].keys():
        pairs.append((amended["learners"][label]["model"], new["learners"][label]["model"]))
    for old_model, new_model in pairs:
        if old_model and new_model:
            old_model["max_input_tokens"] = min(old_model["max_input_tokens"], new_model["max_input_tokens"])
    return amended


def _another_experiment(store: Store, changes: Sequence[str]) -> InputError:
    where = "" if store.condition is None else f' as its condition "{store.condition}"'
    lines = [
        f"{store.folder} holds a different experiment{where}:",
        *(f"  {change}" for change in changes),
        "Undo that, or choose another --out. You may add runs, games, learners and conditions, and change "
        "concurrency, addresses, prices, caps and the budget.",
    ]
    if any(change.startswith(("judge", "tasks.graders")) or " changed, " in change for change in changes):
        lines.append("To grade the stored replies by another grader, judge or answer, use `selfgym regrade`.")
    if any("changed, or in another split" in change for change in changes):
        lines.append(
            "A terminal task also changes if tasks.machine or tasks.network gives it another machine."
        )
    if store.manifest.identity["decide"]:
        lines.append("Under [decide], raise decide.max_runs and not runs.")
    if release := store.manifest.earlier_release:
        lines.append(
            f"If you have changed nothing, selfgym has. The folder is as it was, and selfgym {release} can "
            "go on with it."
        )
    return InputError("\n".join(lines))
