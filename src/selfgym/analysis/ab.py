"""The outcome of one comparison of `selfgym ab`, as it is read back from its folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import polars as pl

from selfgym.analysis.load.run_folder import agent_warnings, results_of
from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.core.looks import Look
from selfgym.core.text import counted
from selfgym.store.reach import shares_reached
from selfgym.store.reader import Reader, condition_ids, read_conditions
from selfgym.store.results import own_play

_PASSING = ("improved", "no worse")
_MOST_SEARCHED = 50


@dataclass(frozen=True, kw_only=True)
class AbResult:
    """What `selfgym ab --json` prints, and `selfgym.ab` returns. docs/ab.md explains each field."""

    verdict: str
    passed: bool
    reason: str | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    score_a: float | None
    score_b: float | None
    worth: float | None
    margin: float | None
    episodes: int
    usd: float | None
    a: str
    b: str
    tasks: int
    repeats: int
    ungraded: int
    episodes_needed: int | None
    fixed_tasks: bool
    other_claim: dict[str, Any] | None
    fixed: list[str]
    lost: list[str]
    tokens_change: float | None
    changed_files: list[dict[str, Any]]
    baseline: dict[str, Any]
    candidates: int
    model: str
    condition: str | None
    warnings: list[str]  # What else bears on the verdict, such as crashes or an agent with no sandbox.


def find_condition(folder: Path, key: str) -> str | None:
    """The name by which other commands know the comparison. It is None if the folder holds no other."""
    with read_conditions(folder) as readers:
        return next((reader.condition for reader in readers if reader.get("ab", {}).get("key") == key), None)


def read_ab(folder: Path, key: str) -> AbResult:
    with read_conditions(folder) as readers:
        [reader] = [reader for reader in readers if reader.get("ab", {}).get("key") == key]
        return result_of(reader)


def _count_candidates(reader: Reader) -> int:
    """The more candidates have met the same tasks, the likelier one is to have passed by luck."""
    others = [Reader(reader.folder, name, reader.database) for name in condition_ids(reader.database)]
    rivals = [other.get("ab") for other in others if other.manifest.suites == reader.manifest.suites]
    return len({rival["b"]["snapshot"] for rival in rivals})


def result_of(reader: Reader) -> AbResult:
    results = results_of(reader, steps=False)
    results = replace(results, episodes=results.episodes.filter(IS_SCHEDULED))
    record, details = reader.get("ab"), reader.get("ab look")
    [test] = results.sequential.values()
    look = test.look
    assert look is not None, "A comparison that has ended has had a look."
    by_task = _changes_by_task(results)
    episodes, usd = own_play(reader)
    shift, shift_low, shift_high = details["shift"]
    return AbResult(
        verdict=test.verdict,
        passed=test.verdict in _PASSING,
        reason=test.reason,
        gain=look.gain,
        gain_low=look.gain_low,
        gain_high=look.gain_high,
        score_a=look.first,
        score_b=look.last,
        worth=look.goal.size if look.goal.kind == "worth" else None,
        margin=look.goal.size if look.goal.kind == "margin" else None,
        episodes=episodes,
        usd=usd,
        a=record["a"]["name"],
        b=record["b"]["name"],
        tasks=by_task.height,
        repeats=max(1, look.units // max(1, by_task.height)),
        ungraded=results.episodes.filter(status="ungraded").height,
        episodes_needed=test.units_needed,
        fixed_tasks=record["fixed tasks"],
        other_claim=_other_claim(details["other claim"]),
        fixed=by_task.filter(pl.col("score") > 0)["task"].to_list(),
        lost=by_task.filter(pl.col("score") < 0)["task"].to_list(),
        tokens_change=by_task.select(pl.mean("tokens")).item(),
        changed_files=list(_changed_files(reader, results, record)),
        baseline={
            "reused": details["reused"],
            "rechecked": details["rechecked"],
            "shift": shift,
            "shift_low": shift_low,
            "shift_high": shift_high,
            "drift": reader.get("baseline")["drift"] or None,
        },
        candidates=_count_candidates(reader),
        model=results.model,
        condition=reader.condition,
        warnings=[*agent_warnings(reader), *_crashes(results)],
    )


def _crashes(results: Results) -> Iterator[str]:
    for checkpoint, side in enumerate("AB"):
        if count := results.episodes.filter(checkpoint=checkpoint, status="crashed").height:
            yield f"{side} crashed in {counted(count, 'episode')}. {results.examples.get('crashed', '')}"


def _changes_by_task(results: Results) -> pl.DataFrame:
    """B's mean `score` and `tokens` minus A's, with the largest changes first."""
    means = results.episodes.group_by("task", "checkpoint").agg(pl.mean("score", "tokens"))
    both = means.filter(checkpoint=1).join(means.filter(checkpoint=0), on="task", suffix="_a")
    score = (pl.col("score") - pl.col("score_a")).round(12)
    changes = both.select("task", score=score, tokens=pl.col("tokens") - pl.col("tokens_a"))
    return changes.sort(-pl.col("score").abs(), "task")


def _other_claim(stored: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if stored is None:
        return None
    look = msgspec.convert(stored, Look)
    return {"verdict": look.verdict or "inconclusive", "gain_low": look.gain_low, "gain_high": look.gain_high}


def _changed_files(reader: Reader, results: Results, record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """For each file that differs, the share of episodes in whose stored requests it appears.

    A file of B's is looked for in B's episodes, and one that B lacks in A's. A script is never part of the
    prompt, so it counts where the agent has named it in a command.
    """
    files_a, files_b = record["a"]["files"], record["b"]["files"]
    played = filter(None, map(reader.episode, results.episodes["id"].to_list()[:_MOST_SEARCHED]))
    has_known_prompts = all(episode.has_known_prompts for episode in played)

    @cache
    def requests_of(checkpoint: int) -> list[tuple[str, str]]:
        return list(_requests(reader, results.episodes.filter(checkpoint=checkpoint)["id"].to_list()))

    for path in sorted(files_a.keys() | files_b.keys()):
        if files_a.get(path) == files_b.get(path):
            continue
        change = "removed" if path not in files_b else "changed" if path in files_a else "added"
        file = files_b.get(path) or files_a[path]
        if not has_known_prompts:
            share = _share_of_own_requests(reader, results, change, file, files_a.get(path, {}))
            yield {"path": path, "change": change, "in_prompt": "text" in file, "share": share}
            continue
        requests = requests_of(0 if change == "removed" else 1)
        if "text" in file:
            count = sum(file["text"] in instructions for instructions, _ in requests)
        else:
            count = sum(PurePosixPath(path).name in actions for _, actions in requests)
        can_tell = bool(requests) and not path.startswith(("adapter/", "middleware/", "state/"))
        share = count / len(requests) if can_tell else None
        yield {"path": path, "change": change, "in_prompt": "text" in file, "share": share}


def _share_of_own_requests(
    reader: Reader, results: Results, change: str, file: Mapping[str, str], earlier: Mapping[str, str]
) -> float | None:
    """The agent decides for itself what to read. What its code did cannot be told from its requests."""
    if "text" not in file:
        return None
    side = 0 if change == "removed" else 1
    episodes = results.episodes.filter(checkpoint=side)["id"].to_list()[:_MOST_SEARCHED]
    others = results.episodes.filter(checkpoint=1 - side)["id"].to_list()
    before = earlier.get("text", "") if change == "changed" else ""
    return shares_reached(reader, episodes, {"file": (before, file["text"])}, others).get("file")


def _requests(reader: Reader, episodes: Sequence[int]) -> Iterator[tuple[str, str]]:
    """For each episode whose requests are stored, the first message of its first one, and all its actions."""
    shared_texts: dict[str, str] = {}  # Nearly all episodes begin alike, and the text may be long.
    for episode_id in episodes:
        hashes = list(reader.prompt_hashes("episode", episode_id).values())
        episode = reader.episode(episode_id)
        if hashes and episode is not None:
            text = reader.prompts.load(hashes[0]).messages[0].content
            yield shared_texts.setdefault(text, text), "\n".join(step.action or "" for step in episode.steps)
