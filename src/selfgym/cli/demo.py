"""selfgym demo"""

from pathlib import Path

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.run import run_plans
from selfgym.cli.terminal import say

INTRODUCTION = """\
{model} plays Forage, scores its own moves, and is trained on them.
  sft-self      trains on the moves that it scored highly itself
  sft-verifier  trains on the moves that really earned a reward
Each is then tested on fresh episodes until there is a verdict.
This takes a few minutes on a laptop, after downloading the model once.
Ctrl-C stops it, and the same command resumes.
"""


@click.command(cls=Command)
@click.option(
    "--out", metavar="DIR", type=flags.PATH, help="The run folder. By default it is runs/demo-SEED."
)
@click.option("--seed", type=int, default=0, help="Another seed gives other episodes.")
@click.option("--model", help="Another model to use, as local/HUB_ID.")
def demo(out: Path | None, seed: int, model: str | None) -> None:
    """Run a small real experiment, which needs no API key.

    A 135M model plays a game on this machine and is trained on its own moves.
    """
    out = out or Path("runs", f"demo-{seed}")
    plans = flags.plans_of(None, (), out, preset="demo", seed=seed, model=model)
    short_name = plans[0].experiment.model.name.rpartition("/")[2]
    say(INTRODUCTION.format(model=short_name))
    run_plans(plans, out)
