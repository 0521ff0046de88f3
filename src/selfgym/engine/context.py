"""What all the work on one condition shares."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from selfgym.core.censor import Censor
from selfgym.core.snapshot import HOME, Snapshot, blobs_of
from selfgym.engine.calls.judge_trials import JudgeTrials
from selfgym.engine.calls.models import Models
from selfgym.engine.calls.progress import Progress
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.executors.local import Executor
from selfgym.engine.failures import FailureLog
from selfgym.engine.retriever import Retriever
from selfgym.engine.slots import Amount, Slots
from selfgym.experiment.known_secrets import known_secrets
from selfgym.experiment.plan import Plan
from selfgym.experiment.suites.base import TaskFacts
from selfgym.machines.resources import host_resources
from selfgym.models.address import secrets_of
from selfgym.store.changed_files import watch_of
from selfgym.store.comparisons import given_comparison
from selfgym.store.history import has_judged
from selfgym.store.reach import Watch
from selfgym.store.reader import Owner
from selfgym.store.records import JUDGE, Round
from selfgym.store.writer import Store

_SANDBOXES_A_CORE = 4
_MOST_WATCHED = 200


class Prepared(NamedTuple):
    """A condition whose tasks, models and machines have been checked."""

    plan: Plan
    models: Models
    executor: Executor


@dataclass
class Context:
    plan: Plan
    store: Store
    models: Models
    executor: Executor
    # The other conditions of the run share these.
    progress: Progress
    failures: FailureLog
    model_slots: Slots  # A game or a question holds one of these while it plays.
    sandbox_slots: Slots  # A terminal task holds these instead.
    judge_trials: JudgeTrials
    has_missing: bool = False
    # Each entry has the models that answer the sides of a comparison, where those differ time after time.
    usual_answerers: set[frozenset[frozenset[str]]] = field(default_factory=set)

    @cached_property
    def is_steady(self) -> bool:
        """Whether an episode goes the same way whenever it is played, so that a pair may fall apart."""
        return (
            self.plan.is_steady
            and self.models.player.config.is_steady
            and not self.store.manifest.has_code_changed
        )

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self.store, self.plan.loaded.folder)

    def slots_for(self, task: TaskFacts) -> tuple[Slots, Amount]:
        """Tasks have time limits, so by default containers together ask for no more than the host has."""
        if not (task.has_machine or self.plan.agent.needs_machine or self.plan.servers):
            model = self.models.player.config
            # A conversation waits for its tools and its user about as long as for the agent's model.
            is_doubled = (
                task.has_tools and not model.is_steady and "concurrency" not in model.model_fields_set
            )
            return self.model_slots, Fraction(1, 2) if is_doubled else 1
        tasks = self.plan.experiment.tasks
        if task.resources is None or (tasks and tasks.concurrency):
            return self.sandbox_slots, 1
        share = task.resources.share_of(self.executor.resources or host_resources())
        return self.sandbox_slots, self.sandbox_slots.amount_for(share)

    def watch_for(self, round: Round, snapshot: Snapshot) -> Watch | None:
        """Reach is recorded for the files in which given sides differ, or an outside agent's new ones."""
        if round.kind != "scheduled":
            return None
        if self._given_watches:
            return self._given_watches[round.checkpoint]
        agent, first = self.plan.agent, self.plan.start
        if not agent.makes_own_requests or round.view == "train":
            return None
        paths = [path for path in (*snapshot.learned, *blobs_of(snapshot, HOME)) if not agent.is_record(path)]
        new = [path for path in paths if snapshot[path] != first.get(path)][:_MOST_WATCHED]
        return Watch({path: snapshot.read(path) for path in new}, {path: first.read(path) for path in new})

    @cached_property
    def _given_watches(self) -> list[Watch]:
        comparison = given_comparison(self.store)
        return [watch_of(comparison, checkpoint) for checkpoint in (0, 1)] if comparison else []

    def recorder(self, owner: Owner, number: int, *, is_new: bool = False) -> Recorder:
        return Recorder(self.store, self.models, self.progress, owner, number, is_new=is_new)

    async def try_judge(self, task: TaskFacts, recorder: Recorder, is_replaced: bool = False) -> None:
        """Raises RunStopped if the judge fails. One that has graded here already may finish its work."""
        if task.judge_form and (is_replaced or not self._had_judged):
            await self.judge_trials.require_passed(self.models.roles[JUDGE], task.judge_form, recorder)

    @cached_property
    def _had_judged(self) -> bool:
        return has_judged(self.store)

    def finish(self) -> None:
        """Marks the condition as complete, unless something is left to do."""
        if not self.progress.stopped and not self.has_missing:
            self.store.manifest.complete = True

    def add_missing(self, cause: str, what: str) -> None:
        self.has_missing = True
        self.progress.add_missing(self.in_condition(cause), what)

    def in_condition(self, text: str) -> str:
        """The text after the condition's name, if the folder holds several."""
        return text if self.store.condition is None else f"{self.store.condition}: {text}"


def make_contexts(
    conditions: Sequence[Prepared], stores: Sequence[Store], progress: Progress, trials: JudgeTrials
) -> list[Context]:
    """Conditions that call one model at one address share its concurrency, and all share the sandboxes."""
    configs = [role.config for condition in conditions for role in condition.models.roles.values()]
    secrets = [secret for config in configs for secret in secrets_of(config)]
    secrets += [secret for condition in conditions for secret in known_secrets(condition.plan.loaded)]
    failures = FailureLog(stores[0].folder, progress, Censor(secrets))
    sandbox_slots = Slots(max(map(_most_sandboxes, conditions)))
    model_slots: dict[tuple[str, str | None, int], Slots] = {}
    contexts = []
    for (plan, models, executor), store in zip(conditions, stores, strict=True):
        model = models.player.config
        slots = model_slots.setdefault(
            (model.name, model.base_url, model.concurrency), Slots(model.concurrency)
        )
        contexts.append(
            Context(plan, store, models, executor, progress, failures, slots, sandbox_slots, trials)
        )
    return contexts


def _most_sandboxes(condition: Prepared) -> int:
    tasks = condition.plan.experiment.tasks
    if tasks and tasks.concurrency:
        return tasks.concurrency
    lent = condition.executor.resources
    cores = int(lent.cores) if lent else os.cpu_count() or 1
    return min(condition.models.player.config.concurrency, _SANDBOXES_A_CORE * cores)
