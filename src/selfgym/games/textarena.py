"""TextArena's single-player games."""

import io
import random
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from selfgym.core.actions import Actions, Outcome
from selfgym.core.errors import InputError, missing_extra
from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed
from selfgym.core.shapes import Pattern
from selfgym.games.base import Game, Mode

try:
    import textarena
except ImportError:
    raise missing_extra("textarena", "TextArena") from None

_MOVE = r"\[[ -Z^-~]{1,40}\]"
_LONGEST_ACTION = 500
_MOST_MISTAKES = 20  # No game allows this many invalid moves in a row.
_GLOBAL_RANDOM = threading.Lock()


class TextArena(Game):
    """Other options go to the game's own constructor. The two modes differ only by their options."""

    def __init__(
        self,
        seed: int,
        mode: Mode,
        env_id: str,
        max_steps: Annotated[int, Field(ge=1, le=1000)] = 100,
        **options: Any,
    ) -> None:
        super().__init__(seed, mode)
        _check_playable(env_id)
        self.env_id, self.max_steps = env_id, max_steps
        self._random = random.Random(derive_seed(seed, "textarena")).getstate()
        with self._isolated():
            env = textarena.make(env_id, **options)
            # The wrappers repeat the history, which the agent keeps already.
            while isinstance(env, textarena.Wrapper):
                env = env.env
            env.reset(num_players=1, seed=seed)
            self._env = env
            self._shown = self._news()
        self._examples = tuple(dict.fromkeys(re.findall(_MOVE, self._shown))) or ("[pass]",)

    def _versioned_id(self) -> str:
        return f"textarena-{textarena.__version__}/{self.env_id}-v{self.version}"

    def rules(self) -> str:
        return (
            f"You play {self.env_id}, a game from TextArena. Its first message gives its rules and how to "
            "write an action, usually in square brackets.\nOnly the last action of an episode earns "
            "anything: usually 1 for a win, and otherwise the share of the game that you completed."
        )

    def observe(self) -> str:
        return self._shown

    def actions(self) -> Actions:
        return Actions(Pattern(_MOVE), ("0", "0.5", "1"))

    def random_action(self, rng: Rng) -> str:
        """TextArena lists no legal actions, so this repeats the examples in the game's first message."""
        return str(rng.choice(self._examples))

    def play(self, action: str) -> Outcome:
        move = action[:_LONGEST_ACTION]
        legal = self._send(move if "[" in move or "]" in move or not move else f"[{move}]")
        if self._env.state.done:
            return Outcome(self._final_reward(), legal=legal, terminated=True)
        with self._isolated():
            self._shown = self._news() or "The game says nothing new."
        if self.steps + 1 == self.max_steps:
            return Outcome(self._resign().reward, legal=legal, truncated=True)
        return Outcome(legal=legal)

    def forfeit(self) -> Outcome:
        return self.play("")

    def _resign(self) -> Outcome:
        """TextArena scores an unfinished game only when it ends on invalid moves."""
        for _ in range(_MOST_MISTAKES):
            if not self._env.state.done:
                self._send("")
        return Outcome(self._final_reward(), terminated=True)

    def _send(self, move: str) -> bool:
        """Plays a move, and tells whether the game took it."""
        with self._isolated():
            try:
                self._env.step(move)
            except (ValueError, LookupError):  # Some games do not check the numbers and names in a move.
                return False
        state = self._env.state
        return not (state.error_count or state.game_info[0]["invalid_move"])

    def _final_reward(self) -> float:
        state = self._env.state
        reward = state.rewards[0] if state.rewards else 0
        if isinstance(reward, str):
            # Some games, such as Countdown, swap the reason and the reward of an invalid move.
            reward = state.game_info[0]["reason"].removeprefix("Invalid Move: ")
        return float(reward)

    def _news(self) -> str:
        _, messages = self._env.get_observation()
        own = textarena.ObservationType.PLAYER_ACTION
        return "\n".join(str(text).strip("\n") for _, text, kind in messages if kind != own)

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        """Lends the global generator, which TextArena seeds and draws from, and drops what it prints."""
        with _GLOBAL_RANDOM, redirect_stdout(io.StringIO()):
            outside = random.getstate()
            random.setstate(self._random)
            try:
                yield
            finally:
                self._random = random.getstate()
                random.setstate(outside)


@cache
def _check_playable(env_id: str) -> None:
    """Reads the game's source, since importing some games starts a download."""
    known = textarena.envs.registration.ENV_REGISTRY
    if env_id not in known:
        close = get_close_matches(env_id[:100], known, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else "Give an id such as FrozenLake-v0."
        raise InputError(f'TextArena has no game "{env_id}". {hint}')
    if not isinstance(entry := known[env_id].entry_point, str):
        return
    module = find_spec(entry.partition(":")[0])
    source = Path(module.origin).read_text("utf-8") if module and module.origin else ""
    if "SinglePlayerState" not in source:
        raise InputError(
            f"{env_id} needs several players. Choose a single-player game, such as textarena/FrozenLake-v0."
        )
    if re.search(r"\bOpenRouter(?:Agent|Jury)\b", source):
        raise InputError(
            f"{env_id} calls a model of its own, whose replies could not be stored, priced or repeated. "
            "Choose a game that needs none, such as textarena/FrozenLake-v0."
        )
