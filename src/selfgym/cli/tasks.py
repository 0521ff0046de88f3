"""selfgym tasks"""

from pathlib import Path

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say


@click.command(cls=Command)
@click.argument("folder", metavar="DIR", type=flags.PATH, help="A new or empty folder.")
@click.option(
    "--seed", type=int, default=0, help="Another seed gives other data and other house conventions."
)
@click.option("--unwritten", is_flag=True, help="Write builtin-unwritten, with the conventions of run 0.")
def tasks(folder: Path, seed: int, unwritten: bool) -> None:
    """Write the built-in terminal tasks as Harbor task folders."""
    from selfgym.tasks.builtin import generate, write_suite
    from selfgym.tasks.builtin.unwritten import UnwrittenSuite

    written = UnwrittenSuite(seed).first_run() if unwritten else generate(seed)
    write_suite(folder, written)
    say(f"Wrote {len(written)} tasks to {folder}")
