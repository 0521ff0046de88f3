"""The manifest of an update, and how its predictions turned out."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Trajectory
from selfgym.core.snapshot import Snapshot, blobs_of

MANIFEST = "state/manifest.json"
EARLIER = "state/earlier/"  # the files that the last changes replaced or removed


class Change(Struct):
    files: list[str]
    failure: str = ""
    fixes: list[str] = []
    risks: list[str] = []


class Outcome(Struct):
    suite: str
    score: float | None


class Manifest(Struct):
    changes: list[Change] = []
    before: dict[str, Outcome] = {}  # by task, as the harness scored before these changes


def read_manifest(snapshot: Snapshot) -> Manifest:
    try:
        return msgspec.json.decode(snapshot.get(MANIFEST, b"{}"), type=Manifest)
    except msgspec.DecodeError as error:
        raise UnusableReply(f"The snapshot's {MANIFEST} cannot be read: {error}") from None


def with_manifest(
    new: Snapshot, old: Snapshot, changes: list[Change], played: Sequence[Trajectory]
) -> Snapshot:
    before = {item.task: Outcome(item.suite, item.score) for item in played}
    touched = {path for change in changes for path in change.files}
    files: dict[str, bytes | None] = dict.fromkeys(blobs_of(new, EARLIER))
    files |= {EARLIER + path: old[path] for path in touched if path in old}
    return new.edit({**files, MANIFEST: msgspec.json.format(msgspec.json.encode(Manifest(changes, before)))})


def worth_replaying(manifest: Manifest) -> list[str]:
    """The tasks that a change should fix or may break come first, taken from each change in turn."""
    lists = [tasks for change in manifest.changes for tasks in (change.fixes, change.risks)]
    named = [
        tasks[rank] for rank in range(max(map(len, lists), default=0)) for tasks in lists if rank < len(tasks)
    ]
    tasks = dict.fromkeys([*named, *manifest.before]) if manifest.changes else {}
    return [task for task in tasks if task in manifest.before and manifest.before[task].score is not None]


def movements(manifest: Manifest, now: Mapping[str, Trajectory]) -> dict[str, float]:
    """The change in score of each task that both harnesses played."""
    pairs = {
        task: (outcome.score, now[task].score) for task, outcome in manifest.before.items() if task in now
    }
    return {
        task: round(new - old, 9) for task, (old, new) in pairs.items() if old is not None and new is not None
    }


def grade(change: Change, moved: Mapping[str, float], crashes: Sequence[str]) -> str:
    checked = [moved[task] for task in change.fixes if task in moved]
    fixed = sum(move > 0 for move in checked)
    broke = any(moved.get(task, 0) < 0 for task in (*change.risks, *change.fixes))
    if broke or any(crash.startswith(f"{path} ") for crash in crashes for path in change.files):
        return "mixed" if fixed else "harmful"
    if not checked:
        return "not checked"
    return "effective" if fixed == len(checked) else "partly effective" if fixed else "ineffective"
