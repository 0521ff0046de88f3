"""Games at the terminal, in Gymnasium, from TextArena and of the user's own."""

import random
from contextlib import closing
from pathlib import Path

import pytest
from support.cli import selfgym
from support.runs import games, results, run

from selfgym import Game, InputError, Outcome, Rng, check_game
from selfgym.games.registry import load_game


def test_play_shows_what_the_agent_sees_and_the_score_only_at_the_end():
    done = selfgym("play", "trust", input="cheat\nAnswer: collaborate, Score: 2.\nEND\n")
    assert "You: cheat, collaborate" in done.stdout
    assert done.stdout.count("Score:") == 1
    assert "after 3 steps" in done.stdout


def test_play_names_the_game_that_was_meant():
    assert 'Did you mean "snake"?' in selfgym("play", "snak", status=2).stderr


def test_gymnasium_accepts_every_game():
    gymnasium = pytest.importorskip("gymnasium")
    from gymnasium.utils.env_checker import check_env

    from selfgym.games.gym import register

    ids = register()
    assert len(ids) == 12
    for name in ids:
        check_env(gymnasium.make(name).unwrapped)


def test_gymnasiums_worker_processes_return_the_observations():
    gymnasium = pytest.importorskip("gymnasium")
    from selfgym.games.gym import register

    register()
    observations = {}
    for mode in ("sync", "async"):
        with closing(gymnasium.make_vec("selfgym/Trust-v1", 2, mode)) as environments:
            first, _ = environments.reset(seed=0)
            second, *_ = environments.step(("cheat", "collaborate"))
        observations[mode] = (first, second)
    assert observations["async"] == observations["sync"]
    assert "You: collaborate" in observations["async"][1][1]


@pytest.mark.parametrize("name", ["Countdown", "Cryptarithm", "Slitherlink", "ThreeCardMonte"])
@pytest.mark.parametrize("action", ["END", "no move"])
def test_textarena_games_that_swap_reason_and_reward_end_with_their_progress(name, action):
    pytest.importorskip("textarena")
    game = load_game(f"textarena/{name}-v0", Path(), "test").game(1, "strict")
    progress = game._env._calculate_progress() if name == "Countdown" else 0
    while not game.done:
        game.step(action)
    assert game.steps <= 2
    assert game.score == pytest.approx(progress)
    assert (game.score > 0) == (name == "Countdown")


def test_textarena_games_pair_up_and_leave_the_global_generator_alone(tmp_path):
    pytest.importorskip("textarena")
    experiment = games(games=["textarena/FrozenLake-v0-random", "textarena/GuessTheNumber-v0"])
    state = random.getstate()
    found = run(experiment, tmp_path / "many")
    run(experiment | {"model": {"name": "scripted/random", "concurrency": 1}}, tmp_path / "one")
    assert random.getstate() == state
    assert results(tmp_path / "many") == results(tmp_path / "one")
    openings = found.steps.filter(step=0).join(found.episodes.filter(view="test"), on="episode")
    assert openings.select("task", "observation").n_unique() == openings["task"].n_unique() == 4


class Sound(Game):
    max_steps = 5

    def __init__(self, seed, mode):
        super().__init__(seed, mode)
        self.rng = Rng(seed)
        self.side = self.draw()

    def draw(self):
        return self.rng.choice(["left", "right"])

    def rules(self):
        return "Name the side. That earns 1."

    def observe(self):
        return f"The light is on the {self.side}."

    def actions(self):
        return ["left", "right"]

    def play(self, action):
        right, self.side = action == self.side, self.draw()
        return Outcome(float(right), legal=action in self.actions())


class Unseeded(Sound):
    def draw(self):
        return random.choice(["left", "right"])


class Leaky(Sound):
    def observe(self):
        return f"{super().observe()} Your score is {self.score:g}."


class Brittle(Sound):
    def play(self, action):
        return super().play(self.actions()[self.actions().index(action)])


def test_check_game_passes_a_sound_game(caplog):
    check_game(Sound)
    assert not caplog.records


@pytest.mark.parametrize(("game", "word"), [(Unseeded, "global"), (Leaky, "score"), (Brittle, "ValueError")])
def test_check_game_finds_the_usual_mistakes(game, word):
    with pytest.raises(InputError, match=word):
        check_game(game)
