"""selfgym ab"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfgym.analysis.formats import some
from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.exits import exit_with_verdict
from selfgym.cli.terminal import announce_report, warn

if TYPE_CHECKING:
    from selfgym.analysis.ab import AbResult
    from selfgym.skills.agent_files import GivenSide

_SIDE = "A folder, a text file, RUN_FOLDER:SNAPSHOT, git:REVISION:PATH, or none."


@click.command(cls=Command)
@click.argument("file", type=flags.PATH, help="The model, and the games or tasks, in TOML.")
@click.argument("a", help=f"What you have now. {_SIDE}")
@click.argument("b", help="The candidate, in the same way.")
@click.option(
    "--out", metavar="DIR", type=flags.PATH, required=True, help="It keeps every comparison, and resumes one."
)
@click.option("--worth", type=float, help="Is B better? The smallest gain that matters.")
@click.option("--margin", type=float, help="Is B no worse? The largest loss allowed.")
@click.option(
    "--fixed-tasks/--new-tasks",
    default=None,
    help="Decide for these very tasks, as by default, or for new ones like them.",
)
@click.option("--max-episodes", type=int, help="The most that B may play. With a size, 3,000 by default.")
@flags.AS_JSON
@flags.MARKDOWN
@flags.MODEL
@flags.BASE_URL
@flags.CONCURRENCY
@flags.SETS
@flags.REPORT
def ab(
    file: Path,
    a: str,
    b: str,
    out: Path,
    worth: float | None,
    margin: float | None,
    fixed_tasks: bool | None,
    max_episodes: int | None,
    as_json: bool,
    markdown: Path | None,
    model: str | None,
    base_url: str | None,
    concurrency: int | None,
    sets: Sequence[str],
    report: bool,
) -> None:
    """Test whether a change to a prompt, skill or memory broke anything, or made it better.

    Without --worth or --margin, every check of every task must hold up. It exits with 0 if B passes, 3 if it
    fails, and 4 if that stays undecided.
    """
    from selfgym.analysis.ab import condition_of, read_result
    from selfgym.cli.layout import print_json
    from selfgym.cli.progress import with_progress
    from selfgym.core.documents import read_toml
    from selfgym.core.files import replacing, require_writable
    from selfgym.engine.compare.given import compare_given
    from selfgym.experiment.given import Asked, GivenPlan
    from selfgym.experiment.load import merged
    from selfgym.report.refresh import Reporting
    from selfgym.report.text.ab import as_markdown_summary

    written = merged(
        read_toml(file), flags.overrides(sets, model=model, base_url=base_url, concurrency=concurrency)
    )
    asked = Asked(worth, margin, fixed_tasks, max_episodes)
    plan = GivenPlan(written, file.resolve().parent, str(file), a, b, asked, file)
    if markdown is not None:
        require_writable(markdown)
    for note in (*plan.plan.notes, *_listing("A", plan.a), *_listing("B", plan.b)):
        warn(note)

    condition = partial(condition_of, out, plan)
    with Reporting(out, report, announce_report, condition):
        with_progress(partial(compare_given, plan, out))
        result = read_result(out, plan)
        if as_json:
            print_json(asdict(result))
        else:
            _print_result(result)
    if markdown is not None:
        with replacing(markdown) as summary:
            summary.write(as_markdown_summary(result).encode())
    exit_with_verdict(result.passed, result.verdict == "inconclusive")


def _listing(letter: str, side: "GivenSide") -> list[str]:
    """Says what was taken from a side, and what was left."""
    lines = [f"{letter} is {side.name}" + (f": {some(list(side.taken))}." if side.taken else ".")]
    by_reason = defaultdict(list)
    for path, reason in side.left.items():
        by_reason[reason].append(path)
    return lines + [f"  Left out, as {reason}: {some(paths)}." for reason, paths in by_reason.items()]


def _print_result(result: "AbResult") -> None:
    from selfgym.cli.layout import print_blocks, wrapped
    from selfgym.report.text import ab as text
    from selfgym.report.text.markup import as_text

    files = as_text(text.files_sheet(result)) if result.changed_files else ""
    print_blocks(
        [
            text.headline(result),
            *map(wrapped, text.paragraphs(result)),
            files,
            *map(wrapped, text.warnings(result)),
        ]
    )
