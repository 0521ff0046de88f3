"""What one update costs and how much text it adds: as its learner expects, or as a pilot showed."""

import math
from dataclasses import replace
from statistics import fmean

from selfgym.core.retrieval import ROOMS_WHEN_RETRIEVING
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.experiment.learners import PlannedLearner
from selfgym.learners.calling import call_estimate
from selfgym.store.chains import chains
from selfgym.store.pilot import learner_totals
from selfgym.store.reader import Reader

_MOST_PILOT_CHAINS = 5


def next_size(update: UpdateCost, size: float) -> float:
    """The tokens of the snapshot's text after the update."""
    if update.share_kept < 1 and size + update.growth > update.max_tokens:
        kept = update.max_tokens * update.share_kept - update.growth / 2
        return min(update.max_tokens, max(update.growth, kept))
    return min(size + update.growth, max(size, update.max_tokens))


def expected(learner: PlannedLearner, sizes: UpdateSizes) -> tuple[UpdateCost, str | None]:
    """Also returns why the learner's own figures are lacking, if they are."""
    room = sizes.room * (ROOMS_WHEN_RETRIEVING if learner.retrieval else 1)
    try:
        update = call_estimate(learner.sample, replace(sizes, room=room))
        problem = None if update else "it gives no estimate()"
    except Exception as error:
        update, problem = None, f"its estimate() failed with {type(error).__name__}: {error}"
    update = update or UpdateCost()
    if learner.retrieval:
        update = replace(update, most_shown=min(sizes.room, learner.retrieval.k * update.item_tokens))
    return replace(update, max_tokens=min(update.max_tokens, room)), problem


def observed(
    pilot: Reader, label: str, suites: str, expected: UpdateCost, batch: int, scale: float
) -> UpdateCost | None:
    """Corrects the expected cost by any learner of the same label in the pilot, scaled to this batch size."""
    updated_chains = [
        snapshots
        for key, snapshots in chains(pilot).items()
        if (key.learner, key.suites) == (label, suites) and len(snapshots) > 1
    ]
    if not updated_chains:
        return None
    train_episodes = sum(snapshots[-1].checkpoint for snapshots in updated_chains)
    share = batch / train_episodes  # One planned update is this share of all the pilot's learning.
    totals = learner_totals(pilot, label, suites)
    sizes = [
        [pilot.snapshots.load(entry.snapshot).tokens for entry in snapshots]
        for snapshots in updated_chains[:_MOST_PILOT_CHAINS]
    ]
    calls_with_snapshot = (
        totals.calls * expected.calls_with_snapshot / expected.calls if expected.calls else 0
    )
    snapshot_input = calls_with_snapshot * fmean(size for chain in sizes for size in chain[:-1])
    cost = replace(
        expected,
        calls=share * totals.calls,
        input_tokens=share * max(0.0, totals.input_tokens / scale - snapshot_input),
        calls_with_snapshot=share * calls_with_snapshot,
        output_tokens=share * totals.output_tokens,
        rollouts=share * totals.rollouts,
        other_episodes=share * totals.rollouts_elsewhere,
    )
    # A bank's items are not part of a snapshot's text, so the pilot's sizes say nothing about them.
    has_only_bank = cost.most_shown < math.inf and not any(map(any, sizes))
    if cost.share_kept < 1 or has_only_bank:
        return cost
    rewrites_whole_text = cost.growth > 0 and cost.growth >= cost.max_tokens
    if rewrites_whole_text:
        usual_size = fmean(size for chain in sizes for size in chain[1:])
        return replace(cost, growth=usual_size, max_tokens=usual_size)
    growth = share * len(updated_chains) * fmean(chain[-1] - chain[0] for chain in sizes)
    return replace(cost, growth=growth)
