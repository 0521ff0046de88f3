"""The checks that `check_game` adds for a world, and for its ideal learner."""

from collections.abc import Callable, Iterator
from statistics import fmean

from selfgym.core.actions import Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Game, Mode, actions_of, briefing_of
from selfgym.games.ideal import IdealLearner, action_of
from selfgym.games.parsing import tokens
from selfgym.games.registry import GameFactory
from selfgym.games.world_options import can_change

_WORLDS = (0, 1, 2, 2**63 - 1)  # A run's seeds are this large.
_SEEDS = range(8)
_TRAIN_SEEDS = range(100, 130)
_MOST_STEPS = 200
_MOST_ACTIONS = 30
_SHOW_NOTHING = (
    "A held-out score should reflect only what was learned before, so show it only in explore mode."
)

_Step = tuple[str, Outcome]  # An observation, and what the action after it did.


def world_problems(factory: GameFactory) -> Iterator[str]:
    worlds = [factory.in_world(world) for world in _WORLDS]
    pairs = [(worlds[0], other) for other in worlds[1:]]
    if factory.draws_world and all(_plays_alike(*pair) for pair in pairs):
        yield 'Every `world` gives the same episodes. Draw the hidden rule from Rng(world, "some name").'
    shows_outcome = any(map(_a_word_tells_the_reward, worlds[:2]))
    if can_change(factory.kind):
        changes = [(factory.in_world(world), factory.in_world(world, changed=True)) for world in _WORLDS]
        if "changed" not in factory.chosen["strict"] and all(_plays_alike(*pair) for pair in changes):
            yield "`changed` changes nothing. Redraw part of the hidden rule when it is True."
        if any(_rules(before) != _rules(after) for before, after in changes):
            yield "The rules text depends on `changed`, which gives the change away. Keep it the same."
        shows_change = any(_shown_in_strict_mode(old) != _shown_in_strict_mode(new) for old, new in changes)
        begins_alike = all(
            old.game(seed, "strict").observe() == new.game(seed, "strict").observe()
            for old, new in changes
            for seed in _SEEDS
        )
        shows_outcome = shows_outcome or (shows_change and begins_alike)
    if shows_outcome:
        yield f"Strict mode shows how an action turned out. {_SHOW_NOTHING}"
    if factory.has_ideal_learner:
        yield from _learner_problems(worlds)


def _rules(factory: GameFactory) -> str:
    return briefing_of(factory.game(0, "explore")).rules + briefing_of(factory.game(0, "strict")).rules


def _play(game: Game, choose: Callable[[str], str], learner: IdealLearner | None = None) -> list[_Step]:
    steps = []
    while not game.done and game.steps < _MOST_STEPS:
        observation = game.observe()
        action = choose(observation)
        outcome = game.step(action)
        if learner is not None:
            learner.learn(observation, action, outcome.feedback)
        steps.append((observation, outcome))
    return steps


def _random_steps(factory: GameFactory, seed: int, mode: Mode) -> list[_Step]:
    game, rng = factory.game(seed, mode), Rng(seed, "check")
    return _play(game, lambda _: game.random_action(rng))


def _plays_alike(one: GameFactory, other: GameFactory) -> bool:
    return all(
        _random_steps(one, seed, "explore") == _random_steps(other, seed, "explore") for seed in _SEEDS
    )


def _shown_in_strict_mode(factory: GameFactory) -> list[tuple[str, str]]:
    steps = [step for seed in _SEEDS for step in _random_steps(factory, seed, "strict")]
    return [(observation, outcome.feedback) for observation, outcome in steps]


def _a_word_tells_the_reward(factory: GameFactory) -> bool:
    """Whether some word is shown after exactly those first actions of strict mode that earn the most."""
    tried = []
    for seed in _TRAIN_SEEDS:
        legal = actions_of(factory.game(seed, "strict")).legal
        for action in legal.texts[:_MOST_ACTIONS] if isinstance(legal, OneOf) else ():
            game = factory.game(seed, "strict")
            outcome = game.step(action)
            words = set(tokens(f"{outcome.feedback} {'' if game.done else game.observe()}"))
            tried.append((action, outcome.reward or 0.0, words))
    # Unless one action can both win and lose, a word may merely echo the action.
    if len({(action, reward) for action, reward, _ in tried}) == len({action for action, _, _ in tried}):
        return False
    best = max(reward for _, reward, _ in tried)
    won = [words for _, reward, words in tried if reward == best]
    lost = [words for _, reward, words in tried if reward < best]
    return bool(set.intersection(*won) - set.union(*lost) or set.intersection(*lost) - set.union(*won))


def _learner_problems(worlds: list[GameFactory]) -> Iterator[str]:
    scores: dict[str, list[float]] = {"blank": [], "trained": [], "reader": []}
    for factory in worlds:
        trained, reader, rng = factory.ideal_learner(), factory.ideal_learner(), Rng("check")
        _play(factory.game(0, "explore"), lambda _: "no such action", trained)
        for seed in _TRAIN_SEEDS:
            steps = _play_ideal(factory.game(seed, "explore"), trained, rng)
            if not all(outcome.legal for _, outcome in steps):
                yield "The ideal learner's act() played an illegal action. Return one of the legal ones."
                return
        notes = trained.notes()
        if not isinstance(notes, str):
            yield f"The ideal learner's notes() returned {notes!r:.60}. Return text."
            return
        reader.read(f"{reader.rules}\n\n{notes}")
        blank = factory.ideal_learner()
        for name, learner in (("blank", blank), ("trained", trained), ("reader", reader)):
            scores[name] += [_score(factory.game(seed, "strict"), learner) for seed in _SEEDS]
        without_notes = factory.ideal_learner()
        without_notes.read(without_notes.rules)
        _score(factory.game(0, "strict"), without_notes)
        if type(trained).expect_change is not IdealLearner.expect_change:
            trained.expect_change()

    start, learned, read = map(fmean, scores.values())
    if learned <= start:
        yield (
            f"The ideal learner gains nothing from {len(_TRAIN_SEEDS)} episodes. Draw the hidden rule from "
            "`world` alone, never from `seed`, and give feedback in explore mode that learn() can use."
        )
    elif read - start < (learned - start) / 2:
        yield "A reader gains far less from notes() than their writer did. Make read() take them all in."


def _play_ideal(game: Game, learner: IdealLearner, rng: Rng) -> list[_Step]:
    def choose(observation: str) -> str:
        return action_of(learner, observation, game.mode, rng)

    return _play(game, choose, learner if game.mode == "explore" else None)


def _score(game: Game, learner: IdealLearner) -> float:
    _play_ideal(game, learner, Rng("check"))
    return game.score
