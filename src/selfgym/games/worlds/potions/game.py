"""Potions: each reagent has a hidden effect, and a few of them must be combined to reach a target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from selfgym.core.actions import Actions, Outcome
from selfgym.core.rng import Rng
from selfgym.core.shapes import OneOf
from selfgym.games.base import Mode
from selfgym.games.worlds.base import Size, World, hidden_choice, invented_words, named_in
from selfgym.games.worlds.potions.chemistry import (
    ADDED,
    BEGAN,
    NOTHING,
    NOW,
    REAGENTS,
    TARGET,
    Chemistry,
    chemistry_of,
)
from selfgym.games.worlds.potions.ideal import PotionsLearner
from selfgym.games.worlds.potions.planning import best_action


class Potions(World):
    """The start and the target are drawn without regard to the rule, so some targets are out of reach."""

    ideal_learner = PotionsLearner

    def __init__(
        self, seed: int, mode: Mode, world: int = 0, size: Size = "normal", changed: bool = False
    ) -> None:
        super().__init__(seed, mode, world, size, changed)
        chemistry, rng = self._chemistry, Rng(seed, "mixtures")
        self.max_steps = chemistry.steps
        self._reagents = sorted(name.capitalize() for name in invented_words(chemistry.reagents, world))
        self._target = rng.below(len(chemistry.mixtures))
        self._start = rng.choice(np.flatnonzero(chemistry.matches(self._target) == 0).tolist())
        self._mixture = self._start
        self._added: list[str] = []

    @property
    def _chemistry(self) -> Chemistry:
        return chemistry_of(self.size)

    def rules(self) -> str:
        properties = self._chemistry.properties.items()
        listed = "".join(f"- {name}: {', '.join(values)}\n" for name, values in properties)
        return (
            "You add reagents to a mixture, to bring it as close to a target as you can. Your action is the "
            "name of a reagent, and each can be used only once in an episode. An action earns 1 if it "
            "makes a property match the target, -1 if it spoils one that matched, and otherwise 0. You "
            "need not use every step: stop when no further reagent would help.\n"
            f"{REAGENTS} {', '.join(self._reagents)}.\n"
            f"A mixture has one value of each of these properties:\n{listed}"
            "Each reagent has a hidden effect of this form: if the mixture is X, it becomes Y; otherwise it "
            "becomes Z. X, Y and Z are single values from the lists above, such as red or thin, and need not "
            "be of the same property. A new value replaces the old one of its property, and nothing else "
            "changes. If the mixture has that value already, it stays as it is. The effects carry over from "
            "one episode to the next.\n"
            "As an example, suppose that a reagent had the effect: if the mixture is red, it becomes thick; "
            "otherwise it becomes blue. It would make a red, thin mixture red and thick. It would make a "
            "mixture of any other colour blue, and leave its texture as it was.\n"
            + self.closing_rules("what has become of the mixture")
        )

    def observe(self) -> str:
        describe = self._chemistry.describe
        lines = [
            f"Step {self.position + 1} of {self.max_steps}.",
            f"{TARGET} {describe(self._target)}.",
            f"{BEGAN} {describe(self._start)}.",
            f"{ADDED} {', '.join(self._added) or NOTHING}.",
        ]
        if self.mode == "explore":
            lines.append(f"{NOW} {describe(self._mixture)}.")
        return "\n".join(lines)

    def actions(self) -> Actions:
        unused = tuple(name for name in self._reagents if name not in self._added)
        return Actions(OneOf(unused), ("-1", "0", "1"))

    def play(self, action: str) -> Outcome:
        chemistry, reagent = self._chemistry, named_in(action, self._reagents)
        if reagent is None:
            return self.illegal("That is not one reagent, so nothing was added.")
        if reagent in self._added:
            return self.illegal(f"{reagent} has been used already, so nothing was added.")
        self._added.append(reagent)
        before, matches = self._mixture, chemistry.matches(self._target)
        self._mixture = int(chemistry.results[self._effect(reagent), before])
        shown = f"After {reagent}, the mixture is: {chemistry.describe(self._mixture)}."
        return self.outcome(matches[self._mixture] - matches[before], shown)

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """It knows the hidden rule."""
        game = Potions(0, mode, **options)
        chemistry = game._chemistry
        certain = np.eye(len(chemistry.mixtures))
        reagents = {name: certain[chemistry.results[game._effect(name)]] for name in game._reagents}
        return best_action(chemistry, reagents, seen[-1])

    def _effect(self, reagent: str) -> int:
        return hidden_choice(len(self._chemistry.effects), self.world, self.changed, reagent)
