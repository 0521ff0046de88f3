"""The games as Gymnasium environments."""

from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError, missing_extra, suggestion
from selfgym.core.shapes import OneOf
from selfgym.games.base import MODES, Game, Mode, actions_of, briefing_of
from selfgym.games.registry import GAMES, load_game

try:
    import gymnasium

    from selfgym.games.gym_space import GameText
except ImportError:
    raise missing_extra("gym", "Gymnasium") from None

_LONGEST_OBSERVATION = 50_000
_LONGEST_ACTION = 2_000


def register() -> list[str]:
    """Registers the built-in games, and returns their ids, such as `selfgym/Snake-v1`."""
    ids = []
    for name in GAMES:
        kind = load_game(name, Path(), "Gymnasium").kind
        ids.append(f"selfgym/{kind.__name__}-v{kind.version}")
        if ids[-1] not in gymnasium.registry:
            gymnasium.register(ids[-1], f"{__name__}:GameEnv", kwargs={"game": name})
    return ids


class GameEnv(gymnasium.Env[str, str]):
    """Any game, by its name in an experiment file. `reset(seed=n)` starts selfgym's episode of seed n."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}

    def __init__(
        self, game: str, mode: Mode = "strict", render_mode: str | None = None, **options: Any
    ) -> None:
        if mode not in MODES:
            raise InputError(f'Gymnasium: there is no mode "{mode}". {suggestion(str(mode), MODES)}')
        self._factory = load_game(game, Path.cwd(), "Gymnasium", options, options)
        if self._factory.change_at:
            raise InputError(
                "Gymnasium: there are no train episodes to count. Make a second one with changed=True."
            )
        self._mode = mode
        self._game: Game | None = None
        self.render_mode = render_mode
        self.observation_space = GameText(_LONGEST_OBSERVATION)
        self.action_space = GameText(_LONGEST_ACTION)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        drawn = int(self.np_random.integers(2**63)) if seed is None else seed
        self._game = game = self._factory.game(drawn, self._mode)
        return game.observe(), {"rules": briefing_of(game).rules, **_legal_actions(game)}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if (game := self._game) is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        outcome = game.step(action)
        info = {"feedback": outcome.feedback, "legal": outcome.legal, **_legal_actions(game)}
        return game.observe(), outcome.reward or 0.0, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        return self._game.observe() if self._game and self.render_mode == "ansi" else None


def _legal_actions(game: Game) -> dict[str, Any]:
    if game.done:
        return {}
    legal = actions_of(game).legal
    return {"actions": legal.texts} if isinstance(legal, OneOf) else {"action_pattern": legal.regex}
