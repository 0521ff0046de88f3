"""selfgym demo"""

from pathlib import Path
from typing import Annotated

import typer

from selfgym.cli import flags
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


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. By default it is runs/demo-SEED.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other episodes.")] = 0,
    model: Annotated[str | None, typer.Option(help="Another model to use, as local/HUB_ID.")] = None,
) -> None:
    """Run a small real experiment, which needs no API key.

    A 135M model plays a game on this machine and is trained on its own moves.
    """
    out = out or Path("runs", f"demo-{seed}")
    plans = flags.plans_of(None, None, out, preset="demo", seed=seed, model=model)
    short_name = plans[0].experiment.model.name.rpartition("/")[2]
    say(INTRODUCTION.format(model=short_name))
    run_plans(plans, out)
