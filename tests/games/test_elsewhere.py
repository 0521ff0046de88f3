"""Games at the terminal, in Gymnasium, from TextArena and of the user's own."""

import random

import pytest
from support.cli import selfgym
from support.runs import games, results, run

from selfgym import Game, InputError, Outcome, Rng, check_game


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
    assert len(ids) == 8
    for name in ids:
        check_env(gymnasium.make(name).unwrapped)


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


@pytest.mark.parametrize(("game", "word"), [(Unseeded, "global"), (Leaky, "score"), (Brittle, "ValueError")])
def test_check_game_finds_the_usual_mistakes(game, word):
    check_game(Sound)
    with pytest.raises(InputError, match=word):
        check_game(game)
