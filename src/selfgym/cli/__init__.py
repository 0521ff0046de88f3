"""The command line: parsing arguments and printing results.

Only the command that was asked for is imported. Each imports what it needs inside its function, so that
--help is quick.
"""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from selfgym.cli.terminal import warn
from selfgym.core.errors import InputError, RunStopped, SelfgymError
from selfgym.core.memory import OBJECTS_BETWEEN_COLLECTIONS, returning_memory_at_once

# --help lists the commands under these headings. Each is the function of its name, in the module of its name.
SECTIONS = {
    "Run experiments": ("demo", "plan", "run", "gate", "ab", "improve"),
    "Read results": ("stats", "report", "view", "compare", "export"),
    "Study what was learned": ("snapshot", "tips", "transfer"),
    "Prepare and check": ("check", "regrade", "play", "tasks", "import", "schema"),
}
# These have commands of their own, in the `app` of a module. `import` is a keyword, so its module differs.
GROUPS = {"snapshot": "snapshot", "import": "importing"}
_NAMES = [name for names in SECTIONS.values() for name in names]
_PLAYING = (*SECTIONS["Run experiments"], *SECTIONS["Study what was learned"], "regrade")
_INTERRUPTED = 130


def _load(name: str) -> click.Command:
    module = import_module(f"selfgym.cli.{GROUPS.get(name, name)}")
    command: click.Command = getattr(module, "app" if name in GROUPS else name)
    return command


class _InSections(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            raise click.NoSuchCommand(cmd_name, possibilities=_NAMES, ctx=ctx)
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _NAMES))
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str()) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(cls=_InSections, context_settings={"show_default": True})
@click.version_option(package_name="selfgym", message="selfgym %(version)s", help="Show the version.")
@click.pass_context
def app(context: click.Context) -> None:
    """Did this LLM agent really get better from its own experience, and at what cost?"""
    if context.invoked_subcommand in _PLAYING:
        context.with_resource(returning_memory_at_once())


def _start_cheaply() -> None:
    # Imports make many objects and little garbage, so the first collection comes late. Whatever is left at
    # the end goes with the process.
    gc.set_threshold(10 * OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.append(lambda *_: gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS))
    atexit.register(gc.freeze)
    # NumPy and SciPy each start a thread for every core, which would spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def main() -> None:
    _start_cheaply()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="selfgym")
    except RunStopped as stop:
        warn(str(stop))
        sys.exit(1)
    except InputError as error:
        warn(f"Error: {error}")
        sys.exit(2)
    except (SelfgymError, OSError) as error:
        warn(f"Error: {error}")
        sys.exit(1)
