"""Which files differ between two given snapshots, and whether they have ever reached the model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from selfgym.core.comparison import Comparison
from selfgym.store.reach import shares_reached
from selfgym.store.reader import Reader

_MOST_SEARCHED = 50


class ChangedFile(NamedTuple):
    path: str
    change: Literal["added", "changed", "removed"]
    in_prompt: bool
    share: float | None  # The share of the episodes in which it reached the model, if that can be told.


def changed_files(reader: Reader, comparison: Comparison) -> Iterator[ChangedFile]:
    """A file of B's is looked for in B's stored requests, and one that B lacks in A's.

    A script is never part of the prompt, so it counts where the agent has named it in a command.
    """
    files_a, files_b = comparison.a.files, comparison.b.files
    episodes = [_episode_ids(reader, side.checkpoint) for side in (comparison.a, comparison.b)]
    played = filter(None, map(reader.episode, episodes[1][:_MOST_SEARCHED]))
    has_known_prompts = all(episode.has_known_prompts for episode in played)
    requests_of = cache(lambda side: list(_requests(reader, episodes[side])))

    for path in sorted(files_a.keys() | files_b.keys()):
        if files_a.get(path) == files_b.get(path):
            continue
        side = int(path in files_b)
        file = files_b.get(path) or files_a[path]
        if "unused" in file:
            share: float | None = 0.0
        elif not has_known_prompts:
            earlier = files_a.get(path, {}) if side else {}
            share = _share_of_own_requests(reader, episodes[side], episodes[1 - side], file, earlier)
        elif not requests_of(side) or path.startswith(("adapter/", "middleware/", "state/")):
            share = None
        elif "text" in file:
            share = sum(file["text"] in text for text, _ in requests_of(side)) / len(requests_of(side))
        else:
            name = PurePosixPath(path).name
            share = sum(name in actions for _, actions in requests_of(side)) / len(requests_of(side))
        change: Literal["added", "changed", "removed"] = "changed" if path in files_a else "added"
        yield ChangedFile(path, change if side else "removed", "text" in file, share)


def has_tested_nothing(reader: Reader, comparison: Comparison) -> bool:
    """Whether the sides differ, and yet nothing in which they differ can have borne on any episode."""
    changed = list(changed_files(reader, comparison)) if comparison.is_given else []
    if not changed or any(file.share != 0 for file in changed):
        return False
    # One script may call another, so having run any of them is enough.
    files = comparison.a.files | comparison.b.files
    if not any("hash" in files[file.path] for file in changed):
        return True
    names = {PurePosixPath(path).name for path, file in files.items() if "hash" in file}
    requests = _requests(reader, _episode_ids(reader, comparison.b.checkpoint))
    return not any(name in actions for _, actions in requests for name in names)


def _episode_ids(reader: Reader, checkpoint: int) -> list[int]:
    sql = """SELECT e.id FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND checkpoint = ? AND kind = 'scheduled' ORDER BY run, task"""
    return [number for (number,) in reader.database.rows(sql, (reader.condition_id, checkpoint))]


def _share_of_own_requests(
    reader: Reader,
    own: Sequence[int],
    others: Sequence[int],
    file: Mapping[str, str],
    earlier: Mapping[str, str],
) -> float | None:
    """The agent decides for itself what to read. What its code did cannot be told from its requests."""
    if "text" not in file:
        return None
    change = {"file": (earlier.get("text", ""), file["text"])}
    share = shares_reached(reader, own[:_MOST_SEARCHED], change, others).get("file")
    is_unsure = share == 0 and len(own) > _MOST_SEARCHED  # A sample cannot show that it never did.
    return shares_reached(reader, own, change, others).get("file") if is_unsure else share


def _requests(reader: Reader, episodes: Sequence[int]) -> Iterator[tuple[str, str]]:
    """For each episode whose requests are stored, the first message of its first one, and all its actions."""
    shared_texts: dict[str, str] = {}  # Nearly all episodes begin alike, and the text may be long.
    for episode_id in episodes:
        hashes = list(reader.prompt_hashes("episode", episode_id).values())
        episode = reader.episode(episode_id)
        if hashes and episode is not None:
            text = reader.prompts.load(hashes[0]).messages[0].content
            yield shared_texts.setdefault(text, text), "\n".join(step.action or "" for step in episode.steps)
