"""selfgym improve"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.exits import exit_with_verdict
from selfgym.cli.terminal import announce_report, warn

if TYPE_CHECKING:
    from selfgym.analysis.improve import ImproveResult


@click.command(cls=Command)
@click.argument("path", help="A skill's folder, or a text file.")
@click.option("--config", metavar="FILE", type=flags.PATH, help="The model, the tasks and more, in TOML.")
@click.option(
    "--out",
    metavar="DIR",
    type=flags.PATH,
    default="runs/improve",
    help="It keeps every search, and resumes one.",
)
@click.option("--learner", metavar="NAME", help="Any learner that writes text. By default skillopt.")
@click.option("--worth", type=float, help="The smallest gain that matters. By default 0.1.")
@click.option("--usd", type=float, help="The most to spend on all of it, in US dollars.")
@click.option("--max-episodes", type=int, help="The most episodes to play in all.")
@click.option("--candidates", type=int, default=50, help="The most proposals to ask for.")
@click.option(
    "--fixed-tasks/--new-tasks", default=None, help="Confirm for the sealed tasks, or for new ones too."
)
@click.option("--apply", is_flag=True, help="After a pass, write the change to PATH.")
@flags.AS_JSON
@flags.MODEL
@flags.BASE_URL
@flags.CONCURRENCY
@flags.SETS
@flags.REPORT
def improve(
    path: str,
    config: Path | None,
    out: Path,
    learner: str | None,
    worth: float | None,
    usd: float | None,
    max_episodes: int | None,
    candidates: int,
    fixed_tasks: bool | None,
    apply: bool,
    as_json: bool,
    model: str | None,
    base_url: str | None,
    concurrency: int | None,
    sets: Sequence[str],
    report: bool,
) -> None:
    """Search for a better skill or prompt, and hand over a patch only if sealed tasks confirm its gain.

    It exits with 0 if there is a patch, 3 if nothing better was found, and 4 if that stays undecided.
    """
    from selfgym.analysis import improve as outcome
    from selfgym.cli.progress import with_progress
    from selfgym.core.documents import read_toml
    from selfgym.engine.search.run import search_and_confirm
    from selfgym.experiment.load import merged
    from selfgym.experiment.search.plan import SearchPlan, Wanted
    from selfgym.report.refresh import Reporting

    changes = flags.overrides(sets, model=model, base_url=base_url, concurrency=concurrency)
    written = merged(read_toml(config) if config else {}, changes)
    folder, place = (config.resolve().parent, str(config)) if config else (Path.cwd(), "the command line")
    wanted = Wanted(learner, worth, usd, max_episodes, candidates, fixed_tasks)
    plan = SearchPlan(path, written, folder, place, wanted, config)
    for note in (*plan.notes, plan.forecast):
        warn(note)

    condition = partial(outcome.shown_condition, out, plan)
    with Reporting(out, report, announce_report, condition):
        with_progress(partial(search_and_confirm, plan, out, apply))
        result, files = outcome.hand_over(out, plan)
        try:
            result = outcome.apply(result, plan, files) if apply else result
        finally:
            print_result(result, as_json)
    exit_with_verdict(result.passed, result.verdict == "inconclusive")


def print_result(result: "ImproveResult", as_json: bool = False, is_running: bool = False) -> None:
    from selfgym.cli.layout import print_blocks, print_json, wrapped
    from selfgym.report.text import improve as text

    if as_json:
        print_json(asdict(result))
    else:
        print_blocks(
            [text.headline(result), *map(wrapped, [*text.paragraphs(result, is_running), *result.warnings])]
        )
