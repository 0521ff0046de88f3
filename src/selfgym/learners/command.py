"""A learner that is a program in any language. It is the user's own code, so it runs outside the sandbox."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from pydantic import PositiveFloat

from selfgym.core.errors import Fault, InputError
from selfgym.core.files import read_tail
from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot
from selfgym.core.snapshot_folder import read_folder, write_folder
from selfgym.sandbox.scratch import scratch_folder

_KEPT_OUTPUT = 2_000


class Command:
    """Runs `COMMAND SNAPSHOT_FOLDER EXPERIENCE_FILE` in the experiment's folder, without a shell."""

    def __init__(
        self, experiment_folder: Path, command: str | list[str], timeout: PositiveFloat = 3_600
    ) -> None:
        words = shlex.split(command) if isinstance(command, str) else command
        if not words:
            raise InputError('"command" is empty. Name a program, such as ["python3", "learner.py"].')
        program = shutil.which(experiment_folder / words[0] if os.path.dirname(words[0]) else words[0])
        if program is None:
            raise InputError(
                f'there is no program "{words[0]}" that can be run. Check its path and its mode.'
            )
        self._words = [os.path.abspath(program), *words[1:]]
        self._folder, self._timeout = experiment_folder, timeout

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        settings = {"ROOM": lab.room, "FEEDBACK": experience.feedback, "UPDATE": experience.update}
        settings["SEED"] = lab.rng.below(2**31)
        with scratch_folder() as scratch:
            folder, episodes, log = scratch / "snapshot", scratch / "experience.jsonl", scratch / "output"
            write_folder(snapshot, folder)
            episodes.write_bytes(msgspec.json.Encoder().encode_lines(experience.trajectories))
            variables = {f"SELFGYM_{name}": str(value) for name, value in settings.items()}
            status = await self._run([str(folder), str(episodes)], variables, log)
            output = read_tail(log, _KEPT_OUTPUT).strip()
            if status != 0:
                ending = (
                    f"ran for more than {self._timeout:g} s"
                    if status is None
                    else f"ended with status {status}"
                )
                raise Fault("learner", f"The command {ending}. {output}".strip())
            if output:
                lab.note(output)
            return read_folder(folder)

    async def _run(self, arguments: list[str], variables: dict[str, str], log: Path) -> int | None:
        with log.open("wb") as file:
            process = await asyncio.create_subprocess_exec(
                *self._words,
                *arguments,
                cwd=self._folder,
                env=os.environ | variables,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            return await asyncio.wait_for(process.wait(), self._timeout)
        except TimeoutError:
            return None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    if sys.platform == "win32":
                        process.kill()
                    else:
                        os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
