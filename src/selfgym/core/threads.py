"""Running a user's blocking code without holding up other episodes."""

import asyncio
import ctypes
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from selfgym.core.text import clip

T = TypeVar("T")
_Outcome = tuple[Any, BaseException | None]
_Work = tuple[Callable[[], Any], Callable[[_Outcome], object]]  # A call, and what takes its outcome.
_OUR_FILES = tuple(f"{folder}/" for folder in (Path(__file__).parents[1], Path(asyncio.__file__).parent))


class OwnThread:
    """Makes calls one after another on one thread, since such things as SQLite connections are tied to one.

    Unlike those of `asyncio.to_thread`, it never waits for a free worker or keeps the program from ending.
    """

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._queue: SimpleQueue[_Work | None] = SimpleQueue()

    async def run(self, call: Callable[[], T]) -> T:
        """If this is cancelled, the call is broken off, and the next one gets a new thread."""
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        thread = self._send(call, lambda outcome: loop.call_soon_threadsafe(_deliver, done, outcome))
        try:
            result: T = _result_of(await done)
        except asyncio.CancelledError:  # A loop that went on would slow down the whole run.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
            self.close()
            raise
        return result

    def wait_for(self, call: Callable[[], T]) -> T:
        """This blocks, so it is for calls that are quick."""
        if threading.current_thread() is self._thread:
            return call()
        done: Future[_Outcome] = Future()
        self._send(call, done.set_result)
        result: T = _result_of(done.result())
        return result

    def close(self) -> None:
        self._queue.put(None)
        self._thread = None

    def _send(self, call: Callable[[], Any], deliver: Callable[[_Outcome], object]) -> threading.Thread:
        if self._thread is None:
            self._queue = SimpleQueue()
            self._thread = threading.Thread(target=_serve, args=(self._queue,), daemon=True)
            self._thread.start()
        self._queue.put((call, deliver))
        return self._thread


def _serve(queue: "SimpleQueue[_Work | None]") -> None:
    while work := queue.get():
        call, deliver = work
        outcome: _Outcome
        try:
            outcome = (call(), None)
        except BaseException as error:
            outcome = (None, error)
        with suppress(RuntimeError):  # The loop has ended meanwhile.
            deliver(outcome)


def _deliver(done: "asyncio.Future[_Outcome]", outcome: _Outcome) -> None:
    if not done.cancelled():
        done.set_result(outcome)


def _result_of(outcome: _Outcome) -> Any:
    result, error = outcome
    if error is None:
        return result
    if isinstance(error, StopIteration) or not isinstance(error, Exception):
        # These would end a coroutine or the program.
        raise RuntimeError(repr(error)).with_traceback(error.__traceback__)
    raise error


def described(error: BaseException) -> str:
    """The error, and the line of the user's code at which it arose."""
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_OUR_FILES)
    ]
    frames = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {clip(str(error), 300)}{place}"
