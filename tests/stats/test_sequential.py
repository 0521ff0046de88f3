"""The sequential test itself. benchmarks/deciding.py measures its error rates in many more settings."""

import numpy as np
import pytest
from scipy import special

from selfgym.core.comparison import Goal
from selfgym.stats.sequential.boundaries import boundaries, critical_values
from selfgym.stats.sequential.evidence import Pairs, weigh_pairs
from selfgym.stats.sequential.rule import SequentialRule


def look_at(before, after, goal, earlier_units=0):
    count = len(before)
    before, after = (np.array(side, float).reshape(count, -1) for side in (before, after))
    pairs = Pairs(np.zeros(count, int), np.arange(count), before, after)
    return SequentialRule(goal).look(weigh_pairs(pairs), count, earlier_units, cap=10**6)


def test_the_boundaries_equal_the_published_ones():
    """These are for O'Brien-Fleming type spending at five equal looks, as R's ldbounds gives them."""
    times = np.arange(1, 6) / 5
    spent = 2 * special.ndtr(special.ndtri(0.025 / 2) / np.sqrt(times))
    found, _ = critical_values(times, np.diff(spent, prepend=0))
    assert found == pytest.approx([4.877, 3.357, 2.680, 2.290, 2.031], abs=0.001)


@pytest.mark.parametrize("growth", [1.1, 1.2])
def test_random_walks_cross_the_boundaries_at_the_stated_rates(growth):
    table = boundaries(0.025, 0.05, growth)
    information = table.largest_information * growth ** np.arange(-60.0, 2)
    above_zero, below_worth = -special.ndtri([table.rates(amount) for amount in information]).T / np.sqrt(
        information
    )
    steps = np.random.default_rng(0).standard_normal((50_000, information.size))
    noise = np.cumsum(steps * np.sqrt(np.diff(information, prepend=0)), axis=1) / information
    for gain, wrong_ending, rate in ((0, 0, 0.025), (1, 1, 0.05)):
        endings = np.array([gain + noise > above_zero, gain + noise < 1 - below_worth])
        assert endings.any(axis=(0, 2)).all()
        stop = endings.any(axis=0).argmax(axis=1)
        assert endings[wrong_ending, np.arange(stop.size), stop].mean() == pytest.approx(rate, abs=0.004)


def test_ties_prove_no_gain_only_once_a_gain_of_worth_would_have_shown():
    verdicts = {count: look_at([0] * count, [0] * count, Goal(0.05)).verdict for count in (20, 58, 200)}
    assert verdicts == {
        20: None,
        58: None,
        200: "no gain",
    }  # 58 ties would come by chance one time in twenty.


def test_a_lacking_score_counts_against_the_verdict_unless_both_sides_lack_it():
    before, after, goal = [0] * 40, [1] * 20 + [0] * 20, Goal(0.1)
    assert look_at(before, after, goal).verdict == "improved"
    assert look_at(before + [None] * 20, after + [None] * 20, goal).verdict == "improved"
    one_sided = look_at(before + [1] * 20, after + [None] * 20, goal)
    assert (one_sided.verdict, one_sided.gain) == (None, 0.5)


def test_failures_that_get_no_grade_cannot_make_a_side_pass():
    half = [[0, 1, 0, 1]] * 100
    assert look_at(half, [[1, None, None, None]] * 100, Goal(0.1)).verdict is None
    assert look_at(half, [[1, 1, 1, None]] * 100, Goal(0.1)).verdict == "improved"
    assert look_at([1] * 400, [1, None] * 200, Goal(0.1, "margin")).verdict is None


def test_a_larger_family_and_an_early_look_each_need_more():
    before, after = [0] * 100, [1] * 30 + [0] * 70
    plain = look_at(before, after, Goal(0.1), earlier_units=80).gain_low
    assert look_at(before, after, Goal(0.1, family=10), earlier_units=80).gain_low < plain
    assert look_at(before, after, Goal(0.1), earlier_units=99).gain_low < plain


def test_every_verdict_agrees_with_its_interval_and_margin_mirrors_worth():
    rng = np.random.default_rng(0)
    mirrored = {"improved": "harmed", "harmed": "improved", "no gain": "no worse", None: None}
    seen = set()
    for _ in range(300):
        count = rng.integers(2, 400)
        before, after = (rng.random(count) < rng.uniform(0.2, 0.8) for _ in range(2))
        look, mirror = look_at(before, after, Goal(0.15)), look_at(after, before, Goal(0.15, "margin"))
        seen.add(look.verdict)
        assert -1 <= look.gain_low <= look.gain <= look.gain_high <= 1
        holds = {
            "improved": look.gain_low > 0,
            "harmed": look.gain_high < 0,
            "no gain": 0 <= look.gain_high <= 0.15,
        }
        assert holds[look.verdict] if look.verdict else look.gain_low <= 0 <= look.gain_high
        assert (mirror.verdict, mirror.gain_low) == (mirrored[look.verdict], pytest.approx(-look.gain_high))
    assert len(seen) == 4
