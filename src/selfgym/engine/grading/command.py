"""`selfgym regrade`: a changed grader, judge or reference is applied to a folder's held-out replies."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from selfgym.core.errors import InputError
from selfgym.engine.calls.progress import Progress
from selfgym.engine.context import Context, Prepared
from selfgym.engine.executors.local import Executor
from selfgym.engine.grading.regrader import Regrader, regradable
from selfgym.engine.resume.manifest import record_settings, stored_plan
from selfgym.engine.session import Session
from selfgym.experiment.fingerprint import differences, identity
from selfgym.experiment.plan import Plan
from selfgym.experiment.suites.moment import Moment
from selfgym.machines.sandbox import require_sandbox
from selfgym.store.comparisons import stored_comparisons
from selfgym.store.gates import stored_gate
from selfgym.store.grades import GradedEpisode, has_borrowed_episodes
from selfgym.store.reader import read_conditions
from selfgym.store.records import JUDGE
from selfgym.store.writer import Store

Plans = Mapping[str | None, Plan]  # By the name of the condition.


class Regraded(NamedTuple):
    episodes: int
    changed_scores: int


def plans_to_regrade(
    folder: Path, changes: Mapping[str, Any], tables: Mapping[str, Any] | None = None
) -> Plans:
    """`tables` replace the stored ones of their names whole, and `changes` are then merged into them."""
    with read_conditions(folder) as readers:
        if stored_gate(readers[0].database):
            raise InputError(
                f"{folder} holds a gate, whose grades rest on more than the stored replies. Run "
                "`selfgym gate` again with the new judge or checks."
            )
        if any(map(has_borrowed_episodes, readers)):
            raise InputError(
                f"{folder} has candidates that share the stored episodes of one side, so they cannot be "
                "graded apart. Run `selfgym ab` again with the new grader."
            )
        if not all(reader.manifest.identity.get("tasks", True) for reader in readers):
            raise InputError(f"{folder} holds games, which score themselves. Only questions can be regraded.")
        conditions = [reader.condition for reader in readers]
    return {
        condition: stored_plan(
            folder, condition, changes, partial(_changed, changes, tables or {}), ["judge"]
        )
        for condition in conditions
    }


def _changed(
    changes: Mapping[str, Any], tables: Mapping[str, Any], stored: Mapping[str, Any]
) -> dict[str, Any]:
    """The run's budget may be spent, so only one that is given now holds."""
    written = {
        key: value for key, value in {**stored, **tables}.items() if value is not None and key != "budget"
    }
    grader = (changes.get("tasks") or {}).get("grader")
    if grader and "tasks" in written:
        # A new grader is for every source, and one that needs no judge replaces that too.
        sources = written["tasks"].get("sources", [])
        sources = [
            {key: value for key, value in source.items() if key != "grader"}
            if isinstance(source, Mapping)
            else source
            for source in (sources if isinstance(sources, list) else [sources])
        ]
        written["tasks"] = {**written["tasks"], "sources": sources}
        if grader not in ("judge", "rubric"):
            written.pop("judge", None)
    return written


async def regrade_folder(
    plans: Plans, path: Path, outcomes: dict[str | None, Regraded], progress: Progress
) -> None:
    """Fills in `outcomes`. Raises InputError before any call, or RunStopped with the old grades in place."""
    async with Session(path, progress) as session:
        folder = session.open_to_write()
        stores = [folder.store(condition) for condition in plans]
        prepared = [
            await _prepare(session, store, plan) for store, plan in zip(stores, plans.values(), strict=True)
        ]
        contexts = session.contexts(prepared, stores)
        regraders = [Regrader(context, counts_progress=True) for context in contexts]
        episodes = [regradable(context.store, context.plan) for context in contexts]
        for context, own in zip(contexts, episodes, strict=True):
            _require_same_prompts(context, own)
        work = [partial(regrader.grade, own) for regrader, own in zip(regraders, episodes, strict=True)]
        await session.run(contexts, work, planned=sum(map(len, episodes)), finished=0)
        with folder.database.transaction():
            for context, regrader, own in zip(contexts, regraders, episodes, strict=True):
                regrader.commit()
                _record(context, has_new_scores=regrader.changed_scores > 0)
                outcomes[context.store.condition] = Regraded(len(own), regrader.changed_scores)


async def _prepare(session: Session, store: Store, plan: Plan) -> Prepared:
    _require_same_experiment(store, plan)
    for grader in plan.graders:
        grader.require_working()
        if grader.needs_sandbox:
            require_sandbox()
    models = session.models(plan)
    if JUDGE in models.roles:
        await session.opened.check(models.roles[JUDGE].model)
    return Prepared(plan, models, Executor())


def _require_same_experiment(store: Store, plan: Plan) -> None:
    """Only the graders, the judge and what the tasks are graded against may differ."""

    def without_grading(settings: dict[str, Any]) -> dict[str, Any]:
        tasks = settings["tasks"]
        splits = {task: text.partition(",")[0] for task, text in tasks["task"].items()}
        tasks = tasks | {"graders": {}, "spare tasks": "", "task": splits}
        # Neither the agent nor a learner is asked, so it does not matter how they would be.
        learners = {label: learner | {"options": {}} for label, learner in settings["learners"].items()}
        return settings | {"judge": None, "prompt version": None, "learners": learners, "tasks": tasks}

    if changes := differences(without_grading(store.manifest.identity), without_grading(identity(plan))):
        raise InputError(
            f"{store.folder} was run otherwise: {'; '.join(changes)}. Regrading can change only the "
            "graders, the judge and the references."
        )


def _require_same_prompts(context: Context, episodes: list[GradedEpisode]) -> None:
    store = context.store
    if not episodes and not store.manifest.lenders:
        raise InputError(
            f"{store.folder} has no held-out reply to a question, so there is nothing to regrade."
        )
    for stored in {each.task: each for each in episodes}.values():
        old = store.episode(stored.id)
        environment = context.plan.suites[stored.suite].environment(stored.task, "test", Moment())
        if old is None or not old.steps:
            continue
        if old.steps[0].observation != environment.first_observation():
            raise InputError(
                f'The task "{stored.task}" now reads otherwise than when it was answered. Undo that.'
            )
        if old.briefing != environment.briefing and not store.manifest.complete:
            raise InputError(
                f"{store.folder} is not complete, and the new grader asks for replies in another form, so "
                "its later episodes could not be compared with the earlier ones. Finish the run first."
            )
        if old.briefing.form != environment.briefing.form:
            context.failures.warn_once(
                "These replies were asked for in another form than the new grader asks for. It gets them as "
                "they were written, with any `Answer:` line."
            )


def _record(context: Context, has_new_scores: bool) -> None:
    """From now on the folder's experiment is the changed one."""
    store, plan = context.store, context.plan
    new = identity(plan)
    store.manifest.identity = store.manifest.identity | {"judge": new["judge"], "tasks": new["tasks"]}
    record_settings(store, plan)
    if JUDGE in context.models.roles:  # An earlier judge's calls keep their own prices.
        store.manifest.models = store.manifest.models | {JUDGE: context.models.described()[JUDGE]}
    graders = {grader.name for grader in plan.graders}
    store.manifest.evaluated_code = {
        name: code
        for name, code in store.manifest.evaluated_code.items()
        if not name.endswith(tuple(graders))
    }
    if store.manifest.key:  # The settings that it was found by no longer give these grades.
        store.manifest.key = f"regraded: {store.manifest.key}"
    if has_new_scores and any(comparison.rule for comparison in stored_comparisons(store).values()):
        from selfgym.engine.compare.sequential import look_again

        if not look_again(context):
            store.manifest.complete = False
