"""The one way to open a run folder and start work on it. A new folder is made only once all checks pass."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from selfgym.core.errors import InputError
from selfgym.core.snapshot import Snapshot, code_of
from selfgym.engine.calls.judge_trials import JudgeTrials
from selfgym.engine.calls.models import Models, OpenModels
from selfgym.engine.calls.progress import Progress
from selfgym.engine.context import Context, Prepared, make_contexts
from selfgym.engine.prepare import prepare
from selfgym.engine.scheduling import Work, run_to_end
from selfgym.experiment.plan import Plan
from selfgym.machines.sandbox import hide, require_sandbox
from selfgym.models.config import ModelConfig
from selfgym.store.database import is_run_folder
from selfgym.store.folder import RunFolder
from selfgym.store.reader import Reader
from selfgym.store.schema import REPORT
from selfgym.store.writer import Store


class Session:
    """Holds the folder's lock, the models and the machines until it is closed."""

    def __init__(self, out: Path, progress: Progress) -> None:
        self._out = out
        self._progress = progress
        self._stack = AsyncExitStack()
        self._judge_trials = JudgeTrials()
        self.opened = OpenModels()
        self.folder: RunFolder | None = None  # It is None until there is a run folder.

    async def __aenter__(self) -> Self:
        if is_run_folder(self._out):
            self.folder = self._stack.enter_context(RunFolder(self._out))
        elif (self._out / REPORT).exists():
            raise InputError(
                f"{self._out} is no run folder, and its {REPORT} would be lost. Choose another --out."
            )
        self._stack.push_async_callback(self.opened.close)
        hide(self._out)
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await self._stack.__aexit__(*failure)

    def stores(self) -> dict[str, Store]:
        """The conditions by name, for work that may add one. Those that hold nothing are forgotten."""
        if self.folder is None:
            return {}
        self.folder.remove_blank_conditions()
        return self.folder.stores()

    def models(self, plan: Plan, player: tuple[str, ModelConfig] | None = None) -> Models:
        return Models(plan, self.opened, player)

    async def prepare(
        self,
        plan: Plan,
        models: Models,
        store: Reader | None,
        snapshots: Mapping[str, Snapshot] = {},
        ray: str | None = None,
    ) -> Prepared:
        """Raises InputError if anything is lacking. `snapshots` has further ones that will play, by name."""
        for name, snapshot in snapshots.items():
            models.require_adapter_support(snapshot, name)
        if any(map(code_of, snapshots.values())):
            require_sandbox()
        prepared = await prepare(self._stack, plan, models, store, self._out, self._progress, ray)
        for name, snapshot in snapshots.items():
            models.check_room(snapshot, name)
        return prepared

    def open_to_write(self) -> RunFolder:
        """The checks take a while and hold no lock, so another process may have made the folder meanwhile."""
        if self.folder is None:
            self.folder = self._stack.enter_context(RunFolder(self._out))
            if self.folder.stores():
                raise InputError(f"Another selfgym process has just used {self._out}. Run the command again.")
        return self.folder

    def contexts(self, prepared: Sequence[Prepared], stores: Sequence[Store]) -> list[Context]:
        return make_contexts(prepared, stores, self._progress, self._judge_trials)

    async def run(
        self,
        contexts: Sequence[Context],
        work: Sequence[Work],
        planned: int,
        finished: int,
        budget_covers: Iterable[Reader] | None = None,
    ) -> None:
        """Raises RunStopped if anything is left undone."""
        folder = self.open_to_write()
        folder.database.keep_migration()
        await run_to_end(folder, contexts, work, planned, finished, budget_covers)
