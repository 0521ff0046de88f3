"""Argument parsing and terminal output. Commands import what they need late, so that --help is quick."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from selfgym.cli.terminal import warn
from selfgym.core.errors import InputError, SelfgymError

COMMANDS = ("demo", "run", "plan", "stats", "compare", "report", "view", "export", "play", "check", "tasks")
GROUPS = {"snapshot": "snapshot", "import": "importing"}


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Did this LLM agent really get better from its own experience, and at what cost?",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        if find_spec(f"selfgym.cli.{name}"):
            app.command(name)(getattr(import_module(f"selfgym.cli.{name}"), name))
    for name, module in GROUPS.items():
        if find_spec(f"selfgym.cli.{module}"):
            app.add_typer(import_module(f"selfgym.cli.{module}").app, name=name)
    return app


def main() -> None:
    try:
        build_app()(prog_name="selfgym")
    except SelfgymError as error:
        warn(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        warn(f"Error: {error}")
        sys.exit(1)
