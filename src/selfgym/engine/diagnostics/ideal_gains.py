"""Stores what a world's ideal learner gains beside each chain, so that `stats` needs none of its code."""

from selfgym.core.errors import Fault
from selfgym.engine.context import Context
from selfgym.experiment.schedule import Chain
from selfgym.experiment.suites.ideal_player import PlayedEpisode
from selfgym.experiment.suites.moment import Moment
from selfgym.store.ideal_gains import add_ideal_gains, episodes_learned_from, measured_tasks
from selfgym.store.scores import scheduled_results


async def measure_ideal_gains(context: Context, chain: Chain, last_checkpoint: int) -> None:
    """Covers the held-out tasks that the chain's last snapshot has played so far. It calls no model."""
    store, key = context.store, chain.key
    for suite in chain.learns_on:
        if suite.ideal is None or last_checkpoint == 0:
            continue
        held_out = scheduled_results(store, key.learner, "test", suite.name, key.run, last_checkpoint)
        tasks = sorted(held_out.keys() - measured_tasks(store, key, suite.name))
        if not tasks:
            continue
        played = []
        for episode_id, task, checkpoint in episodes_learned_from(store, key, suite.name):
            if episode := store.episode(episode_id):
                played.append(PlayedEpisode(task, Moment.of(key, checkpoint), episode.steps))
        try:
            gains = await suite.ideal.gains(played, tasks, Moment.of(key, last_checkpoint))
        except Fault as fault:
            context.add_missing(f"the ideal learner of {suite.name}: {fault.message}", str(key))
        else:
            add_ideal_gains(store, key, suite.name, gains)
