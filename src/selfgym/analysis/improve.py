"""The outcome of `selfgym improve`, as it is read back from its folder, and handing over its patch."""

import os
from collections import Counter
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from selfgym.analysis.ab import AbResult, result_of
from selfgym.analysis.advice import cap_advice
from selfgym.analysis.decisions import StoredSearch, search_in
from selfgym.analysis.formats import short
from selfgym.analysis.load.run_folder import results_of
from selfgym.analysis.results import IS_SCHEDULED
from selfgym.core.errors import InputError
from selfgym.core.files import replacing
from selfgym.experiment.search.patch import (
    PATCH,
    Files,
    changed_between,
    edited_meanwhile,
    patch_between,
    patch_root,
    write_changes,
)
from selfgym.store.comparisons import find_by_key, stored_looks
from selfgym.store.reader import Reader, read_conditions
from selfgym.store.records import AGENT
from selfgym.store.results import own_play
from selfgym.store.searches import Candidate, Search, mark_applied, whole_cost

if TYPE_CHECKING:
    from selfgym.experiment.search.plan import SearchPlan


@dataclass(frozen=True, kw_only=True)
class ImproveResult(AbResult):
    """What `selfgym improve --json` prints, and `selfgym.improve` returns. docs/improve.md has each field."""

    patch: str | None = None
    patch_root: str | None = None
    applied: bool = False
    ending: str | None
    winner: int | None = None
    sealed: list[str]
    search_gain: float | None = None
    search_episodes: int
    tokens_added: int | None = None
    readable_gain: float | None = None
    proposals: list[dict[str, Any]]


def _find(readers: list[Reader], plan: "SearchPlan") -> StoredSearch | None:
    return search_in(find_by_key(readers, plan.key, plan.addresses), readers)


def shown_condition(folder: Path, plan: "SearchPlan") -> str | None:
    with read_conditions(folder) as readers:
        found = _find(readers, plan)
        return (found.confirmation or found.reader).condition if found else None


def improve_result(found: StoredSearch) -> ImproveResult:
    """One that is not finished has the `reason` "open"."""
    search, reader, confirmation = found
    result = _of_search(reader, search)
    if confirmation and stored_looks(confirmation):
        result = _confirmed(result, search, confirmation)
    elif confirmation:
        result = _with_cost(result, *own_play(confirmation))
    patch = reader.folder / PATCH
    if result.passed and search.winner and patch.is_file() and _has_changes(patch, search.winner):
        root = patch_root(place := Path(search.place), [place / "SKILL.md" if place.is_dir() else place])
        return replace(result, patch=str(patch), patch_root=os.path.relpath(root), applied=search.applied)
    return result


def _has_changes(patch: Path, winner: Candidate) -> bool:
    """Another search may have written it. Its paths depend on where the command was run."""
    written, own = (
        [line for line in text.split("\n") if not line.startswith(("diff --git ", "--- ", "+++ "))]
        for text in (patch.read_bytes().decode(errors="replace"), winner.patch)
    )
    return written == own


def hand_over(folder: Path, plan: "SearchPlan") -> tuple[ImproveResult, Files]:
    """Writes the patch after a pass, and removes any other. Returns the files that `apply` would write."""
    subject = plan.subject
    with read_conditions(folder) as readers:
        found = _find(readers, plan)
        assert found is not None
        result, files = improve_result(found), dict(subject.files)
        if winner := found.search.winner:
            files |= subject.files_of(found.reader.snapshots.load(winner.draft or ""))
    _mark(folder, plan, applied=False)
    if not result.passed:
        (folder / PATCH).unlink(missing_ok=True)
        return result, subject.files
    with replacing(folder / PATCH) as file:
        file.write(patch_between(subject.files, files, subject.place).encode())
    root = patch_root(subject.place, changed_between(subject.files, files))
    return replace(result, patch=str(folder / PATCH), patch_root=os.path.relpath(root), applied=False), files


def _mark(folder: Path, plan: "SearchPlan", applied: bool) -> None:
    with read_conditions(folder) as readers:
        found = _find(readers, plan)
    if found and found.search.applied != applied:
        mark_applied(folder, found.reader.condition_id, found.search, applied)


def apply(result: ImproveResult, plan: "SearchPlan", files: Files) -> ImproveResult:
    """Raises InputError, and writes nothing, if the prompt or skill is no longer the one that was tested."""
    if result.patch is None:
        return result
    if edited := edited_meanwhile(plan.subject.files, files):
        raise InputError(
            f"{edited[0]} was edited meanwhile, so nothing is applied. The change that passed is in "
            f"{result.patch}. Merge it by hand, or undo the edit and run the same command."
        )
    write_changes(plan.subject.files, files)
    _mark(Path(result.patch).parent, plan, applied=True)
    return replace(result, applied=True)


def _of_search(reader: Reader, search: Search) -> ImproveResult:
    """Before any sealed task was played. It is undecided if no candidate got as far as a race."""
    is_open = search.ending is None or search.winner is not None
    is_answer = search.ending == "ceiling" or any(each.pairs for each in search.candidates)
    episodes, usd = whole_cost(reader)
    lists = ("fixed", "lost", "better", "worse", "changed_files", "broken", "unsettled")
    unknown: dict[str, Any] = {each.name: [] if each.name in lists else None for each in fields(AbResult)}
    known = {
        "verdict": "no gain" if is_answer and not is_open else "inconclusive",
        "passed": False,
        "reason": "open" if is_open else search.ending,
        "question": "worth",
        "worth": search.worth,
        "episodes": episodes,
        "usd": usd,
        "a": search.name,
        "b": search.name,
        **dict.fromkeys(("tasks", "repeats", "ungraded"), 0),
        "fixed_tasks": True,
        "candidates": sum(each.is_new_text for each in search.candidates),
        "model": reader.manifest.models[AGENT]["name"],
        "condition": reader.condition,
        "warnings": reader.manifest.agent_warnings,
    }
    shown = ("number", "parent", "outcome", "why", "pairs", "score", "parent_score")
    proposals = [{key: each[key] for key in shown} for each in msgspec.to_builtins(search.candidates)]
    result = ImproveResult(
        **unknown | known,
        ending=search.ending,
        winner=search.winner.number if search.winner and search.ending else None,
        sealed=search.sealed,
        search_episodes=episodes,
        proposals=proposals,
    )
    return result if is_open else replace(result, advice=_why_no_winner(result))


def _with_cost(result: ImproveResult, episodes: int, usd: float | None) -> ImproveResult:
    total = None if result.usd is None or usd is None else round(result.usd + usd, 12)
    return replace(result, episodes=result.episodes + episodes, usd=total)


def _confirmed(searched: ImproveResult, search: Search, reader: Reader) -> ImproveResult:
    compared, last = result_of(reader), search.winner
    assert last is not None
    first = next(iter(search.leaders), last)
    needed = compared.episodes_needed and searched.episodes + 2 * compared.episodes_needed
    return replace(
        _with_cost(replace(searched, **vars(compared)), searched.episodes, searched.usd),
        episodes_needed=needed,
        advice=_why_unconfirmed(compared, needed),
        candidates=searched.candidates,
        warnings=list(dict.fromkeys([*searched.warnings, *compared.warnings])),
        tokens_added=search.tokens_added,
        search_gain=(last.score or 0.0) - (first.parent_score or 0.0),
        readable_gain=_readable_gain(reader, compared.gain),
    )


def _why_unconfirmed(compared: AbResult, episodes_needed: int | None) -> str | None:
    if compared.reason == "tasks" or (compared.reason == "cap" and compared.tasks_needed):
        guess = f", perhaps until {compared.tasks_needed:,} are sealed" if compared.tasks_needed else ""
        return (
            "The sealed tasks are too few for a claim about new ones, and a higher cap alone would hardly "
            f"help. To settle it, add tasks that are unrelated to these{guess}, or raise --worth."
        )
    return cap_advice("--max-episodes", episodes_needed) if compared.reason == "cap" else compared.advice


def _readable_gain(reader: Reader, gain: float | None) -> float | None:
    """The part of the gain that comes from pairs in which some reply could not be read, or was cut off."""
    episodes = results_of(reader, steps=False).episodes.filter(IS_SCHEDULED).drop_nulls("score")
    episodes = episodes.with_columns(failed=pl.col("unreadable") + pl.col("cut_off") > 0)
    pairs = episodes.filter(checkpoint=1).join(episodes.filter(checkpoint=0), on=("run", "task"), suffix="_a")
    change = pl.col("score") - pl.col("score_a")
    by_task = pairs.group_by("task").agg(
        whole=change.mean(), readable=(change * (pl.col("failed") | pl.col("failed_a"))).mean()
    )
    whole, readable = by_task.select(pl.sum("whole", "readable")).row(0)
    return None if gain is None else gain * readable / whole if whole else 0.0


def _why_no_winner(result: ImproveResult) -> str:
    if result.ending == "ceiling":
        return (
            f"{result.a} is at the ceiling: less than {short(result.worth)} is left to gain on these tasks. "
            "Add harder ones, or lower --worth."
        )
    problems = [each["why"] for each in result.proposals if not each["pairs"]]
    commonest = f" Most often: {Counter(problems).most_common(1)[0][0]}" if problems else ""
    was_raced = result.verdict != "inconclusive"
    if result.ending == "budget":
        when = "a candidate beat the original" if was_raced else "a candidate could be tested"
        return (
            f"The search's share of the budget ran out before {when}. Raise --usd, --max-episodes or "
            "budget.tokens, and the same command goes on."
        )
    if result.ending == "proposer" or not was_raced:
        return (
            f"The last proposals gave nothing that could be tested.{commonest} Let a stronger model "
            "write them, or choose another --learner."
        )
    return f"No candidate beat {result.a}. To try more, raise --candidates and run the same command."
