"""The flags that stand in for an experiment file, or override it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from selfgym.cli.terminal import warn
from selfgym.core.errors import InputError

if TYPE_CHECKING:
    from selfgym.experiment.plan import Plan

PATH = click.Path(path_type=Path)
FILE = click.argument(
    "file", metavar="[FILE]", type=PATH, required=False, help="An experiment file, in TOML."
)
PRESET = click.option("--preset", help="s3gym, s3gym-sft, seagym, worlds or demo.")
GAMES = click.option("--game", "games", metavar="NAME", multiple=True, help="A game. Repeat it for more.")
TASKS = click.option(
    "--tasks",
    metavar="SOURCE",
    multiple=True,
    help="A question file, a folder of tasks, builtin, builtin-unwritten or reasoning-gym/NAME.",
)
LEARNERS = click.option(
    "--learner", "learners", metavar="NAME", multiple=True, help="A learner. Repeat it for more."
)
MODEL = click.option("--model", help="Such as openai/NAME, local/HUB_ID or scripted/random.")
BASE_URL = click.option("--base-url", help="The server's address, such as http://127.0.0.1:8000/v1.")
RUNS = click.option("--runs", type=int, help="Independent repeats of everything.")
SEED = click.option("--seed", type=int, help="Decides all seeds and splits.")
CONCURRENCY = click.option("--concurrency", type=int, help="The most model calls at once.")
SETS = click.option(
    "--set",
    "sets",
    metavar="KEY=VALUE",
    multiple=True,
    help="Any key of the file, such as schedule.eval_every=5.",
)
AS_JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
MARKDOWN = click.option("--markdown", metavar="FILE", type=PATH, help="Write a summary for a pull request.")
REPORT = click.option("--report/--no-report", default=True, help="Write report.html at the end.")
FOLDER = click.argument("folder", metavar="DIR", type=PATH, help="A run folder.")
CONDITION = click.option("--condition", help="Which condition, if the folder holds a sweep.")
SHOWN_CONDITIONS = click.option(
    "--condition",
    "shown",
    metavar="NAME",
    multiple=True,
    help="Show only this condition. Repeat it for more.",
)
MORE_PATHS = click.argument(
    "more", metavar="[MORE]...", type=PATH, nargs=-1, help="More of them, to set side by side."
)


def experiment(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the file and the flags that `run` and `plan` both hand to `plans_of`."""
    for add in reversed((FILE, PRESET, GAMES, TASKS, LEARNERS, MODEL, BASE_URL, RUNS, SEED)):
        command = add(command)
    return command


def plans_of(file: Path | None, sets: Sequence[str], out: Path | None, **flags: Any) -> list["Plan"]:
    """Returns a plan for each condition of the experiment. Without `out`, a file for `ab` will do too."""
    from selfgym.experiment.load import parse_experiment, read_experiment, read_for_preview
    from selfgym.experiment.plan import plan_conditions

    if sources := flags.get("tasks"):  # A flag's paths start at the current folder, not at the file.
        from selfgym.tasks.config import GENERATED
        from selfgym.tasks.sources import NAMED_SOURCES

        flags["tasks"] = [
            name if name in NAMED_SOURCES or name.startswith(GENERATED) else str(Path(name).absolute())
            for name in sources
        ]
    changes = overrides(sets, **flags)
    if file is not None:
        conditions = (read_for_preview if out is None else read_experiment)(file, changes)
    elif changes:
        conditions = parse_experiment(changes, Path.cwd(), "the command line")
    else:
        raise InputError(
            "Give an experiment file, or flags such as --game trust --learner history --model …."
        )
    return plan_conditions(conditions)


def grader_from_here(name: str) -> str:
    """A file that a flag names is looked for in the current folder first."""
    path, _, function = name.rpartition(":")
    return f"{Path(path).absolute()}:{function}" if path.endswith(".py") and Path(path).is_file() else name


_KEYS = {
    "model": "model.name",
    "base_url": "model.base_url",
    "concurrency": "model.concurrency",
    "tasks": "tasks.sources",
}


def overrides(sets: Sequence[str], **flags: Any) -> dict[str, Any]:
    from selfgym.experiment.load import merged

    pairs: list[tuple[str, Any]] = [
        (_KEYS.get(name, name), list(value) if isinstance(value, tuple) else value)
        for name, value in flags.items()
        if value not in (None, ())
    ]
    pairs += [_assignment(text) for text in sets]
    for key, times in Counter(key.strip() for key, _ in pairs).items():
        if times > 1:
            warn(f"Warning: {key} was given {times} times. Where they differ, the last --set counts.")
    changes: dict[str, Any] = {}
    for key, value in pairs:
        for part in reversed(key.split(".")):
            value = {part.strip(): value}
        changes = merged(changes, value)
    return changes


def without_secrets(arguments: Sequence[str]) -> Iterator[str]:
    """The command's arguments, without any value that a run folder would not store as a setting."""
    for before, argument in pairwise(["", *arguments]):
        if before in ("--set", "--base-url"):
            yield _storable_value(before, argument)
        elif argument.startswith(("--set=", "--base-url=")):
            flag, _, value = argument.partition("=")
            yield f"{flag}={_storable_value(flag, value)}"
        else:
            yield argument


def _storable_value(flag: str, text: str) -> str:
    from selfgym.core.censor import HIDDEN
    from selfgym.experiment.secrets import storable

    if flag == "--base-url":
        return text if storable({"base_url": text}) == {"base_url": text} else HIDDEN
    key, value = _assignment(text)
    setting = {key.strip() if ".headers" in key else key.rpartition(".")[2].strip(): value}
    return text if storable(setting) == setting else f"{key}={HIDDEN}"


def _assignment(text: str) -> tuple[str, Any]:
    """Reads KEY=VALUE. A value that is not valid TOML is taken as text, so that it needs no quotes."""
    import tomllib

    key, equals, value = text.partition("=")
    if not equals or not key.strip() or key.count(".") > 20:
        raise InputError(f'--set "{text:.80}": write KEY=VALUE, such as schedule.eval_every=5.')
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value
