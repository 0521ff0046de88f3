"""Finding Docker or Podman, and running its command."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from selfgym.core.errors import Fault, InputError
from selfgym.machines.pipes import Completed

ENGINES = ("docker", "podman")
_ANSWER_SECONDS = 30
_DOCKER_LIMITS = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}
_known: dict[str, "Engine"] = {}


@dataclass(frozen=True)
class Engine:
    program: str
    is_podman: bool  # Podman's command may be installed under the name docker.
    cpus: int
    can_limit: frozenset[str]  # It holds those of "memory", "cpu" and "pids" that the engine can enforce.

    @property
    def name(self) -> str:
        return os.path.basename(self.program)

    @property
    def own_network(self) -> str:
        """The name of a network that leads outside, and is not the host's."""
        return "private" if self.is_podman else "bridge"

    async def run(self, *arguments: str, timeout: float = 120) -> Completed:
        """Run one of the engine's commands. Raise Fault if it does not end in time."""
        process = await asyncio.create_subprocess_exec(
            self.program,
            *arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout)
        except TimeoutError:
            raise Fault("sandbox", f'"{self.name} {arguments[0]}" took more than {timeout:g} s.') from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        return Completed(await process.wait(), stdout, stderr)


def find_engine(choice: str) -> Engine:
    """Return the named engine, or for "auto" the first that answers. Raise InputError if none does."""
    if not sys.platform.startswith("linux"):
        raise InputError(
            "selfgym's containers need Linux. Use a Linux machine or WSL 2, or else Harbor, with "
            'environment = "docker" in a [tasks.harbor] table.'
        )
    names = ENGINES if choice == "auto" else (choice,)
    problems = []
    for name in names:
        try:
            _known[choice] = _ask(name)
        except InputError as error:
            problems.append(str(error))
        else:
            return _known[choice]
    package = "docker.io" if choice == "docker" else "podman"
    raise InputError(
        f"{' '.join(problems)} Start an engine, or install one, as with: sudo apt install {package}"
    )


def known_engine(choice: str) -> Engine:
    """Return the engine that was last found, so that an episode need not ask again."""
    return _known.get(choice) or find_engine(choice)


def last_words(output: bytes) -> str:
    """Return the end of what an engine has printed, without Podman's log of its warnings."""
    lines = output.decode(errors="replace").strip().splitlines()
    return " ".join([line.strip() for line in lines if "level=warning" not in line][-3:])[-500:]


def _ask(name: str) -> Engine:
    program = shutil.which(name)
    if program is None:
        raise InputError(f"{name} is not installed.")
    try:
        done = subprocess.run(
            [program, "info", "--format", "{{json .}}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
        )
        info: dict[str, Any] = json.loads(done.stdout) if done.returncode == 0 else {}
    except subprocess.TimeoutExpired:
        raise InputError(f"{name} did not answer within {_ANSWER_SECONDS} s.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{name} does not answer: {error}.") from None
    if host := info.get("host"):
        return Engine(program, True, host["cpus"], frozenset(host.get("cgroupControllers") or ()))
    if not info.get("ServerVersion"):  # Docker's client may end well without having reached an engine.
        said = last_words(done.stderr) or " ".join(info.get("ServerErrors") or ())
        raise InputError(f'{name} does not answer: "{said}"')
    can_limit = frozenset(limit for limit, key in _DOCKER_LIMITS.items() if info.get(key))
    return Engine(program, False, info["NCPU"], can_limit)
