"""Agentic Harness Engineering (arXiv 2604.25850): edits to the harness, each with predictions to check."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from selfgym.agents.snapshot_tools import MAX_PROGRAM_SECONDS
from selfgym.core.learning import Experience, Feedback, Lab, Trajectory
from selfgym.core.messages import Message
from selfgym.core.shapes import Pattern
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, count_tokens, first_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.ahe.editor import run_editor
from selfgym.learners.ahe.manifest import (
    Change,
    Manifest,
    grade_change,
    read_manifest,
    score_changes,
    tasks_to_replay,
    with_manifest,
)
from selfgym.learners.ahe.prompts import BRIEF, DEBUG, EDITOR
from selfgym.learners.ahe.workbench import Workbench, harness_files
from selfgym.learners.replies import gather_usable
from selfgym.learners.templates import fill_with_episode, fill_with_items
from selfgym.learners.transcript import SCORE_MEANINGS, rules_of, transcript
from selfgym.replies import format_of

_USUAL_EDITOR_TURNS = 4
_USUAL_BRIEF_TOKENS = 1_000
_USUAL_GROWTH_TOKENS = 200
_PASSING_SELF_SCORE = 0.5  # If the verifier's result is hidden, a lower self-score counts as a failure.
_MOST_TRACE_TOKENS = 12_000
_DIAGNOSIS_SHAPE = (Pattern(r"[^\x00]{20,500}"),)


@dataclass(frozen=True)
class Ahe:
    traits = LearnerTraits(version=2, needs_sandbox=True)

    max_tokens: Annotated[int, Field(ge=100)] = 6_000
    # At most this many earlier tasks are played again to check the changes.
    replays: Annotated[int, Field(ge=0)] = 8
    editor_turns: Annotated[int, Field(ge=1, le=200)] = 12
    # A task whose score fell is played again at most this often.
    rechecks: Annotated[int, Field(ge=0, le=20)] = 2

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        replays = min(sizes.batch, self.replays)
        failures = (sizes.batch + replays) / 2
        editor_prompt = _USUAL_BRIEF_TOKENS + sizes.rules + (failures + 2) * sizes.reply + sizes.episode
        calls = failures + _USUAL_EDITOR_TURNS
        return UpdateCost(
            calls=calls,
            input_tokens=failures * sizes.review + _USUAL_EDITOR_TURNS * editor_prompt,
            calls_with_snapshot=calls,
            output_tokens=calls * sizes.reply,
            rollouts=replays,
            growth=_USUAL_GROWTH_TOKENS,
            max_tokens=self.max_tokens,
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        manifest = read_manifest(snapshot)
        played = {trajectory.task: trajectory for trajectory in experience.trajectories}
        played |= await self._replay(manifest, played, snapshot, lab)
        played |= await self._recheck(manifest, played, snapshot, lab)
        # The editor knows the tasks only by these short names.
        short_names = {task: f"T{number}" for number, task in enumerate(played, 1)}
        review = _review_last_changes(manifest, played, short_names, lab)
        causes = await _diagnose_failures(played.values(), experience.feedback, snapshot, lab)

        budget = min(self.max_tokens, lab.room)
        instructions = EDITOR.format(seconds=MAX_PROGRAM_SECONDS, budget=budget, turns=self.editor_turns)
        room = (lab.prompt_room - count_tokens(instructions)) * 2 // 3  # The rest is for the editor's turns.
        brief = fill_with_items(
            BRIEF,
            [_task_report(short_names[task], played[task], causes.get(task)) for task in played],
            room,
            rules=rules_of(played.values()),
            harness=_list_harness(snapshot, room // 3),
            review=review,
            meaning=SCORE_MEANINGS[experience.feedback],
        )
        revertible = {path for change in manifest.changes for path in change.files}
        trace_room = min(_MOST_TRACE_TOKENS, lab.prompt_room // 8)
        traces = {
            f"traces/{short_names[task]}": partial(
                transcript, trajectory, experience.feedback, trace_room, reasoning=True
            )
            for task, trajectory in played.items()
        }
        workbench = Workbench(snapshot, revertible, budget, traces)
        opening = [Message("system", instructions), Message("user", brief)]
        changes = await run_editor(workbench, opening, list(short_names.values()), self.editor_turns, lab)
        if not changes:
            return snapshot

        task_of = {name: task for task, name in short_names.items()}
        edited = workbench.snapshot
        for change in changes:
            change.fixes = [task_of[name] for name in change.fixes if name in task_of]
            change.risks = [task_of[name] for name in change.risks if name in task_of]
            # A change is credited to the tasks that it should fix, or else the failed ones, or else all.
            source_tasks = change.fixes or list(causes) or list(played)
            edited = _with_sources(edited, snapshot, change, [played[task].episode for task in source_tasks])
            lab.note(f"Changed {', '.join(change.files)}: {clip(change.failure, 300)}")
        return with_manifest(edited, snapshot, changes, list(played.values()))

    async def _replay(
        self, manifest: Manifest, played: Mapping[str, Trajectory], snapshot: Snapshot, lab: Lab
    ) -> dict[str, Trajectory]:
        """Play tasks of the last update again, to check its predictions."""
        wanted = [
            (manifest.before[task].suite, task) for task in tasks_to_replay(manifest) if task not in played
        ]
        # A start snapshot from another experiment may name tasks that are held out in this one.
        allowed = [name for name in wanted if lab.is_train_task(name)]
        rollouts = await asyncio.gather(*(lab.rollout(name, snapshot) for name in allowed[: self.replays]))
        return {trajectory.task: trajectory for trajectory in rollouts if trajectory}

    async def _recheck(
        self, manifest: Manifest, played: Mapping[str, Trajectory], snapshot: Snapshot, lab: Lab
    ) -> dict[str, Trajectory]:
        """One bad episode may be luck, so a predicted task's fall counts only if every recheck falls."""
        predicted = {task for change in manifest.changes for task in (*change.fixes, *change.risks)}

        async def best_of(first: Trajectory) -> Trajectory:
            for _ in range(self.rechecks):
                again = await lab.rollout(first, snapshot)
                if again and score_changes(manifest, {first.task: again}).get(first.task, -1) >= 0:
                    return again
            return first

        gains = score_changes(manifest, played)
        fallen = [
            played[task]
            for task, gain in gains.items()
            if gain < 0 and task in predicted and not played[task].crash
        ]
        return {trajectory.task: trajectory for trajectory in await asyncio.gather(*map(best_of, fallen))}


def _review_last_changes(
    manifest: Manifest, played: Mapping[str, Trajectory], short_names: Mapping[str, str], lab: Lab
) -> str:
    """The part of the editor's prompt that says how the last update's predictions turned out."""
    if not manifest.changes:
        return "(none)"
    gains = score_changes(manifest, played)
    crashes = [trajectory.crash for trajectory in played.values()]

    def list_gains(tasks: Iterable[str]) -> str:
        listed = [f"{short_names[task]} {gains[task]:+g}" for task in tasks if task in gains]
        return ", ".join(listed) or "none played"

    lines = []
    for change in manifest.changes:
        verdict = f"{', '.join(change.files)}: {grade_change(change, gains, crashes)}"
        lab.note(f"Earlier change to {verdict}.")
        predictions = f"Should fix: {list_gains(change.fixes)}. At risk: {list_gains(change.risks)}."
        lines.append(f"- {verdict}. {predictions} It was meant for: {clip(change.failure, 300)}")
    lines.append(f"The change in score on all tasks played before and after: {list_gains(gains)}.")
    return "\n".join(lines)


def _has_failed(trajectory: Trajectory) -> bool:
    if trajectory.crash:
        return True
    if trajectory.success is not None:
        return not trajectory.success
    if format_of(trajectory.briefing).scores_each_step:  # A game has no pass mark, so it is always diagnosed.
        return True
    return trajectory.score is None or trajectory.score < _PASSING_SELF_SCORE


async def _diagnose_failures(
    played: Iterable[Trajectory], feedback: Feedback, snapshot: Snapshot, lab: Lab
) -> dict[str, str]:
    """The debugger's report on each failed episode, by task."""
    harness = _list_harness(snapshot, lab.prompt_room // 4)

    async def diagnose(trajectory: Trajectory) -> tuple[str, str]:
        prompt = fill_with_episode(DEBUG, trajectory, feedback, lab, harness=harness)
        return trajectory.task, await lab.ask(prompt, shape=_DIAGNOSIS_SHAPE, purpose="debug")

    calls = [diagnose(trajectory) for trajectory in played if _has_failed(trajectory)]
    return dict(await gather_usable(calls, lab, "diagnoses"))


def _task_report(name: str, trajectory: Trajectory, cause: str | None) -> str:
    result = {True: "solved", False: "failed", None: "played"}[trajectory.success]
    score = "" if trajectory.score is None else f", score {trajectory.score:g}"
    lines = [f"## {name}: {result}{score}"]
    if trajectory.crash:
        lines.append(f"The harness crashed: {trajectory.crash}")
    if cause:
        lines.append(f"The debugger's report: {cause}")
    if trajectory.turns:
        lines.append(f"The task began: {clip(trajectory.turns[0].observation, 500)}")
    return "\n".join(lines)


def _list_harness(snapshot: Snapshot, room: int) -> str:
    """Every file by name, with the content of as many as fit in `room` tokens."""
    parts = []
    for path in harness_files(snapshot):
        content = snapshot.read(path)
        if first_tokens(content, room) == content:
            room -= count_tokens(content)
        else:
            content = "(too long to be shown here)"
        parts.append(f"## {path}\n{content}")
    return "\n\n".join(parts) or "(no files)"


def _with_sources(edited: Snapshot, old: Snapshot, change: Change, episodes: Sequence[str]) -> Snapshot:
    """Add the episodes to the sources of each file that the change wrote."""
    for path in change.files:
        if path in edited:
            edited = edited.remember(path, edited.read(path), [*old.sources(path), *episodes])
    return edited
