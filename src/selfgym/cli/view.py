"""selfgym view"""

from pathlib import Path

import click

from selfgym.cli import flags
from selfgym.cli.command import Command


@click.command(cls=Command)
@flags.FOLDER
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="INTEGER",
    help="The port to listen on. By default a folder keeps its own.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="Listen here instead. Whoever reaches it can read the whole run.",
)
def view(folder: Path, port: int | None, host: str) -> None:
    """Browse a run folder in a web browser, also while it runs.

    The pages hold every episode, and are served to this machine only, unless you give --host.
    """
    from selfgym.report.server import serve

    serve(folder, port, lambda url: print(f"Open {url} (press Ctrl-C to stop)", flush=True), host)
