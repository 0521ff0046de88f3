"""Lets ordinary code wait for a run.

The run's event loop gets its own thread, so this also works where a loop is running, as in a notebook.
"""

import asyncio
import ctypes
import gc
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

from selfgym.core.errors import RunStopped
from selfgym.engine.calls.progress import RESUME, Progress

Watcher = Callable[[Progress], None]
_TICK_SECONDS = 0.2
_MANY_EPISODES = 1_000  # A smaller run frees too little memory to be worth a full collection of garbage.
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def wait_for(work: Callable[[Progress], Awaitable[None]], watch: Watcher | None = None) -> None:
    """The first Ctrl-C or SIGTERM waits for the calls in flight, which are paid for. The second does not."""
    progress = Progress()
    done = Future[None]()
    started = Future[asyncio.Task[None] | None]()

    async def main() -> None:
        started.set_result(asyncio.current_task())
        await work(progress)

    def serve() -> None:
        try:
            asyncio.run(main())
        except asyncio.CancelledError:
            done.set_exception(RunStopped(f"{progress.stopped} {RESUME}"))
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    def interrupt(name: str) -> None:
        assert task is not None
        if progress.stopped or progress.started is None:
            task.cancel()
        progress.interrupt(f"Stopped by {'Ctrl-C' if name == 'SIGINT' else name}.")

    threading.Thread(target=serve, name="selfgym", daemon=True).start()
    task = started.result()
    assert task is not None
    loop = task.get_loop()

    def on_signal(name: str) -> None:
        with suppress(RuntimeError):  # The loop may have just closed.
            loop.call_soon_threadsafe(interrupt, name)

    with _catching_signals(on_signal):
        try:
            while not wait([done], _TICK_SECONDS).done:
                if watch is not None:
                    with suppress(OSError):  # A terminal that has been closed must not end the run.
                        watch(progress)
        finally:
            with suppress(RuntimeError):  # A run that nobody waits for must not go on spending.
                loop.call_soon_threadsafe(task.cancel)
    if progress.finished >= _MANY_EPISODES:
        _return_memory()
    done.result()


def _return_memory() -> None:
    """Gives freed memory back to the system, since Polars has its own allocator and cannot reuse glibc's."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        gc.collect()
        trim(0)


@contextmanager
def _catching_signals(handle: Callable[[str], None]) -> Iterator[None]:
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for name in _SIGNALS:
            number = getattr(signal, name, None)
            if number is not None and (name == "SIGINT" or signal.getsignal(number) != signal.SIG_IGN):
                earlier[number] = signal.signal(number, lambda caught, _: handle(signal.Signals(caught).name))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
