"""Pipes to and from a sandboxed command, which never block the event loop or fill the host's memory."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass

_READ_BYTES = 1 << 16  # A pipe usually holds this much, and a larger buffer would be slow to allocate.
_MOST_READS = 16  # These empty even the largest pipe.


@dataclass(frozen=True)
class Completed:
    """How a command ended, and what it printed."""

    status: int  # It is 128 + N if the signal N ended the command.
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


def _open_pipe() -> tuple[int, int]:
    read_end, write_end = os.pipe()
    os.fchmod(read_end, 0o666)  # The sandbox may run as another user, and scripts open /dev/stdout.
    return read_end, write_end


class OutputPipe:
    """A pipe that is always read, so that no writer stalls. Of long output it keeps the start and the end."""

    def __init__(self, max_bytes: int) -> None:
        self._read_end, self.write_end = _open_pipe()
        self._half = (max_bytes + 1) // 2
        self._kept = bytearray()
        self.dropped = 0
        self._loop = asyncio.get_running_loop()
        self.has_output = asyncio.Event()
        os.set_blocking(self._read_end, False)
        self._loop.add_reader(self._read_end, self._read)

    def take(self) -> bytes:
        """Return what was written since the last call, without waiting for writers in the background."""
        self._read()
        self.has_output.clear()
        kept, dropped = bytes(self._kept), self.dropped
        self._kept, self.dropped = bytearray(), 0
        if not dropped:
            return kept
        notice = f"\n[… {dropped:,} bytes left out …]\n".encode()
        return kept[: self._half] + notice + kept[self._half :]

    def close(self) -> None:
        self._loop.remove_reader(self._read_end)
        os.close(self._read_end)
        os.close(self.write_end)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(_MOST_READS):
                self._kept += (piece := os.read(self._read_end, _READ_BYTES))
                self.has_output.set()
                if len(piece) < _READ_BYTES:
                    break
        excess = len(self._kept) - 2 * self._half
        if excess > 0:
            del self._kept[self._half : self._half + excess]
            self.dropped += excess


class InputPipe:
    """A pipe that is written in the background, as fast as the command reads it."""

    def __init__(self) -> None:
        self.read_end, self._write_end = _open_pipe()
        self._unwritten = memoryview(b"")
        self._close_when_written = False
        self._is_writable = True
        self._is_waiting = False  # Whether the loop is to say when there is room again.
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._write_end, False)

    def write(self, data: bytes, *, last: bool = False) -> None:
        """Start to write the data. If it is the `last`, the command then sees the end of its input."""
        self._unwritten = memoryview(data)
        self._close_when_written = last
        self._write()

    def close(self) -> None:
        self._close_write_end()
        os.close(self.read_end)

    def _write(self) -> None:
        with suppress(BlockingIOError):
            self._unwritten = self._unwritten[os.write(self._write_end, self._unwritten) :]
        self._wait_for_room(bool(self._unwritten))
        if self._close_when_written and not self._unwritten:
            self._close_write_end()

    def _wait_for_room(self, is_waiting: bool) -> None:
        if is_waiting and not self._is_waiting:
            self._loop.add_writer(self._write_end, self._write)
        elif self._is_waiting and not is_waiting:
            self._loop.remove_writer(self._write_end)
        self._is_waiting = is_waiting

    def _close_write_end(self) -> None:
        if self._is_writable:
            self._wait_for_room(False)
            os.close(self._write_end)
            self._is_writable = False
