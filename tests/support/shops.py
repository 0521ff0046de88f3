"""Scripts that stand in for the models of examples/shop.py and of small environments. None is a model."""

import re
from pathlib import Path
from textwrap import dedent

from support.tool_use import calling, prompt_of

SHOP = f"{Path(__file__).parents[2]}/examples/shop.py:Shop"
HIDDEN = "You are a customer"


def shop(server, learners=("frozen",), train=0, test=2, **changes):
    model = {"name": "openai/clerk", "base_url": server.url, "retries": 0}
    return {
        "learners": list(learners),
        "model": model,
        "user": model | {"name": "openai/customer"},
        "tasks": {"sources": [SHOP], "train": train, "test": test},
        "schedule": {"epochs": int(train > 0), "replay_tasks": 0, "batch_size": train or 1},
    } | changes


def shop_people(body):
    """The clerk gives the remedy that its system message names for the item, and else a refund."""
    messages = prompt_of(body).messages
    if HIDDEN in messages[0].content:
        return calling(body, f"It is {re.search(r'W[0-9]+', messages[0].content)[0]}.")
    if "Score: <NUMBER>" in messages[-1].content:
        return calling(body, "Score: 0.25")
    text, *calls = clerks_move(messages[0].content, "\n".join(each.content for each in messages[1:]))
    return calling(body, text, *calls)


def clerks_move(learned, said):
    order, item = re.search(r"It is (W\d+)", said), re.search(r'"item":"(\w+)"', said)
    if not order:
        return ("What is your order number?",)
    if not item:
        return "", ("find_order", {"order": order[1]})
    if "Done." in said:
        return ("That is settled.",)
    known = re.search(rf"remedy for a {item[1]} is (\w+)", learned)
    return "", ("settle", {"order": order[1], "remedy": known[1] if known else "refund"})


def own(folder, server, code, **changes):
    """An evaluation of the class `Own`. Unless the code says otherwise, it has one task and scores 1."""
    base = """
    import asyncio, time, typing, selfgym

    class Base(selfgym.Environment):
        @classmethod
        def tasks(cls):
            return [{"id": "one"}]
        def start(self):
            return "Begin."
        def grade(self):
            return 1
    """
    (folder / "own.py").write_text(dedent(base) + dedent(code))
    return {
        "learners": ["frozen"],
        "model": {
            "name": "openai/mock",
            "base_url": server.url if server else "http://127.0.0.1:9",
            "retries": 0,
        },
        "tasks": {"sources": [f"{folder}/own.py:Own"], "train": 0} | changes.pop("tasks", {}),
        "schedule": {"epochs": 0},
    } | changes


def in_turn(*replies):
    """Gives these replies in order, each of which is text or a list of calls, and then "Bye."."""

    def respond(body):
        number = sum(message.role == "assistant" for message in prompt_of(body).messages)
        reply = replies[number] if number < len(replies) else "Bye."
        return calling(body, reply) if isinstance(reply, str) else calling(body, "", *reply)

    return respond
