"""Clusters are related tasks, such as the questions on one passage. Each stays in one split."""

from collections.abc import Iterable, Mapping, Sequence

from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.tasks.filters import spellings
from selfgym.tasks.split_files import SPLITS
from selfgym.tasks.task import Task

_NO_CLUSTERS = "id"  # Each task then stands alone, even if it shares a passage.


def find_clusters(tasks: Mapping[str, Task], attribute: str | None, place: str) -> dict[str, str]:
    """Names the cluster of each task that has the attribute. A name is a hash, since a value may be long."""
    if attribute is None or attribute == _NO_CLUSTERS:
        return {}
    names = spellings(tasks, attribute, f"{place}: tasks.cluster")
    clusters = {}
    for task_id, task in tasks.items():
        values = [value for name in names for value in task.attributes.get(name, ())]
        if values:
            clusters[task_id] = "cluster " + digest("\0".join(values).encode(errors="replace"))[:16]
    return clusters


def join_clusters(clusters: dict[str, str], groups: Iterable[Sequence[str]], kind: str) -> None:
    """Puts each group in one cluster. Two clusters that share a group become one."""
    merged: dict[str, str] = {}

    def root(name: str) -> str:
        while name in merged:
            name = merged[name]
        return name

    for ids in groups:
        first, *others = sorted({root(clusters.setdefault(task, f"{kind} {ids[0]}")) for task in ids})
        merged |= dict.fromkeys(others, first)
    clusters |= {task: root(name) for task, name in clusters.items()}


def end_of_cluster(ids: Sequence[str], size: int, clusters: Mapping[str, str]) -> int:
    """Raises `size` until the first `size` ids end with a whole cluster. Each cluster's ids are adjacent."""
    while (
        0 < size < len(ids) and ids[size] in clusters and clusters[ids[size]] == clusters.get(ids[size - 1])
    ):
        size += 1
    return size


def require_whole_clusters(
    splits: Mapping[str, Sequence[str]], clusters: Mapping[str, str], place: str
) -> None:
    first_seen: dict[str, tuple[str, str]] = {}
    for split in SPLITS:
        for task_id in splits[split]:
            if task_id in clusters:
                other_id, other_split = first_seen.setdefault(clusters[task_id], (task_id, split))
                if other_split != split:
                    raise InputError(
                        f'{place}: "{other_id}" in {other_split} and "{task_id}" in {split} are in one '
                        "cluster, so it would not be held out. Change the split file or tasks.ood, or remove "
                        "tasks.cluster."
                    )
