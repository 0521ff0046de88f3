"""Going on in the same folder after a change that an error has advised.

A judge that was cut off may be given more output tokens. A prompt limit may be lowered after an overflow, but
only if every finished episode would have been the same under it, or the results would mix two experiments.
"""

from selfgym.agents.prompt import MESSAGE_TOKENS
from selfgym.core.errors import InputError
from selfgym.core.text import count_tokens
from selfgym.engine.context import Context
from selfgym.engine.learning.update import Updater
from selfgym.experiment.schedule import Chain
from selfgym.store import reopening
from selfgym.store.records import AGENT, JUDGE, Round


def reopen_cut_off_judgments(context: Context) -> None:
    """If the judge has more room now, episodes that it cut off are replayed from the stored replies."""
    stored = context.store.manifest.models.get(JUDGE)
    judge = context.plan.experiment.judge
    if stored and judge and judge.max_output_tokens > stored["settings"]["max_output_tokens"]:
        reopening.reopen_cut_off_judgments(context.store)


async def check_lower_prompt_limit(context: Context) -> list[int]:
    """Raises InputError if a lowered limit would have changed a finished episode. Pays for nothing.

    Returns the ids of the updates that must be made again. No finished episode depends on them.
    """
    stored = context.store.manifest.models
    lowered = [
        key
        for key, role in context.models.roles.items()
        if key in stored and role.max_input_tokens < stored[key]["max_input_tokens"]
    ]
    if not lowered:
        return []
    if AGENT in lowered:
        _check_episodes(context)
    changed_updates = []
    for chain in context.plan.chains():
        update_id = await _first_changed_update(context, chain)
        if update_id is not None:
            changed_updates.append(update_id)
    return changed_updates


def _check_episodes(context: Context) -> None:
    store = context.store
    limit = context.models.roles[AGENT].max_input_tokens
    keeps_turns = context.plan.experiment.agent.past_turns
    for task, prompt_hashes in reopening.prompts_of_finished_episodes(store):
        # Where past turns are kept, an episode's last prompt holds all the others.
        for prompt_hash in prompt_hashes[-1:] if keeps_turns else prompt_hashes:
            if prompt_hash is None:
                raise _refusal(context, f'the prompts of "{task}" were not stored, so they cannot be checked')
            system, *turns = store.prompts.load(prompt_hash).messages
            size = count_tokens(system.content) + sum(
                count_tokens(turn.content) + MESSAGE_TOKENS for turn in turns
            )
            if size > limit:
                raise _refusal(context, f'a finished episode of "{task}" had a prompt of {size:,} tokens')
            if keeps_turns and len(turns) < 2 * len(prompt_hashes) - 1:
                raise _refusal(context, f'a finished episode of "{task}" had turns dropped at the old limit')


async def _first_changed_update(context: Context, chain: Chain) -> int | None:
    """Lets the learner repeat each stored update under the new limit, from its stored calls."""
    store = context.store
    updater = Updater(context, chain)
    parent = context.plan.start
    for stage in chain.stages():
        record = store.find_update(chain.key, stage.updates)
        if record is None or record.proposed is None:
            return None
        batch = []
        for suite, view, tasks in stage.batch:
            round = Round(chain.key, suite.name, view, stage.checkpoint, stage.updates, parent.id)
            finished = store.finished_episodes(round)
            batch.append([finished[task] for task in tasks if task in finished])
        if not await updater.repeats_alike(stage, parent, batch, record):
            if reopening.has_episodes_after(store, chain.key, stage.updates):
                raise _refusal(context, f"update {stage.updates} of {chain.key} might have gone otherwise")
            return record.id
        if record.snapshot is None:
            return None
        parent = store.snapshots.load(record.snapshot, parent)
    return None


def _refusal(context: Context, reason: str) -> InputError:
    return InputError(
        f"{context.store.folder} cannot go on with the lower max_input_tokens: "
        f"{context.in_condition(reason)}. Lower it less, or choose another --out."
    )
