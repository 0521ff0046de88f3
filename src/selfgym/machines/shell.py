"""The agent's shell: one bash process that keeps its folder and variables from one command to the next."""

import asyncio
from collections.abc import Mapping
from shlex import quote
from typing import Any

from selfgym.machines.pipes import Completed, InputPipe, OutputPipe
from selfgym.machines.runner import KILLED, Runner, RunningCommand
from selfgym.machines.system import BASH

_MAX_STATE_BYTES = 1_000_000
_EXIT_NOTICE = b"\n[The shell exited. A new one has the folder and the exports from before this block.]"
# Bash starts with the output pipe as descriptor 3 and the report pipe as 4. The agent may want those numbers.
_MOVE_DESCRIPTORS = b"exec 208>&3 209>&4 3>&- 4>&-\n"
# This runs a command, and then reports three fields that each end in NUL: the exit status, the id of the
# latest background process, and a script that restores the exports and the folder. It also turns off
# options such as `set -e`, which would otherwise end the shell at some later, unrelated command.
_RUN_AND_REPORT = (
    "builtin eval {command} </dev/null >&208 2>&1 208>&- 209>&-; "
    """{{ builtin printf '%s\\0' "$?" "${{!:-0}}"; builtin set +euxvo pipefail; builtin export -p; """
    """builtin printf 'cd -- %q\\0' "$PWD"; }} >&209\n"""
)
_REPORT_FIELDS = 3


class Shell:
    """If bash exits or is stopped, the next command gets a new one with the same folder and exports."""

    def __init__(self, runner: Runner, folder: str, variables: Mapping[str, str], max_output: int) -> None:
        self._runner = runner
        self._variables = variables
        self._output = runner.keep_reading(OutputPipe(max_output))
        self._restore_script = f"cd -- {quote(folder)}".encode()
        self._last_background_pid = 0
        self._bash: RunningCommand | None = None

    async def run(self, command: str, timeout: float) -> Completed:
        """Run a command. Its `stdout` also holds standard error, and what background processes printed."""
        script = _RUN_AND_REPORT.format(command=quote(command.replace("\0", ""))).encode(errors="replace")
        if self._bash is None or self._bash.status.done():
            script = (
                _MOVE_DESCRIPTORS + b"builtin eval " + _quote_bytes(self._restore_script) + b"\n" + script
            )
            self._bash = self._start_bash()
        bash = self._bash
        self._input.write(script)
        try:
            async with asyncio.timeout(timeout):
                status = await self._wait_for_status(bash)
        except TimeoutError:
            # Servers that earlier commands started in the background stay alive.
            await self._runner.stop(bash, self._last_background_pid)
            return Completed(KILLED, self._output.take(), b"", timed_out=True)
        output = self._output.take()
        if bash.status.done():
            output += _EXIT_NOTICE
        return Completed(status, output, b"")

    def close(self) -> None:
        if self._bash is not None:
            self._bash = None
            self._input.close()
            self._report.close()

    def _start_bash(self) -> RunningCommand:
        self.close()
        self._last_background_pid = 0
        with open("/dev/null", "wb") as devnull:
            commands, report = InputPipe(), OutputPipe(_MAX_STATE_BYTES)
            discard = devnull.fileno()
            streams = (commands.read_end, discard, discard, self._output.write_end, report.write_end)
            try:
                bash = self._runner.start([BASH, "--noprofile", "--norc"], streams, self._variables)
            except BaseException:
                commands.close()
                report.close()
                raise
        self._input, self._report = commands, report
        return bash

    async def _wait_for_status(self, bash: RunningCommand) -> int:
        """Wait until the command's report is complete or bash has exited, and return the exit status."""
        report = b""
        while report.count(b"\0") < _REPORT_FIELDS:
            if bash.status.done():
                status = bash.status.result()
                if status is None:
                    raise self._runner.failure()
                return status
            more_report = asyncio.ensure_future(self._report.has_output.wait())
            either: list[asyncio.Future[Any]] = [more_report, bash.status]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                more_report.cancel()
            report = (report + self._report.take())[-2 * _MAX_STATE_BYTES :]
        exit_status, background_pid, self._restore_script = report.split(b"\0")[:_REPORT_FIELDS]
        self._last_background_pid = _number_or_zero(background_pid)
        return _number_or_zero(exit_status)


def _quote_bytes(text: bytes) -> bytes:
    return b"'" + text.replace(b"'", b"'\\''") + b"'"


def _number_or_zero(text: bytes) -> int:
    return int(text) if text.isdigit() and len(text) < 10 else 0
