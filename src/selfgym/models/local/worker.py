"""The one thread on which torch runs, and the order in which it serves requests."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from selfgym.core.errors import RunStopped
from selfgym.core.messages import Reply, Request
from selfgym.models.local.failures import explained
from selfgym.models.local.pause import Pause

if TYPE_CHECKING:
    from selfgym.models.local.runtime import Generation, Runtime

T = TypeVar("T")
# An episode that has just had a reply usually asks again at once. The worker waits this long for it,
# so that it is served while its prompt is still in the cache.
_FOLLOW_UP_SECONDS = 0.03


class Worker:
    """Serves requests from other threads in batches. It loads the model when it is first needed."""

    def __init__(self, load: Callable[[], "Runtime"]) -> None:
        self._load = load
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._halted = False
        self._requests: list[tuple[Request, Future[Reply]]] = []
        self._exclusive_work: deque[tuple[Callable[[Runtime, Pause], Any], Future[Any]]] = deque()
        self._unfinished: set[Future[Any]] = set()

    def answer(self, request: Request) -> Future[Reply]:
        return self._submit(lambda future: self._requests.append((request, future)))

    def run(self, work: Callable[["Runtime", Pause], T]) -> Future[T]:
        """Runs work that needs the network to itself, such as training, once no request is waiting."""
        return self._submit(lambda future: self._exclusive_work.append((work, future)))

    def halt(self) -> None:
        """Makes all unfinished and future calls raise RunStopped."""
        with self._changed:
            self._halted = True
            self._fail_all(_stopped())

    def join(self) -> None:
        if thread := self._thread:
            thread.join()

    def _submit(self, enqueue: Callable[[Future[Any]], None]) -> Future[Any]:
        future: Future[Any] = Future()
        with self._changed:
            if self._halted:
                raise _stopped()
            enqueue(future)
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            if self._thread is None:
                self._thread = threading.Thread(target=self._main, name="selfgym-local", daemon=True)
                self._thread.start()
            self._changed.notify()
        return future

    def _fail_all(self, error: BaseException) -> None:
        """The caller must hold the lock."""
        self._requests.clear()
        self._exclusive_work.clear()
        for future in list(self._unfinished):
            _resolve(future, error)
        self._changed.notify()

    def _raise_if_stopped(self, future: Future[Any] | None = None) -> None:
        if self._halted or (future is not None and future.cancelled()):
            raise _stopped()

    def _main(self) -> None:
        try:
            self._serve(self._load())
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            with self._changed:
                self._fail_all(explained(error))
                if not self._halted:
                    self._thread = None  # The next call starts a new thread, and loads the model again.

    def _serve(self, runtime: "Runtime") -> None:
        waiting: dict[Generation, Future[Reply]] = {}
        active: dict[Generation, Future[Reply]] = {}
        just_answered = 0
        while True:
            for request, future in self._new_requests(bool(waiting or active), just_answered):
                try:
                    generation = runtime.start(request)
                except Exception as error:
                    _resolve(future, explained(error))
                else:
                    waiting[generation] = future
            if self._halted:
                return
            _remove_finished(waiting)
            _remove_finished(active)
            chosen = runtime.choose(list(active), list(waiting))
            waiting |= active
            active = {generation: waiting.pop(generation) for generation in chosen}
            just_answered = 0
            if active:
                self._advance(runtime, list(active))
                just_answered = _remove_finished(active)
            elif not self._requests:
                self._do_exclusive_work(runtime)

    def _new_requests(self, busy: bool, follow_ups: int) -> list[tuple[Request, Future[Reply]]]:
        """Waits briefly for the expected follow-ups, and then for as long as there is nothing to do."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._halted or len(self._requests) >= follow_ups, _FOLLOW_UP_SECONDS
            )
            self._changed.wait_for(lambda: busy or self._halted or self._requests or self._exclusive_work)
            arrived = self._requests
            self._requests = []
        return arrived

    def _advance(self, runtime: "Runtime", generations: list["Generation"]) -> None:
        """Makes one pass through the network for each adapter."""
        for adapter_id in dict.fromkeys(generation.adapter_id for generation in generations):
            batch = [generation for generation in generations if generation.adapter_id == adapter_id]
            try:
                runtime.advance(batch, self._raise_if_stopped)
            except Exception as error:
                for generation in batch:
                    generation.outcome = error

    def _do_exclusive_work(self, runtime: "Runtime") -> None:
        with self._changed:
            if not self._exclusive_work:
                return
            work, future = self._exclusive_work.popleft()
        try:
            self._raise_if_stopped(future)
            _resolve(future, work(runtime, partial(self._raise_if_stopped, future)))
        except Exception as error:
            _resolve(future, explained(error))


def _remove_finished(generations: dict["Generation", Future[Reply]]) -> int:
    """Delivers those that have ended and drops those that were cancelled. Returns how many were removed."""
    finished = [item for item, future in generations.items() if item.outcome is not None or future.done()]
    for generation in finished:
        future = generations.pop(generation)
        if isinstance(generation.outcome, Exception):
            _resolve(future, explained(generation.outcome))
        else:
            _resolve(future, generation.outcome)
    return len(finished)


def _resolve(future: Future[Any], outcome: object) -> None:
    with suppress(InvalidStateError):  # It may have been cancelled or halted meanwhile.
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _stopped() -> RunStopped:
    return RunStopped("The local model was stopped.")
