"""Calling a learner's `update`, whether or not it is async, and checking what it returns."""

import asyncio
import inspect
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.learning import Experience, Lab, Learner
from selfgym.core.snapshot import Snapshot, affects_play
from selfgym.core.update_cost import UpdateCost, UpdateSizes

_BOOKKEEPING_FOLDERS = ("state/", "sources/", "examples/")  # The agent is not meant to read these.


def call_estimate(learner: Learner, sizes: UpdateSizes) -> UpdateCost | None:
    """Returns None if the learner cannot say what an update costs."""
    estimate = getattr(learner, "estimate", None)
    cost = estimate(sizes) if callable(estimate) else None
    if not isinstance(cost, UpdateCost | None):
        raise TypeError(f"it must return an UpdateCost, and not {type(cost).__name__}")
    return cost


async def call_update(learner: Learner, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
    """An `update` that is not async runs in a thread, so that it does not block other chains."""
    if inspect.iscoroutinefunction(learner.update):
        result = await learner.update(snapshot, experience, lab)
    else:
        blocking_lab: Any = _BlockingLab(lab, asyncio.get_running_loop())
        result = await _in_daemon_thread(lambda: learner.update(snapshot, experience, blocking_lab))
    if not isinstance(result, Snapshot):
        raise InputError(f"update() must return a Snapshot, such as snapshot.edit(…), not {result!r:.80}.")
    if f"<coroutine object {type(lab).__name__}." in result.text:
        raise InputError("A call of the lab was not awaited. In an async update, write: await lab.ask(…)")
    if not affects_play(result):
        for path in result:
            if not path.startswith(_BOOKKEEPING_FOLDERS):
                raise InputError(
                    f"The agent never reads {path}. Write to system.md, or to a file in memory/ or skills/."
                )
    return result


def own_state(learner: Learner) -> set[tuple[str, int]]:
    """A cheap fingerprint of each of the learner's attributes, to notice state kept outside the snapshot.

    A resumed run would lose such state. Attributes with "cache" in their name may change, so are left out.
    """
    fingerprints = set()
    for name, value in getattr(learner, "__dict__", {}).items():
        if "cache" in name:
            continue
        if isinstance(value, list | dict | set | deque):
            fingerprints.add((name, len(value)))
        elif isinstance(value, str | int | float):
            fingerprints.add((name, hash(repr(value))))
    return fingerprints


class _BlockingLab:
    """A lab for use in a thread. Each async method becomes one that waits for the event loop's result."""

    def __init__(self, lab: Lab, loop: asyncio.AbstractEventLoop) -> None:
        self._lab = lab
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._lab, name)
        if not inspect.iscoroutinefunction(attribute):
            return attribute

        def call_and_wait(*args: Any, **kwargs: Any) -> Any:
            call = attribute(*args, **kwargs)
            try:
                waiting = asyncio.run_coroutine_threadsafe(call, self._loop)
            except RuntimeError:  # The run has stopped, and Python would warn of a call that never began.
                call.close()
                raise
            return waiting.result()

        return call_and_wait


async def _in_daemon_thread(work: Callable[[], Any]) -> Any:
    """The threads of `asyncio.to_thread` would keep a stopped run from exiting until their work ends."""
    # An error is passed as a value, since an asyncio future cannot hold StopIteration.
    done: Future[tuple[Any, BaseException | None]] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result((work(), None))
        except BaseException as error:
            done.set_result((None, error))

    threading.Thread(target=run, daemon=True).start()
    result, error = await asyncio.wrap_future(done)
    if error is not None:
        raise error
    return result
