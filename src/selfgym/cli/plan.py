"""The command `selfgym plan`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import warn
from selfgym.core.errors import InputError


@click.command(cls=Command)
@flags.experiment
@flags.SETS
@click.option("--pilot", metavar="DIR", type=flags.PATH, help="A small run to take lengths from.")
@click.option("--steps", type=click.IntRange(1, 10_000), metavar="INTEGER", help="Steps of one episode.")
@click.option(
    "--reply-tokens", type=click.IntRange(1, 1_000_000), metavar="INTEGER", help="Output tokens of one reply."
)
@click.option("--deviation", type=float, help="The standard deviation of a score.")
@flags.AS_JSON
def plan(
    file: Path | None,
    sets: Sequence[str],
    pilot: Path | None,
    steps: int | None,
    reply_tokens: int | None,
    deviation: float | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Check an experiment, and show its calls, tokens, price and the smallest gain that it can detect."""
    from selfgym.cli import plan_output
    from selfgym.cli.layout import print_blocks, print_json
    from selfgym.estimate.forecast import Assumptions, forecast

    if deviation is not None and not 0 < deviation < 1e100:
        raise InputError("--deviation must be above 0, in the units of the score.")
    plans = flags.plans_of(file, sets, None, **settings)
    if plans[0].loaded.is_for_ab:
        warn(
            f"{file} has no learner, so it is planned for `selfgym ab`. The figures are for one side, with "
            "no text of its own, that plays each task once."
        )
    result = forecast(plans, Assumptions(pilot, steps, reply_tokens, deviation))
    if as_json:
        print_json(plan_output.as_json(result))
    else:
        print_blocks(plan_output.as_blocks(result))
