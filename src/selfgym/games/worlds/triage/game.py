"""Triage: a hidden, ordered list of rules sends each ticket to one of a few desks."""

from collections.abc import Sequence
from typing import Any

from selfgym.core.actions import Outcome
from selfgym.core.rng import Rng
from selfgym.core.text import counted
from selfgym.games.base import Mode
from selfgym.games.worlds.base import World, named_in, plain_names
from selfgym.games.worlds.triage.ideal import TriageLearner
from selfgym.games.worlds.triage.rules import DESKS, SHAPES, Shape, Ticket, hidden_list, ticket_in


class Triage(World):
    ideal_learner = TriageLearner

    @property
    def _shape(self) -> Shape:
        return SHAPES[self.size]

    def rules(self) -> str:
        shape = self._shape
        attributes = "".join(f"- {name}: {', '.join(values)}\n" for name, values in shape.attributes.items())
        return (
            "You route support tickets. Each belongs at exactly one desk. Your action is the name of a desk. "
            "The right desk earns 1, and any other 0.\n"
            f"{DESKS} {', '.join(self.actions())}.\n"
            f"A ticket has one value of each of these attributes:\n{attributes}"
            "A hidden list of rules decides where a ticket belongs, and the first rule that matches counts. "
            "Each rule sends the tickets that have one certain value to one desk, and several rules may name "
            "the same desk. The list goes through the attributes in a hidden order. The attribute that comes "
            "last in that order has a rule for every value, and each of the others has just "
            f"{counted(shape.early_rules, 'rule')}. The list carries over from one episode to the next.\n"
            "An example, with other attributes and desks: 1. a large ticket goes to North; "
            "2. a morning ticket goes to South; 3. an evening ticket goes to East. A large morning ticket "
            "would go to North, since rule 1 comes first, and a small morning ticket to South.\n"
            + self.closing_rules("whether the desk accepted the ticket")
        )

    def observe(self) -> str:
        pairs = zip(self._shape.attributes, self._ticket(), strict=True)
        described = " ".join(f"{name.capitalize()}: {value}." for name, value in pairs)
        return f"Ticket {self.position + 1} of {self.max_steps}. {described}"

    def actions(self) -> list[str]:
        return plain_names(self._shape.desks, self.world)

    def play(self, action: str) -> Outcome:
        desk = named_in(action, self.actions())
        if desk is None:
            return self.illegal("That is not a desk, so the ticket was not sent.")
        if desk == self._right_desk(self._ticket()):
            return self.outcome(1, f"{desk} accepted the ticket.")
        return self.outcome(0, f"{desk} bounced the ticket.")

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """It knows the hidden rule."""
        return Triage(0, mode, **options)._right_desk(ticket_in(seen[-1]))

    def _right_desk(self, ticket: Ticket) -> str:
        rules = hidden_list(self._shape, self.world, self.changed)
        return self.actions()[next(desk for value, desk in rules if value in ticket)]

    def _ticket(self) -> Ticket:
        """Tickets are dealt to the two modes like the black and white squares of a chessboard."""
        shape, rng = self._shape, Rng(self.seed, "ticket", self.position)
        while True:
            numbers = [rng.below(shape.value_count) for _ in shape.attributes]
            if not shape.holds_out_tickets or sum(numbers) % 2 == (self.mode == "strict"):
                return [values[n] for values, n in zip(shape.attributes.values(), numbers, strict=True)]
