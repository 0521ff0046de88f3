"""selfgym tips"""

from collections.abc import Sequence
from pathlib import Path

import click

from selfgym.cli import flags, snapshot_eval
from selfgym.cli.command import Command
from selfgym.core.errors import InputError


@click.command(cls=Command)
@flags.FOLDER
@snapshot_eval.NAME
@snapshot_eval.EPISODES
@flags.BASE_URL
@flags.SETS
@flags.CONDITION
def tips(
    folder: Path,
    name: str,
    episodes: int | None,
    base_url: str | None,
    sets: Sequence[str],
    condition: str | None,
) -> None:
    """Measure what each learned tip is worth.

    The snapshot plays the same tasks once with all its tips, and once without each of them.
    """
    from selfgym.cli.layout import print_blocks
    from selfgym.cli.snapshot_eval_text import tip_blocks
    from selfgym.store.chains import find_snapshots
    from selfgym.store.reader import Reader

    evaluator = snapshot_eval.evaluator_of(folder, condition, episodes, base_url, sets)
    with Reader(folder, condition) as reader:
        rounds = list(evaluator.tip_test(reader, find_snapshots(reader, name)))
    if not rounds:
        raise InputError(
            f'"{name}" has learned no text to test. `selfgym snapshot list` shows which snapshots have. '
            "The stored episodes of `retrieval` and `reasoningbank` cannot be tested one by one."
        )
    snapshot_eval.play(folder, evaluator, rounds)
    print_blocks(tip_blocks(snapshot_eval.findings_in(folder, condition)))
