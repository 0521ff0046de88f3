"""Running an experiment and reading its results from Python.

Each function imports what only it needs, so that reading a folder does not load the engine.
"""

import gc
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfgym.core.errors import InputError
from selfgym.core.memory import OBJECTS_BETWEEN_COLLECTIONS, returning_memory_at_once
from selfgym.core.snapshot import Snapshot
from selfgym.report.export import frame
from selfgym.report.refresh import Reporting
from selfgym.store.chains import find_snapshot
from selfgym.store.reader import Reader, read_conditions
from selfgym.store.tables import TABLES

if TYPE_CHECKING:
    import polars as pl

    from selfgym.analysis.ab import AbResult
    from selfgym.analysis.gate import GateResult
    from selfgym.analysis.improve import ImproveResult

PathLike = str | os.PathLike[str]


class Run:
    """A run folder, finished or not. Each table is a Polars data frame, read when it is first used."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).absolute()
        self._condition: str | None = None
        with read_conditions(self.folder) as readers:
            self.complete = all(reader.manifest.complete for reader in readers)

    def __repr__(self) -> str:
        return f"<selfgym.Run {str(self.folder)!r}, {'complete' if self.complete else 'incomplete'}>"

    @cached_property
    def episodes(self) -> "pl.DataFrame":
        return self._table("episodes")

    @cached_property
    def steps(self) -> "pl.DataFrame":
        return self._table("steps")

    @cached_property
    def checks(self) -> "pl.DataFrame":
        return self._table("checks")

    @cached_property
    def skills(self) -> "pl.DataFrame":
        return self._table("skills")

    @cached_property
    def calls(self) -> "pl.DataFrame":
        return self._table("calls")

    @cached_property
    def updates(self) -> "pl.DataFrame":
        return self._table("updates")

    @cached_property
    def stats(self) -> "pl.DataFrame":
        """The rows of `selfgym stats --json`."""
        import polars as pl

        from selfgym.analysis.findings import summary_rows
        from selfgym.analysis.load.sources import read_all

        shown = [] if self._condition is None else [self._condition]
        rows = summary_rows(read_all([self.folder], steps=False), shown)
        return pl.DataFrame(rows, infer_schema_length=None, schema_overrides={"condition": pl.String})

    def snapshot(self, name: str) -> Snapshot:
        """By its id, or as LEARNER[/SUITE[/RUN]][@CHECKPOINT|@first|@last|@best]."""
        with Reader(self.folder, self._condition) as reader:
            return reader.snapshots.load(find_snapshot(reader, name).snapshot)

    def condition(self, name: str) -> "Run":
        """The same folder, narrowed to one condition of a sweep."""
        narrowed = Run(self.folder)
        with Reader(self.folder, name) as reader:
            narrowed._condition = reader.condition
            narrowed.complete = reader.manifest.complete
        return narrowed

    def _table(self, name: str) -> "pl.DataFrame":
        with read_conditions(self.folder) as readers:
            chosen = [reader for reader in readers if self._condition in (None, reader.condition)]
            return frame(chosen, TABLES[name])


@contextmanager
def _as_the_command_runs() -> Iterator[None]:
    """Imports and episodes make many objects and little garbage, so the collector runs seldom meanwhile."""
    usual, *_ = gc.get_threshold()
    is_frequent = 0 < usual < OBJECTS_BETWEEN_COLLECTIONS
    if is_frequent:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with returning_memory_at_once():
            yield
    finally:
        if is_frequent:
            gc.set_threshold(usual)


def load(folder: PathLike) -> Run:
    return Run(folder)


@_as_the_command_runs()
def run(
    experiment: PathLike | Mapping[str, Any], out: PathLike, *, ray: str | None = None, report: bool = True
) -> Run:
    """Runs or resumes an experiment, given as a TOML file or as a dict of the same shape.

    Raises InputError before any model call, or RunStopped if the run is incomplete and can be resumed.
    """
    from selfgym.engine.foreground import wait_for
    from selfgym.engine.run import run_experiment
    from selfgym.experiment.load import parse_experiment, read_experiment
    from selfgym.experiment.plan import plan_conditions

    if isinstance(experiment, Mapping):
        conditions = parse_experiment(_as_written(experiment), Path.cwd(), "the experiment")
    else:
        conditions = read_experiment(Path(experiment))
    folder = Path(out)
    plans = plan_conditions(conditions)
    with Reporting(folder, report):
        wait_for(partial(run_experiment, plans, folder, ray=ray))
    return Run(folder)


@_as_the_command_runs()
def ab(
    experiment: PathLike | Mapping[str, Any],
    a: PathLike,
    b: PathLike,
    out: PathLike,
    *,
    worth: float | None = None,
    margin: float | None = None,
    fixed_tasks: bool | None = None,
    max_episodes: int | None = None,
    report: bool = True,
) -> "AbResult":
    """Tests whether side B is better than A by `worth`, worse by less than `margin`, or else broke anything.

    The arguments are those of `selfgym ab`, and `fixed_tasks=False` is its `--new-tasks`. Raises InputError
    before any model call, or RunStopped if the comparison is incomplete and can be resumed.
    """
    from selfgym.analysis.ab import condition_of, read_result
    from selfgym.engine.compare.given import compare_given
    from selfgym.engine.foreground import wait_for
    from selfgym.experiment.given import Asked, GivenPlan

    written, base, place, file = _read(experiment)
    asked = Asked(worth, margin, fixed_tasks, max_episodes)
    given, folder = GivenPlan(written, base, place, os.fspath(a), os.fspath(b), asked, file), Path(out)
    with Reporting(folder, report, find_condition=partial(condition_of, folder, given)):
        wait_for(partial(compare_given, given, folder))
    return read_result(folder, given)


@_as_the_command_runs()
def gate(
    *paths: PathLike,
    base: str | None = None,
    model: str | None = None,
    agent: str | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    out: PathLike = "runs/gate",
    worth: float | None = None,
    allow_untested: bool = False,
    max_episodes: int | None = None,
    report: bool = True,
) -> "GateResult":
    """Tests each skill that differs from `base`, on its evals. The arguments are those of `selfgym gate`.

    Raises InputError before any model call, or RunStopped if the gate is incomplete and can be resumed.
    """
    from selfgym.analysis.gate import gate_result, read_gate
    from selfgym.engine.compare.gate import play_gate
    from selfgym.engine.foreground import wait_for
    from selfgym.experiment.gate import GatePlan, GateSettings
    from selfgym.experiment.load import merged

    written, _, _, file = _read(config or {})
    written = merged(written, {"model": {"name": model}} if model else {})
    written = merged(written, {"agent": {"preset": agent}} if agent else {})
    plan = GatePlan(
        list(map(Path, paths)), GateSettings(written, file, base, worth, max_episodes, allow_untested)
    )
    if not (comparisons := plan.comparisons()):
        return gate_result(plan.record, [])
    with Reporting(Path(out), report):
        wait_for(partial(play_gate, plan.record, comparisons, Path(out)))
    return read_gate(Path(out))


@_as_the_command_runs()
def improve(
    path: PathLike,
    config: PathLike | Mapping[str, Any],
    out: PathLike = "runs/improve",
    *,
    learner: str | type | Mapping[str, Any] | None = None,
    worth: float | None = None,
    usd: float | None = None,
    max_episodes: int | None = None,
    candidates: int = 50,
    fixed_tasks: bool | None = None,
    apply: bool = False,
    report: bool = True,
) -> "ImproveResult":
    """Searches for a better skill or prompt, and writes a patch only if sealed tasks confirm its gain.

    The arguments are those of `selfgym improve`. Raises InputError before any model call or if `apply` would
    overwrite an edit, or RunStopped if the work is incomplete and can be resumed.
    """
    from selfgym.analysis import improve as outcome
    from selfgym.engine.foreground import wait_for
    from selfgym.engine.search.run import search_and_confirm
    from selfgym.experiment.search.plan import SearchPlan, Wanted

    written, base, place, file = _read(config)
    wanted = Wanted(_with_names(learner), worth, usd, max_episodes, candidates, fixed_tasks)
    plan, folder = SearchPlan(os.fspath(path), written, base, place, wanted, file), Path(out)
    condition = partial(outcome.shown_condition, folder, plan)
    with Reporting(folder, report, find_condition=condition):
        wait_for(partial(search_and_confirm, plan, folder, apply))
        result, files = outcome.hand_over(folder, plan)
        return outcome.apply(result, plan, files) if apply else result


@_as_the_command_runs()
def regrade(folder: PathLike, changes: Mapping[str, Any] | None = None, *, report: bool = True) -> Run:
    """Grades the stored held-out replies again, and keeps the old grades. The agent's model is not called.

    `changes` has the shape of an experiment, as in {"tasks": {"grader": "math"}}. Raises InputError before
    any call to a judge, or RunStopped if some reply could not be graded.
    """
    from selfgym.engine.foreground import wait_for
    from selfgym.engine.grading.command import plans_to_regrade, regrade_folder

    path = Path(folder)
    plans = plans_to_regrade(path, _as_written(changes or {}))
    with Reporting(path, report):
        wait_for(partial(regrade_folder, plans, path, {}))
    return Run(path)


def _read(experiment: PathLike | Mapping[str, Any]) -> tuple[dict[str, Any], Path, str, Path | None]:
    """Its settings, the folder at which its paths start, what errors call it, and its file."""
    from selfgym.core.documents import read_toml

    if isinstance(experiment, Mapping):
        return _as_written(experiment), Path.cwd(), "the experiment", None
    file = Path(experiment)
    return read_toml(file), file.resolve().parent, str(file), file


def _as_written(experiment: Mapping[str, Any]) -> dict[str, Any]:
    from selfgym.tasks.given_rows import with_given_rows

    tasks = experiment.get("tasks")
    if isinstance(tasks, Mapping) and "sources" in tasks:
        experiment = {**experiment, "tasks": {**tasks, "sources": with_given_rows(tasks["sources"])}}
    written: dict[str, Any] = _with_names(experiment)
    return written


def _with_names(value: Any, key: object = None) -> Any:
    """A class or a grader may stand for its `module:name`, and a path for its text."""
    if isinstance(value, type) or (key == "grader" and inspect.isfunction(value)):
        return f"{value.__module__}:{value.__qualname__}"
    if callable(getattr(value, "update", None)) and not isinstance(value, Mapping | set):
        raise InputError(
            f"Give the class {type(value).__name__}, not an instance, and its options beside it, as in "
            '{"name": Class, "option": 1}. Each chain builds its own.'
        )
    if isinstance(value, Mapping):
        return {key: _with_names(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_names, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
