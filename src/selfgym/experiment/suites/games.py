"""A game as a suite. Its tasks are seeds, of which there is no end."""

import asyncio
import json
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from statistics import fmean

from selfgym.core.errors import Fault, InputError
from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed, digest
from selfgym.core.text import count_tokens
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.settings import GameConfig
from selfgym.experiment.suites.base import (
    EXPLORE_VIEWS,
    PromptSize,
    StepTokens,
    Suite,
    opening_tokens,
    stretch,
)
from selfgym.experiment.suites.ideal_player import IdealPlayer
from selfgym.experiment.suites.moment import Moment
from selfgym.games.base import MODES
from selfgym.games.environment import GameEnvironment, as_fault
from selfgym.games.registry import GameFactory, load_game
from selfgym.models.config import ModelConfig
from selfgym.replies import format_of

# A seed's two lowest bits are its place in this list, so that no train seed can ever be a held-out one.
_SEED_USES = ("train", "test", "gate")
_LEARNING_VIEWS = ("train", "rollout", "gate")
_MOST_SEED_DIGITS = 19
_DEFAULT_EVALUATION_EPISODES = 20
_TYPICAL_EPISODES = 4


class GameSuite(Suite):
    has_scripted_players = True

    def __init__(self, config: GameConfig, loaded: LoadedExperiment, place: str) -> None:
        self.name = config.title
        self.plugin = config.name
        explore, strict = config.options | config.explore, config.options | config.strict
        self.factory = load_game(config.name, loaded.folder, place, explore, strict)
        self.credits_each_step = self.factory.kind.credits_each_step
        self.has_common_scale = self.factory.has_reference
        # Seeds depend on the game and not on its label, so that two variants of a game meet the same seeds.
        self._seed_parts = (loaded.experiment.seed, config.name)
        self._train_episodes = loaded.experiment.schedule.explore_episodes
        self._version = self.factory.version
        if any(self.factory.chosen.values()):
            options = json.dumps(self.factory.chosen, sort_keys=True, default=str).encode()
            self._version += f"+{digest(options)[:6]}"
        self.has_hidden_rule = self.factory.draws_world or self.factory.change_at is not None
        if self.factory.has_ideal_learner:
            self.ideal = IdealPlayer(self._factory_at)

    def task(self, use: str, *place: object) -> str:
        """The task that is drawn for a use, such as "train", at a place, such as a run and an index."""
        seed = (derive_seed(*self._seed_parts, use, *place) >> 17) * 4 + _SEED_USES.index(use)
        return f"{self.name}:{seed}"

    def test_tasks(self, run: int, count: int) -> tuple[str, ...]:
        return tuple(self.task("test", run, index) for index in range(count))

    def environment(self, task: str, view: str, moment: Moment) -> GameEnvironment:
        seed = int(task.rpartition(":")[2])
        factory = self._factory_at(view, moment)
        return factory.environment(seed, "explore" if view in EXPLORE_VIEWS else "strict")

    def _factory_at(self, view: str, moment: Moment) -> GameFactory:
        """A snapshot is tested on the rule of its latest episodes, and the next batch may meet a new one.

        The first snapshot has played none, and is tested on the last rule. A gain then compares two scores on
        one rule, so the luck of the change cannot pass for learning.
        """
        if not self.factory.is_world:
            return self.factory
        run, trained = self.pinned or moment
        episode_number = trained + 1 if view in _LEARNING_VIEWS else trained or self._train_episodes
        changed = self.factory.change_at is not None and episode_number > self.factory.change_at
        return self.factory.in_world(derive_seed(*self._seed_parts, "world", run), changed)

    def version(self, task: str) -> str:
        return self._version

    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        return tuple(self.task("gate", run, update, index) for index in range(count))

    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        count = count or _DEFAULT_EVALUATION_EPISODES
        if fresh:
            tasks = tuple(self.task("test", run, index, "fresh") for index in range(count))
        else:
            tasks = self.test_tasks(run, count)
        return {"test": tasks, "lenient": tasks}

    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        return self.test_tasks(run, count)

    def is_train_task(self, task: str | None, allowed: Container[str]) -> bool:
        if task is None:
            return True
        name, _, seed = task.rpartition(":")
        if name != self.name or not seed.isdecimal() or len(seed) > _MOST_SEED_DIGITS:
            return False
        return int(seed) % 4 == _SEED_USES.index("train")

    def new_train_task(self, run: int, update: int, number: int) -> str:
        return self.task("train", "extra", run, update, number)

    def require_player(self, model: ModelConfig, place: str) -> None:
        super().require_player(model, place)
        if model.name == "scripted/reference" and not self.factory.has_reference:
            raise InputError(f"{place}: {self.name} has no reference player. Use scripted/random.")

    @cached_property
    def prompt_size(self) -> PromptSize:
        environments = [self.factory.environment(0, mode) for mode in MODES]
        return PromptSize(
            rules=max(opening_tokens(environment.briefing) for environment in environments),
            observation=max(count_tokens(environment.observe().text) for environment in environments),
        )

    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        """Episodes are as long as the reference player's, unless `steps` is given."""
        episodes = [self._scripted_episode(view, index) for index in range(_TYPICAL_EPISODES)]
        return [stretch(episodes, steps)] if steps else episodes

    def _scripted_episode(self, view: str, index: int) -> list[StepTokens]:
        environment = self.environment(self.task("train", "sample", index), view, Moment())
        player = "reference" if self.factory.has_reference else "random"
        rng = Rng(index)
        steps = []
        feedback = ""
        while not environment.game.done:
            observation = f"{feedback}\n{environment.observe().text}"
            try:
                action = environment.scripted(player, rng)
            except Fault:  # A game need not have a scripted player.
                action = "?"
            with as_fault(self.factory.kind):
                feedback = environment.game.step(action).feedback
            past_turn = format_of(environment.briefing).past_turn(action, 0)
            steps.append(StepTokens(count_tokens(observation), count_tokens(past_turn)))
        return steps

    async def scripted_score(self, player: str, view: str, tasks: Sequence[tuple[int, str]]) -> float | None:
        scores = []
        try:
            for index, (run, task) in enumerate(tasks):
                environment = self.environment(task, view, Moment(run))
                rng = Rng(task, player, index)
                is_over = False
                while not is_over:
                    outcome = await environment.step(environment.scripted(player, rng))
                    is_over = outcome.terminated or outcome.truncated
                    await asyncio.sleep(0)  # Let the replies of the real model be handled meanwhile.
                grade = await environment.grade(None)
                scores.append(grade.score or 0.0)
        except Fault:
            return None
        return fmean(scores)
