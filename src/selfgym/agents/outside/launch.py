"""One start of an outside agent's program: its files, variables and proxy, and the home that it leaves."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources

from selfgym.agents.outside.home import Home, parse_listing
from selfgym.agents.outside.jobs import AgentJob, GameJob, command_file
from selfgym.agents.outside.lending import lent_program, with_lent_interpreter
from selfgym.agents.outside.machines import AgentMachine
from selfgym.agents.outside.program import Program, ProgramResult
from selfgym.agents.outside.proxy.mcp import ToolServer
from selfgym.agents.outside.proxy.server import Proxy
from selfgym.agents.outside.read_home import TOO_LARGE
from selfgym.agents.outside.setup import AgentSetup
from selfgym.agents.outside.skill_watch import WatchedCalls
from selfgym.agents.outside.task_home import TaskHome
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.core.errors import UnusableReply
from selfgym.core.snapshot import MAX_FILES, Snapshot, titled
from selfgym.core.text import as_displayed, clip, encode_json, well_formed
from selfgym.core.tools import Toolbox
from selfgym.machines.files import File
from selfgym.machines.sandbox import layout
from selfgym.machines.system import SYSTEM_PATH
from selfgym.models.config import ModelConfig

DEFAULT_SECONDS = 600
_DUMMY_KEY = "selfgym-dummy-key"
_LONGEST_ARGUMENT = 100_000  # Linux takes no more than 128 kB in one argument.
_READING_SECONDS = 600
_TOOL_COMMAND = "To call one of these tools, run the shell command: tool NAME 'JSON ARGUMENTS'"
_READ_HOME = resources.files(__package__).joinpath("read_home.py").read_text("utf-8")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass
class Place:
    """A machine that is ready for the agent, with a snapshot's home on it."""

    machine: AgentMachine
    home: Home
    folder: str  # Where the program starts.
    uses_overlay: bool  # If so, the home's first files are older than anything that happens on the machine.
    seconds: float = DEFAULT_SECONDS
    variables: Mapping[str, str] = field(default_factory=dict)
    task_home: TaskHome | None = None
    is_in_container: bool = False
    moved: tuple[str, str] | None = None  # A mount, and where other files lie in its stead.


class Launch:
    def __init__(
        self,
        setup: AgentSetup,
        model: ModelConfig,
        place: Place,
        snapshot: Snapshot,
        engine: RelayedCalls,
        max_calls: int,
        toolboxes: Sequence[Toolbox] = (),
        awaited_skills: Sequence[str] = (),
    ) -> None:
        self._setup = setup
        self._model = model
        self._place = place
        self._snapshot = snapshot
        self._folder = place.machine.folder
        engine.start_over()
        self.calls = WatchedCalls(engine, max_calls, setup, snapshot, awaited_skills)
        self.proxy = Proxy(self.calls, model.name, setup.censor)
        if any(toolbox.tools for toolbox in toolboxes):
            self.proxy.tools = ToolServer(toolboxes, self.calls.waiting)

    async def play(self, job: AgentJob, place: Place) -> ProgramResult:
        """Each stage of a terminal task has a place of its own, on the same machine."""
        self._place, self.calls.limit = place, ""
        task, preset = job.text(self._folder), self._setup.preset
        self.calls.watch.task = task
        if self.proxy.tools and preset and not preset.speaks_mcp:
            described = "\n".join(encode_json(tool).decode() for tool in self.proxy.tools.tools)
            task = f"{task}\n\n{_TOOL_COMMAND}\n{described}"
        if self._snapshot.text and not self._setup.instructions:
            task = f"{titled(self._snapshot.text)}\n\n# The task\n\n{task}"
        if isinstance(job, GameJob):
            self.proxy.play = job.play
        seconds = self._setup.config.timeout or self._place.seconds
        return await self._run(self._setup.command, "task", well_formed(task), job, seconds)

    async def reflect(self, words: Sequence[str], trajectories: str) -> ProgramResult:
        self.calls.limit = ""
        return await self._run(words, "trajectories", trajectories, None, self._setup.config.reflect_timeout)

    async def _run(
        self, words: Sequence[str], name: str, text: str, job: AgentJob | None, seconds: float
    ) -> ProgramResult:
        """The text is given on standard input, and as a file."""
        setup, place, machine = self._setup, self._place, self._place.machine
        path = f"{self._folder}/{name}.{'txt' if job else 'jsonl'}"
        async with self.proxy.serving(await machine.listen(), machine.shares_network) as address:
            tools, preset = self.proxy.tools, setup.preset
            values = self._values(address)
            values |= {"task": _as_argument(text), "task_file": path} if job else {name: path}
            own = (job.files(address) if job else {}) | (command_file("tool", address) if tools else {})
            own |= self._preset_files(values)
            files = {f"{self._folder}/{inner}": file for inner, file in own.items()}
            await machine.write(files | {path: File(text.encode()), f"{self._folder}/began": File(b"")})
            command, given = setup.installation.resolved(words), dict(setup.variables)
            if tools:
                command += preset.mcp_arguments if preset and words == preset.command else ()
                given |= {
                    "SELFGYM_MCP_URL": "{mcp_url}",
                    **(preset.mcp_variables if preset else {}),
                    **setup.config.env,
                }
            command = [self._filled(word, values) for word in command]
            if place.is_in_container:
                command = [*with_lent_interpreter(command, setup.installation.search_path)]
            variables = self._variables(address) | {
                key: self._filled(value, values) for key, value in given.items()
            }
            program = Program(command, place.folder, variables, text.encode(), seconds)
            ended = await program.run(machine, self.calls.waiting.seconds, lambda: self.calls.limit)
        if tools and tools.failure:
            raise tools.failure
        await self.calls.raise_any_failure(was_stopped=bool(ended.limit))
        output = setup.censor(as_displayed(ended.output.decode(errors="replace")))
        return ended._replace(output=output.encode(), errors=setup.censor(as_displayed(ended.errors)))

    def _preset_files(self, values: Mapping[str, str]) -> dict[str, File]:
        files, preset = {}, self._setup.preset
        for path, text in preset.files.items() if preset else ():
            files[path] = File((text if path.endswith(".py") else self._filled(text, values)).encode())
        for name, program in self._setup.installation.helpers.items():
            command = shlex.join(lent_program(program) if self._place.is_in_container else [str(program)])
            files[f"bin/{name}"] = File(f'#!/bin/bash\nexec {command} "$@"\n'.encode(), executable=True)
        return files

    def _values(self, address: str) -> dict[str, str]:
        model = self._model
        values = {
            "url": f"{address}/v1",
            "mcp_url": f"{address}/mcp",
            "model": model.name.partition("/")[2],
            "home": self._place.machine.home,
        }
        if not self._setup.preset:
            return values
        return values | {
            "api": self._setup.api_for(model),
            "window": str(model.max_input_tokens + model.max_output_tokens),
            "max_output": str(model.max_output_tokens),
            "program": str(self._setup.installation.preset_program),
            "folder": self._folder,
        }

    def _filled(self, word: str, values: Mapping[str, str]) -> str:
        if self._place.moved and f"{word}/".startswith(f"{self._place.moved[0]}/"):
            word = word.replace(*self._place.moved, 1)
        return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), word).replace("\0", "")

    def _variables(self, address: str) -> dict[str, str]:
        """Nothing of selfgym's own environment is passed on, so no real key is."""
        own = {**layout.VARIABLES, **self._place.variables}
        folders = [
            f"{self._folder}/bin",
            self._setup.installation.search_path,
            own["PATH"],
            SYSTEM_PATH,
        ]
        return own | {
            "PATH": ":".join(filter(None, folders)),
            "HOME": self._place.machine.home,
            "OPENAI_BASE_URL": f"{address}/v1",
            "OPENAI_API_BASE": f"{address}/v1",
            "OPENAI_API_KEY": _DUMMY_KEY,
            "ANTHROPIC_BASE_URL": address,
            "ANTHROPIC_API_KEY": _DUMMY_KEY,
        }

    async def snapshot_left(self) -> Snapshot:
        """The snapshot with the home as it is now. Raises UnusableReply if that cannot be kept."""
        setup, place = self._setup, self._place
        job = {
            "home": place.machine.home,
            "older": f"{self._folder}/began" if place.uses_overlay else None,
            "state": setup.state,
            "ignore": setup.ignore,
            "max_bytes": setup.home_bytes,
            "max_files": MAX_FILES,
        }
        command = place.machine.script(_READ_HOME)
        reader = Program(
            command, None, {}, json.dumps(job).encode(), _READING_SECONDS, 2 * setup.home_bytes + 10**8
        )
        ended = await reader.run(place.machine)
        if ended.status == TOO_LARGE:
            raise UnusableReply(
                f"It was full, or held more than {setup.config.max_home_megabytes:,} MB or {MAX_FILES:,} "
                "files."
            )
        if ended.status != 0:
            raise UnusableReply(f"It could not be read: {ended.errors.strip()[-200:]}")
        return setup.after_playing(self._snapshot, parse_listing(ended.output, place.home))


def _as_argument(text: str) -> str:
    return text if len(text.encode()) <= _LONGEST_ARGUMENT else clip(text, _LONGEST_ARGUMENT // 4)
