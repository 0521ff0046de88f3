"""What a run folder says about its experiment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.engine.experiment import merged, parse_experiment
from selfgym.engine.identity import differences, identity, storable
from selfgym.engine.plan import Plan
from selfgym.store.reader import Reader
from selfgym.store.writer import Store


def admit(store: Reader, plan: Plan) -> bool:
    """Raises InputError unless the plan is the folder's own, or extends it. True if it adds nothing."""
    old, new = store.database.get("identity"), identity(plan)
    if old is None:
        return False
    if changed := differences(old, new):
        raise InputError(
            "\n".join(
                [
                    f"{store.folder} holds a different experiment:",
                    *(f"  {line}" for line in changed),
                    "Undo that, or choose another --out. You may add runs, games and learners, and change "
                    "concurrency, addresses, prices and the budget.",
                ]
            )
        )
    store.snapshots.verify()
    return old["runs"] == new["runs"] and all(
        old[key].keys() == new[key].keys() for key in ("games", "learners")
    )


def record_plan(store: Store, plan: Plan) -> None:
    database, experiment = store.database, plan.experiment
    looks = database.get("looks", [])
    if experiment.runs not in looks:
        could_look = database.one(
            "SELECT 1 FROM episodes e JOIN rounds r ON r.id = e.round "
            "WHERE checkpoint > 0 AND view IN ('test', 'ood', 'val') AND score IS NOT NULL"
        )
        looks = [*(looks if could_look else ()), experiment.runs]
    learners = [
        {
            "learner": arm.label,
            "method": arm.config.name,
            "feedback": arm.feedback,
            "control": arm.declares("control"),
            "uses_verifier": arm.config.name != "frozen"
            and (arm.feedback == "verifier" or arm.config.gate > 0),
        }
        for arm in plan.arms
    ]
    suite = plan.task_set
    tasks = [(task, suite.tasks.info(task)) for task in suite.used()] if suite else []
    entries = {
        "identity": identity(plan),
        "experiment": storable(plan.source.written),
        "folder": str(plan.source.folder),
        "looks": looks,
        "learners": learners,
        "suites": list(plan.suites),
        "tasks": [(task, info.domain, info.threshold) for task, info in tasks],
        "notes": list(suite.tasks.notes) if suite else [],
        "complete": False,
    }
    with database.transaction():
        for key, value in entries.items():
            database.set(key, value)
        counts = [(*key, count) for key, count in plan.one_run.items() if key[2] != "train"]
        store.set_planned((run, *row) for run in range(experiment.runs) for row in counts)
        store.snapshots.save(plan.start)


def stored_plan(folder: Path, overrides: Mapping[str, Any]) -> Plan:
    """The plan of a run folder, from the task and plug-in files where they lay when it ran."""
    with Reader(folder) as reader:
        written, home = reader.database.get("experiment"), reader.database.get("folder")
    if written is None:
        raise InputError(f"{folder} holds no results yet. Run the experiment first.")
    written = {key: value for key, value in written.items() if key != "budget"}
    return Plan(parse_experiment(merged(written, overrides), Path(home), f"the experiment of {folder}"))
