"""Running a user's blocking code without holding up other episodes."""

import asyncio
import ctypes
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from selfgym.core.text import clip

T = TypeVar("T")
_OUR_FILES = tuple(f"{folder}/" for folder in (Path(__file__).parents[1], Path(asyncio.__file__).parent))
# Most calls take microseconds, and waking the event loop for each would cost far more than they do. So the
# loop waits for this many seconds, unless the thread's latest call took longer.
_BRIEF = 0.002


class _Work(Generic[T]):
    """One call on a thread, and what came of it."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._call = call
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()
        self._wake: Callable[[], object] | None = None
        self.seconds = 0.0

    def do(self) -> None:
        started = time.monotonic()
        try:
            self._result = self._call()
        except BaseException as error:
            self._error = error
        self.seconds = time.monotonic() - started
        self._running.release()
        if self._wake:
            with suppress(RuntimeError):  # The loop has ended meanwhile.
                self._wake()

    def ends_within(self, seconds: float) -> bool:
        return self._running.acquire(timeout=seconds)

    async def ending(self) -> None:
        ended = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)
        if self._running.locked():
            await ended.wait()

    def result(self) -> T:
        if (error := self._error) is None:
            return self._result
        if isinstance(error, StopIteration) or not isinstance(error, Exception):
            # These would end a coroutine or the program.
            raise RuntimeError(repr(error)).with_traceback(error.__traceback__)
        raise error


class OwnThread:
    """Makes calls one after another on one thread, since such things as SQLite connections are tied to one.

    Unlike those of `asyncio.to_thread`, it never waits for a free worker or keeps the program from ending.
    """

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._queue: SimpleQueue[_Work[Any] | None] = SimpleQueue()
        self._is_quick = True

    async def run(self, call: Callable[[], T]) -> T:
        """If this is cancelled, the call is broken off, and the next one gets a new thread."""
        thread = self._send(work := _Work(call))
        try:
            await asyncio.sleep(0)  # Other episodes then start their calls, and one wait serves all.
            if not work.ends_within(_BRIEF if self._is_quick else 0):
                await work.ending()
        except asyncio.CancelledError:  # A loop that went on would slow down the whole run.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
            self.close()
            raise
        self._is_quick = work.seconds < _BRIEF
        return work.result()

    def wait_for(self, call: Callable[[], T]) -> T:
        """This blocks, so it is for calls that are quick."""
        if threading.current_thread() is self._thread:
            return call()
        self._send(work := _Work(call))
        work.ends_within(threading.TIMEOUT_MAX)
        return work.result()

    def close(self) -> None:
        self._queue.put(None)
        self._thread = None

    def _send(self, work: _Work[Any]) -> threading.Thread:
        if self._thread is None:
            self._queue = SimpleQueue()
            self._queue.put(work)
            self._thread = threading.Thread(target=_serve, args=(self._queue,), daemon=True)
            self._thread.start()
        else:
            self._queue.put(work)
        return self._thread


def _serve(queue: "SimpleQueue[_Work[Any] | None]") -> None:
    with suppress(SystemExit):  # It was meant for a call that had just ended.
        while work := queue.get():
            work.do()


def described(error: BaseException) -> str:
    """The error, and the line of the user's code at which it arose."""
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_OUR_FILES)
    ]
    frames = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {clip(str(error), 300)}{place}"
