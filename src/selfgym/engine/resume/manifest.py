"""What a run folder says about its experiment."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.learning import TRUE_SCORES
from selfgym.engine.calls.models import Models
from selfgym.engine.resume.earlier_defaults import set_default_output_tokens
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import merged, parse_experiment, read_experiment
from selfgym.experiment.plan import Plan
from selfgym.experiment.secrets import restored, still_hidden, storable
from selfgym.experiment.settings import ROLE_TABLES
from selfgym.store.history import has_shown_a_gain
from selfgym.store.manifest import StoredLearner
from selfgym.store.reader import Reader
from selfgym.store.records import EMBEDDINGS
from selfgym.store.writer import Store


def record_plan(store: Store, plan: Plan) -> None:
    experiment = plan.experiment
    looks = store.manifest.runs_at_looks
    if experiment.runs not in looks:
        # More runs are a second look at the data only if there was something to see at the first.
        earlier_looks = looks if has_shown_a_gain(store) else []
        looks = [*earlier_looks, experiment.runs]
    learners = [
        StoredLearner(
            learner.label,
            learner.config.name,
            learner.feedback,
            control=learner.traits.control,
            uses_verifier=_uses_verifier(learner, plan),
        )
        for learner in plan.own_learners
    ]
    manifest, suites = store.manifest, plan.suites.values()
    described = ((task, suite.describe(task)) for suite in suites for task in suite.supply.listed)
    with store.database.transaction():
        record_settings(store, plan)
        manifest.identity = identity(plan)
        manifest.releases = list(dict.fromkeys([*manifest.releases, version("selfgym")]))
        manifest.runs_at_looks = looks
        manifest.learners = learners
        manifest.suites = list(plan.suites)
        manifest.tasks = [(task, each.domain, each.threshold or 0.0) for task, each in described]
        manifest.clusters = {task: name for suite in suites for task, name in suite.supply.clusters.items()}
        manifest.notes = plan.notes
        manifest.agent_warnings = list(dict.fromkeys([*plan.agent.warnings, *manifest.agent_warnings]))
        manifest.complete = False
        counts = [(*key, count) for key, count in plan.one_run.items() if key.view != "train"]
        store.set_planned((run, *row) for run in range(experiment.runs) for row in counts)
        store.snapshots.save(plan.start)


def record_settings(store: Store, plan: Plan) -> None:
    """Stores the settings, and two places where later commands look for the files that they name.

    The first is relative to the run folder, which suits a copied project. The second is where they lie now.
    """
    base = str(plan.loaded.folder.resolve())
    base_folders = [base]
    with suppress(ValueError):  # There is no relative path to another drive.
        base_folders.insert(0, os.path.relpath(base, store.folder.resolve()))
    with store.database.transaction():
        store.manifest.experiment = storable(plan.loaded.written)
        store.manifest.folders = base_folders
        if plan.loaded.file:
            store.manifest.file = plan.loaded.file.name


def record_models(store: Store, models: Models, keys: Iterable[str]) -> None:
    """A price in the experiment file also holds for the calls that were made before it was put there."""
    stored, described = store.manifest.models, models.described()
    with store.database.transaction():
        for key in keys:
            role = models.roles[key]
            if role.is_borrowed:
                continue
            price = role.config.price
            # Embeddings may have been paid for before they had a table of their own.
            has_calls = key in stored or key == EMBEDDINGS
            earlier: dict[str, Any] = {"tools": {}} | (stored.get(key, {}).get("price") or {})
            if has_calls and price and earlier != price.model_dump():
                store.reprice(key, role.pricing.of_reply)
            stored.setdefault(key, described[key])
            stored[key]["price"] = described[key]["price"]
            if described[key]["max_input_tokens"] < stored[key]["max_input_tokens"]:
                stored[key] |= {name: described[key][name] for name in ("max_input_tokens", "fitted")}
            stored[key]["settings"] = described[key]["settings"]
        store.manifest.models = stored


def _for_playing(written: Mapping[str, Any]) -> dict[str, Any]:
    """Playing stored snapshots needs the files of tasks and games alone."""
    kept = {key: value for key, value in written.items() if key != "budget"}
    return kept | {"learners": ["frozen"], "decide": None}  # A preset may have a [decide] too.


def _with_secrets(stored: Any, file: Path | None, condition: str | None) -> Any:
    """The file may be gone or changed, and then gives what it can."""
    with suppress(InputError):
        found = read_experiment(file) if file else []
        for loaded in sorted(found, key=lambda loaded: loaded.condition.name != condition):
            stored = restored(stored, loaded.written)
    return stored


def stored_plan(
    folder: Path,
    condition: str | None,
    overrides: Mapping[str, Any],
    adapt: Callable[[Mapping[str, Any]], dict[str, Any]] = _for_playing,
    used: Sequence[str] = ("model", *ROLE_TABLES, EMBEDDINGS, "agent", "games", "tasks"),
) -> Plan:
    """The plan of a run folder's own settings, once they are adapted and overridden.

    Their secrets come from the experiment file. Raises InputError if a `used` table still lacks one.
    """
    with Reader(folder, condition) as reader:
        written, base_folders, file = (
            reader.manifest.experiment,
            reader.manifest.folders,
            reader.manifest.file,
        )
        default_output_tokens = reader.manifest.default_output_tokens
    if not written:
        raise InputError(f"{folder} holds no results yet. Run the experiment first.")

    def plan_in(base: str) -> Plan:
        place = f"the experiment of {folder}"
        path = folder / base / file if file else None
        settings = merged(adapt(_with_secrets(written, path, condition)), overrides)
        if lacking := list(still_hidden({key: settings.get(key) for key in used})):
            raise InputError(
                f"{folder} stores no secrets, and {', '.join(lacking)} had one that is not in the experiment "
                f"file. Give that setting again, as in --set {lacking[0]}=…"
            )
        conditions = parse_experiment(settings, (folder / base).resolve(), place)
        if len(conditions) > 1:
            raise InputError("This command takes no sweep. Choose a stored condition with --condition.")
        set_default_output_tokens(conditions[0].experiment, default_output_tokens)
        return Plan(replace(conditions[0], file=path))

    *likely, last = [base for base in base_folders if os.path.isdir(folder / base)] or ["."]
    for base in likely:
        with suppress(InputError):
            return plan_in(base)
    return plan_in(last)


def _uses_verifier(learner: PlannedLearner, plan: Plan) -> bool:
    """An outside agent learns its scores only through `reflect`."""
    is_told = learner.feedback in TRUE_SCORES and (plan.agent.reflects or not learner.traits.keeps_home)
    return not learner.traits.ignores_experience and (is_told or learner.config.gate > 0)
