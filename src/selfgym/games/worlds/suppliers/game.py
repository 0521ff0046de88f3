"""Suppliers: each good has one supplier that delivers it more often than the others do."""

from collections.abc import Sequence
from typing import Any

from selfgym.core.actions import Outcome
from selfgym.core.rng import Rng
from selfgym.games.base import Mode
from selfgym.games.worlds.base import World, hidden_choice, named_in, plain_names
from selfgym.games.worlds.suppliers.ideal import SuppliersLearner
from selfgym.games.worlds.suppliers.market import MARKETS, SUPPLIERS, Market, good_in


class Suppliers(World):
    ideal_learner = SuppliersLearner

    @property
    def _market(self) -> Market:
        return MARKETS[self.size]

    def rules(self) -> str:
        market = self._market
        earnings = "An order earns 1 if it is delivered, and 0 if not."
        if self.mode == "strict":
            earnings = "An order earns its chance of being delivered, as a number from 0 to 1."
        return (
            "You order goods, one at a time. Your action is the name of the supplier to order from. "
            f"{earnings}\n"
            f"{SUPPLIERS} {', '.join(self.actions())}.\n"
            f"Goods: {', '.join(market.goods)}.\n"
            f"Each good has one reliable supplier, who delivers {market.reliable:.0%} of the orders for it. "
            f"Each of the others delivers {market.unreliable:.0%}. Being reliable for one good says nothing "
            "about another. Who is reliable is hidden, and carries over from one episode to the next.\n"
            + self.closing_rules("whether the order was delivered")
        )

    def observe(self) -> str:
        return f"Order {self.position + 1} of {self.max_steps}. You need {self._good()}."

    def actions(self) -> list[str]:
        return plain_names(self._market.suppliers, self.world)

    def play(self, action: str) -> Outcome:
        market, good, supplier = self._market, self._good(), named_in(action, self.actions())
        if supplier is None:
            return self.illegal("That is not a supplier, so nothing was ordered.")
        chance = market.reliable if supplier == self._reliable_supplier(good) else market.unreliable
        if self.mode == "strict":  # A test should measure the choice, and not the luck that follows it.
            return self.outcome(chance, "")
        if Rng(self.seed, "delivery", self.position, supplier).random() < chance:
            return self.outcome(1, f"{supplier} delivered the {good}.")
        return self.outcome(0, f"{supplier} did not deliver the {good}.")

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """It knows the hidden rule."""
        return Suppliers(0, mode, **options)._reliable_supplier(good_in(seen[-1]))

    def _good(self) -> str:
        return Rng(self.seed, "good", self.position).choice(self._market.goods)

    def _reliable_supplier(self, good: str) -> str:
        return self.actions()[hidden_choice(self._market.suppliers, self.world, self.changed, good)]
