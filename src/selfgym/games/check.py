"""Finding the usual mistakes in a game before a run pays for them."""

import copy
import pickle
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from selfgym.core.actions import Outcome
from selfgym.core.errors import InputError
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import MODES, Game, Mode, actions_of, briefing_of, has_reference
from selfgym.games.check_world import world_problems
from selfgym.games.registry import GameFactory, make_factory
from selfgym.games.repeatability import repeatability_problem
from selfgym.games.shared_luck import watch_shared_luck

_SEEDS = (0, 1, 2, 3, 2**63 - 1)  # A run's seeds are this large.
_MOST_STEPS = 200
_MOST_LISTED = 30  # At most this many listed actions are tried at each of a few steps.
_ODD_TEXTS = (
    *("", "?", "-1", "0", "1.5", "99999", "9" * 5000, "nan", "²", "0 0", "99 99", "-1 -1", "1 2 3 4", "(,)"),
    *("no such action", "a" * 5000, "é漢🙂", "{0} %s \\", "[", "one\ntwo", "\0", None),
)
_EARNINGS = re.compile(r"[^.\n]*\b(?:scor(?:e|ed)|rewards?|points?|earn(?:s|ed)?)\b(?:[^.\n]|\.\d)*", re.I)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

_Step = tuple[str, str, Outcome]  # It holds an observation, the action after it, and what that did.


@dataclass
class _Episode:
    """One that the random player played."""

    factory: GameFactory
    seed: int
    mode: Mode
    steps: list[_Step]

    def game(self, after: int = 0) -> Game:
        game = self.factory.game(self.seed, self.mode)
        for _, action, _ in self.steps[:after]:
            _play(game, action)
        return game

    def continues(self, game: Game, between: Callable[[], object] = lambda: None) -> bool:
        """Whether a game plays the rest of this episode alike, with something else done at each step."""
        for step in self.steps[game.steps :]:
            between()
            if _play(game, step[1]) != step:
                return False
        return True


def check_game(cls: type[Game], **options: Any) -> None:
    """Plays a few episodes in both modes, and raises InputError listing each mistake with its fix."""
    if not (isinstance(cls, type) and issubclass(cls, Game)):
        raise InputError(f"check_game: {cls!r:.80} is not a game. Pass a subclass of selfgym.Game itself.")
    shared = _class_data(cls)
    problems: dict[str, str] = {}
    with watch_shared_luck() as luck:
        factory = make_factory(cls, "check_game", options, options)
        for mode in MODES:
            for seed in _SEEDS:
                for kind, problem in _problems(_Episode(factory, seed, mode, [])):
                    problems.setdefault(kind, f"{problem} (Seed {seed}, {mode} mode.)")
        if factory.is_world and not problems:
            problems = {problem: problem for problem in _world_problems(factory)}
    if luck.is_used:
        problems["global"] = (
            "It uses a global random generator, which episodes that run side by side share. "
            'Draw all luck from Rng(seed, "some name").'
        )
    if changed := [name for name, value in _class_data(cls).items() if shared.get(name) != value]:
        problems["class"] = f"Episodes share the class's {changed[0]}, and change it. Create it in __init__."
    if not problems and (difference := repeatability_problem(factory)):
        problems["processes"] = difference
    if problems:
        raise InputError("\n- ".join([f"{cls.__name__} is not ready:", *problems.values()]))


def _problems(episode: _Episode) -> Iterator[tuple[str, str]]:
    """Each check's name and finding. The first two must pass for the others to mean anything."""
    for check in (_record, _repeat, _interleave, _copy, _rules, _hidden, _listed, _odd_text, _reference):
        try:
            problem = check(episode)
        except Exception as error:
            yield repr(error), f"It raised {_describe(error)} in ordinary play. Mend that first."
            return
        if problem:
            yield check.__name__, problem
            if check in (_record, _repeat):
                return


def _world_problems(factory: GameFactory) -> Iterator[str]:
    try:
        yield from world_problems(factory)
    except Exception as error:
        yield f"It raised {_describe(error)} in another world, or in its ideal learner. Mend that first."


def _record(episode: _Episode) -> str | None:
    game, rng = episode.game(), Rng(episode.seed, "check")
    while not game.done and game.steps < _MOST_STEPS:
        observation, legal = game.observe(), actions_of(game).legal
        if not isinstance(observation, str):
            return f"observe() returned {observation!r:.60}. Return text."
        if isinstance(legal, OneOf) and not (legal.texts and all(isinstance(a, str) for a in legal.texts)):
            return f"actions() gave {legal.texts!r:.60}. List texts, and end the episode once there are none."
        action = game.random_action(rng)
        if not (action in legal.texts if isinstance(legal, OneOf) else re.fullmatch(legal.regex, action)):
            return f"random_action() gave {action!r:.60}, which actions() does not allow. Make the two agree."
        episode.steps.append((observation, action, game.step(action)))
    return None


def _repeat(episode: _Episode) -> str | None:
    if episode.continues(episode.game()):
        return None
    return (
        "The same seed and actions gave another episode, so runs could not be paired or resumed. Draw all "
        'luck from Rng(seed, "some name"), read no clock, and keep all state in attributes set in __init__.'
    )


def _interleave(episode: _Episode) -> str | None:
    game, rng = episode.game(), Rng("other")

    def play_another() -> None:
        other = episode.factory.game(rng.below(1000), episode.mode)
        _play(other, other.random_action(rng))

    if not episode.continues(game, play_another):
        return "An episode changes when another runs beside it. Keep all state in attributes set in __init__."
    game = episode.game()
    if not episode.continues(game, lambda: (game.observe(), actions_of(game), game.rules())):
        return "Calling observe(), actions() or rules() changes the episode. Change state only in play()."
    return None


def _copy(episode: _Episode) -> str | None:
    game = episode.game(len(episode.steps) // 2)
    try:
        copies = [pickle.loads(pickle.dumps(game)), copy.deepcopy(game), game]
    except Exception as error:
        return (
            f"It cannot be pickled ({_describe(error)}), so no other process could play it. Define the class "
            "at the top of a file, and keep no lambda, generator or open file in its attributes."
        )
    if not all(map(episode.continues, copies)):
        return "A copy made mid-episode plays differently. Keep all state in plain attributes."
    return None


def _rules(episode: _Episode) -> str | None:
    games = (episode.factory.game(0, episode.mode), episode.game(), episode.game(len(episode.steps) // 2))
    if len({briefing_of(game).rules for game in games}) > 1:
        return "The rules text or max_steps varies with the seed or the play. Show what varies in observe()."
    return None


def _hidden(episode: _Episode) -> str | None:
    score = 0.0
    following = [observation for observation, _, _ in episode.steps[1:]]
    for (_, _, outcome), observation in zip(episode.steps, [*following, ""], strict=True):
        score += outcome.reward or 0
        secrets = {round(value, 2) for value in (score, outcome.reward) if value}
        for sentence in _EARNINGS.findall(f"{outcome.feedback}\n{observation}"):
            if secrets.intersection(round(float(number), 2) for number in _NUMBER.findall(sentence)):
                return (
                    f"The player is shown a reward or score: {sentence.strip()!r:.80}. "
                    "Take it out of observe() and the feedback, since the agent has to judge itself."
                )
    return None


def _listed(episode: _Episode) -> str | None:
    tried = [(action, outcome) for _, action, outcome in episode.steps]
    for after in {0, len(episode.steps) // 2, len(episode.steps) - 1}:
        if isinstance(legal := actions_of(episode.game(after)).legal, OneOf):
            for action in Rng(episode.seed, after).sample(legal.texts, _MOST_LISTED):
                tried.append((action, episode.game(after).step(action)))
    for action, outcome in tried:
        if not outcome.legal:
            return f"actions() allows {action!r:.60}, which play() calls illegal. Make the two agree."
    return None


def _odd_text(episode: _Episode) -> str | None:
    action = episode.steps[0][1]
    near = [re.sub(r"\d+", number, action) for number in ("99", "-99", "")]
    for text in (*_ODD_TEXTS, *near, action[:-1], f"{action} {action}"):
        game = episode.game()
        try:
            game.step(text)
            game.observe()
        except Exception as error:
            return (
                f"The action {text!r:.40} raised {_describe(error)}. A model may write anything: "
                "return Outcome(legal=False) for text that is no action."
            )
    return None


def _reference(episode: _Episode) -> str | None:
    game, seen = episode.game(), []
    while has_reference(type(game)) and not game.done and game.steps < _MOST_STEPS:
        seen.append(game.observe())
        action = type(game).reference(tuple(seen), episode.mode, **episode.factory.options[episode.mode])
        if not isinstance(action, str) or not game.step(action).legal:
            return f"reference() played {action!r:.60}, which is illegal. Return one of the legal actions."
    return None


def _play(game: Game, action: str) -> _Step:
    observation = game.observe()
    actions_of(game)  # The recorded episode called this too, and a faulty game may change its state here.
    return observation, action, game.step(action)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error!s:.150}"


def _class_data(cls: type) -> dict[str, str]:
    attributes = ((name, value) for parent in cls.__mro__ for name, value in vars(parent).items())
    mutable = (list, dict, set, bytearray)
    return {
        name: repr(value) for name, value in attributes if isinstance(value, mutable) and name[:2] != "__"
    }
