"""Plays a few short episodes of a game and writes down what an agent would meet in them.

`repeatability.py` runs this file as a program, several times over, and compares the transcripts. It imports
as little as it can, since every run of a plug-in game waits for it to start.
"""

import importlib
import importlib.util
import json
import pickle
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import MODES, Game, Mode, actions_of, briefing_of, new_game

# The episodes, each with the events in it. An event is a description, such as "the rules", and a text.
Transcript = dict[str, list[tuple[str, str]]]

_SEEDS = range(8)
_MAX_STEPS = 30
_MAX_SECONDS = 1.0  # A slow game is compared on as much as it plays in this time.


def play_samples(game_class: type[Game], options: Mapping[Mode, Mapping[str, Any]]) -> Transcript:
    transcript: Transcript = {}
    deadline = time.monotonic() + _MAX_SECONDS
    for seed in _SEEDS:
        for mode in MODES:
            events = transcript.setdefault(f"seed {seed} in {mode} mode", [])
            # A crash only ends this episode. In a run it would make the episode missing, and be reported.
            with suppress(Exception):
                for event in _events(new_game(game_class, seed, mode, options[mode])):
                    events.append(event)
                    if len(events) > 1 and time.monotonic() > deadline:
                        return transcript
    return transcript


def _events(game: Game) -> Iterator[tuple[str, str]]:
    rng = Rng(game.seed, "sample play")
    yield "the rules", briefing_of(game).rules
    while not game.done and game.steps < _MAX_STEPS:
        step = f"step {game.steps + 1}"
        yield f"the observation at {step}", str(game.observe())
        action = _random_action(game, rng)
        yield f"the random player's action at {step}", str(action)
        outcome = game.step(action)
        yield f"the feedback at {step}", str(outcome.feedback)
        # The last digits of a sum depend on the order of its terms, which changes no result.
        yield f"the reward at {step}", f"{outcome.reward:.9g}"
        yield f"the episode after {step}", "over" if game.done else "not over"


def _random_action(game: Game, rng: Rng) -> str | None:
    legal = actions_of(game).legal
    if isinstance(legal, OneOf):
        # An agent is not shown this list, so its order may vary.
        return rng.choice(sorted(legal.texts))
    try:
        return game.random_action(rng)
    except NotImplementedError:
        return None


def _import_module(name: str, file: str) -> None:
    """Imports the game's module by its name or else, as for `file.py:Class`, by its path."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError:
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None:
            raise
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Takes a loaded module as it is. Pickle would import its package too, which may not exist."""
        if module in sys.modules:
            return attrgetter(name)(sys.modules[module])
        return super().find_class(module, name)


def main(game_file: str, transcript_file: str, module_name: str, module_file: str) -> None:
    _import_module(module_name, module_file)
    with open(game_file, "rb") as file:
        game_class, options = _Unpickler(file).load()
    Path(transcript_file).write_text(json.dumps(play_samples(game_class, options)))


if __name__ == "__main__":
    main(*sys.argv[1:])
