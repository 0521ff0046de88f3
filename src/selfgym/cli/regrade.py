"""selfgym regrade"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say


@click.command(cls=Command)
@flags.FOLDER
@click.argument(
    "file",
    metavar="[FILE]",
    type=flags.PATH,
    required=False,
    help="An experiment file, whose [tasks] and [judge] are taken.",
)
@click.option("--grader", help="match, judge, math, code, rubric or file.py:function.")
@click.option("--judge", help="The judge's model, such as openai/NAME.")
@flags.SETS
def regrade(
    folder: Path, file: Path | None, grader: str | None, judge: str | None, sets: Sequence[str]
) -> None:
    """Grade the stored held-out replies again, without calling the agent's model."""
    from selfgym.cli.progress import with_progress
    from selfgym.core.documents import read_toml
    from selfgym.core.text import counted
    from selfgym.engine.grading.command import Regraded, plans_to_regrade, regrade_folder
    from selfgym.experiment.load import merged
    from selfgym.report.refresh import Reporting

    tables: dict[str, Any] = {}
    if file is not None:
        written = read_toml(file)
        tables = {"tasks": written.get("tasks"), "judge": written.get("judge")}
    changes = flags.overrides(sets, judge=judge and {"name": judge})
    if grader:
        changes = merged(changes, {"tasks": {"grader": flags.grader_from_here(grader)}})
    plans = plans_to_regrade(folder, changes, tables)
    outcomes: dict[str | None, Regraded] = {}
    with Reporting(folder):
        with_progress(partial(regrade_folder, plans, folder, outcomes))
    for condition, (episodes, changed) in outcomes.items():
        prefix = f"{condition}: " if condition else ""
        say(
            f"{prefix}Graded {counted(episodes, 'held-out reply', 'held-out replies')} again. "
            f"{counted(changed, 'score')} changed."
        )
    if any(outcome.changed_scores for outcome in outcomes.values()):
        say(
            "Learners, gates and the choice of the best snapshot saw the old grades.\n"
            f"For the new results: selfgym stats {folder}\nFor the old grades: selfgym export {folder} "
            "old_grades"
        )
