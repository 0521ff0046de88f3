"""What happens to one request of a worker must not be blamed on another, or on its own work."""

import asyncio
import os
import socket
import sys
import threading

import pytest

from selfgym.core.errors import Fault
from selfgym.machines.scratch import scratch_folder
from selfgym.machines.workers import Ended, ForkingWorker, LastingWorker
from selfgym.machines.workers.process import Launch, _sources, exchange

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Workers need a fork.")
# Each step says that it has begun, and then waits until its file is removed.
WAITS = """
import os, time
def answer(path):
    open(path, "x").close()
    while os.path.exists(path):
        time.sleep(0.01)
    return "done"
prepare = answer
"""


def test_a_request_that_is_cancelled_while_it_is_prepared_ends_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "selfgym.machines.workers.process._sources",
        lambda name: [(name, WAITS)] if name == "waits" else _sources(name),
    )
    worker, working, preparing = ForkingWorker("waits"), tmp_path / "working", tmp_path / "preparing"

    async def begun(path, request):
        task = asyncio.create_task(request)
        while not (path.exists() or task.done()):
            await asyncio.sleep(0.01)
        return task

    async def cancel_one():
        other = await begun(working, asyncio.to_thread(worker.ask_now, str(working), 60))
        process = worker._process
        (await begun(preparing, worker.ask("", 60, {"key": str(preparing)}))).cancel()
        await asyncio.sleep(0.01)
        await asyncio.to_thread(worker._lock.acquire)  # The cancelled request has now given up.
        preparing.unlink()
        await asyncio.sleep(0.1)
        is_alive = process.is_usable()  # A sandbox's forks would end with it.
        working.unlink()
        return await other, is_alive

    assert asyncio.run(cancel_one()) == ("done", True)


@pytest.mark.parametrize(
    ("ending", "error"), [("kill -KILL $$", Fault), ("exit 143", Fault), ("exit 1", Ended)]
)
def test_a_lasting_worker_that_is_killed_blames_no_request(ending, error):
    worker = LastingWorker(lambda: Launch(["sh", "-c", f"echo; read request; {ending}"], os.environ))
    with pytest.raises(error):
        worker.ask_now("", 60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_that_tidies_up_leaves_its_parents_scratch_folder():
    scratch = scratch_folder()
    with scratch as folder:
        if not (child := os.fork()):
            try:
                scratch.__exit__(None, None, None)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert folder.exists()
    assert not folder.exists()


def test_an_answer_counts_even_if_the_worker_has_hung_up_before_it_is_asked():
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(b"?")
        assert exchange(ours, b"", 5, threading.Event()) == b"?"
