"""From a game's name and options to its episodes."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from selfgym.core.environment import Briefing
from selfgym.core.errors import InputError
from selfgym.core.plugins import find_plugin
from selfgym.core.rng import Rng
from selfgym.core.settings import validate_options
from selfgym.games.base import MODES, Game, Mode, actions_of, briefing_of, has_reference, is_world, new_game
from selfgym.games.environment import GameEnvironment, as_fault
from selfgym.games.ideal import IdealLearner
from selfgym.games.plugged import PluggedGameEnvironment
from selfgym.games.shared_luck import watch_shared_luck
from selfgym.games.world_options import checked_change_at, new_ideal_learner

GAMES = {
    "chess": "selfgym.games.chess.game:Chess",
    "forage": "selfgym.games.forage:Forage",
    "lexicon": "selfgym.games.worlds.lexicon.game:Lexicon",
    "minesweeper": "selfgym.games.minesweeper.game:Minesweeper",
    "nullify": "selfgym.games.nullify.game:Nullify",
    "potions": "selfgym.games.worlds.potions.game:Potions",
    "pvz": "selfgym.games.pvz.game:PvZ",
    "snake": "selfgym.games.snake.game:Snake",
    "suppliers": "selfgym.games.worlds.suppliers.game:Suppliers",
    "tetris": "selfgym.games.tetris.game:Tetris",
    "triage": "selfgym.games.worlds.triage.game:Triage",
    "trust": "selfgym.games.trust:Trust",
}

_TEXTARENA = "textarena/"
_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})
_TRY_OUT_SECONDS = 0.1


class TryOut(NamedTuple):
    """What one episode has shown."""

    briefing: Briefing
    observation: str
    draws_shared_luck: bool  # Whether it has used a random generator that the whole process shares.


@dataclass(frozen=True)
class GameFactory:
    """A game with checked options for each mode."""

    kind: type[Game]
    options: Mapping[Mode, Mapping[str, Any]]  # The constructor gets these.
    tried: Mapping[Mode, TryOut]
    chosen: Mapping[Mode, Mapping[str, Any]]  # The options as the user gave them.
    change_at: int | None = None
    fixes_world: bool = False

    @property
    def version(self) -> str:
        return self.tried["strict"].briefing.version

    @property
    def is_world(self) -> bool:
        return is_world(self.kind)

    @property
    def draws_world(self) -> bool:
        """Whether each run gets a hidden rule of its own. The option `world` fixes one instead."""
        return self.is_world and not self.fixes_world

    @property
    def has_ideal_learner(self) -> bool:
        return self.is_world and self.kind.ideal_learner is not None

    @property
    def is_after_change(self) -> bool:
        return self.change_at is not None and bool(self.options["strict"].get("changed"))

    def in_world(self, world: int, changed: bool = False) -> "GameFactory":
        """The same game with this hidden rule. An ordinary game stays as it is."""
        hidden: dict[str, Any] = {}
        if self.draws_world:
            hidden["world"] = world
        if changed:
            hidden["changed"] = True
        if not hidden:
            return self
        return replace(self, options={mode: {**self.options[mode], **hidden} for mode in MODES})

    def ideal_learner(self) -> IdealLearner:
        return new_ideal_learner(self.game(0, "explore"), self.options["explore"])

    @property
    def has_reference(self) -> bool:
        return has_reference(self.kind)

    def game(self, seed: int, mode: Mode) -> Game:
        return new_game(self.kind, seed, mode, self.options[mode])

    def environment(self, seed: int, mode: Mode) -> GameEnvironment:
        with as_fault(self.kind):
            return GameEnvironment(self.game(seed, mode), self.options[mode])

    def for_run(self, seed: int, mode: Mode) -> GameEnvironment:
        """On a thread, a game that seeds a shared generator would get other episodes' luck."""
        if _is_ours(self.kind) or self.tried[mode].draws_shared_luck:
            return self.environment(seed, mode)
        build = partial(new_game, self.kind, seed, mode, self.options[mode])
        return PluggedGameEnvironment(self.kind, build, self.options[mode], self.tried[mode].briefing)


def load_game(
    name: str,
    folder: Path,
    place: str,
    explore: Mapping[str, Any] = _NO_OPTIONS,
    strict: Mapping[str, Any] = _NO_OPTIONS,
) -> GameFactory:
    """Finds a game, and proves the options that override each mode's by building an episode of it."""
    fixed = {}
    if name.startswith(_TEXTARENA):
        name, fixed = "selfgym.games.textarena:TextArena", {"env_id": name.removeprefix(_TEXTARENA)}
    kind = find_plugin("game", name, GAMES, folder, place)
    if not (isinstance(kind, type) and issubclass(kind, Game)):
        raise InputError(f'{place}: "{name}" is not a game. Make it a subclass of selfgym.Game.')
    return make_factory(kind, place, {**explore, **fixed}, {**strict, **fixed})


def make_factory(
    kind: type[Game], place: str, explore: Mapping[str, Any], strict: Mapping[str, Any]
) -> GameFactory:
    has_hidden_rule = is_world(kind)
    change_at = (
        checked_change_at(kind, explore, strict, f"{place} ({kind.__name__})") if has_hidden_rule else None
    )
    options: dict[Mode, Mapping[str, Any]] = {}
    chosen: dict[Mode, dict[str, Any]] = {}
    tried: dict[Mode, TryOut] = {}
    for mode, overrides in zip(MODES, (explore, strict), strict=True):
        where = f"{place} ({kind.__name__}, {mode} mode)"
        # Until a run has drawn its world, the game is tried with the world 0.
        drawn = {"world": 0} if has_hidden_rule and "world" not in overrides else {}
        schedule = {"change_at": change_at} if change_at else {}
        own = {key: value for key, value in overrides.items() if key not in schedule}
        checked = validate_options(kind, own, where, given=("seed", "mode", *drawn))
        options[mode], chosen[mode] = checked | drawn, checked | schedule
        if has_hidden_rule and checked.get("world") == 0:
            del chosen[mode]["world"]  # It is the default, and so no variant of the game.
        tried[mode] = _try_out(kind, mode, options[mode], where)
    return GameFactory(kind, options, tried, chosen, change_at, fixes_world="world" in strict)


def _try_out(kind: type[Game], mode: Mode, options: Mapping[str, Any], place: str) -> TryOut:
    try:
        with watch_shared_luck() as luck:
            game = new_game(kind, 0, mode, options)
            briefing, observation = briefing_of(game), game.observe()
            actions_of(game)
            if is_world(kind) and kind.ideal_learner:
                new_ideal_learner(game, options)
            if not _is_ours(kind):
                _play_briefly(game)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except Exception as error:
        raise InputError(f"{place}: starting it failed with {type(error).__name__}: {error}") from None
    return TryOut(briefing, str(observation), luck.is_used)


def _play_briefly(game: Game) -> None:
    """A game may use a shared generator only in its steps. A step that fails is reported by the run."""
    rng, deadline = Rng("try-out"), time.monotonic() + _TRY_OUT_SECONDS
    with suppress(Exception):
        while not game.done and (not game.steps or time.monotonic() < deadline):
            game.step(game.random_action(rng))
            game.observe()


def _is_ours(kind: type[Game]) -> bool:
    return kind.__module__.startswith("selfgym.")
