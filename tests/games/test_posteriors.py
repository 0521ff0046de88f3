"""Each ideal learner against brute force: every hidden rule of a tiny world, weighed by the evidence."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from selfgym import Rng
from selfgym.games.ideal import action_of
from selfgym.games.registry import load_game

seeds = pytest.mark.parametrize("seed", range(4))
with_and_without_change = pytest.mark.parametrize("changes", [False, True])


def tiny(name, world, changed=False):
    return load_game(name, Path(), "test", {"size": "tiny"}, {"size": "tiny"}).in_world(world, changed)


def evidence(name, seed, changes, steps):
    """A learner that has watched random play, and the steps from before and after the change."""
    learner, phases = tiny(name, seed).ideal_learner(), ([], [])
    for changed in (False, True)[: 1 + changes]:
        if changed:
            learner.expect_change()
        for episode in itertools.count(100 * changed):
            game, rng = tiny(name, seed, changed).game(episode, "explore"), Rng(episode)
            while not game.done and len(phases[changed]) < steps:
                observation, action = game.observe(), game.random_action(rng)
                phases[changed].append((observation, action, game.step(action).feedback))
                learner.learn(*phases[changed][-1])
            if len(phases[changed]) == steps:
                break
    return learner, phases


def brute_force(parts, values, likelihood, phases, changes):
    """Every assignment of values to the rule's parts, with its weight now."""
    rules = [dict(zip(parts, chosen, strict=True)) for chosen in itertools.product(values, repeat=len(parts))]
    before, after = (
        np.array([np.prod([likelihood(rule, *step) for step in steps]) for rule in rules]) for steps in phases
    )
    if changes:
        one_part = np.where(np.eye(len(values)), 0.5, 0.5 / (len(values) - 1))
        table = before.reshape([len(values)] * len(parts))
        for _ in parts:  # Each turn sums over the first axis, and adds the new one at the end.
            table = np.tensordot(table, one_part, axes=(0, 0))
        before = table.ravel()
    return list(zip(rules, before * after, strict=True))


def marginal(weighted, values, value_of):
    sums = np.array([sum(weight for rule, weight in weighted if value_of(rule) == value) for value in values])
    return sums / sums.sum()


@seeds
@with_and_without_change
def test_triage(seed, changes):
    learner, phases = evidence("triage", seed, changes, steps=5)
    desks = tiny("triage", seed).game(0, "strict").actions()
    attributes = (["camera", "laptop", "phone"], ["Oslo", "Lima", "Cairo"])

    def desk_of(rule, ticket):
        return next(desk for value, desk in rule.items() if value in ticket)

    def likelihood(rule, observation, action, feedback):
        return (desk_of(rule, observation) == action) == ("accepted" in feedback)

    weighted = []
    for first, last in itertools.permutations(attributes):
        for value in first:
            weighted += brute_force([value, *last], desks, likelihood, phases, changes)
    for ticket in itertools.product(*attributes):
        expected = marginal(weighted, desks, lambda rule, ticket=ticket: desk_of(rule, ticket))
        assert learner.posterior.chances(ticket) == pytest.approx(expected)


@seeds
@with_and_without_change
def test_suppliers(seed, changes):
    learner, phases = evidence("suppliers", seed, changes, steps=6)
    suppliers, goods = tiny("suppliers", seed).game(0, "strict").actions(), ["flour", "rope"]

    def likelihood(rule, observation, action, feedback):
        chance = 0.9 if any(good in observation and rule[good] == action for good in goods) else 0.1
        return 1 - chance if "did not" in feedback else chance

    weighted = brute_force(goods, suppliers, likelihood, phases, changes)
    for good in goods:
        assert learner.chances[good] == pytest.approx(
            marginal(weighted, suppliers, lambda rule, good=good: rule[good])
        )


@seeds
@with_and_without_change
def test_lexicon(seed, changes):
    learner, phases = evidence("lexicon", seed, changes, steps=3)
    games = [tiny("lexicon", seed).game(number, "strict") for number in range(60)]
    shown, meanings = {game.observe().split()[-1][:-1]: game.observe() for game in games}, games[0].actions()
    assert len(shown) == 4

    def likelihood(rule, observation, action, feedback):
        return any(f"{word} means {meaning}" in feedback for word, meaning in rule.items())

    weighted = brute_force(list(shown), meanings, likelihood, phases, changes)
    for word, observation in shown.items():
        chances = marginal(weighted, meanings, lambda rule, word=word: rule[word])
        likeliest = {
            meaning
            for meaning, chance in zip(meanings, chances, strict=True)
            if chance > chances.max() - 1e-9
        }
        assert {learner.act(observation, "strict", Rng(number)) for number in range(40)} == likeliest


@seeds
@with_and_without_change
def test_potions_plans_as_well_as_any_plan_can(seed, changes):
    learner, phases = evidence("potions", seed, changes, steps=4)
    properties = (("red", "blue"), ("thin", "thick"))
    mixtures, values = list(itertools.product(*properties)), [*properties[0], *properties[1]]

    def made(value, mixture):
        return tuple(value if value in own else old for own, old in zip(properties, mixture, strict=True))

    effects = {
        tuple(made(then if condition in mixture else otherwise, mixture) for mixture in mixtures)
        for condition in values
        for then, otherwise in itertools.permutations(values, 2)
    }

    def mixtures_in(text):
        return re.findall(r": (\w+), (\w+)\.", text)

    def likelihood(rule, observation, action, feedback):
        return rule[action][mixtures.index(mixtures_in(observation)[-1])] == mixtures_in(feedback)[0]

    reagents = list(learner.reagents)
    weighted = [
        entry for entry in brute_force(reagents, sorted(effects), likelihood, phases, changes) if entry[1]
    ]

    def worth(plan, target, start):
        total = 0
        for rule, weight in weighted:
            mixture = start
            for reagent in plan:
                mixture = rule[reagent][mixtures.index(mixture)]
            total += weight * len(set(mixture) & set(target))
        return total

    for number in range(3):
        game, plan = tiny("potions", seed, changes).game(number, "strict"), []
        target, start = mixtures_in(game.observe())
        while not game.done:
            plan.append(action_of(learner, game.observe(), "strict", None))
            game.step(plan[-1])
        every_plan = [plan for length in range(3) for plan in itertools.permutations(reagents, length)]
        best = max(worth(other, target, start) for other in every_plan)
        assert worth([action for action in plan if action != "END"], target, start) == pytest.approx(best)
