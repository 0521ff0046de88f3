"""SEAGym's protocol: a learner goes through the train tasks in batches, and is evaluated on several views."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from selfgym.agents.harbor_config import check_start
from selfgym.core.comparison import FIRST_TASKS
from selfgym.core.errors import InputError, suggestion
from selfgym.core.plugins import grader_label
from selfgym.core.rng import Rng
from selfgym.core.seeds import digest
from selfgym.core.snapshot import Snapshot
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.schedule.base import Chain, Curriculum, PlannedRound, Stage
from selfgym.experiment.secrets import storable
from selfgym.experiment.settings import TASK_KEYS
from selfgym.experiment.suites.tasks import TaskSetSuite
from selfgym.store.records import ChainKey
from selfgym.tasks.config import TasksConfig

Tasks = tuple[str, ...]


class TaskCurriculum(Curriculum):
    def __init__(self, config: TasksConfig, loaded: LoadedExperiment) -> None:
        self._config = config
        self._place = loaded.place
        self._experiment = loaded.experiment
        self._schedule = loaded.experiment.schedule
        self._suite = TaskSetSuite(config, loaded)
        self._splits = self._suite.tasks.splits
        self._train_by_learner: dict[str, Tasks] = {}
        self.suites = [self._suite]

    def forms(self, games: Collection[str]) -> Collection[str]:
        return {briefing.form for briefing in self._suite.tasks.briefings}

    def check(self, learners: Sequence[PlannedLearner], start: Snapshot) -> None:
        for learner in learners:
            self._check_learner(learner)
        self._check_schedule()
        harbor = self._config.harbor
        learns_more_than_text = any(
            learner.traits.trains or learner.traits.needs_sandbox for learner in learners
        )
        if harbor and harbor.agent and learns_more_than_text:
            raise InputError(
                f"{self._place}: Harbor's own agents take only text, not weights, tools or middleware. "
                "Remove tasks.harbor.agent."
            )
        check_start(harbor, start, self._place)
        for role in self._experiment.role_models:
            if not self._suite.needs.roles.get(role) and not self._suite.tasks.may_ask(role):
                raise InputError(f"{self._place}: [{role}] has no effect, since no task asks it. Remove it.")
        for grader in self._suite.needs.graders:
            if grader.needs_judge and not self._experiment.judge:
                raise InputError(
                    f'{self._place}: the grader "{grader.name}" needs a model. Add judge = "openai/…".'
                )

    def _check_learner(self, learner: PlannedLearner) -> None:
        spare = len(self._splits["spare"])
        if learner.config.gate > spare:
            raise InputError(
                f"{learner.place}: gate = {learner.config.gate} needs that many tasks that are in no split, "
                f"and there are {spare}. Lower it, or make the splits smaller."
            )
        train = self._train_tasks(learner)
        if self._schedule.epochs and not self._batches(0, 0, train):
            raise InputError(
                f"{learner.place}: its {len(train)} train tasks make no batch of "
                f"{self._experiment.batch_size}. "
                "Add train tasks, lower schedule.batch_size, or set schedule.epochs = 0 to evaluate only."
            )

    def _check_schedule(self) -> None:
        train = self._splits["train"]
        if (self._schedule.replay_tasks or 0) > len(train):
            raise InputError(
                f"{self._place}: schedule.replay_tasks is more than the {len(train)} train tasks. Lower it."
            )
        attributes = {name for task in train for name in self._suite.tasks.info(task).attributes}
        unknown = sorted(set(self._schedule.stratify_by) - attributes)
        if unknown:
            raise InputError(
                f'{self._place}: schedule.stratify_by: no train task has the attribute "{unknown[0]}". '
                f"{suggestion(unknown[0], attributes)}"
            )

    def _train_tasks(self, learner: PlannedLearner) -> Tasks:
        """The train split, or the part of it that the learner's `train_from` selects."""
        if learner.label not in self._train_by_learner:
            train = self._splits["train"]
            if learner.config.train_from is not None:
                place = f"{learner.place}: train_from"
                train = self._suite.tasks.matching(learner.config.train_from, train, place)
            self._train_by_learner[learner.label] = train
        return self._train_by_learner[learner.label]

    def fewest_episodes(self, learner: PlannedLearner) -> int:
        return self._schedule.epochs * self._schedule.updates_per_batch * len(self._train_tasks(learner))

    def chains(self, run: int, learner: PlannedLearner) -> Iterator[Chain]:
        train = self._train_tasks(learner)
        key = ChainKey(run, self._suite.name, learner.label)
        yield Chain(
            key, learner, self.suites, self.suites, partial(self._stages, run, train), frozenset(train)
        )

    def _stages(self, run: int, train: Tasks) -> Iterator[Stage]:
        schedule = self._schedule
        replay = self._splits["train"]
        if schedule.replay_tasks is not None:
            replay = tuple(Rng(self._experiment.seed, "replay").sample(replay, schedule.replay_tasks))
        updates_per_epoch = len(self._batches(run, 0, train)) * schedule.updates_per_batch

        checkpoint = 0
        updates = 0
        latest_batch: Tasks = ()
        for epoch in range(schedule.epochs):
            for batch in self._batches(run, epoch, train):
                for _ in range(schedule.updates_per_batch):
                    evaluations = self._evaluations(run, updates, updates_per_epoch, replay, latest_batch)
                    yield Stage(
                        checkpoint, updates, evaluations, (PlannedRound(self._suite, "train", batch),)
                    )
                    checkpoint += len(batch)
                    updates += 1
                    latest_batch = batch
        yield Stage(
            checkpoint, updates, self._evaluations(run, updates, updates_per_epoch, replay, latest_batch), ()
        )

    def _evaluations(
        self, run: int, updates: int, updates_per_epoch: int, replay: Tasks, latest_batch: Tasks
    ) -> tuple[PlannedRound, ...]:
        """The first and the last snapshot play every view. Those between play `val` and `replay` when due."""
        schedule, splits = self._schedule, self._splits
        is_end = updates in (0, updates_per_epoch * schedule.epochs)
        is_val_due = is_end or updates % (schedule.val_every or updates_per_epoch) == 0
        is_replay_due = is_end or updates % (schedule.replay_every or updates_per_epoch) == 0
        views = {}
        if is_val_due:
            views["val"] = splits["val"]
        if is_end:
            views["test"] = self._held_out(run, "test")
            views["ood"] = self._held_out(run, "ood")
        if is_replay_due:
            views["replay"] = replay
        if is_val_due and splits["val"] and replay and schedule.replay_batch:
            views["batch"] = latest_batch
        return tuple(PlannedRound(self._suite, view, tasks) for view, tasks in views.items() if tasks)

    def _held_out(self, run: int, view: str) -> Tasks:
        """A single run that decides begins with a few tasks, and plays the others only if it must."""
        if self._experiment.decide and self._experiment.runs == 1:
            return tuple(self._suite.supply.held_out_tasks(0, view, FIRST_TASKS))
        return tuple(self._suite.supply.scheduled_tasks(run, view))

    def _batches(self, run: int, epoch: int, train: Tasks) -> list[Tasks]:
        """The batches of one epoch: those that the user has listed, or else the train tasks cut in order."""
        listed = self._suite.tasks.batches
        if listed is not None:
            allowed = set(train)
            kept = [tuple(task for task in batch if task in allowed) for batch in listed]
            return [batch for batch in kept if batch]
        schedule, size = self._schedule, self._experiment.batch_size
        order = list(train)
        if schedule.shuffle:
            order = Rng(self._experiment.seed, "batches", run, epoch).shuffled(train)
        if schedule.stratify_by:
            order = self._interleave(order)
        batches = [tuple(order[start : start + size]) for start in range(0, len(order), size)]
        return [batch for batch in batches if len(batch) == size or not schedule.drop_last]

    def _interleave(self, tasks: Sequence[str]) -> list[str]:
        """Spreads each stratum evenly over the order, so that any stretch holds it in proportion."""
        strata = defaultdict(list)
        for task in tasks:
            attributes = self._suite.tasks.info(task).attributes
            strata[tuple(attributes.get(name) for name in self._schedule.stratify_by)].append(task)
        positions = {}
        for stratum in strata.values():
            for rank, task in enumerate(stratum):
                positions[task] = (rank + 0.5) / len(stratum)
        return sorted(tasks, key=lambda task: positions[task])

    def fingerprint(self) -> Mapping[str, Any]:
        suite, splits, harbor = self._suite, self._splits, self._config.harbor
        schedule = self._schedule.model_dump(include=set(TASK_KEYS))
        schedule["batch_size"] = self._experiment.batch_size
        usual_grader = "judge" if self._experiment.judge else "match"
        order = (sorted(splits.items()), suite.tasks.batches)
        tasks = {
            "name": suite.name,
            "max_steps": self._config.max_steps,
            "cluster": self._config.cluster,
            "graders": {
                source: grader_label(name)
                for source, name in suite.tasks.grader_names.items()
                if name != usual_grader
            },
            "mcp": [
                storable(server.model_dump(exclude={"mounts", "timeout"}), marked=True)
                for server in self._config.mcp
            ],
            "endless": not suite.supply.runs_share_tasks,
            "harbor": harbor and storable(harbor.model_dump(exclude={"trials", "environment_options"})),
            "task": {
                task: f"in {split}, content {facts.version}, threshold {facts.threshold:g}"
                for split, ids in splits.items()
                if split != "spare"
                for task, facts in zip(ids, map(suite.describe, ids), strict=True)
            },
            "spare tasks": digest("".join(suite.describe(task).version for task in splits["spare"]).encode()),
            "order": digest(json.dumps(order).encode()),
        }
        return {"schedule": storable(schedule, marked=True), "games": {}, "tasks": tasks}
