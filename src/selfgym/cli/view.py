"""selfgym view"""

from typing import Annotated

import typer

from selfgym.cli import flags


def view(
    folder: flags.Folder,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="By default any free one.")] = 0,
) -> None:
    """Serve the whole run on this machine, live while it runs."""
    from selfgym.report.server import serve

    serve(folder, port, lambda url: print(f"Open {url} (Ctrl-C ends this)", flush=True))
