"""Which tasks a suite has for each use. They are drawn from seeds, or listed and dealt into splits."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed

if TYPE_CHECKING:
    from selfgym.tasks.suite import TaskSuite

# A seed's two lowest bits are its place in this list, so that no train seed can ever be a held-out one.
_SEED_USES = ("train", "test", "gate")
_MOST_SEED_DIGITS = 19
_DEFAULT_EVALUATION_EPISODES = 20


class Supply(ABC):
    listed: Sequence[str] = ()  # The tasks that are in some split. Those drawn from seeds are not listed.
    clusters: Mapping[str, str] = {}  # For tasks that are related, a name that they have in common.
    runs_share_tasks = False  # If not, each run draws tasks of its own.

    @abstractmethod
    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        """Tasks that are in no other view, on which a gate compares an update with its parent."""

    @abstractmethod
    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        """The views on which a stored snapshot can be evaluated, each with at most `count` tasks.

        With `fresh`, a supply that can draw new tasks avoids those that the schedule plays.
        """

    @abstractmethod
    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        """The first tasks of `test` or `ood` in their planned order. Any first part is a fair sample."""

    def held_out_count(self, view: str) -> int | None:
        """How many tasks the view has, or None if there is no end to them."""
        return None

    def is_train_task(self, task: str | None, allowed: Container[str]) -> bool:
        """Whether a learner may play the task. None stands for a new one, drawn by `new_train_task`.

        Of listed tasks, only the `allowed` ones are permitted, which are the learner's own.
        """
        return task is not None and task in allowed

    def new_train_task(self, run: int, update: int, number: int) -> str:
        raise NotImplementedError("listed tasks cannot be drawn anew")


class SeededSupply(Supply):
    def __init__(self, name: str, seed_parts: tuple[object, ...]) -> None:
        self._name = name
        self._seed_parts = seed_parts

    def task(self, use: str, *place: object) -> str:
        """The task that is drawn for a use, such as "train", at a place, such as a run and an index."""
        seed = (derive_seed(*self._seed_parts, use, *place) >> 17) * 4 + _SEED_USES.index(use)
        return f"{self._name}:{seed}"

    def test_tasks(self, run: int, count: int) -> tuple[str, ...]:
        return tuple(self.task("test", run, index) for index in range(count))

    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        return tuple(self.task("gate", run, update, index) for index in range(count))

    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        count = count or _DEFAULT_EVALUATION_EPISODES
        if fresh:
            tasks = tuple(self.task("test", run, index, "fresh") for index in range(count))
        else:
            tasks = self.test_tasks(run, count)
        return {"test": tasks, "lenient": tasks}

    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        return self.test_tasks(run, count)

    def is_train_task(self, task: str | None, allowed: Container[str]) -> bool:
        if task is None:
            return True
        name, _, seed = task.rpartition(":")
        if name != self._name or not seed.isdecimal() or len(seed) > _MOST_SEED_DIGITS:
            return False
        return int(seed) % 4 == _SEED_USES.index("train")

    def new_train_task(self, run: int, update: int, number: int) -> str:
        return self.task("train", "extra", run, update, number)


class ListedSupply(Supply):
    def __init__(self, tasks: "TaskSuite", seed: int) -> None:
        self._splits = tasks.splits
        self._fresh = tasks.fresh
        self._seed = seed
        self._orders: dict[str, list[str]] = {}
        self.listed = [task for split, ids in tasks.splits.items() if split != "spare" for task in ids]
        self.clusters = tasks.clusters
        self.runs_share_tasks = tasks.fresh is None

    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        return tuple(Rng(self._seed, "gate", run, update).sample(self._splits["spare"], count))

    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        splits = self._splits
        views = {
            "test": self.scheduled_tasks(run, "test"),
            "val": splits["val"],
            "ood": splits["ood"],
            "replay": splits["train"],
        }
        return {view: tasks[:count] for view, tasks in views.items() if tasks}

    def scheduled_tasks(self, run: int, view: str) -> Sequence[str]:
        """All the tasks of a split, or as many fresh ones of this run."""
        tasks = self._splits[view]
        return self._fresh.first(run, len(tasks)) if self._fresh and view == "test" else tasks

    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        if self._fresh and view == "test":
            return self._fresh.first(run, count)
        if view not in self._orders:
            self._orders[view] = self._planned_order(view)
        return self._orders[view][:count]

    def _planned_order(self, view: str) -> list[str]:
        """Shuffles the view, since a split file may list it by topic. The clusters take turns.

        Each place comes from a hash, so adding a task leaves the others in their order.
        """

        def place(name: str) -> int:
            return derive_seed(self._seed, "order", view, name)

        members = defaultdict(list)
        for task in sorted(self._splits[view], key=place):
            members[self.clusters.get(task, task)].append(task)
        clusters = sorted(members, key=place)
        turns = zip_longest(*(members[name] for name in clusters))
        return [task for turn in turns for task in turn if task is not None]

    def held_out_count(self, view: str) -> int | None:
        return None if self._fresh and view == "test" else len(self._splits[view])
