"""Each game's own rules and figures."""

import copy
import re

import pytest

from selfgym import Rng
from selfgym.games import boards
from selfgym.games.chess.game import Chess
from selfgym.games.forage import Forage
from selfgym.games.minesweeper.game import Minesweeper
from selfgym.games.nullify.game import Nullify
from selfgym.games.pvz.game import PvZ
from selfgym.games.snake.game import Snake
from selfgym.games.tetris.game import Tetris
from selfgym.games.trust import Trust

both_modes = pytest.mark.parametrize("mode", ["explore", "strict"])


def always(game, action):
    while not game.done:
        game.step(action)
    return game.score


def by_reference(game):
    seen = []
    while not game.done:
        seen.append(game.observe())
        game.step(game.reference(seen, game.mode))
    return game.score


def best(game):
    if game.done:
        return game.score
    branches = [(copy.deepcopy(game), "cheat"), (game, "collaborate")]
    return max(best(branch) for branch, action in branches if branch.step(action))


@pytest.mark.parametrize(
    ("opponent", "scores"),
    [
        ("friend", (20, 30, 30)),
        ("cheater", (-10, 0, 0)),
        ("copycat", (20, 3, 21)),
        ("grudger", (20, 3, 21)),
        ("copykitten", (20, 6, 26)),
        ("detective", (-1, 9, 21)),
        ("simpleton", (20, 15, 21)),
    ],
)
def test_trust_against_each_opponent(opponent, scores):
    def game():
        return Trust(0, "strict", weights={opponent: 1})

    assert (always(game(), "collaborate"), always(game(), "cheat"), best(game())) == scores


def test_trust_forfeits_a_round_unknown_to_the_opponent():
    game = Trust(0, "strict", weights={"copycat": 1})
    assert [game.step(action).reward for action in ("cheat", "dance", None, "collaborate")] == [3, 0, 0, -1]


@pytest.mark.parametrize(("mode", "share"), [("explore", 4 / 15), ("strict", 1 / 8)])
def test_trust_draws_friends_by_the_modes_weights(mode, share):
    friends = sum(always(Trust(seed, mode), "cheat") == 30 for seed in range(2000))
    assert friends / 2000 == pytest.approx(share, abs=0.025)


def test_trust_flips_the_same_coins_for_every_player():
    games = [Trust(3, "strict", weights={"coin": 1}) for _ in range(2)]
    always(games[0], "cheat"), always(games[1], "collaborate")
    assert len({game.observe().rpartition("Opponent")[2] for game in games}) == 1


@pytest.mark.parametrize(("mode", "turns"), [("strict", 6), ("explore", 7)])
@pytest.mark.parametrize("action", ["", "none", "pass"])
def test_doing_nothing_in_pvz(mode, turns, action):
    assert {always(PvZ(seed, mode), action) for seed in range(20)} == {turns}


def test_pvz_skips_a_bad_placement_and_keeps_the_others():
    game = PvZ(0, "strict", sun=150)
    outcome = game.step("X 0 0; J 0 0; W 9 9; S 1 0; W 1 1")
    assert outcome.feedback.count("Skipped") == 3
    assert "Sun: 35." in game.observe()
    assert "X 0 0 (2), W 1 1 (2)" in game.observe()


@pytest.mark.parametrize(
    ("plants", "zombies"),
    [
        ("W 0 0", "N 0 5 (3)"),
        ("W 0 0; H 0 1; H 0 2", "N 0 5 (2)"),
        ("H 0 0; W 0 1", "N 0 5 (3)"),
        ("F 0 0", "none"),
        ("J 0 6", "N 0 6 (4)"),
    ],
)
def test_pvz_plants(plants, zombies):
    game = PvZ(0, "explore", rows=1, sun=1000)
    game.step("none"), game.step(plants)
    assert game.observe().endswith(f"Zombies: {zombies}")


@both_modes
def test_every_chess_board_is_inferable(mode):
    for seed in range(25):
        game = Chess(seed, mode)
        assert len(boards.find(boards.read(game.observe()), game.pieces)) == 7 * (
            22 if mode == "strict" else 12
        )
        assert by_reference(game) == 1


def test_chess_counts_a_piece_named_twice_by_its_first_cell():
    game = Chess(0, "explore")
    right = game.reference([game.observe()], "explore").split(", ")[0]
    assert copy.deepcopy(game).step(f"{right}, A:(99,99)").reward == pytest.approx(1 / 60)
    assert game.step(f"A:(99,99), {right}").reward == 0


@both_modes
def test_every_nullify_puzzle_is_solvable_as_shown(mode):
    for seed in range(100):
        game = Nullify(seed, mode)
        assert not re.search(r"\.\d{5}|\.\.\.", game.observe())
        assert by_reference(game) == 1, seed


def mines_of(game):
    cells = [(row, column) for row in range(9) for column in range(9)]
    return [cell for cell in cells if copy.deepcopy(game).step(f"flag {cell}").reward]


def test_minesweeper_shows_nothing_of_whether_a_flag_is_right():
    game = Minesweeper(1, "strict")
    mines = mines_of(game)
    assert 10 <= len(mines) <= 20
    views = set()
    for cell in (mines[0], next((0, column) for column in range(9) if (0, column) not in mines)):
        outcome = (twin := copy.deepcopy(game)).step(f"flag {cell}")
        views.add((outcome.feedback, outcome.legal, twin.observe().replace("F", "?")))
    assert len(views) == 1


def test_minesweeper_lives_and_winning():
    mines = mines_of(Minesweeper(1, "explore"))
    strict, explore = Minesweeper(1, "strict"), Minesweeper(1, "explore")
    strict.step(f"flag {mines[1]}")
    assert strict.step(f"uncover {mines[0]}").terminated
    assert strict.score == pytest.approx(1 / len(mines))
    assert not any(explore.step(f"uncover {cell}").terminated for cell in mines[:2])
    assert [explore.step(f"flag {cell}").terminated for cell in mines[2:]][-1]
    assert explore.score == pytest.approx((len(mines) - 2) / len(mines))
    assert not Minesweeper(1, "strict", safe_start=True).step(f"uncover {mines[0]}").terminated


def test_snake_starts_as_described_and_only_strict_mistakes_are_fatal():
    strict, explore = Snake(0, "strict"), Snake(0, "explore")
    rows = [row.split() for row in strict.observe().split("\n")[:8]]
    assert rows[4][3] == "H"
    assert [sum(row.count(mark) for row in rows) for mark in "AX#"] == [3, 3, 28]
    before = explore.observe()
    assert strict.step("DOWN").terminated
    assert not explore.step("DOWN").terminated
    assert explore.observe() == before


def test_tetris_deals_the_same_pieces_however_they_are_played():
    def pieces(seed):
        game, rng = Tetris(7, "explore", height=30), Rng(seed)
        return [(game.step(game.random_action(rng)), game.observe().split("place:")[1])[1] for _ in range(6)]

    assert pieces(1) == pieces(2)


def test_tetris_pushes_a_piece_back_in_and_keeps_it_after_nonsense():
    game, twin = Tetris(0, "strict"), Tetris(0, "strict")
    before = game.observe()
    assert not game.step("3 45").legal
    assert game.observe() == before
    game.step("8 0"), twin.step("99 0")
    assert game.observe() == twin.observe() != before


def test_forage_walls():
    assert always(Forage(0, "strict"), "up") <= 0
    assert always(Forage(0, "explore"), "up") < -5
