"""Reads a cell that holds a conversation: a list of messages, each with a role and its content."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from selfgym.tasks.questions.cells import BadCell, cell_text

_INSTRUCTING = ("system", "developer")
_ANSWERING = ("assistant", "model")


class Chat(NamedTuple):
    question: str
    reply: str  # A conversation may end with the reply that is wanted. That is never shown.


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and "role" in value and "content" in value


def read_chat(cell: Any) -> Chat:
    """The messages become one text. They are labelled only if the assistant has spoken among them."""
    if isinstance(cell, str):
        return Chat(cell, "")
    items = cell if isinstance(cell, list) else [cell]
    if not all(map(is_message, items)):
        raise BadCell('every message needs a "role" and a "content". Fix the row')
    turns = [(_speaker(message), _text(message["content"])) for message in items]
    reply = ""
    while turns and turns[-1][0] in _ANSWERING:
        reply = reply or turns[-1][1]
        turns.pop()
    is_dialogue = any(speaker in _ANSWERING for speaker, _ in turns)
    parts = (
        f"{speaker.capitalize()}: {text}" if is_dialogue and speaker not in _INSTRUCTING else text
        for speaker, text in turns
    )
    return Chat("\n\n".join(filter(None, parts)), reply)


def _speaker(message: Mapping[str, Any]) -> str:
    """OpenAI's evals give worked examples as system messages that are named example_user and so on."""
    name = cell_text(message.get("name"))
    return (
        name.removeprefix("example_") if name.startswith("example_") else cell_text(message["role"]).lower()
    )


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, Mapping) else part for part in parts]
    if any(text is None for text in texts):
        raise BadCell("a message holds something other than text, such as an image or a tool call. Remove it")
    return "\n".join(map(cell_text, texts))
