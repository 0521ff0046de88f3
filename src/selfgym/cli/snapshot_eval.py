"""The flags and steps that `tips`, `transfer` and `snapshot eval` share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfgym.cli import flags
from selfgym.cli.terminal import warn

if TYPE_CHECKING:
    from selfgym.analysis.findings import Findings
    from selfgym.engine.compare.stored_snapshots import SnapshotEvaluator, Wanted

NAME_HELP = "A snapshot's id, or LEARNER[/SUITE[/RUN]][@CHECKPOINT|@first|@last|@best]."
NAME = click.argument("name", metavar="SNAPSHOT", help=NAME_HELP)
EPISODES = click.option(
    "--episodes",
    type=click.IntRange(1, 100_000),
    metavar="INTEGER",
    help="How many held-out episodes to play. By default, 20 of a game or all of a task set.",
)
OTHER_GAMES = click.option(
    "--game", "games", multiple=True, help="Play this game instead. Repeat the flag for more games."
)
OTHER_MODEL = click.option("--model", help="Play with this model instead.")


def evaluator_of(
    folder: Path,
    condition: str | None,
    episodes: int | None,
    base_url: str | None,
    sets: Sequence[str],
    games: Sequence[str] = (),
    model: str | None = None,
) -> "SnapshotEvaluator":
    """If `model` is given, `base_url` and any `--set model.…` apply to it, not to the experiment's model."""
    from selfgym.core.settings import validate
    from selfgym.engine.compare.stored_snapshots import SnapshotEvaluator
    from selfgym.engine.resume.manifest import stored_plan
    from selfgym.models.config import ModelConfig

    changes = flags.overrides(sets, model=model, base_url=base_url)
    other_model = None
    if model:
        other_model = validate(ModelConfig, changes.pop("model"), "--model")
    plan = stored_plan(folder, condition, changes)
    return SnapshotEvaluator(plan, condition, episodes, games, other_model)


def play(folder: Path, evaluator: "SnapshotEvaluator", wanted: Sequence["Wanted"]) -> None:
    """Plays the comparisons while showing progress, and then brings the folder's report up to date."""
    from selfgym.cli.progress import with_progress
    from selfgym.engine.compare.stored_snapshots import count_episodes
    from selfgym.report.refresh import Reporting

    episodes = count_episodes(wanted)
    warn(f"Playing {episodes:,} episodes. Any that are already stored are not played again.")
    with Reporting(folder):
        with_progress(partial(evaluator.play, folder, wanted))


def findings_in(folder: Path, condition: str | None) -> "Findings":
    """The whole folder is read, because verdicts allow for the comparisons in its other conditions too."""
    from selfgym.analysis.findings import findings_of
    from selfgym.analysis.load.sources import read_all

    findings = findings_of(read_all([folder], steps=False))
    return next(found for found in findings if found.results.condition in (None, condition))
