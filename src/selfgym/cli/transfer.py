"""selfgym transfer"""

from collections.abc import Sequence
from pathlib import Path

import click

from selfgym.cli import flags, snapshot_eval
from selfgym.cli.command import Command


@click.command(cls=Command)
@flags.FOLDER
@snapshot_eval.NAME
@snapshot_eval.EPISODES
@snapshot_eval.OTHER_GAMES
@snapshot_eval.OTHER_MODEL
@flags.BASE_URL
@flags.SETS
@flags.CONDITION
def transfer(
    folder: Path,
    name: str,
    episodes: int | None,
    games: Sequence[str],
    model: str | None,
    base_url: str | None,
    sets: Sequence[str],
    condition: str | None,
) -> None:
    """Test whether what was learned carries over to other games, tasks or models.

    Each snapshot plays every suite of the experiment, unless --game names others.
    """
    from selfgym.cli.layout import print_blocks
    from selfgym.cli.snapshot_eval_text import transfer_blocks
    from selfgym.store.chains import find_snapshots
    from selfgym.store.reader import Reader

    evaluator = snapshot_eval.evaluator_of(folder, condition, episodes, base_url, sets, games, model)
    with Reader(folder, condition) as reader:
        rounds = list(evaluator.transfer(reader, find_snapshots(reader, name)))
    snapshot_eval.play(folder, evaluator, rounds)
    print_blocks(transfer_blocks(snapshot_eval.findings_in(folder, condition)))
