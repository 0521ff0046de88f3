"""What holds for every game in both modes."""

import copy
import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfgym import OneOf, Rng, check_game
from selfgym.core.seeds import digest
from selfgym.games.base import actions_of, briefing_of
from selfgym.games.registry import GAMES, load_game

every_game = pytest.mark.parametrize("name", GAMES)
both_modes = pytest.mark.parametrize("mode", ["explore", "strict"])
seeds = st.integers(0, 2**63 - 1)


def new(name, seed, mode):
    return load_game(name, Path(), "test").game(seed, mode)


def turns(game, player="random", seed=0):
    rng, seen = Rng(seed), []
    while not game.done:
        seen.append(game.observe())
        action = game.random_action(rng) if player == "random" else game.reference(seen, game.mode)
        legal = actions_of(game).legal
        yield seen[-1], action, game.step(action), legal


@every_game
@both_modes
@settings(max_examples=8)
@given(seed=seeds, other_seed=seeds)
def test_an_episode_repeats_even_when_interleaved_with_another(name, mode, seed, other_seed):
    alone = list(turns(new(name, seed, mode)))
    again, other = new(name, seed, mode), turns(new(name, other_seed, mode), seed=1)
    for observation, action, outcome, _ in alone:
        next(other, None)
        assert (again.observe(), again.step(action)) == (observation, outcome)
    assert again.done


@every_game
@both_modes
@pytest.mark.parametrize("player", ["random", "reference"])
def test_rewards_sum_to_the_score_and_stay_hidden_and_players_are_legal(name, mode, player):
    for seed in range(4):
        game = new(name, seed, mode)
        played = list(turns(game, player, seed))
        assert math.fsum(outcome.reward for _, _, outcome, _ in played) == pytest.approx(game.score)
        assert len(played) <= game.max_steps
        for observation, action, outcome, legal in played:
            assert not re.search(r"scor|reward|earn|point|payoff", f"{observation} {outcome.feedback}", re.I)
            listed = action in legal.texts if isinstance(legal, OneOf) else re.fullmatch(legal.regex, action)
            assert (listed and outcome.legal) or action == "END", (observation, action)


@every_game
@both_modes
@settings(max_examples=15)
@given(
    seed=st.integers(0, 3),
    texts=st.lists(st.none() | st.text() | st.text("0123456789 ,();:-.XWAflag"), max_size=20),
)
def test_no_text_raises_and_end_keeps_the_score(name, mode, seed, texts):
    game = new(name, seed, mode)
    for text in texts:
        game.step(text)
        game.observe()
    before = game.score
    assert game.step("END").terminated
    assert game.score == before


@every_game
@both_modes
def test_a_copy_plays_on_alike(name, mode):
    game = new(name, 5, mode)
    game.step(game.random_action(Rng(0)))
    twin = copy.deepcopy(game)
    assert list(turns(game)) == list(turns(twin))


@every_game
def test_the_public_check_finds_nothing(name):
    assert check_game(load_game(name, Path(), "test").kind) is None


@every_game
def test_the_reference_player_beats_the_random_one(name):
    def total(player):
        return sum(
            o.reward for seed in range(8) for _, _, o, _ in turns(new(name, seed, "strict"), player, seed)
        )

    assert total("reference") > total("random") + 1


# A change here is a change of rules, generation or rules text: raise that game's version with it. For the
# wording of the worlds alone, raise their entry in PROMPT_VERSIONS, which keeps their ids in Gymnasium.
FINGERPRINTS = {
    "chess-v1": "f1d63df369d1",
    "forage-v1": "1aa74ca94d81",
    "minesweeper-v1": "a3a37259d98d",
    "nullify-v1": "758d417f0e23",
    "pvz-v1": "495f37e04096",
    "snake-v1": "2a76cb8e9580",
    "tetris-v1": "b048eed7a716",
    "trust-v1": "8613d10a5760",
    "lexicon-v1": "7ad4d03416b7",
    "potions-v1": "77caa9d3b6ce",
    "suppliers-v1": "2a60210d2867",
    "triage-v1": "581ce15d795b",
}


@every_game
def test_a_version_means_the_same_episodes_on_every_platform(name):
    games = [new(name, seed, mode) for seed in (0, 2**62 + 1) for mode in ("explore", "strict")]
    played = [
        (briefing_of(g).rules, [(seen, o.reward, o.feedback) for seen, _, o, _ in turns(g)]) for g in games
    ]
    assert digest(repr(played).encode())[:12] == FINGERPRINTS[briefing_of(games[0]).version]
