"""selfgym run"""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from selfgym.cli import flags
from selfgym.cli.terminal import say, warn

if TYPE_CHECKING:
    from selfgym.experiment.plan import Plan


def run(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The run folder. If it holds this run, it resumes.")
    ],
    file: flags.File = None,
    preset: flags.Preset = None,
    games: flags.Games = None,
    tasks: flags.Tasks = None,
    learners: flags.Learners = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    runs: flags.Runs = None,
    seed: flags.Seed = None,
    concurrency: flags.Concurrency = None,
    sets: flags.Sets = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster, as HOST:PORT.")] = None,
    report: Annotated[bool, typer.Option(help="Write report.html at the end.")] = True,
) -> None:
    """Run an experiment, or resume it."""
    # Polars keeps freed memory for a second, which adds a fifth to a large run's peak. This makes it return
    # the memory at once. It is not set for every command, since it slows `stats` on large tables.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    chosen = {"preset": preset, "games": games, "tasks": tasks, "learners": learners, "runs": runs}
    reach = {"model": model, "base_url": base_url, "concurrency": concurrency}
    run_plans(flags.plans_of(file, sets, out, seed=seed, **chosen, **reach), out, ray, report)


def run_plans(plans: list["Plan"], out: Path, ray: str | None = None, report: bool = True) -> None:
    from selfgym.cli.progress import with_progress
    from selfgym.engine.run import run_experiment
    from selfgym.report.refresh import reporting

    for note in dict.fromkeys(note for plan in plans for note in plan.notes):
        warn(note)
    with reporting(out, lambda path: say(f"\nReport: {path}")) if report else nullcontext():
        with_progress(partial(run_experiment, plans, out, ray=ray))
        _print_results(out)


def _print_results(out: Path) -> None:
    from selfgym.analysis.findings import findings_of
    from selfgym.analysis.load.sources import read_all
    from selfgym.cli.layout import print_blocks
    from selfgym.cli.results_text import end_of_run_blocks

    print_blocks(end_of_run_blocks(findings_of(read_all([out], steps=False)), out))
