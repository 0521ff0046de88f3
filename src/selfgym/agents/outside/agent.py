"""Plays an episode by starting the user's own program."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from selfgym.agents.base import Agent, Attempt, Calls
from selfgym.agents.outside.cases import CaseJob
from selfgym.agents.outside.conversation import ConversationJob
from selfgym.agents.outside.jobs import AgentJob, GameJob, QuestionJob, TerminalJob
from selfgym.agents.outside.launch import Launch, Place
from selfgym.agents.outside.machines import IsolatedMachine
from selfgym.agents.outside.places import Places
from selfgym.agents.outside.program import ProgramResult
from selfgym.agents.outside.proxy.conversations import AnsweredCall
from selfgym.agents.outside.setup import AgentSetup
from selfgym.agents.outside.skill_watch import KNOWN
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.core.environment import Environment, Opening
from selfgym.core.episode import Status
from selfgym.core.errors import BadSetup, Fault, UnusableReply
from selfgym.core.snapshot import Snapshot
from selfgym.core.tools import Toolbox
from selfgym.machines.work_folder import FOLDER
from selfgym.models.config import ModelConfig
from selfgym.replies import format_of
from selfgym.replies.environment import TextEnvironment
from selfgym.tasks.evals.environment import CaseEnvironment
from selfgym.tasks.terminal.environment import TerminalEnvironment

# With these words or statuses, the loader or the shell says that a program cannot start.
_CANNOT_LOAD = re.compile(r"version `\w+_[\d.]+' not found|error while loading shared libraries")
_CANNOT_START = (126, 127)
_NOT_FOUND = re.compile(r"No module named|Cannot find (?:module|package)|No such file|can't open file")
_MOUNT_HINT = (
    "\nIn the sandbox it sees only the system and its mounts. Add what it needs to agent.mounts, "
    'such as ".venv" for its packages.'
)


class OutsideAgent(Agent):
    """It plays only on this machine, in `places` that have been opened."""

    def __init__(self, setup: AgentSetup, places: Places, model: ModelConfig) -> None:
        self._setup = setup
        self._model = model
        self.places = places

    @contextmanager
    def preparing(self, environment: Environment, snapshot: Snapshot) -> Iterator[None]:
        if isinstance(environment, TerminalEnvironment):
            with self.places.around(environment, snapshot):
                yield
        else:
            yield

    async def play(
        self, environment: Environment, opening: Opening, snapshot: Snapshot, calls: Calls
    ) -> Attempt:
        assert isinstance(calls, RelayedCalls)
        if isinstance(environment, TerminalEnvironment):
            return await self._play_task(environment, snapshot, calls, opening.lent)
        if isinstance(environment, CaseEnvironment):
            return await self._play_case(environment, opening, snapshot, calls)
        job: AgentJob
        toolboxes = opening.lent
        if isinstance(environment, TextEnvironment):
            job = (GameJob if format_of(environment.briefing).scores_each_step else QuestionJob)(environment)
        else:
            job = ConversationJob(environment, opening)
            toolboxes = (job, *toolboxes)
        async with self.places.new(snapshot) as place:
            launch = self._launch(place, snapshot, calls, toolboxes)
            return await _with_home_kept([await self._play(job, launch, place, calls)], launch, calls)

    async def reflect(
        self, snapshot: Snapshot, trajectories: str, calls: RelayedCalls
    ) -> tuple[Snapshot, str]:
        """Returns the snapshot with the home that the commands leave, and what they have printed."""
        async with self.places.new(snapshot, copies_home=True) as place:
            most_calls = self._setup.config.reflect_max_calls
            launch = Launch(self._setup, self._model, place, snapshot, calls, most_calls)
            printed = []
            for words in self._setup.after_batch:
                ended = await launch.reflect(words, trajectories)
                if ended.limit:
                    raise Fault(
                        "learner",
                        f"reflect was stopped: {ended.limit} Raise reflect_timeout or reflect_max_calls.",
                    )
                if problem := ended.describe():
                    raise Fault("learner", f"reflect failed. {launch.proxy.wrong_api or problem}")
                await place.machine.kill_all()
                printed.append(ended.output.decode(errors="replace").strip())
            return await launch.snapshot_left(), "\n".join(printed)

    def _launch(
        self,
        place: Place,
        snapshot: Snapshot,
        calls: RelayedCalls,
        toolboxes: Sequence[Toolbox],
        awaited_skills: Sequence[str] = (),
    ) -> Launch:
        most_calls = self._setup.config.max_calls
        return Launch(self._setup, self._model, place, snapshot, calls, most_calls, toolboxes, awaited_skills)

    async def _play_task(
        self,
        environment: TerminalEnvironment,
        snapshot: Snapshot,
        calls: RelayedCalls,
        lent: Sequence[Toolbox],
    ) -> Attempt:
        """The program starts once for each stage, with the home that the last one left."""
        place = await self.places.in_task(environment, snapshot)
        launch = self._launch(place, snapshot, calls, lent)
        attempts = []
        while True:
            attempts.append(
                await self._play(TerminalJob(environment, environment.instruction), launch, place, calls)
            )
            await environment.workspace.machine.require_room(attempts[-1].note.encode())
            if not await environment.next_stage():
                return await _with_home_kept(attempts, launch, calls)
            place = await self.places.in_task(environment, snapshot)

    async def _play_case(
        self, environment: CaseEnvironment, opening: Opening, snapshot: Snapshot, calls: RelayedCalls
    ) -> Attempt:
        async with self.places.new(snapshot) as place:
            place.seconds = environment.playing.seconds or place.seconds
            if isinstance(place.machine, IsolatedMachine):
                await environment.open_folder(place.machine.runner)
                place.folder = FOLDER
            launch = self._launch(place, snapshot, calls, opening.lent, opening.awaited_skills)
            job = CaseJob(environment, launch.calls.results)
            attempt = await self._play(job, launch, place, calls)
            if launch.calls.limit == KNOWN:
                attempt = replace(attempt, note="", status=None)
            work = await environment.look_at_work()
            await environment.close()  # Its folder goes with this machine.
            attempt = await _with_home_kept([attempt], launch, calls)
            return replace(attempt, messages=tuple(job.messages), work=work)

    async def _play(self, job: AgentJob, launch: Launch, place: Place, calls: RelayedCalls) -> Attempt:
        earlier_calls = len(launch.calls.answered)
        ended = await launch.play(job, place)
        self._retry_if_overlay_failed(place, ended)
        cannot_start = ended.status in _CANNOT_START or _CANNOT_LOAD.search(ended.errors)
        if place.is_in_container and cannot_start and not launch.calls.answered:
            raise Fault("sandbox", f"The agent's program cannot run in the task's image. {ended.describe()}")
        not_copied = ""
        if place.task_home:  # Its processes stay, since a terminal task's tests may need a server of its own.
            not_copied = await place.task_home.copy_back()
        else:
            await place.machine.kill_all()
        _check_setup(launch, ended, calls)
        if launch.calls.answered and not ended.describe():
            self._require_tools_fetched(launch)
        await launch.calls.require_working_server()
        answered = launch.calls.answered[earlier_calls:]
        steps = await job.finish(self._reply(job, answered, ended), answered)
        notes = [
            ended.describe(),
            not_copied,
            launch.calls.declined and f"A request was turned away. {launch.calls.declined}",
        ]
        status: Status | None = "timeout" if ended.limit else "crashed" if ended.has_crashed else None
        tool_calls = sum(len(call.reply.message.tool_calls) for call in answered)
        return Attempt(tuple(steps), tool_calls, " ".join(filter(None, notes)), status=status)

    def _require_tools_fetched(self, launch: Launch) -> None:
        """A program that lacks its MCP client plays on without the tools, and says nothing of it."""
        preset, tools = self._setup.preset, launch.proxy.tools
        if preset and preset.speaks_mcp and not self._setup.config.command and tools and not tools.was_listed:
            problem = f"The agent never fetched the episode's tools. Install it with: {preset.install}"
            raise BadSetup(problem, was_paid_for=True)

    def _retry_if_overlay_failed(self, place: Place, ended: ProgramResult) -> None:
        """A folder of an overlay cannot be renamed. That is no fault of the agent's, so it is not scored."""
        if place.uses_overlay and "cross-device link" in ended.errors.lower():
            self.places.has_overlays = False
            raise Fault("sandbox", "The agent could not rename a folder of its home, which is now copied.")

    def _reply(self, job: AgentJob, answered: Sequence[AnsweredCall], ended: ProgramResult) -> str:
        if self._setup.preset is None or self._setup.preset.prints_reply:
            return ended.output.decode(errors="replace")
        texts = [call.reply.text for call in answered]
        if isinstance(job, CaseJob):
            return next(filter(None, reversed(texts)), "")
        reply_format = format_of(job.environment.briefing)
        answers = [
            text for text in texts if (parsed := reply_format.parse(text)).action and not parsed.is_inferred
        ]
        return (answers or texts or [""])[-1]


async def _with_home_kept(attempts: Sequence[Attempt], launch: Launch, calls: RelayedCalls) -> Attempt:
    """Join the attempts at a task's stages into one, and give the engine the home if it wants that."""
    notes = [attempt.note for attempt in attempts]
    if calls.keeps_home:
        try:
            calls.left = await launch.snapshot_left()
        except UnusableReply as error:
            notes.append(f"Its home was not kept. {error}")
            calls.warn(f"After some train episodes, the agent's home was not kept. {error}")
    return Attempt(
        tuple(step for attempt in attempts for step in attempt.steps),
        sum(attempt.tool_calls for attempt in attempts),
        " ".join(filter(None, dict.fromkeys(notes))),
        status=next((attempt.status for attempt in attempts if attempt.status), None),
        skills=launch.calls.watch.use,
    )


def _check_setup(launch: Launch, ended: ProgramResult, calls: RelayedCalls) -> None:
    """A bad set-up looks like wrong answers, so whatever points to one is said, and may stop the run."""
    proxy, was_answered = launch.proxy, bool(launch.calls.answered)
    if proxy.refused_route:
        calls.warn(f"The agent called {proxy.refused_route}, which the proxy does not serve.")
    if not was_answered and proxy.wrong_api:
        calls.suspect_setup(proxy.wrong_api, was_answered)
        raise Fault("provider", proxy.wrong_api)
    if not was_answered and launch.calls.declined:
        calls.suspect_setup(f"The agent's requests were turned away. {launch.calls.declined}", was_answered)
    elif ended.has_crashed and not ended.has_met_sandbox_limit:
        hint = _MOUNT_HINT if _NOT_FOUND.search(ended.errors) else ""
        calls.suspect_setup(ended.describe() + hint, was_answered)
    elif not was_answered and not ended.has_crashed:
        calls.warn(
            "In some episodes the agent made no model call. It may answer from a cache, or ignore the proxy."
        )
