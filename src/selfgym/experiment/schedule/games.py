"""S³Gym's protocol: a learner explores a game, and is tested on held-out seeds at regular checkpoints."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.snapshot import Snapshot
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.schedule.base import Chain, Curriculum, PlannedRound, Stage
from selfgym.experiment.secrets import storable
from selfgym.experiment.settings import GAME_KEYS
from selfgym.experiment.suites.games import GameSuite
from selfgym.games.registry import GameFactory
from selfgym.games.repeatability import require_repeatable
from selfgym.store.records import ChainKey

# The paper tests after every three episodes. With larger batches, the default is the next whole batch.
_PAPER_EVAL_EVERY = 3


class GameCurriculum(Curriculum):
    suites: Sequence[GameSuite]

    def __init__(self, loaded: LoadedExperiment) -> None:
        self._place = loaded.place
        self._schedule = schedule = loaded.experiment.schedule
        self._batch_size = size = loaded.experiment.batch_size
        self._eval_every = schedule.eval_every or ceil(_PAPER_EVAL_EVERY / size) * size
        self._verdict_episodes = schedule.verdict_episodes or schedule.eval_episodes
        self.suites = [GameSuite(config, loaded, loaded.place) for config in loaded.experiment.games]
        require_repeatable((game.factory for game in self.suites), loaded.place)

    def forms(self, games: Collection[str]) -> Collection[str]:
        return {game.factory.tried["strict"].briefing.form for game in self.suites if game.name in games}

    def check(self, learners: Sequence[PlannedLearner], start: Snapshot) -> None:
        if self._eval_every % self._batch_size:
            raise InputError(f"{self._place}: schedule.eval_every must be a multiple of schedule.batch_size.")
        if self._verdict_episodes < self._schedule.eval_episodes:
            raise InputError(
                f"{self._place}: schedule.verdict_episodes must be at least schedule.eval_episodes."
            )
        for game in self.suites:
            self._check_change(game)

    def _check_change(self, game: GameSuite) -> None:
        change_at, total = game.factory.change_at, self._schedule.explore_episodes
        if change_at is None or total == 0:
            return
        place = f'{self._place}, game "{game.name}"'
        if change_at >= total:
            raise InputError(f"{place}: change_at must be below schedule.explore_episodes, which is {total}.")
        if change_at % self._batch_size:
            raise InputError(f"{place}: change_at must be a multiple of schedule.batch_size.")

    def fewest_episodes(self, learner: PlannedLearner) -> int:
        schedule = self._schedule
        checkpoints = schedule.explore_episodes // self._eval_every + 1
        tests = max(schedule.eval_episodes * checkpoints, self._verdict_episodes)
        trained_games = len(learner.config.train_on or self.suites)
        return schedule.explore_episodes * trained_games + tests * len(self.suites)

    def chains(self, run: int, learner: PlannedLearner) -> Iterator[Chain]:
        """A learner has a chain for each game. With `train_on` it has just one, which plays every game."""
        if learner.config.train_on:
            chosen = [game for game in self.suites if game.name in learner.config.train_on]
            yield self._chain(run, learner, sorted(chosen, key=lambda game: game.name), self.suites)
        else:
            for game in self.suites:
                yield self._chain(run, learner, [game], [game])

    def _chain(
        self, run: int, learner: PlannedLearner, learns_on: Sequence[GameSuite], plays: Sequence[GameSuite]
    ) -> Chain:
        key = ChainKey(run, "+".join(game.name for game in learns_on), learner.label)
        return Chain(key, learner, learns_on, plays, partial(self._stages, run, learns_on, plays))

    def _stages(
        self, run: int, learns_on: Sequence[GameSuite], plays: Sequence[GameSuite]
    ) -> Iterator[Stage]:
        total = self._schedule.explore_episodes
        views = ("test", "lenient") if self._schedule.lenient else ("test",)
        held_out = {game: game.supply.test_tasks(run, self._verdict_episodes) for game in plays}
        for updates, played in enumerate([*range(0, total, self._batch_size), total]):
            evaluations = []
            # The verdict compares the two ends, so they may play more seeds than the checkpoints between.
            is_end = played in (0, total)
            if is_end or played % self._eval_every == 0:
                count = self._verdict_episodes if is_end else self._schedule.eval_episodes
                for game in plays:
                    evaluations += [PlannedRound(game, view, held_out[game][:count]) for view in views]

            batch = []
            if played < total:
                indices = range(played, min(played + self._batch_size, total))
                for game in learns_on:
                    tasks = tuple(game.supply.task("train", run, index) for index in indices)
                    batch.append(PlannedRound(game, "train", tasks))
            yield Stage(played * len(learns_on), updates, tuple(evaluations), tuple(batch))

    def fingerprint(self) -> Mapping[str, Any]:
        schedule = self._schedule.model_dump(include=set(GAME_KEYS))
        schedule["batch_size"] = self._batch_size
        schedule["eval_every"] = self._eval_every
        schedule["verdict_episodes"] = self._verdict_episodes
        games = {
            game.name: {
                "name": game.traits.game,
                "version": game.factory.version,
                **_stored_options(game.factory),
            }
            for game in self.suites
        }
        return {
            "schedule": storable(schedule, marked=True),
            "games": storable(games, marked=True),
            "tasks": None,
        }


def _stored_options(factory: GameFactory) -> dict[str, Any]:
    drawn = {"world": "drawn for each run, since the options do not set it"} if factory.draws_world else {}
    return {mode: {**options, **drawn} for mode, options in factory.chosen.items()}
