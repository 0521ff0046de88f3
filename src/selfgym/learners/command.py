"""A learner that is a program in any language. It runs on the host, with the answers hidden from it."""

import asyncio
import logging
import os
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from pydantic import PositiveFloat

from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.errors import Fault, InputError
from selfgym.core.files import read_tail
from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot
from selfgym.core.snapshot_folder import read_folder, withheld_from, write_folder
from selfgym.machines.covering import covering
from selfgym.machines.sandbox import has_sandbox
from selfgym.machines.scratch import scratch_folder

_KEPT_OUTPUT = 2_000  # This much of the end of the program's output goes in the update's note.


class HidingLab(Lab, Protocol):
    async def hidden_paths(self) -> list[Path]: ...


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
                f'there is no program "{words[0]}" that can be run. Check its path and its permissions.'
            )
        self._words = [os.path.abspath(program), *words[1:]]
        self._folder = experiment_folder
        self._timeout = timeout

    async def update(self, snapshot: Snapshot, experience: Experience, lab: HidingLab) -> Snapshot:
        variables = {
            "SELFGYM_ROOM": str(lab.room),
            "SELFGYM_FEEDBACK": experience.feedback,
            "SELFGYM_UPDATE": str(experience.update),
            "SELFGYM_SEED": str(lab.rng.below(2**31)),
        }
        with scratch_folder() as scratch:
            folder = scratch / "snapshot"
            experience_file = scratch / "experience.jsonl"
            log = scratch / "output"
            write_folder(snapshot, folder)
            experience_file.write_bytes(msgspec.json.Encoder().encode_lines(experience.trajectories))
            words = [*self._words, str(folder), str(experience_file)]
            if await asyncio.to_thread(has_sandbox):
                words = [*covering(await lab.hidden_paths(), scratch), *words]
            elif experience.update == 0:
                logging.getLogger("selfgym").warning(
                    "This machine has no sandbox, so the command can read the tasks' answers and the run "
                    "folder. `selfgym check` says what is missing."
                )
            status = await self._run(words, variables, log)
            output = read_tail(log, _KEPT_OUTPUT).strip()
            if status is None:
                raise Fault("learner", f"The command ran for more than {self._timeout:g} s. {output}".strip())
            if status != 0:
                raise Fault("learner", f"The command ended with status {status}. {output}".strip())
            if output:
                lab.note(output)
            edited = read_folder(folder)
        withheld = withheld_from(edited, AnswerKeys())
        for path, reason in withheld.items():
            lab.note(f"{path} is not kept, as {reason}.")
        return edited.edit(dict.fromkeys(withheld))

    async def _run(self, words: list[str], variables: dict[str, str], log: Path) -> int | None:
        """Return the exit status, or None after a timeout. A timeout or a stop kills its children too."""
        with log.open("wb") as file:
            process = await asyncio.create_subprocess_exec(
                *words,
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
