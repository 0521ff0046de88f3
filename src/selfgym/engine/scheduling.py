"""Doing many pieces of work side by side, within the budget, until they are done or the run stops."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from selfgym.core.errors import InputError, RunStopped, SelfgymError
from selfgym.engine.calls.budget import Account, BudgetTracker
from selfgym.engine.context import Context
from selfgym.store.folder import RunFolder
from selfgym.store.heartbeat import write_heartbeat
from selfgym.store.reader import Reader
from selfgym.store.spending import ModelUsage, unpriced_replies, usage_by_model

Work = Callable[[], Awaitable[object]]
# The database's log is copied into its main file this often, so that a copy without the log loses little.
_CHECKPOINT_SECONDS = 1


async def run_to_end(
    folder: RunFolder,
    contexts: Sequence[Context],
    work: Sequence[Work],
    planned: int,
    finished: int,
    budget_covers: Iterable[Reader] | None = None,
) -> None:
    """Raises RunStopped if anything is left undone. Calls in flight at a stop are still waited for.

    By default the budget covers the whole folder, also a condition or model that this start does not use.
    """
    first = contexts[0]
    progress = first.progress
    models = dict.fromkeys(role.model for context in contexts for role in context.models.roles.values())
    progress.start(
        _open_budget(budget_covers or folder.stores().values(), contexts), list(models), planned, finished
    )

    def censor(text: str) -> str:
        for context in contexts:
            text = context.failures.censor(text)
        return text

    async def checkpoint_regularly() -> None:
        while True:
            write_heartbeat(folder.database, progress.heartbeat(censor))
            folder.database.checkpoint()
            await asyncio.sleep(_CHECKPOINT_SECONDS)

    working = asyncio.create_task(side_by_side(first, work, len(work)))
    draining = asyncio.create_task(progress.drained.wait())
    checkpointing = asyncio.create_task(stop_on_error(first, checkpoint_regularly))
    try:
        await asyncio.wait([working, draining], return_when=asyncio.FIRST_COMPLETED)
        if progress.stopped:  # Work that an error has ended may have left calls in flight.
            await draining
    finally:
        await cancel([working, draining, checkpointing])
        last = progress.heartbeat(censor)
        if progress.stopped or progress.missing:
            last = replace(last, stopped=censor(progress.why_incomplete()))
        with suppress(SelfgymError):  # On a full disk this must not hide the error that ended the run.
            write_heartbeat(folder.database, last)
    if not working.cancelled():
        working.result()
    if progress.was_refused and not progress.tokens:
        raise InputError(progress.stopped)
    if progress.stopped or progress.missing:
        raise RunStopped(progress.why_incomplete())


def _open_budget(stores: Iterable[Reader], contexts: Sequence[Context]) -> BudgetTracker:
    budget = BudgetTracker(contexts[0].plan.experiment.budget)
    roles_in_use = {context.store.condition_id: context.models.roles for context in contexts}
    for store in stores:
        accounts = {key: Account(usage) for key, usage in usage_by_model(store).items()}
        for key, role in roles_in_use.get(store.condition_id, {}).items():
            usage = accounts[key].usage if key in accounts else ModelUsage()
            accounts[key] = Account(usage, role.pricing, role.config.name)
        for key, account in accounts.items():
            budget.open_account(store.condition_id, key, account)
        for key, reply in unpriced_replies(store).items():
            budget.note_unpriced(key, accounts[key], reply)
    return budget


async def side_by_side(context: Context, work: Iterable[Work], most: int) -> None:
    """Keeps up to `most` pieces of work going, and takes up no more once the run has stopped."""
    running: set[asyncio.Task[None]] = set()
    try:
        for piece in work:
            running.add(asyncio.create_task(stop_on_error(context, piece)))
            if len(running) >= most:
                _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            if context.progress.stopped:
                break
        if running:
            await asyncio.wait(running)
    finally:
        await cancel(running)


async def stop_on_error(context: Context, work: Work) -> None:
    """Episodes and updates handle their own failures, so an error that gets this far stops the run."""
    try:
        await work()
    except Exception as error:
        context.failures.stop_run(error, "the scheduler")


async def cancel(tasks: Iterable[asyncio.Task[object]]) -> None:
    """Cancels the tasks and waits for them, so that each closes its sandbox."""
    pending = list(tasks)
    for task in pending:
        task.cancel()
    if pending:
        await asyncio.wait(pending)
