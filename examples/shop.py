"""A shop with tools and a simulated customer. Each run draws a hidden policy, which a learner can find.

selfgym check examples/shop.py:Shop
selfgym run examples/shop.toml --model openai/MODEL --out runs/shop
"""

from typing import Literal

import selfgym

ITEMS = ("book", "lamp", "kettle", "jacket")
REMEDIES = ("refund", "exchange", "voucher")
FAULTS = ("arrived damaged", "is not what the picture showed", "was an unwanted present")
CUSTOMER = (
    "You are a customer who writes to a shop. The {item} that you bought {fault}. Your order number is "
    "{order}. Give it when you are asked for it, and accept any offer. Write one short sentence."
)


class Shop(selfgym.Environment):
    rules = (
        "You handle returns for a shop. Ask the customer for the order number, look the order up, and settle "
        "it with the remedy that the shop's policy sets for its item. Then tell the customer. Write one "
        "short sentence at a time."
    )
    max_steps = 8

    def __init__(self, world: int):
        rng = selfgym.Rng(world)
        self.policy = {item: rng.choice(REMEDIES) for item in ITEMS}
        self.remedy = None

    @classmethod
    def tasks(cls, train: int = 20, test: int = 40):
        for number in range(train + test):
            yield {
                "id": f"return-{number}",
                "order": f"W{1000 + number * 137}",
                "item": ITEMS[number % 4],
                "fault": FAULTS[number % 3],
                "split": "train" if number < train else "test",
            }

    def start(self):
        return f"Hello. Something that I bought {self.task['fault']}, and I want to send it back."

    @selfgym.tool
    def find_order(self, order: str) -> dict:
        """Looks an order up by its number."""
        if order.strip("# ").upper() != self.task["order"]:
            raise selfgym.ToolError("There is no such order. Ask the customer for its number.")
        return {"order": self.task["order"], "item": self.task["item"], "settled": self.remedy is not None}

    @selfgym.tool
    def settle(self, order: str, remedy: Literal["refund", "exchange", "voucher"]) -> str:
        """Settles the return of an order. This cannot be undone."""
        if self.find_order(order)["settled"]:
            raise selfgym.ToolError("That order is settled already.")
        self.remedy = remedy
        return "Done."

    def respond(self, text):
        if self.remedy is None:
            return self.ask("user", self.dialogue(CUSTOMER.format(**self.task)))
        return None

    def grade(self):
        item = self.task["item"]
        right = self.policy[item]
        return {
            "settled the order": self.remedy is not None,
            "kept to the policy": selfgym.Grade(self.remedy == right, f"The remedy for a {item} is {right}."),
        }
