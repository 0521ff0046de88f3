"""Which files differ between two given snapshots, and whether they have ever reached the model."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from statistics import fmean
from typing import Literal, NamedTuple

from selfgym.core.comparison import Comparison
from selfgym.core.episode import Episode
from selfgym.core.front_matter import body_of
from selfgym.store.reach import Watch, new_description
from selfgym.store.reader import Reader
from selfgym.store.tables import scheduled_episodes

_NEVER_SENT = ("adapter/", "middleware/", "state/")


class ChangedFile(NamedTuple):
    path: str
    change: Literal["added", "changed", "removed"]
    in_prompt: bool
    share: float | None  # The share of the episodes in which it reached the model, if that can be told.
    listed: float | None = None  # For a skill that is loaded on demand, the share in which it was listed.


def watch_of(comparison: Comparison, checkpoint: int) -> Watch:
    """A file of B's is looked for in B's episodes, and one that B lacks in A's."""
    files_a, files_b = comparison.a.files, comparison.b.files
    own, other = (files_b, files_a) if checkpoint else (files_a, files_b)
    changed = {path for path in own if (own[path] != other.get(path) if checkpoint else path not in other)}
    texts = _texts(own)
    return Watch(
        {path: text for path, text in texts.items() if path in changed},
        _texts(other),
        [text for path, text in texts.items() if path not in changed],
        [
            path
            for path, file in own.items()
            if "hash" in file and changed and not path.startswith(_NEVER_SENT)
        ],
    )


def _texts(files: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {path: text for path, file in files.items() if (text := file.get("text") or file.get("prose"))}


class _Side:
    def __init__(self, reader: Reader, comparison: Comparison, checkpoint: int) -> None:
        self._files = (comparison.a, comparison.b)[checkpoint].files
        self._watch = watch_of(comparison, checkpoint)
        found = _episode_ids(reader, checkpoint) if self._watch.texts or self._watch.programs else []
        episodes = {number: episode for number in found if (episode := reader.episode(number))}
        # An episode that has failed before any reply may have no request that is known.
        self._episodes: dict[int, Episode] = {
            number: episode for number, episode in episodes.items() if episode.steps
        }
        self.shares = self._watch.shares(reader, self._episodes, _episode_ids(reader, 1 - checkpoint))

    def reach(self, path: str, earlier: Mapping[str, str]) -> tuple[float | None, float | None]:
        file, place = self._files[path], PurePosixPath(path)
        if "unused" in file or "prompt" in file:
            return float("prompt" in file), None
        uses = [episode.skills for episode in self._episodes.values()]
        name = place.parent.name if place.name.lower() == "skill.md" else None
        if any(name in use.listed or name in use.loaded for use in uses):
            listed = fmean(name in use.listed for use in uses)
            if new_description(file.get("text", ""), earlier.get("text", "")):
                share = self.shares.get(path)  # Some agents list a skill by its name alone.
                return share, listed if share else None
            has_new_body = body_of(file.get("text", "")) != body_of(earlier.get("text", ""))
            return fmean(name in use.loaded for use in uses) if has_new_body else listed, listed
        # What an outside agent's own code did cannot be told from its requests.
        is_own_code = "text" not in file and not any(
            f"{each}/SKILL.md" in self._files for each in place.parents
        )
        if is_own_code and not all(episode.has_known_prompts for episode in self._episodes.values()):
            return None, None
        return self.shares.get(path), None


def _changed(reader: Reader, comparison: Comparison) -> tuple[list[ChangedFile], Mapping[str, float]]:
    files_a, files_b = comparison.a.files, comparison.b.files
    a, b = (_Side(reader, comparison, checkpoint) for checkpoint in (0, 1))
    changed = []
    for path in sorted(files_a.keys() | files_b.keys()):
        if path not in files_b:
            changed.append(ChangedFile(path, "removed", _is_in_prompt(files_a[path]), *a.reach(path, {})))
        elif files_a.get(path) != files_b[path]:
            reach = b.reach(path, files_a.get(path, {}))
            change: Literal["added", "changed"] = "changed" if path in files_a else "added"
            changed.append(ChangedFile(path, change, _is_in_prompt(files_b[path]), *reach))
    return changed, b.shares


def _is_in_prompt(file: Mapping[str, str]) -> bool:
    return "text" in file or "prompt" in file


def changed_files(reader: Reader, comparison: Comparison) -> list[ChangedFile]:
    return _changed(reader, comparison)[0]


def has_tested_nothing(reader: Reader, comparison: Comparison) -> bool:
    """Whether the sides differ, and yet nothing in which they differ can have borne on any episode."""
    changed, shares = _changed(reader, comparison) if comparison.is_given else ([], {})
    if not changed or any(file.share != 0 for file in changed):
        return False
    # One script may call another, so having run any of them is enough.
    files = comparison.a.files | comparison.b.files
    scripts = {path for path, file in files.items() if file.keys() == {"hash"}}
    return not (any(file.path in scripts for file in changed) and any(map(shares.get, scripts)))


def _episode_ids(reader: Reader, checkpoint: int) -> list[int]:
    return [number for number, side, _ in scheduled_episodes(reader) if side == checkpoint]
