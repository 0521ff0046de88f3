"""Making a machine ready for an outside agent, with a snapshot's home and any other revision of its code."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path

from selfgym.agents.outside.bytecode import compile_libraries
from selfgym.agents.outside.home import Home
from selfgym.agents.outside.home_folders import HomeFolders, write_home
from selfgym.agents.outside.launch import Place
from selfgym.agents.outside.lending import hidden_in_lent_folders, lent_mounts
from selfgym.agents.outside.machines import HostMachine, IsolatedMachine
from selfgym.agents.outside.setup import AgentSetup
from selfgym.agents.outside.task_home import TaskHome
from selfgym.core.errors import Fault, InputError
from selfgym.core.snapshot import MOUNT, MOUNT_NAME, Snapshot, blobs_of, per_snapshot
from selfgym.machines.extras import AGENT_FOLDER, Extras
from selfgym.machines.files import File
from selfgym.machines.sandbox import Sandbox, require_sandbox
from selfgym.machines.sandbox.base import release_bases
from selfgym.machines.sandbox.sharing import reachable
from selfgym.machines.scratch import scratch_folder
from selfgym.tasks.terminal.config import is_root
from selfgym.tasks.terminal.environment import TerminalEnvironment

# An overlay starts at once, but its folders cannot be renamed. So a home that is quick to copy is copied.
_MOST_COPIED_BYTES = 5_000_000
_MOST_COPIED_FILES = 200
_PACKAGE = Path(__file__).parents[2]


class Places:
    def __init__(self, setup: AgentSetup) -> None:
        self._setup = setup
        self._home_of = per_snapshot(setup.home_to_play_in)
        self._cleanup = ExitStack()
        self._mounts: dict[str, Path] = {}
        self._private: list[Path] = []  # These are the paths to hide, as the agent would see them.
        self.has_overlays = False  # It is switched off again for an agent that an overlay gets in the way of.

    async def open(self, out: Path, note: Callable[[str], None] = lambda _: None) -> None:
        """Raises InputError unless the agent's sandbox really starts. `out` is the run folder."""
        scratch = self._cleanup.enter_context(scratch_folder())
        self._cleanup.callback(release_bases)
        self._homes = HomeFolders(scratch)
        if self._setup.config.isolation == "none":
            return
        try:
            require_sandbox()
        except InputError as error:
            raise InputError(
                f'{error}\nFor an agent that you trust, set isolation = "none" under [agent].'
            ) from None
        try:
            installation = self._setup.installation
            await compile_libraries(installation, note)
            for path in installation.mounts:
                # A virtual environment uses neither the packages nor the tests of the Python behind it.
                needless = ("site-packages", "test") if path in installation.pythons else ()
                self._mounts[str(path)] = await asyncio.to_thread(reachable, path, scratch, needless)
            self._lent = lent_mounts(installation.mounts, scratch)
        except OSError as error:
            raise InputError(f"{self._setup.place}: mounts: {error}") from None
        # selfgym may be installed in a mounted environment, and its code has the built-in tasks' solutions.
        private = {*installation.hidden, out.resolve(), _PACKAGE.resolve()}
        self._private = [
            mount / path.relative_to(mount.resolve())
            for mount in installation.mounts
            for path in sorted(private)
            if path.is_relative_to(mount.resolve()) and private.isdisjoint(path.parents)
        ]
        if problem := await self._why_no_start(uses_overlay=False):
            raise InputError(
                f"{self._setup.place}: the agent's sandbox cannot start: {problem}. Check its mounts."
            )
        # Older kernels and versions of bubblewrap have no overlays.
        self.has_overlays = not await self._why_no_start(uses_overlay=True)

    async def _why_no_start(self, uses_overlay: bool) -> str:
        try:
            with self._extras(Snapshot(), self._home_of(Snapshot())) as extras:
                async with Sandbox(extras=replace(extras, uses_overlay=uses_overlay)):
                    return ""
        except Fault as fault:
            return fault.message

    def close(self) -> None:
        self._cleanup.close()

    @asynccontextmanager
    async def new(self, snapshot: Snapshot, copies_home: bool = False) -> AsyncIterator[Place]:
        """A machine of the agent's own, for a question, a game or reflecting."""
        home = self._home_of(snapshot)
        if self._setup.config.isolation == "none":
            async with self._on_host(snapshot, home) as place:
                yield place
            return
        # A user's own agent starts in the experiment's folder, so its relative paths work as on the host.
        folder = f"{AGENT_FOLDER}/work" if self._setup.preset else str(self._setup.installation.folder)
        with self._extras(snapshot, home) as extras:
            uses_overlay = extras.uses_overlay and not copies_home
            as_root = bool(self._setup.config.root)  # Some programs, such as initdb, refuse to run as root.
            own = replace(extras, folder=folder, uses_overlay=uses_overlay, is_root=as_root)
            async with Sandbox(extras=own) as sandbox:
                machine = IsolatedMachine(sandbox.runner, extras.network)
                await machine.write(self._instructions_in(folder, home))
                yield Place(machine, home, folder, uses_overlay)

    @contextmanager
    def around(self, environment: TerminalEnvironment, snapshot: Snapshot) -> Iterator[None]:
        """Adds what the agent needs to a terminal task's own machine, which must start within this block."""
        with self._extras(snapshot, self._home_of(snapshot)) as extras:
            environment.extras = replace(extras, is_root=self._setup.config.root is not False)
            if environment.placement.engine:
                environment.extras = replace(
                    extras,
                    uses_overlay=False,
                    mounts={**extras.mounts, **self._lent},
                    hidden_folders=[*extras.hidden_folders, *hidden_in_lent_folders()],
                )
            yield

    async def in_task(self, environment: TerminalEnvironment, snapshot: Snapshot) -> Place:
        """The place for the task's present stage."""
        workspace, extras, is_in_container = (
            environment.workspace,
            environment.extras,
            bool(environment.placement.engine),
        )
        assert extras is not None
        await workspace.machine.resume()
        user = environment.stage.agent.user or workspace.user
        runner = workspace.runner(user)
        if not is_root(user or None):
            await workspace.machine.runner.run_checked("chown", "-hR", "--", user, AGENT_FOLDER)
        machine = IsolatedMachine(runner, shares_network=extras.network and not is_in_container)
        task_home = TaskHome(runner, workspace.variables)
        await task_home.link(self._setup.installation.mounts)
        return Place(
            machine,
            self._home_of(snapshot),
            workspace.folder,
            extras.uses_overlay,
            environment.seconds,
            workspace.variables,
            task_home,
            is_in_container,
        )

    @contextmanager
    def _extras(self, snapshot: Snapshot, home: Home) -> Iterator[Extras]:
        with ExitStack() as in_use:
            mounts = dict(self._mounts)
            if replaced := self._replaced_path(snapshot):
                code = in_use.enter_context(
                    self._homes.using(f"mount {snapshot.id}", self._code_of(snapshot))
                )
                mounts.pop(str(replaced), None)  # It may lie within another mount, so it must come last.
                mounts[str(replaced)] = code / replaced.name if replaced.is_file() else code
            folder = in_use.enter_context(self._homes.using(snapshot.id, home))
            is_large = home.size > _MOST_COPIED_BYTES or len(home.files) > _MOST_COPIED_FILES
            uses_overlay = self.has_overlays and is_large
            # The run folder is made later, and another revision of a mount has other files.
            sources = {str(path): _source_of(path, mounts) for path in self._private}
            yield Extras(
                folder,
                self._setup.home_bytes,
                uses_overlay,
                mounts,
                self._setup.config.network,
                hidden_files=[path for path, source in sources.items() if source.is_file()],
                hidden_folders=[path for path, source in sources.items() if source.is_dir()],
            )

    @asynccontextmanager
    async def _on_host(self, snapshot: Snapshot, home: Home) -> AsyncIterator[Place]:
        with scratch_folder() as scratch:
            machine = HostMachine(scratch)
            for name in ("home", "work", "mount"):
                (scratch / name).mkdir()
            write_home(home, scratch / "home")
            # It starts in an empty folder, so that what it writes there cannot reach another episode.
            place = Place(machine, home, str(scratch / "work"), uses_overlay=False)
            await machine.write(self._instructions_in(place.folder, home))
            if replaced := self._replaced_path(snapshot):
                write_home(self._code_of(snapshot), scratch / "mount")
                place.moved = (
                    str(replaced),
                    str(scratch / "mount" / (replaced.name if replaced.is_file() else "")),
                )
            try:
                yield place
            finally:
                await machine.kill_all()

    def _instructions_in(self, folder: str, home: Home) -> dict[str, File]:
        """A user's own agent may look for its instructions where it starts, so they are copied there too."""
        name = self._setup.config.instructions
        path = Path(folder, name or "")
        if name not in home.files or self._setup.preset or self._setup.installation.holds(path):
            return {}
        return {str(path): File(home.files[name].data)}

    def _replaced_path(self, snapshot: Snapshot) -> Path | None:
        name = snapshot.read(MOUNT_NAME)
        return Path(os.path.abspath(self._setup.installation.folder / name)) if name else None

    def _code_of(self, snapshot: Snapshot) -> Home:
        files = {path.removeprefix(MOUNT): blob for path, blob in blobs_of(snapshot, MOUNT).items()}
        return Home(files, programs=set(files)).rewritten(self._setup.secrets.restored)


def _source_of(path: Path, mounts: Mapping[str, Path]) -> Path:
    """Where a path within the mounts lies on the host. A later mount covers an earlier one."""
    target = [target for target in mounts if path.is_relative_to(target)][-1]
    return mounts[target] / path.relative_to(target)
