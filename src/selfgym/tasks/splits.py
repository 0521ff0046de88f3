"""Divides tasks into the splits train, val, test and ood."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from selfgym.core.errors import InputError
from selfgym.core.seeds import derive_seed
from selfgym.core.text import counted
from selfgym.tasks.clusters import end_of_cluster, join_clusters, require_whole_clusters
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.filters import matching
from selfgym.tasks.passages import find_passages, find_shared_inputs
from selfgym.tasks.repeats import Groups, Repeats
from selfgym.tasks.sources import LoadedTasks
from selfgym.tasks.split_files import SPLITS, check_known, read_split

Splits = dict[str, list[str]]
# Train is drawn last, so that asking for more train tasks does not change the held-out ones.
_DRAWING_ORDER = ("test", "val", "train")
_LARGEST_KEPT_WHOLE = 0.1  # A passage with more than this share of the tasks could not be dealt fairly.
_LARGEST_SEALED_WHOLE = 0.5  # With only two splits, a larger one can.


@dataclass(frozen=True)
class TaskSplitter:
    loaded: LoadedTasks
    config: TasksConfig
    seed: int
    place: str  # What errors call the experiment.
    preset_sizes: Mapping[str, int]
    clusters: dict[str, str]  # Twins and questions on one passage are added.
    _passages: Groups = field(default_factory=list)

    def split(self, split_file: Path | None) -> Splits:
        """The ids in each of the four splits. Under `spare` are the in-distribution tasks left over."""
        ood_ids = self._out_of_distribution(has_split_file=split_file is not None)
        splits = self._dealt(split_file, ood_ids)
        lacks_train = not splits["train"] and self.config.train is None
        lacks_test = not splits["test"] and self.config.test is None and not splits["ood"]
        if lacks_train and self.config.sealed:
            raise InputError(
                f"{self.place}: once tasks are sealed, none is left to search on. Add cases that are not "
                'related to each other, or lower "sealed".'
            )
        if lacks_train or lacks_test:
            name = "train" if lacks_train else "test"
            raise InputError(f"{self.place}: no task is left for {name}. Add tasks, or change the splits.")
        splits["ood"] = self._limited_ood(splits["ood"])
        splits["spare"] = self._check_duplicates(splits)
        require_whole_clusters(splits, self.clusters, self.place)
        # A gate must not choose snapshots by tasks that are related to held-out ones.
        held_out = {self.clusters.get(task_id) for name in ("val", "test", "ood") for task_id in splits[name]}
        splits["spare"] = [
            i for i in splits["spare"] if i not in self.clusters or self.clusters[i] not in held_out
        ]
        # Questions on one passage count once, even where they could not stay in one split.
        join_clusters(self.clusters, self._passages, "passage of")
        return splits

    def _out_of_distribution(self, has_split_file: bool) -> Sequence[str]:
        if self.config.ood:
            return matching(
                self.loaded.tasks, self.config.ood, list(self.loaded.tasks), f"{self.place}: tasks.ood"
            )
        return self.loaded.default_ood if self.config.ood is None and not has_split_file else []

    def _dealt(self, split_file: Path | None, ood_ids: Sequence[str]) -> Splits:
        """Sizes count a source's rows, so repeats are dealt together first, and only then left out."""
        tasks, repeats = self.loaded.tasks, Repeats(self.loaded)
        if split_file:
            splits = self._from_file(split_file, [task for task in ood_ids if task in tasks])
            self._check_duplicates(splits)
            repeats.keep_apart(splits)
        else:
            repeats.keep_apart({"ood": ood_ids})
        join_clusters(self.clusters, repeats.groups, "repeats of")
        passages = [] if self.config.cluster else find_passages(self.loaded)
        if not split_file:
            ood = set(ood_ids) & tasks.keys()
            share = _LARGEST_SEALED_WHOLE if self.config.sealed else _LARGEST_KEPT_WHOLE
            small = (ids for ids in passages if len(ids) <= share * len(tasks))
            join_clusters(self.clusters, filter(ood.isdisjoint, small), "passage of")
            if self.config.sealed and not self.config.cluster:
                join_clusters(
                    self.clusters, filter(ood.isdisjoint, find_shared_inputs(self.loaded)), "input of"
                )
            has_own = any(task.split for task in tasks.values())
            splits = self._as_marked(ood) if has_own else self._drawn(list(ood))
        repeats.keep_one_of_each()
        for task in self.clusters.keys() - tasks.keys():
            del self.clusters[task]
        kept = ([task for task in ids if task in tasks] for ids in passages)
        self._passages.extend(ids for ids in kept if len(ids) > 1)
        self._note_passages()
        return {name: [task for task in ids if task in tasks] for name, ids in splits.items()}

    def _note_passages(self) -> None:
        if self._passages:
            first, second, *_ = self._passages[0]
            count, passages = sum(map(len, self._passages)), counted(len(self._passages), "passage")
            self.loaded.notes.append(
                f'{count:,} questions share {passages}, such as "{first}" and "{second}". A verdict on new '
                "tasks counts each passage once. If what they share is only an instruction, set "
                'cluster = "id" in [tasks].'
            )

    def _drawn(self, ood_ids: Sequence[str]) -> Splits:
        rest = self._ordered(self.loaded.tasks.keys() - set(ood_ids))
        splits = {"ood": self._ordered(ood_ids)}
        sizes = self._sizes(len(rest), len(ood_ids))
        for name in _DRAWING_ORDER:
            size = end_of_cluster(rest, sizes[name], self.clusters)
            splits[name] = rest[:size]
            rest = rest[size:]
            if len(splits[name]) != sizes[name] and not self.config.sealed:
                self.loaded.notes.append(
                    f"{name} has {counted(len(splits[name]), 'task')} and not {sizes[name]:,}, so that each "
                    "cluster stays in one split."
                )
        return splits | {"spare": rest}

    def _as_marked(self, ood: set[str]) -> Splits:
        """A source's own splits hold. Other tasks are train tasks, or test tasks if none is marked as one."""
        marked: Splits = {name: [] for name in SPLITS}
        tasks = self.loaded.tasks
        unmarked = "train" if any(task.split in ("test", "ood") for task in tasks.values()) else "test"
        for task_id in self._ordered(tasks):
            marked["ood" if task_id in ood else tasks[task_id].split or unmarked].append(task_id)
        if self.config.ood == {}:  # An empty table turns the view off.
            marked["ood"] = []
        if not marked["test"] and not marked["ood"]:
            marked["test"], marked["val"] = marked["val"], []
        if self.config.val and not marked["val"]:
            size = end_of_cluster(
                marked["train"], len(self._sample(marked["train"], self.config.val, "val")), self.clusters
            )
            marked["val"], marked["train"] = marked["train"][:size], marked["train"][size:]
        else:
            marked["val"] = self._sample(marked["val"], self.config.val, "val")
        splits = {
            name: self._sample(marked[name], getattr(self.config, name), name) for name in ("train", "test")
        }
        return marked | splits | {"spare": marked["train"][len(splits["train"]) :]}

    def _sizes(self, available: int, ood_count: int) -> dict[str, int]:
        """The sizes of train, val and test: the user's, or else the preset's, or else shares of the tasks."""
        if self.config.sealed:
            test = math.ceil(available * self.config.sealed)
            return {"val": 0, "test": test, "train": available - test}
        names = ("train", "val", "test")
        own = {name: size for name in names if (size := getattr(self.config, name)) is not None}
        sizes = {name: self.preset_sizes[name] for name in names if name in self.preset_sizes} | own
        if not sizes:
            val = available * 15 // 100
            test = min(available, max(1, available * 30 // 100))
            kept_for_gates = available // 10
            return {"val": val, "test": test, "train": available - val - test - kept_for_gates}
        needed = sum(sizes.values())
        if needed > available:
            asked = ", ".join(
                f"{name} = {size}" if name in own else f"{name} = {size} (preset)"
                for name, size in sizes.items()
            )
            besides = f" besides the {ood_count:,} in ood" if ood_count else ""
            raise InputError(
                f"{self.place}: {asked} needs {counted(needed, 'task')}, and the sources have only "
                f"{available:,}{besides}. Set smaller sizes in [tasks]."
            )
        # Train and test share the rest, two to one, unless their size is given.
        rest = available - needed
        if "test" not in sizes:
            sizes["test"] = rest if "train" in sizes else math.ceil(rest / 3)
            rest -= sizes["test"]
        sizes.setdefault("train", rest)
        sizes.setdefault("val", 0)
        return sizes

    def _from_file(self, path: Path, ood_ids: Sequence[str]) -> Splits:
        listed = read_split(path)
        check_known(listed, self.loaded.tasks.keys() | self.loaded.left_out, path)
        splits = {name: [i for i in listed.get(name, ()) if i in self.loaded.tasks] for name in SPLITS}
        left_out = sum(map(len, listed.values())) - sum(map(len, splits.values()))
        if left_out:
            count = counted(left_out, "listed question")
            self.loaded.notes.append(
                f"{path.name}: left out {count} with an image, or with conflicting answers."
            )
        unlisted = self.loaded.tasks.keys() - {task_id for ids in splits.values() for task_id in ids}
        ood = set(ood_ids)
        if ood:
            for name in ("train", "val"):
                if misplaced := ood.intersection(splits[name]):
                    raise InputError(
                        f'{self.place}: tasks.ood matches "{min(misplaced)}", which {path.name} puts in '
                        f"{name}. Choose attributes that no {name} task has."
                    )
            splits["test"] = [task_id for task_id in splits["test"] if task_id not in ood]
            splits["ood"] = self._ordered(ood.union(splits["ood"]))
        elif self.config.ood is not None:  # An empty table turns the view off.
            splits["ood"] = []
        for name in _DRAWING_ORDER:
            splits[name] = self._sample(splits[name], getattr(self.config, name), name)
        return splits | {"spare": self._ordered(unlisted - ood)}

    def _limited_ood(self, ids: list[str]) -> list[str]:
        """Cuts ood down to `ood_size`, or else to the preset's size, unless a split file lists its tasks."""
        size = self.config.ood_size
        is_listed = self.config.split and not self.config.ood
        if size is None and ids and not is_listed and "ood" in self.preset_sizes:
            size = min(self.preset_sizes["ood"], len(ids))
            if size < self.preset_sizes["ood"]:
                self.loaded.notes.append(
                    f"ood has {counted(size, 'task')}, not the preset's {self.preset_sizes['ood']}."
                )
        return self._sample(ids, size, "ood_size")

    def _sample(self, ids: list[str], size: int | None, key: str) -> list[str]:
        if size is None:
            return ids
        if size > len(ids):
            raise InputError(
                f"{self.place}: tasks.{key} = {size}, but there are only {len(ids):,} such tasks. Lower it."
            )
        kept = set(self._ordered(ids)[:size])
        return [task_id for task_id in ids if task_id in kept]

    def _ordered(self, ids: Iterable[str]) -> list[str]:
        """Shuffles the ids by the seed alone, so that the order of a file's rows does not matter."""

        def position(task_id: str) -> tuple[int, str]:
            return derive_seed(self.seed, "split", self.clusters.get(task_id, task_id)), task_id

        return sorted(ids, key=position)

    def _check_duplicates(self, splits: Splits) -> list[str]:
        """Refuses a task that is in two splits under two ids. Returns the spare tasks without duplicates."""
        tasks = self.loaded.tasks
        seen: dict[str, str] = {}  # The id of the task with each fingerprint.
        for name in SPLITS:
            own = {tasks[task_id].fingerprint(): task_id for task_id in splits[name]}
            if shared := seen.keys() & own.keys():
                first, second = seen[min(shared)], own[min(shared)]
                first_split = next(other for other in SPLITS if first in splits[other])
                noun = "question" if tasks[first].is_one_reply else "task"
                more = f", and likewise for {len(shared) - 1:,} more" if len(shared) > 1 else ""
                raise InputError(
                    f'{self.place}: "{first}" in {first_split} and "{second}" in {name} are the same {noun} '
                    f"under two ids, so it would not be held out. Remove one{more}."
                )
            seen |= own
        spare = []
        for task_id in splits["spare"]:
            fingerprint = tasks[task_id].fingerprint()
            if fingerprint not in seen:
                seen[fingerprint] = task_id
                spare.append(task_id)
        return spare
