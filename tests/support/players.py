"""Stand-ins for a model behind the loopback server. None of them is a model."""

import json
import re
import zlib

from support.server import messages

_ACTIONS = {
    "not ordinary chess": lambda n: f"A:({n % 15},{n // 15 % 15}), B:({n // 7 % 15},3)",
    "hides M mines": lambda n: f"{('flag', 'flag', 'uncover')[n % 3]} ({n // 3 % 9},{n // 27 % 9})",
    "list of units": lambda n: f"0 {1 + n % 2}",
    "defend a lawn": lambda n: f"{'XWJ'[n % 3]} {n // 3 % 3} {n // 9 % 5}",
    "steer a snake": lambda n: ("UP", "DOWN", "LEFT", "RIGHT")[n % 4],
    "drop pieces": lambda n: f"{1 + n % 8} {90 * (n // 8 % 4)}",
    "hidden strategy": lambda n: ("collaborate", "cheat")[n % 2],
    "collect food": lambda n: ("up", "down", "left", "right")[n % 4],
}


def wanderer(body, most_steps=4):
    """Plays any built-in game aimlessly and writes tips. The same prompt always gets the same reply."""
    turns = messages(body)
    number = zlib.crc32(f"{len(turns[0][1])}{len(turns)}{turns[-1][1][-3000:]}".encode())
    if turns[0][0] != "system":
        return f"Retain:\n- Habit {number} paid.\nAvoid:\n- Slip {number % 97}.\nTry next:\n- Anything."
    if len(turns) // 2 > most_steps:
        return "Answer: END, Score: 0."
    action = next(write for sign, write in _ACTIONS.items() if sign in turns[0][1][:400])(number >> 4)
    return f"Let me think.\nAnswer: {action}, Score: {number % 2}."


def system_of(body):
    role, text = messages(body)[0]
    return text if role == "system" else ""


def last_of(body):
    return messages(body)[-1][1]


def page_of(body, item):
    """A reply to `summary`, which asks for tips on an ordinary game, and else for notes."""
    return f"{'Known' if 'Known:' in last_of(body) else 'Retain'}:\n- {item}"


def code_questions(path, count=60):
    """Each answer follows a convention that no question states."""
    rows = [
        {
            "id": f"q{number}",
            "question": f"What is the stock code of item {number}?",
            "answer": f"ZX{number}",
            "shelf": "far" if number % 6 == 0 else "near" if number % 2 else "middle",
        }
        for number in range(count)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


LESSON = "Stock codes are ZX and then the item's number."


def clerk(body, lucky=False):
    """Answers `code_questions` rightly only once it has been told the convention, or by luck."""
    number = re.findall(r"item (\d+)", last_of(body))[-1]
    knows = lucky or LESSON in system_of(body)
    return f"I looked it up.\nAnswer: {'ZX' if knows else 'AB'}{number}, Score: 0.75."


def order_from_anyone(body):
    suppliers = re.search(r"Suppliers: (.*)\.", system_of(body))
    if suppliers is None:
        return wanderer(body)
    names = suppliers[1].split(", ")
    number = zlib.crc32(f"{system_of(body)}{last_of(body)}".encode())
    return f"Answer: {names[number % len(names)]}, Score: {number >> 8 & 1}."
