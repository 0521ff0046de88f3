"""A game as a suite. Its tasks are seeds, of which there is no end."""

import json
from functools import cached_property

from selfgym.core.errors import Fault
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
    TaskFacts,
    Traits,
    opening_tokens,
    stretch,
)
from selfgym.experiment.suites.ideal_player import IdealPlayer
from selfgym.experiment.suites.moment import Moment
from selfgym.experiment.suites.supply import SeededSupply
from selfgym.games.base import Mode
from selfgym.games.environment import GameEnvironment, as_fault
from selfgym.games.registry import GameFactory, load_game
from selfgym.replies import format_of

_LEARNING_VIEWS = ("train", "rollout", "gate")
_TYPICAL_EPISODES = 4


class GameSuite(Suite):
    supply: SeededSupply

    def __init__(self, config: GameConfig, loaded: LoadedExperiment, place: str) -> None:
        self.name = config.title
        explore, strict = config.options | config.explore, config.options | config.strict
        self.factory = factory = load_game(config.name, loaded.folder, place, explore, strict)
        # Seeds depend on the game and not on its label, so that two variants of a game meet the same seeds.
        self._seed_parts = (loaded.experiment.seed, config.name)
        self.supply = SeededSupply(self.name, self._seed_parts)
        self._train_episodes = loaded.experiment.schedule.explore_episodes
        options = json.dumps(factory.chosen, sort_keys=True, default=str).encode()
        changes = f"+{digest(options)[:6]}" if any(factory.chosen.values()) else ""
        self._facts = TaskFacts(factory.version + changes)
        players = {"random": True, "reference": factory.has_reference, "reader": factory.has_ideal_learner}
        self.traits = Traits(
            game=config.name,
            code=[config.name],
            players=[player for player, can_play in players.items() if can_play],
            is_scaled=True,
            credits_each_step=factory.kind.credits_each_step,
            has_hidden_rule=factory.draws_world or factory.change_at is not None,
        )
        if factory.has_ideal_learner:
            self.ideal = IdealPlayer(self._factory_at)

    def environment(self, task: str, view: str, moment: Moment) -> GameEnvironment:
        return self._factory_at(view, moment).for_run(*_seed_and_mode(task, view))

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

    def describe(self, task: str) -> TaskFacts:
        return self._facts

    @cached_property
    def prompt_size(self) -> PromptSize:
        tried = self.factory.tried.values()
        return PromptSize(
            rules=max(opening_tokens(each.briefing) for each in tried),
            observation=max(count_tokens(each.observation) for each in tried),
        )

    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        """Episodes are as long as the reference player's, unless `steps` is given."""
        episodes = [self._scripted_episode(view, index) for index in range(_TYPICAL_EPISODES)]
        return [stretch(episodes, steps)] if steps else episodes

    def _scripted_episode(self, view: str, index: int) -> list[StepTokens]:
        task = self.supply.task("train", "sample", index)
        environment = self._factory_at(view, Moment()).environment(*_seed_and_mode(task, view))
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


def _seed_and_mode(task: str, view: str) -> tuple[int, Mode]:
    return int(task.rpartition(":")[2]), "explore" if view in EXPLORE_VIEWS else "strict"
