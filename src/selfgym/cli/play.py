"""selfgym play"""

import io
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from selfgym.cli.command import Command
from selfgym.cli.flags import overrides
from selfgym.cli.terminal import say
from selfgym.core.errors import InputError
from selfgym.core.text import counted

if TYPE_CHECKING:
    from selfgym.games.environment import GameEnvironment


@click.command(cls=Command)
@click.argument("game", help="A game's name, file.py:Class or textarena/<Env-v0>.")
@click.option(
    "--mode",
    type=click.Choice(["explore", "strict"]),
    default="explore",
    help="Train episodes use the explore rules, and tests the strict ones.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same episode.")
@click.option(
    "--player", type=click.Choice(["random", "reference"]), help="Watch a scripted player instead of playing."
)
@click.option("--world", type=int, help="For a world, the seed of its hidden rule.")
@click.option(
    "--episodes",
    type=click.IntRange(1),
    metavar="INTEGER",
    default=1,
    help="Play this many, with one seed after another.",
)
@click.option(
    "--set", "sets", metavar="KEY=VALUE", multiple=True, help="An option of the game, such as size=tiny."
)
def play(
    game: str,
    mode: Literal["explore", "strict"],
    seed: int,
    player: Literal["random", "reference"] | None,
    world: int | None,
    episodes: int,
    sets: Sequence[str],
) -> None:
    """Play a game in the terminal, and see what the agent sees."""
    from selfgym.games.registry import load_game

    options = overrides(sets, world=world)
    factory = load_game(game, Path.cwd(), "selfgym play", options, options)
    if player == "reference" and not factory.has_reference:
        raise InputError(f"selfgym play: {game} has no reference player. Use --player random.")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    player_name = f"the scripted {player} player, which is not a model"
    say(f"{factory.environment(seed, mode).briefing.rules}\n")
    say(f"You are watching {player_name}." if player else "Type one action a line.")
    for number in range(episodes):
        has_changed = factory.change_at is not None and number >= factory.change_at
        environment = factory.in_world(0, has_changed).environment(seed + number, mode)
        _play_episode(environment, player)
        episode = environment.game
        result = f"Score: {episode.score:g} after {counted(episode.steps, 'step')}"
        if player:
            result += f", by {player_name}"
        say(f"\n{result}.")
        if not episode.done:
            break


def _play_episode(environment: "GameEnvironment", player: str | None) -> None:
    from selfgym.core.rng import Rng
    from selfgym.games.environment import as_fault

    episode = environment.game
    rng = Rng(episode.seed, "play")
    try:
        while not episode.done:
            say(f"\n{environment.observe().text}")
            action = environment.scripted(player, rng) if player else _read_action()
            if player or not sys.stdin.isatty():  # A terminal already shows what was typed.
                say(f"> {action}")
            with as_fault(type(episode)):
                feedback = episode.step(action).feedback
            if feedback:
                say(feedback)
    except (EOFError, KeyboardInterrupt):
        say("\nStopped before the end.")


def _read_action() -> str:
    """Reads a line, which holds either a bare action or a whole reply such as an agent would write."""
    from selfgym.replies import FORMATS

    if sys.stdin is None:
        raise EOFError
    prompt = ""
    if sys.stdin.isatty():
        prompt = "> "
        with suppress(ImportError):
            # Importing it gives input() line editing and history.
            import readline  # noqa: F401
    line = input(prompt).removeprefix("\ufeff").strip()
    action = FORMATS["action"].parse(line).action
    return line if action is None else action
