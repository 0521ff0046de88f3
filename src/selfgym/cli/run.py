"""selfgym run"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say, warn

if TYPE_CHECKING:
    from selfgym.analysis.findings import Findings
    from selfgym.experiment.plan import Plan


@click.command(cls=Command)
@click.option(
    "--out",
    metavar="DIR",
    type=flags.PATH,
    required=True,
    help="The run folder. If it holds this run, it resumes.",
)
@flags.experiment
@flags.CONCURRENCY
@flags.SETS
@click.option("--ray", metavar="ADDRESS", help="A Ray cluster, as HOST:PORT.")
@flags.REPORT
def run(
    out: Path, file: Path | None, sets: Sequence[str], ray: str | None, report: bool, **settings: Any
) -> None:
    """Run an experiment, or resume it."""
    run_plans(flags.plans_of(file, sets, out, **settings), out, ray, report)


def run_plans(plans: list["Plan"], out: Path, ray: str | None = None, report: bool = True) -> None:
    from selfgym.cli.progress import with_progress
    from selfgym.engine.run import run_experiment
    from selfgym.report.refresh import Reporting

    for note in dict.fromkeys(note for plan in plans for note in plan.notes):
        warn(note)
    with Reporting(out, report, lambda path: say(f"\nReport: {path}")) as reporting:
        with_progress(partial(run_experiment, plans, out, ray=ray))
        _print_results(reporting.findings(), out)


def _print_results(findings: list["Findings"], out: Path) -> None:
    from selfgym.cli.layout import print_blocks
    from selfgym.cli.results_text import end_of_run_blocks

    print_blocks(end_of_run_blocks(findings, out))
