"""The gate: a new snapshot is kept only if it holds up against its parent on tasks of the gate's own."""

import asyncio
from statistics import fmean
from typing import NamedTuple

from selfgym.core.snapshot import Snapshot
from selfgym.engine.context import Context
from selfgym.engine.rounds import all_final, play_round
from selfgym.experiment.schedule import Chain, Stage
from selfgym.store.records import EpisodeResult, Round

_ROUNDING_ERROR = 1e-9


class GateResult(NamedTuple):
    passed: bool
    # The means over the tasks on which both snapshots have a score. They are None if there is no such task.
    parent_score: float | None = None
    candidate_score: float | None = None


async def run_gate(
    context: Context, chain: Chain, stage: Stage, parent: Snapshot, candidate: Snapshot
) -> GateResult | None:
    """Returns None while an episode of the gate is missing."""

    async def play(role: str, snapshot: Snapshot) -> list[EpisodeResult]:
        rounds = []
        for suite in chain.learns_on:
            tasks = suite.supply.gate_tasks(chain.key.run, stage.updates, chain.learner.config.gate)
            round = Round(
                chain.key,
                suite.name,
                "gate",
                stage.checkpoint,
                stage.updates,
                snapshot.id,
                "gate",
                gate_role=role,
            )
            rounds.append(play_round(context, round, suite, tasks, snapshot))
        return [result for results in await asyncio.gather(*rounds) for result in results]

    before, after = await asyncio.gather(play("parent", parent), play("candidate", candidate))
    if not (all_final(before) and all_final(after)):
        return None
    graded, pairs = [], []
    for old, new in zip(before, after, strict=True):
        if old.score is not None and new.score is not None:
            graded.append(old.task)
            pairs.append((old.score, new.score))
    if not pairs:
        return GateResult(passed=False)
    gains = [new - old for old, new in pairs]
    passed = sum(gains) >= -_ROUNDING_ERROR
    if chain.learner.config.gate_rule == "test":
        from selfgym.stats.gate import is_better  # This imports large libraries.

        clusters = {task: name for suite in chain.learns_on for task, name in suite.supply.clusters.items()}
        passed = is_better(gains, [clusters.get(task, task) for task in graded])
    return GateResult(passed, fmean(old for old, _ in pairs), fmean(new for _, new in pairs))
